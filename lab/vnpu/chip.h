/* What the virtual kernel needs from a chip: what its drivers know of it, and everything that depends on the
 * meaning of a task's words. All calls are made under the kernel's lock. */
#ifndef ORK_LAB_VNPU_CHIP_H
#define ORK_LAB_VNPU_CHIP_H

#include "npu/cost.h"
#include "npu/isa.h"
#include "npu/sim_job.h"

struct sim_task;

/* What the command fetcher learns from a task. */
struct fetched_task {
    uint32_t enable;                   /* 0 if it starts no block. */
    uint32_t word_count;               /* Through its ending. */
    uint32_t next_address, next_words; /* Its link; both 0 without one. */
    bool has_sound_ending;             /* One that this chip takes. */
    bool is_for_another_chip;          /* Then its job completes, and writes nothing. */
};

struct vnpu_rknpu {
    uint32_t clock_mhz, microvolts;
    bool counts_traffic;
    bool lends_cbuf;     /* To buffers that ask for on-chip memory. */
    bool needs_own_mask; /* A program must name its cores. */
};

/* One series of rocket. */
struct vnpu_rocket {
    uint32_t clock_mhz, task_us;
    uint32_t limit_us;    /* The kernel then drops the job, and tells no one. */
    uint64_t chip_number; /* What GET_PARAM answers; 0 if there is no such request. */
};

struct vnpu_chip {
    const char *name; /* Of its simulator, of the target that prices its tasks, and in the device tree. */
    int cores;
    uint32_t most_chained; /* Tasks from one start. */
    struct vnpu_rknpu rknpu;
    struct vnpu_rocket rocket;
    const struct vnpu_rocket *userspace_rocket; /* rocket-userspace's series; NULL if it is not imitated. */
    const char *window_rule; /* If the cores share CBUF: the simulator's rule against sharing a window. */
    const char *endings;     /* For messages: the words that may end a task. */

    /* Decodes the fetched words, and reports what in their registers breaks the drivers' contract. */
    struct fetched_task (*check_task)(const uint64_t *words, struct sim_start fetch);
    /* Of a task that the simulator is about to run. */
    struct task_work (*task_work)(const struct sim_task *task);
    struct npu_output (*task_output)(const struct sim_task *task);

    /* Calls `reach` for each range that the task may touch. False if that depends on what it inherits. */
    bool (*task_reach)(const uint64_t *words, uint32_t count,
                       void (*reach)(void *user, int64_t begin, int64_t end), void *user);
};

/* The first is the default. NULL past the last. */
const struct vnpu_chip *vnpu_chip_at(size_t index);

/* For `check_task`: whether the task's last two words are a trailer's. */
bool ends_with_trailer(const uint64_t *words, uint32_t word_count);

#endif
