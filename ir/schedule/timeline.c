/* Walks the steps as the executor does. At a submit the host cleans the cache, queues the submit and goes on.
 * At a host step it waits for what the step waits for, and invalidates the cache for each submit up to that.
 */
#include "ir/schedule/timeline.h"

#include "ir/schedule/host_work.h"
#include "ir/schedule/mirrors.h"
#include "ir/schedule/syncs.h"
#include "npu/overlap.h"
#include "runtime/mirror/plan.h"

struct timeline_maker {
    struct pool *pool;
    const struct module *module;
    const struct program *program;
    int64_t position;
    struct timeline timeline;
    int domain; /* The active one. */

    struct overlap clock;
    struct overlap_submit *queued; /* By step id. */
    size_t settled;                /* Every submit before this step has been waited for. */
    const struct step *direct;     /* The last submit that went straight to the driver. */

    /* These two are NULL unless the lanes work on mirrors. */
    const struct step **step_of;      /* By kernel id. */
    struct mirrored_submit *mirrored; /* By step id. */
    VEC(const struct step *) submits; /* So far, with those that a guard skips. */
};

/* A later piece of a pipelined schedule's rows lies further on than the run's position. */
static int64_t position_of(const struct timeline_maker *maker, const struct step *step) {
    return maker->position + step->kernels.items[0]->position_offset;
}

static bool is_running_submit(const struct timed_step *timed) {
    return timed->runs && timed->step->queue == ON_NPU;
}

static struct host_period spend(struct timeline_maker *maker, struct demand work) {
    struct host_period period = {.start_us = maker->clock.now_us};
    overlap_work(&maker->clock, work);
    period.us = maker->clock.now_us - period.start_us;
    maker->timeline.host_us += period.us;
    maker->timeline.host_sharing_us += period.us - work.us;
    return period;
}

static struct host_period spend_on_sync(struct timeline_maker *maker, double us) {
    maker->timeline.sync_us += us;
    return spend(maker, cost_sync_demand(us));
}

static struct host_period spend_on_mirrors(struct timeline_maker *maker, struct mirror_traffic traffic) {
    struct demand copy = cost_copy_demand(maker->module->target, traffic.copied_bytes);
    maker->timeline.sync_us += copy.us;
    struct host_period period = spend(maker, copy);
    period.us += spend_on_sync(maker, traffic.sync_us).us;
    return period;
}

static struct host_period spend_before_submit(struct timeline_maker *maker, const struct step *step) {
    if (maker->mirrored) return spend_on_mirrors(maker, maker->mirrored[step->id].fill);
    return spend_on_sync(maker, submit_clean_us(maker->pool, maker->module->target, maker->program, step,
                                                position_of(maker, step)));
}

static struct host_period spend_after_submit(struct timeline_maker *maker, const struct step *step) {
    if (maker->mirrored) return spend_on_mirrors(maker, maker->mirrored[step->id].results);
    return spend_on_sync(maker, submit_invalidate_us(maker->pool, maker->module->target, maker->program, step,
                                                     position_of(maker, step)));
}

/* Whether the host has nothing to do but wait for this submit, and so needs no other thread to start it. */
static bool goes_direct(const struct timeline_maker *maker, const struct step *submit) {
    if (maker->clock.running) return false;
    for (size_t id = submit->id + 1; id < maker->program->steps->list.count; id++) {
        const struct timed_step *next = &maker->timeline.steps[id];
        if (next->step->queue == ON_HOST && step_precedes(submit, next->step)) return true;
        if (next->runs) return false;
    }
    return true;
}

static void price_tasks(struct timeline_maker *maker, struct timed_step *timed) {
    const struct target *target = maker->module->target;
    const struct step *step = timed->step;
    struct lane_cost *lanes = timed->costs.lanes;
    for (int lane = 0; lane < step->lane_count; lane++) {
        VEC_EACH (task, &step->lanes[lane].tasks) {
            if (task.least_position && task.least_position > position_of(maker, step)) break;
            struct task_work work = maker->module->chip->task_work(target, &task);
            cost_add_task(target, &work, &lanes[lane]);
            cost_add_task(target, &work, &maker->timeline.kernel_costs[task.kernel->id].lanes[lane]);
        }
    }
    maker->queued[step->id].tasks = cost_tasks_demand(target, target->driver, lanes, step->lane_count);
    timed->overhead_us = target->costs.submit_us[target->driver];
    if (maker->mirrored) {
        maker->mirrored[step->id] =
            price_mirrors(target, maker->program, maker->step_of, step, position_of(maker, step));
        timed->overhead_us += maker->mirrored[step->id].driver_us;
    } else if (target->driver == NPU_DRIVER_ROCKET) {
        timed->overhead_us += target->costs.sentinel_us;
    }
    timed->us = timed->overhead_us + maker->queued[step->id].tasks.us;
    timed->roofline_us = cost_submit_roofline_us(target, lanes, step->lane_count);
}

/* Only rknpu switches: rocket gives each domain a file of its own. */
static void enter_domain(struct timeline_maker *maker, struct timed_step *timed) {
    const struct target *target = maker->module->target;
    if (step_domain(timed->step) == maker->domain || target->driver != NPU_DRIVER_RKNPU) return;
    maker->domain = step_domain(timed->step);
    timed->overhead_us += cost_switch_us(target);
    maker->timeline.switch_us += cost_switch_us(target);
    maker->timeline.switches++;
}

