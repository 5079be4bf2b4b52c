/* Modelled times, in microseconds. Nothing here is a measurement. */
#ifndef ORK_NPU_COST_H
#define ORK_NPU_COST_H

#include "npu/host_units.h"
#include "npu/target.h"

/* What keeps each block busy in a task on feature maps, with the channels that only fill a group. */
struct block_loads {
    uint64_t array_macs; /* Of the whole array, in each cycle that the task holds it. */
    uint64_t dpu_values; /* That pass the DPU without a table. */
    uint64_t table_values;
    uint64_t pooled_atoms; /* Of the input, each counted once for each window that is open above it. */
};

/* What one task does. An operand that a reuse bit serves counts no bytes. */
struct task_work {
    ork_type type; /* Of the operands; int4 is ORK_I4. */
    uint64_t macs;
    uint64_t feature_bytes, weight_bytes;
    uint64_t operand_bytes; /* Read by the DPU. */
    uint64_t written_bytes;
    uint32_t row_pitch_bytes; /* Of an output of several rows in the rows layout; otherwise 0. */
    bool loads_table;
    bool spatial; /* Then `blocks` sets its time in place of `macs`. */
    struct block_loads blocks;
    /* On a chip that chains only some tasks. Otherwise it is false, and launch_us is that of any task. */
    bool may_chain;
};

/* The tasks of one core in one submit, added up. */
struct lane_cost {
    uint64_t tasks, macs, bytes_read, bytes_written;
    double us, roofline_us;
    double mac_us, memory_us, overhead_us; /* The parts of `us`, by what bounded each task. */
    double core_us; /* What `us` would be if weights, operands and results streamed in no time. */
    /* The tasks that may chain, the chains that another task has ended, and whether one is still open. */
    uint64_t chained_tasks, ended_chains;
    bool has_open_chain;
};

/* Cheap enough to call millions of times in a search. */
void cost_add_task(const struct target *target, const struct task_work *work, struct lane_cost *lane);
/* Adds `part` that many times; a negative count takes it away. Their open chains become one. */
void cost_add_lane(struct lane_cost *sum, const struct lane_cost *part, int64_t times);

/* What some work takes when it has the chip to itself. */
struct demand {
    double us;
    double dram_us;    /* For how much of that time it keeps DRAM busy. */
    double waiting_us; /* Of the host's work: for how much of it the CPU waits for memory. */
};

/* How many times as long each side's work takes while the other's runs too. */
struct stretches {
    double host, npu;
};

struct stretches cost_sharing(const struct target *target, struct demand host, struct demand npu);

/* Of a submit's tasks. */
struct demand cost_tasks_demand(const struct target *target, enum npu_driver driver,
                                const struct lane_cost *lanes, int count);

/* The same time, and the driver's overhead. */
double cost_submit_us(const struct target *target, enum npu_driver driver, const struct lane_cost *lanes,
                      int count);

/* The fixed yardstick, which no fit changes: 30 us plus the slowest core or all bytes at DRAM's rate. */
double cost_submit_roofline_us(const struct target *target, const struct lane_cost *lanes, int count);

/* Cleaning or invalidating the CPU's cache over `bytes`. */
double cost_sync_us(const struct target *target, uint64_t bytes);

/* Syncs of that length. They move no bytes of their own, but wait for the bus all the time. */
struct demand cost_sync_demand(double sync_us);

/* Copying `bytes` on one thread, as libork does for each of rocket's opens. */
struct demand cost_copy_demand(const struct target *target, uint64_t bytes);

/* Switching rknpu to another address domain, until a job may start there. */
double cost_switch_us(const struct target *target);

/* A pass on the host over `bytes`, whose arithmetic takes one thread `compute_us`. */
struct demand cost_pass_demand(const struct target *target, const uint64_t bytes[NPU_LAYOUT_COUNT],
                               double compute_us, uint64_t pieces);

/* What one routine on the host does. */
struct host_work {
    uint64_t bytes[NPU_LAYOUT_COUNT]; /* Read and written; a dense tensor counts as rows. */
    double units[HOST_UNIT_COUNT];
    uint64_t macs;   /* For the report; their time is that of the units. */
    uint64_t pieces; /* How many threads it could keep busy. */
};

/* On one core, apart from waiting for memory. They are the counted ones, as the target scales each kind. */
double cost_host_cycles(const struct target *target, const struct host_work *work);
/* What the target's simple_ns, function_ns or mac_ns stands for: the time of an addition, an exponential or a
 * MAC. */
double cost_host_operation_ns(const struct target *target, enum host_unit_kind kind);

double cost_host_us(const struct target *target, const struct host_work *work);
struct demand cost_host_demand(const struct target *target, const struct host_work *work);

#endif
