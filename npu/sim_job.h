/* What is given to any chip's simulator, and what it gives back. */
#ifndef ORK_NPU_SIM_JOB_H
#define ORK_NPU_SIM_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Device memory. Both calls may come from several threads at once. */
struct sim_memory {
    /* The host address of [address, address + size), or NULL unless one live buffer holds all of it. */
    uint8_t *(*map)(void *user, uint32_t address, uint64_t size, bool write);
    /* Optional: told of each run of bytes that a core really reads (commands too) or writes, before it does.
     */
    void (*touch)(void *user, int core, uint32_t address, uint32_t size, bool write);
    void *user;
};

/* One start by the driver: the first task, and how many to run by following the trailers. */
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

#endif
