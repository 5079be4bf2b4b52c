/* Everything that the compiler knows about a chip, from a YAML description. */
#ifndef ORK_NPU_TARGET_H
#define ORK_NPU_TARGET_H

#include "base/type.h"
#include "npu/host_units.h"
#include "npu/npu.h"

#include <stddef.h>

enum npu_mode { NPU_MODE_STREAM, NPU_MODE_BATCH, NPU_MODE_COUNT };
enum npu_driver { NPU_DRIVER_RKNPU, NPU_DRIVER_ROCKET, NPU_DRIVER_COUNT };
enum npu_layout { NPU_LAYOUT_ROWS, NPU_LAYOUT_CUBE, NPU_LAYOUT_PANEL, NPU_LAYOUT_COUNT };

struct target_mode {
    bool allowed;
    int data_banks;   /* The most that a task's rows may fill. */
    int weight_banks; /* Batch only: the most that the held weights may fill. */
};

/* Products of one input type. All is 0 for a type that the compiler emits no products of. */
struct target_type {
    int macs_per_cycle; /* On one core. */
    int filter_group, channel_group;
    int least_filters;                     /* Of one task, where that is more than a group; otherwise 0. */
    int max_filters, max_channels;         /* N and K of one task. */
    int panel8_channels, panel16_channels; /* The largest K in each panel layout; 0 forbids it. */
    struct target_mode modes[NPU_MODE_COUNT];
};

/* The cost model's constants; docs/cost-model.md says how each is used and where it comes from.
 * Rates are in GB/s, which is bytes a nanosecond. */
struct target_costs {
    double clock_mhz;
    double mac_efficiency;        /* The share of macs_per_cycle that a task sustains. */
    double unhidden_share;        /* What two equal times that pass at once take beyond one of them. */
    double read_gbps, write_gbps; /* Of one core. */
    double feature_gbps;          /* Of one core, filling its buffer with a task's rows. */
    /* These replace those three, unless they are 0, on a chip whose bus runs at the NPU's clock. */
    double read_bytes_per_cycle, write_bytes_per_cycle;
    double dram_gbps;              /* Of reading, by all cores and the host together. */
    double dram_write_factor;      /* A written byte keeps DRAM as busy as this many that are read. */
    double contention;             /* What the CPU's waits for memory grow by while the NPU fills DRAM. */
    double free_row_bytes;         /* Rows up to this pitch are written at the full rate... */
    double row_penalty;            /* ...and each further such pitch adds this share of the time. */
    double dpu_values_per_cycle;   /* What the DPU finishes of a spatial task... */
    double table_values_per_cycle; /* ...and of one that looks each value up. */
    double pool_cycles;            /* For each atom of the input, in each window that is open above it. */
    double task_us, table_us;      /* For each task of a chain, and for loading the table. */
    double submit_us[NPU_DRIVER_COUNT];
    double launch_us[NPU_DRIVER_COUNT];    /* For each start of a core after a lane's first. */
    bool follows_chains[NPU_DRIVER_COUNT]; /* A chain takes one start. Otherwise each task does. */
    bool parallel_lanes[NPU_DRIVER_COUNT]; /* Otherwise one model's lanes run in turn. */
    /* What the search charges on top for a submit that only spreads work over the cores. */
    double extra_submit_us;
    /* On rocket, for the task that ends a submit without mirrors. 0 leaves it out; no file sets it. */
    double sentinel_us;
    double sync_us, sync_gbps;
    double copy_gbps; /* On rocket: of the copies to and from each open's memory. */
    double switch_us,
        switch_pause_us; /* On rknpu: a switch of address domain, and the runtime's wait after it. */

    int host_threads;
    double host_step_us, host_wake_us;  /* For any step, and for one that uses more than one thread. */
    double host_gbps[NPU_LAYOUT_COUNT]; /* Of one thread. */
    double host_memory_speedup;         /* The most that more threads gain on memory traffic. */
    double host_clock_mhz;
    double host_factors[HOST_KIND_COUNT]; /* On the counted cycles, which are a Cortex-A76's. */
    double host_simple_ns, host_function_ns, host_mac_ns; /* 0 where the counted cycles hold. */
};

/* The yardstick: round figures for a perfect task. No file sets them, so that reports stay comparable. */
struct target_roofline {
    double clock_mhz;
    double operand_bits_a_cycle; /* Of one core: its MACs times the bits of an operand. */
    double core_gbps, dram_gbps;
};

struct target {
    char name[32];
    int cores;
    int default_cores; /* Those that a compile uses unless an option says otherwise. */
    int banks, bank_bytes, entry_bytes, min_weight_banks;
    int max_rows;         /* Of one task. */
    int min_operand_rows; /* Of a product that takes a tensor in its epilogue. */
    int max_dpu_channels; /* Of a task for the DPU alone. */
    uint64_t address_space_bytes, max_arena_bytes, weight_arena_bytes;
    struct target_type types[TYPE_COUNT]; /* By ork_type, with int4 under ORK_I4. */
    struct target_costs costs;
    struct target_roofline roofline;
    /* The one that a compile tunes and prices for: the chip's usual one, unless an option says otherwise. No
     * file sets it. */
    enum npu_driver driver;
};

const char *npu_driver_name(enum npu_driver driver);

/* `name` is a built-in target or a file. On failure `error` reads "file:line: what is wrong", and errno
 * is ENOMEM if, and only if, memory ran out. */
bool target_load(const char *name, struct target *target, char *error, size_t error_size);

/* The same for a file's text. Settings that it leaves out keep the values of the chip that it names, or else
 * of the default one. */
bool target_parse(const char *path, const char *text, size_t size, struct target *target, char *error,
                  size_t error_size);

#endif
