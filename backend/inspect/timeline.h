/* When each step and operation of an emitted schedule runs, by the cost model: on rknpu, at the schedule's
 * largest sizes, with every position input at `position`. */
#ifndef ORK_BACKEND_INSPECT_TIMELINE_H
#define ORK_BACKEND_INSPECT_TIMELINE_H

#include "ir/schedule/schedule.h"

struct timed_step {
    const struct step *step;
    bool runs; /* False if its guard skips it. */
    double start_us, us;
    double sync_us, roofline_us; /* Of a submit; `us` includes the first. */
};

struct timeline {
    struct timed_step *steps;
    int submits, host_steps;
    struct lane_cost npu; /* All tasks, added up. */
    uint64_t host_bytes;
    double us, npu_us, host_us, roofline_us;
};

struct timeline model_timeline(struct pool *pool, const struct target *target,
                               const struct schedule *schedule, int64_t position);

uint64_t host_work_bytes(const struct host_work *work);

#endif
