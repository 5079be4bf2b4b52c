/* What the simulated machine needs from a chip: everything that depends on the meaning of a task's words. */
#ifndef ORK_NPU_SIM_MODEL_H
#define ORK_NPU_SIM_MODEL_H

#include "npu/extent.h"
#include "npu/sim/machine.h"

enum { SIM_MOST_STREAMS = 7 };

struct sim_settings {
    const struct sim_loops *loops;
    bool rounds_tables_to_nearest;
};

enum sim_use {
    SIM_ABSENT,  /* The task has no such stream. */
    SIM_IGNORED, /* It must be mapped, but its bytes make no difference and are not changed. */
    SIM_READ,
    SIM_WRITTEN,
};

/* One stream of a task. */
struct sim_access {
    enum sim_use use;
    struct npu_extent extent;
    const char *what, *block, *address_register; /* For messages. */
    uint8_t *origin; /* The host address of the region's origin, once the machine has mapped it. */
};

/* What a task touches, and how much it does. */
struct sim_plan {
    struct sim_access accesses[SIM_MOST_STREAMS]; /* In the chip's own order of streams. */
    uint64_t macs, cycles;
    uint64_t work; /* The simulator's own effort beside moving the atoms, in about the unit of a cycle. */
};

/* `core` is `core_bytes` of the chip's own state, which start as zeros on a cache line. */
struct sim_model {
    int core_count;
    size_t core_bytes;
    const char *shared_bank_rule; /* Of a chip whose tasks have `shared_banks`. */

    void (*reset)(void *core); /* May be NULL. */
    void (*scramble)(void *core, uint64_t seed);
    /* Both outlive the job. */
    void (*start_job)(void *core, const struct npu_rule_context *rules, const struct sim_settings *settings);

    /* Each task goes through these in turn. One with a finding that hangs or is unknown gets no further than
     * `check`, and one with a stream that is not mapped no further than `plan`. */
    void (*decode)(void *core, const uint64_t *words, size_t count, struct sim_task *task);
    void (*check)(void *core, size_t index);
    void (*plan)(void *core, struct sim_plan *plan); /* The plan starts as zeros. */
    void (*run)(void *core, const uint64_t *words, const struct sim_plan *plan);
};

/* NULL without memory. */
struct sim_machine *npu_sim_create(const struct sim_model *model);

void npu_sim_fill_with_junk(void *memory, size_t size, uint64_t seed);

#endif
