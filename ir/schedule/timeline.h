/* When each step of a program runs, by the cost model: on the target's driver, at the bucket's largest sizes,
 * with every position input at `position`. A run follows one like it, whose last address domain is still
 * active. */
#ifndef ORK_IR_SCHEDULE_TIMELINE_H
#define ORK_IR_SCHEDULE_TIMELINE_H

#include "ir/schedule/module.h"

/* A task counts as what its words make the chip do, not as what the passes expected of it. */
struct costs_by_lane {
    struct lane_cost lanes[NPU_MAX_CORES];
};

/* Lanes that take this many times their own time are waiting for DRAM; less is only rounding. */
#define DRAM_BOUND_STRETCH 1.001

struct host_period {
    double start_us, us;
};

struct timed_step {
    const struct step *step;
    bool runs; /* False if its guard skips it; `us` is then what it would take alone. */
    /* A submit starts when it reaches the head of the NPU's queue. */
    double start_us, us;
    double sharing_us; /* The part of `us` that is lost because the host and the NPU share DRAM. */
    /* The rest are of a submit. */
    double overhead_us; /* The first part of `us`: waking a thread, a switch of domain, the driver. */
    struct host_period clean, invalidate; /* The host's upkeep of its cache, before and after. */
    double roofline_us;
    struct costs_by_lane costs;
};

struct timeline {
    struct timed_step *steps;           /* By step id. */
    struct costs_by_lane *kernel_costs; /* By kernel id. */
    int submits, host_steps, switches;
    struct lane_cost npu; /* All tasks, added up. */
    uint64_t host_bytes;
    double us, roofline_us;

    double npu_us;         /* All submits, with their overheads. */
    double switch_us;      /* Part of those overheads. */
    double npu_busy_us;    /* The part of `npu_us` in which tasks run. */
    double npu_sharing_us; /* Part of `npu_busy_us`. */

    double host_us;                  /* All but its waiting: steps, syncs, and being woken after a wait. */
    double sync_us, host_sharing_us; /* Parts of `host_us`; `sync_us` is without what sharing adds. */
};

struct timeline model_timeline(struct pool *pool, const struct module *module, const struct program *program,
                               int64_t position);

#endif
