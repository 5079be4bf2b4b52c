#include "backend/inspect/timeline.h"

#include "ir/schedule/host_work.h"

#include <math.h>

struct timeline_maker {
    const struct module *module;
    const struct program *program;
    const struct plan *plan;
    int64_t position;
    struct timeline timeline;
    int domain; /* The active one. */

    const struct step **cleaned_for;              /* By buffer id: the last submit that read it. */
    const struct timed_step *latest[QUEUE_COUNT]; /* NULL before a queue's first step. */
};

/* The CPU's cache is cleaned over what the host wrote for a submit, and invalidated over what it will read.
 */
static double sync_us(struct timeline_maker *maker, const struct step *step) {
    uint64_t cleaned = 0;
    uint64_t invalidated = 0;
    VEC_EACH (kernel, &step->kernels) {
        struct access accesses[MAX_ACCESSES];
        int count = plan_accesses(maker->plan, kernel, accesses);
        for (int i = 0; i < count; i++) {
            const struct buffer *buffer = maker->plan->buffers.items[accesses[i].id];
            enum blob_arena_kind kind = address_of(maker->program, buffer).arena->kind;
            if (kind == ARENA_FROM_NPU && accesses[i].writes)
                invalidated += buffer_bytes(maker->plan, buffer);
            if (kind == ARENA_TO_NPU && maker->cleaned_for[buffer->id] != step) {
                maker->cleaned_for[buffer->id] = step;
                cleaned += buffer_bytes(maker->plan, buffer);
            }
        }
    }
    return cost_sync_us(maker->module->target, cleaned) + cost_sync_us(maker->module->target, invalidated);
}

static void time_submit(struct timeline_maker *maker, struct timed_step *timed) {
    const struct target *target = maker->module->target;
    const struct step *step = timed->step;
    struct timeline *timeline = &maker->timeline;
    struct lane_cost *lanes = timed->costs.lanes;
    for (int lane = 0; lane < step->lane_count; lane++) {
        VEC_EACH (task, &step->lanes[lane].tasks) {
            struct task_work work = maker->module->chip->task_work(target, &task);
            cost_add_task(target, &work, &lanes[lane]);
            cost_add_task(target, &work, &timeline->kernel_costs[task.kernel->id].lanes[lane]);
        }
    }
    timed->sync_us = sync_us(maker, step);
    timed->us = cost_submit_us(target, target->driver, lanes, step->lane_count) + timed->sync_us;
    timed->roofline_us = cost_submit_roofline_us(lanes, step->lane_count);
    if (!timed->runs) return;

    if (step_domain(step) != maker->domain) {
        maker->domain = step_domain(step);
        timed->us += cost_switch_us(target);
        timeline->switches++;
    }
    for (int lane = 0; lane < step->lane_count; lane++) cost_add_lane(&timeline->npu, &lanes[lane], 1);
    timeline->submits++;
    timeline->npu_us += timed->us;
    timeline->roofline_us += timed->roofline_us;
}

static void time_host_step(struct timeline_maker *maker, struct timed_step *timed) {
    struct host_work work = host_work_of(maker->plan, timed->step->kernels.items[0], maker->position);
    timed->us = cost_host_us(maker->module->target, &work);
    if (!timed->runs) return;

    maker->timeline.host_steps++;
    maker->timeline.host_us += timed->us;
    maker->timeline.host_bytes += host_work_bytes(&work);
}

static double end_us(const struct timed_step *timed) {
    if (!timed) return 0;
    return timed->start_us + (timed->runs ? timed->us : 0);
}

static double start_us(const struct timeline_maker *maker, const struct step *step) {
    double us = end_us(maker->latest[step->queue]);
    if (step->waits_for) us = fmax(us, end_us(&maker->timeline.steps[step->waits_for->id]));

    /* Before it can work during a submit, the host must sync the cache and wake the thread that submits. */
    const struct timed_step *submit = maker->latest[ON_NPU];
    if (step->queue == ON_HOST && submit && submit->runs && !step_precedes(submit->step, step))
        us = fmax(us, submit->start_us + (submit->sync_us + maker->module->target->costs.host_wake_us));
    return us;
}

static bool runs_at(const struct step *step, int64_t position) {
    const struct guard *guard = step_guard(step);
    return !guard || (position >= guard->low && position <= guard->high);
}

struct timeline model_timeline(struct pool *pool, const struct module *module, const struct program *program,
                               int64_t position) {
    const struct plan *plan = program->steps->plan;
    struct timeline_maker maker = {.module = module, .program = program, .plan = plan, .position = position};
    maker.timeline.steps = POOL_ARRAY(pool, struct timed_step, program->steps->list.count);
    maker.timeline.kernel_costs = POOL_ARRAY(pool, struct costs_by_lane, plan->kernels->list.count);
    maker.cleaned_for = POOL_ARRAY(pool, const struct step *, plan->buffers.count);

    VEC_EACH (step, &program->steps->list)
        if (step->queue == ON_NPU && runs_at(step, position)) maker.domain = step_domain(step);

    VEC_EACH (step, &program->steps->list) {
        struct timed_step *timed = &maker.timeline.steps[step->id];
        timed->step = step;
        timed->runs = runs_at(step, position);
        timed->start_us = start_us(&maker, step);
        if (step->queue == ON_NPU)
            time_submit(&maker, timed);
        else
            time_host_step(&maker, timed);
        maker.latest[step->queue] = timed;
        maker.timeline.us = fmax(maker.timeline.us, end_us(timed));
    }
    return maker.timeline;
}
