/* The simulated chip. It sees register words and device memory, and nothing of how they were made. */
#ifndef ORK_NPU_RK3588_SIM_MACHINE_H
#define ORK_NPU_RK3588_SIM_MACHINE_H

#include "npu/rk3588/rules.h"
#include "npu/rk3588/sim/loops.h"
#include "npu/sim_job.h"

struct rk3588_sim_machine;

/* Optional hooks. Calls are made one at a time. */
struct rk3588_sim_observer {
    void (*finding)(void *user, int core, const struct rk3588_finding *finding);
    /* Each task before it runs, with what it inherits filled in. */
    void (*task)(void *user, int core, uint32_t address, const struct rk3588_task *task);
    void *user;
};

struct rk3588_sim_machine *rk3588_sim_create(void); /* NULL without memory. */
void rk3588_sim_destroy(struct rk3588_sim_machine *machine);

/* Takes the memory and the threads that jobs of up to `tasks` tasks on several cores need, so that
 * rk3588_sim_run then allocates nothing. False without memory. Not while the machine runs. */
bool rk3588_sim_reserve(struct rk3588_sim_machine *machine, size_t tasks);

/* Runs jobs on distinct cores, a thread for each, and fills one result for each. `observer` may be NULL.
 * Calls for different cores may overlap. A finding that hangs or is unknown is reported, and ends its job
 * too. */
void rk3588_sim_run(struct rk3588_sim_machine *machine, const struct sim_memory *memory,
                    const struct sim_job *jobs, size_t count, const struct rk3588_sim_observer *observer,
                    struct sim_result *results);

/* A task that would take more cycles than this counts as a hang. No task that works comes near the default.
 */
#define SIM_TASK_LIMIT (UINT64_C(1) << 28)
void rk3588_sim_limit_tasks(struct rk3588_sim_machine *machine, uint64_t cycles);

/* The chip does not. This is only for checking a recording from the first release, whose simulator did. */
void rk3588_sim_round_tables_to_nearest(struct rk3588_sim_machine *machine);

/* The builds of the inner loops that this processor can run, fastest first; NULL past the last. A new machine
 * uses the first, and all give the same bytes. */
const struct rk3588_sim_loops *rk3588_sim_code_path(size_t index);
void rk3588_sim_use_code_path(struct rk3588_sim_machine *machine, const struct rk3588_sim_loops *path);

/* Fills a core's registers, CBUF and table with junk, as another process's job or a power-down may. */
void rk3588_sim_scramble(struct rk3588_sim_machine *machine, int core, uint64_t seed);

#endif
