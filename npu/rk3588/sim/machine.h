/* The simulated chip. It sees register words and device memory, and nothing of how they were made. */
#ifndef ORK_NPU_RK3588_SIM_MACHINE_H
#define ORK_NPU_RK3588_SIM_MACHINE_H

#include "npu/rk3588/rules.h"
#include "npu/rk3588/sim/kernels.h"

struct sim_machine;

/* Device memory. Both calls may come from several threads at once. */
struct sim_memory {
    /* The host address of [address, address + size), or NULL unless one live buffer holds all of it. */
    uint8_t *(*map)(void *user, uint32_t address, uint64_t size, bool write);
    /* Optional: told of each run of bytes that a core really reads (commands too) or writes, before it does.
     */
    void (*touch)(void *user, int core, uint32_t address, uint32_t size, bool write);
    void *user;
};

/* One start by the kernel: the first task, and how many to run by following the trailers. */
struct sim_start {
    uint32_t address, word_count, task_count;
};

/* Starts that run in order on one core with nothing in between. */
struct sim_job {
    int core;
    bool pingpong;
    const struct sim_start *starts;
    size_t start_count;
};

enum sim_outcome {
    SIM_DONE,
    SIM_FAULT,      /* An access outside mapped memory. */
    SIM_HANG,       /* A board would never raise the interrupt: a missing link or enable word, for example. */
    SIM_UNMODELLED, /* A register value whose effect is unknown; nothing plausible was written. */
};

struct sim_result {
    enum sim_outcome outcome;
    size_t tasks_done;
    uint32_t last_enable;
    size_t findings; /* Broken rules and table indexes out of range. */
    uint64_t macs, bytes_read, bytes_written;
    uint64_t cycles;   /* MACs over the peak rate, or atoms for a task without any: a floor on its time. */
    char message[320]; /* Why, unless SIM_DONE; it names the task. */
};

/* Optional hooks. Calls are made one at a time. */
struct sim_observer {
    void (*finding)(void *user, int core, const struct rk3588_finding *finding);
    /* Each task before it runs, with what it inherits filled in. */
    void (*task)(void *user, int core, uint32_t address, const struct rk3588_task *task);
    void *user;
};

struct sim_machine *sim_create(void); /* NULL without memory. */
void sim_destroy(struct sim_machine *machine);

/* Takes the memory and the threads that jobs of up to `tasks` tasks on several cores need, so that sim_run
 * then allocates nothing. False without memory. Not while the machine runs. */
bool sim_reserve(struct sim_machine *machine, size_t tasks);

/* Runs jobs on distinct cores, a thread for each, and fills one result for each. `observer` may be NULL.
 * Calls for different cores may overlap. A finding that hangs or is unknown is reported, and ends its job
 * too. */
void sim_run(struct sim_machine *machine, const struct sim_memory *memory, const struct sim_job *jobs,
             size_t count, const struct sim_observer *observer, struct sim_result *results);

/* A task that would take more cycles than this counts as a hang. No task that works comes near the default.
 */
#define SIM_TASK_LIMIT (UINT64_C(1) << 28)
void sim_limit_tasks(struct sim_machine *machine, uint64_t cycles);

/* The chip does not. This is only for checking a recording from the first release, whose simulator did. */
void sim_round_tables_to_nearest(struct sim_machine *machine);

/* The builds of the inner loops that this processor can run, fastest first; NULL past the last. A new machine
 * uses the first, and all give the same bytes. */
const struct sim_kernels *sim_code_path(size_t index);
void sim_use_code_path(struct sim_machine *machine, const struct sim_kernels *path);

/* Fills a core's registers, CBUF and table with junk, as another process's job or a power-down may. */
void sim_scramble(struct sim_machine *machine, int core, uint64_t seed);

#endif
