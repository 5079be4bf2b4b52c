/* A simulated chip. It sees register words and device memory, and nothing of how they were made. Each chip's
 * `struct npu_simulator` creates one. */
#ifndef ORK_NPU_SIM_MACHINE_H
#define ORK_NPU_SIM_MACHINE_H

#include "npu/finding.h"
#include "npu/sim/loops.h"
#include "npu/simulator.h"

/* A task that a core has fetched. */
struct sim_task {
    uint32_t address;
    uint32_t word_count;               /* Through its ending. */
    uint32_t enable;                   /* 0 if it starts no block. */
    uint32_t next_address, next_words; /* Its link; both 0 without one. */
    uint32_t shared_banks; /* A bit for each bank that it fills in a memory that the cores share. */
    /* A board seems to fetch from address 0 for it, and to ignore what it gets. The simulator does not. */
    bool needs_address_zero;
    const void *decoded; /* As the chip's task.h has it, with what it inherits filled in. */
};

/* Optional hooks. Calls are made one at a time. */
struct sim_observer {
    void (*finding)(void *user, int core, const struct npu_finding *finding);
    void (*task)(void *user, int core, const struct sim_task *task); /* Before it is checked and run. */
    void *user;
};

void npu_sim_destroy(struct sim_machine *machine); /* It may be NULL. */

/* Takes the memory and the threads that jobs of up to `tasks` tasks on several cores need, so that
 * npu_sim_run then allocates nothing. False without memory. Not while the machine runs. */
bool npu_sim_reserve(struct sim_machine *machine, size_t tasks);

/* Runs jobs at once on distinct cores, a thread for each, and fills one result for each. `observer` may be
 * NULL. Calls for different cores may overlap, but only the jobs of one call are checked against each other.
 * A finding that hangs or is unknown is reported, and ends its job too. */
void npu_sim_run(struct sim_machine *machine, const struct sim_memory *memory, const struct sim_job *jobs,
                 size_t count, const struct sim_observer *observer, struct sim_result *results);

/* The same, for libork-sim: any finding is a failure. */
enum npu_sim_verdict npu_sim_run_submit(struct sim_machine *machine, const struct npu_sim_submit *submit,
                                        struct npu_sim_report *report);

/* A task that would take more cycles than this counts as a hang. No task that works comes near the default.
 */
#define SIM_TASK_LIMIT (UINT64_C(1) << 28)
void npu_sim_limit_tasks(struct sim_machine *machine, uint64_t cycles);

/* This is only for checking a recording from the first release, whose simulator rounded float tables so. */
void npu_sim_round_tables_to_nearest(struct sim_machine *machine);

/* The builds of the inner loops that this processor can run, fastest first; NULL past the last. A new machine
 * uses the first, and all give the same bytes. */
const struct sim_loops *npu_sim_code_path(size_t index);
void npu_sim_use_code_path(struct sim_machine *machine, const struct sim_loops *path);

/* Fills all that a core keeps from job to job with junk, as another process's job or a power-down may. */
void npu_sim_scramble(struct sim_machine *machine, int core, uint64_t seed);

#endif
