/* A simulated chip, as libork-sim drives it. */
#ifndef ORK_NPU_SIMULATOR_H
#define ORK_NPU_SIMULATOR_H

#include "npu/npu.h"
#include "npu/sim_job.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NPU_SIM_TEXT_BYTES = 320 };

/* One job for one core: a chain of linked tasks, or if `starts` is not NULL, all of those in its place. */
struct npu_sim_chain {
    int core;
    uint32_t address, word_count; /* Of its first task. */
    uint32_t task_count;
    const struct sim_start *starts;
    uint32_t start_count;
};

/* Chains that run at once, on distinct cores. */
struct npu_sim_submit {
    struct npu_sim_chain chains[NPU_MAX_CORES];
    uint32_t chain_count;
    bool pingpong;
    /* The host address of [address, address + size), or NULL. Several threads may ask at once. */
    uint8_t *(*map)(void *user, uint32_t address, uint64_t size, bool write);
    void *user;
};

enum npu_sim_verdict {
    NPU_SIM_GOOD,
    NPU_SIM_RISKY,   /* It ran, but broke a rule that a board may insist on. */
    NPU_SIM_HUNG,    /* A board would never finish it. */
    NPU_SIM_STOPPED, /* It left its memory, or did something of unknown effect. */
};

/* The first thing that went wrong. */
struct npu_sim_report {
    uint32_t chain, task;
    char text[NPU_SIM_TEXT_BYTES]; /* Unless the task was only risky, this names it too. */
};

struct sim_machine; /* npu/sim/machine.h has all that can be done with one. */

struct npu_simulator {
    const char *chip;
    struct sim_machine *(*create)(void); /* NULL without memory. */
};

/* By a chip's name; NULL if there is none. */
const struct npu_simulator *npu_find_simulator(const char *chip);

#endif
