/* What the virtual kernel needs from a chip: everything that depends on the meaning of a task's words. All
 * calls are made under the kernel's lock. */
#ifndef ORK_LAB_VNPU_CHIP_H
#define ORK_LAB_VNPU_CHIP_H

#include "lab/vnpu/submission.h"

/* What the command fetcher learns from a task. */
struct fetched_task {
    uint32_t enable;                   /* 0 if it has no enable word. */
    uint32_t word_count;               /* Through the enable word. */
    uint32_t next_address, next_words; /* Its link; both 0 without one. */
};

struct vnpu_chip {
    const char *target; /* The built-in target that prices its tasks. */
    uint32_t trailer_words;
    /* The bits of an enable mask whose blocks raise the interrupts that the drivers wait for. */
    uint32_t enables_convolution, enables_dpu, enables_pooling;

    /* Does nothing if the chip is on. False without memory. */
    bool (*power_up)(void);
    void (*power_down)(void);
    /* Fills a core with junk. */
    void (*scramble)(int core, uint64_t seed);

    /* Decodes the fetched words, and reports what in them breaks the driver's contract. */
    struct fetched_task (*check_task)(const uint64_t *words, struct sim_start fetch, bool by_link);
    /* Runs jobs at once. It reports findings, and gives each task to submission_add_task. */
    void (*run)(struct submission *submission, const struct sim_memory *memory, const struct sim_job *jobs,
                size_t count, struct sim_result *results);

    /* Calls `reach` for each range that the task may touch. False if that depends on what it inherits. */
    bool (*task_reach)(const uint64_t *words, uint32_t count,
                       void (*reach)(void *user, int64_t begin, int64_t end), void *user);
};

/* The chip that the virtual kernel pretends to drive. */
const struct vnpu_chip *vnpu_chip(void);

#endif