static void queue_submit(struct timeline_maker *maker, struct timed_step *timed) {
    const struct target *target = maker->module->target;
    const struct step *step = timed->step;
    timed->clean = spend_before_submit(maker, step);
    enter_domain(maker, timed);
    if (goes_direct(maker, step))
        maker->direct = step;
    else if (!maker->clock.running)
        timed->overhead_us += target->costs.host_wake_us;
    maker->queued[step->id].overhead_us = timed->overhead_us;
    overlap_queue(&maker->clock, &maker->queued[step->id]);
}

static void settle_submit(struct timeline_maker *maker, struct timed_step *timed) {
    const struct step *step = timed->step;
    const struct overlap_submit *queued = &maker->queued[step->id];
    struct timeline *timeline = &maker->timeline;
    timed->start_us = queued->start_us;
    timed->us = queued->end_us - queued->start_us;
    timed->sharing_us = timed->us - timed->overhead_us - queued->tasks.us;
    timed->invalidate = spend_after_submit(maker, step);

    for (int lane = 0; lane < step->lane_count; lane++)
        cost_add_lane(&timeline->npu, &timed->costs.lanes[lane], 1);
    timeline->submits++;
    timeline->npu_us += timed->us;
    timeline->npu_busy_us += timed->us - timed->overhead_us;
    timeline->npu_sharing_us += timed->sharing_us;
    timeline->roofline_us += timed->roofline_us;
}

/* Waits for every submit before step `end`, and then invalidates the cache for each. */
static void wait_before(struct timeline_maker *maker, size_t end) {
    struct timed_step *steps = maker->timeline.steps;
    bool must_be_woken = false;
    for (size_t id = maker->settled; id < end; id++)
        if (is_running_submit(&steps[id]) && overlap_wait(&maker->clock, &maker->queued[id]))
            must_be_woken = steps[id].step != maker->direct;
    if (must_be_woken) spend(maker, (struct demand){.us = maker->module->target->costs.host_wake_us});
    for (; maker->settled < end; maker->settled++)
        if (is_running_submit(&steps[maker->settled])) settle_submit(maker, &steps[maker->settled]);
}

/* What the executor waits for before it queues a submit. */
static void wait_to_queue(struct timeline_maker *maker, const struct timed_step *timed) {
    const struct step *step = timed->step;
    if (!maker->mirrored) {
        bool shares_buffers = maker->module->target->driver == NPU_DRIVER_ROCKET;
        if (timed->runs && (shares_buffers || step_domain(step) != maker->domain))
            wait_before(maker, step->id);
        return;
    }
    const struct step *reads_from = maker->mirrored[step->id].reads_from;
    size_t count = maker->submits.count;
    if (count >= MIRROR_MOST_QUEUED)
        wait_before(maker, maker->submits.items[count - MIRROR_MOST_QUEUED]->id + 1);
    if (reads_from) wait_before(maker, reads_from->id + 1);
    VEC_PUSH(maker->pool, &maker->submits, step);
}

static void prepare_for_mirrors(struct timeline_maker *maker) {
    const struct steps *steps = maker->program->steps;
    maker->mirrored = POOL_ARRAY(maker->pool, struct mirrored_submit, steps->list.count);
    maker->step_of = POOL_ARRAY(maker->pool, const struct step *, steps->plan->kernels->list.count);
    VEC_EACH (step, &steps->list)
        VEC_EACH (kernel, &step->kernels) maker->step_of[kernel->id] = step;
}

static void run_host_step(struct timeline_maker *maker, struct timed_step *timed) {
    const struct step *step = timed->step;
    struct timeline *timeline = &maker->timeline;
    if (step->waits_for) wait_before(maker, step->waits_for->id + 1);
    struct host_work work =
        host_work_of(maker->program->steps->plan, step->kernels.items[0], position_of(maker, step));
    struct demand demand = cost_host_demand(maker->module->target, &work);
    timed->start_us = maker->clock.now_us;
    timed->us = demand.us;
    if (!timed->runs) return;

    timed->us = spend(maker, demand).us;
    timed->sharing_us = timed->us - demand.us;
    timeline->host_steps++;
    timeline->host_bytes += host_work_bytes(&work);
}

static bool runs_at(const struct step *step, int64_t position) {
    const struct guard *guard = step_guard(step);
    return !guard || (position >= guard->low && position <= guard->high);
}

struct timeline model_timeline(struct pool *pool, const struct module *module, const struct program *program,
                               int64_t position) {
    const struct steps *steps = program->steps;
    struct timeline_maker maker = {.pool = pool, .module = module, .program = program, .position = position};
    maker.clock.target = module->target;
    maker.timeline.steps = POOL_ARRAY(pool, struct timed_step, steps->list.count);
    maker.timeline.kernel_costs = POOL_ARRAY(pool, struct costs_by_lane, steps->plan->kernels->list.count);
    maker.queued = POOL_ARRAY(pool, struct overlap_submit, steps->list.count);
    if (program_has_mirrors(module->target, program)) prepare_for_mirrors(&maker);

    VEC_EACH (step, &steps->list) {
        struct timed_step *timed = &maker.timeline.steps[step->id];
        timed->step = step;
        timed->runs = runs_at(step, position_of(&maker, step));
        if (is_running_submit(timed)) maker.domain = step_domain(step);
    }
    VEC_EACH (step, &steps->list) {
        struct timed_step *timed = &maker.timeline.steps[step->id];
        if (step->queue == ON_HOST) {
            run_host_step(&maker, timed);
            continue;
        }
        price_tasks(&maker, timed);
        wait_to_queue(&maker, timed);
        timed->start_us = maker.clock.now_us;
        if (timed->runs) queue_submit(&maker, timed);
    }
    wait_before(&maker, steps->list.count);
    maker.timeline.us = maker.clock.now_us;
    return maker.timeline;
}
