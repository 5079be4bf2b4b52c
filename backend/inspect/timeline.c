#include "backend/inspect/timeline.h"

#include "passes/passes.h"
#include "passes/schedule/waves.h"

#include <math.h>

uint64_t host_work_bytes(const struct host_work *work) {
    uint64_t bytes = 0;
    for (int layout = 0; layout < NPU_LAYOUT_COUNT; layout++) bytes += work->bytes[layout];
    return bytes;
}

static void time_submit(const struct target *target, const struct schedule *schedule,
                        struct timed_step *timed, struct timeline *timeline) {
    const struct step *step = timed->step;
    struct lane_cost lanes[NPU_MAX_CORES];
    for (int lane = 0; lane < step->lane_count; lane++) lanes[lane] = step->lanes[lane].cost;
    timed->sync_us = step_sync_us(target, schedule, step);
    timed->us = cost_submit_us(target, NPU_DRIVER_RKNPU, lanes, step->lane_count) + timed->sync_us;
    timed->roofline_us = cost_submit_roofline_us(lanes, step->lane_count);
    if (!timed->runs) return;
    for (int lane = 0; lane < step->lane_count; lane++) cost_add_lane(&timeline->npu, &lanes[lane], 1);
    timeline->submits++;
    timeline->npu_us += timed->us;
    timeline->roofline_us += timed->roofline_us;
}

static void time_host_step(const struct target *target, const struct schedule *schedule, int64_t position,
                           struct timed_step *timed, struct timeline *timeline) {
    struct host_work work = host_work_of(timed->step->operations.items[0], schedule->limit, position);
    timed->us = cost_host_us(target, &work);
    if (!timed->runs) return;
    timeline->host_steps++;
    timeline->host_us += timed->us;
    timeline->host_bytes += host_work_bytes(&work);
}

struct timeline model_timeline(struct pool *pool, const struct target *target,
                               const struct schedule *schedule, int64_t position) {
    struct timeline timeline = {.steps = POOL_ARRAY(pool, struct timed_step, schedule->steps.count)};
    int overlapping = 0;
    double host_free_us = 0;
    for (size_t i = 0; i < schedule->steps.count; i++) {
        const struct step *step = schedule->steps.items[i];
        const struct guard *guard = step->operations.items[0]->guard;
        struct timed_step *timed = &timeline.steps[i];
        *timed = (struct timed_step){.step = step,
                                     .runs = !guard || (position >= guard->low && position <= guard->high),
                                     .start_us = overlapping ? host_free_us : timeline.us};
        if (step->lane_count)
            time_submit(target, schedule, timed, &timeline);
        else
            time_host_step(target, schedule, position, timed, &timeline);
        double end_us = timed->start_us + (timed->runs ? timed->us : 0);
        host_free_us = step->lane_count
                           ? timed->start_us + (timed->runs ? timed->sync_us + target->costs.host_wake_us : 0)
                           : end_us;
        timeline.us = fmax(timeline.us, end_us);
        overlapping = overlapping ? overlapping - 1 : step->overlapped;
    }
    return timeline;
}
