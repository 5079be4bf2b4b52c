/* When each step of a program runs, by the cost model: on the target's driver, at the bucket's largest sizes,
 * with every position input at `position`. A run follows one like it, whose last address domain is still
 * active. */
#ifndef ORK_BACKEND_INSPECT_TIMELINE_H
#define ORK_BACKEND_INSPECT_TIMELINE_H

#include "ir/schedule/module.h"

/* A task counts as what its words make the chip do, not as what the passes expected of it. */
struct costs_by_lane {
    struct lane_cost lanes[NPU_MAX_CORES];
};

/* Lanes that take this many times their own time are waiting for DRAM; less is only rounding. */
#define DRAM_BOUND_STRETCH 1.001

struct timed_step {
    const struct step *step;
    bool runs; /* False if its guard skips it. */
    double start_us, us;
    /* The rest are of a submit. */
    double sync_us; /* Part of `us`. */
    double roofline_us;
    struct costs_by_lane costs;
};

struct timeline {
    struct timed_step *steps;           /* By step id. */
    struct costs_by_lane *kernel_costs; /* By kernel id. */
    int submits, host_steps, switches;
    struct lane_cost npu; /* All tasks, added up. */
    uint64_t host_bytes;
    double us, npu_us, host_us, roofline_us;
};

struct timeline model_timeline(struct pool *pool, const struct module *module, const struct program *program,
                               int64_t position);

#endif
