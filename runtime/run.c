/* The executor. The calling thread walks a schedule's steps in the order of their numbers, which meets every
 * wait for a host step. It queues each submit and goes on, until a step needs that submit to have ended. Only
 * recording allocates. */
#include "runtime/mirror/plan.h"
#include "runtime/submit.h"
#include "runtime/working_memory.h"

#include <fenv.h>
#include <string.h>
#include <time.h>

/* About what it costs to wake the queue's thread, and to be woken by it. */
enum { WORTH_WAKING_NS = 20000 };

struct executor {
    ork_model *model;
    size_t retired;      /* How many of the queue's submits have been through submit_end. */
    uint64_t waiting_ns; /* How long the unretired ones are expected to have waited for the host's work. */
};

static uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static bool guard_passes(const ork_model *model, const struct blob_guard *guard) {
    if (guard->arena == BLOB_NONE) return true;
    int32_t value = model_guard_value(model, guard);
    return guard->low <= value && value <= guard->high;
}

/* Waits for the submits up to this step, and makes their results visible. */
static ork_status retire_through(struct executor *executor, uint32_t last_step) {
    ork_model *model = executor->model;
    struct submit_queue *queue = &model->queue;
    size_t count = executor->retired;
    while (count < queue->count && queue->steps[count] <= last_step) count++;
    if (count == executor->retired) return ORK_OK;

    uint64_t start = now_ns();
    ork_status status = queue_wait(queue, count);
    model->stats.device_ns += now_ns() - start;
    TRY(status);
    executor->waiting_ns = 0;
    for (; executor->retired < count; executor->retired++)
        TRY(submit_end(model, queue->steps[executor->retired]));
    return ORK_OK;
}

static ork_status retire_all(struct executor *executor) {
    return retire_through(executor, BLOB_NONE);
}

/* Does the calling thread's part of a step. Handing submits to another thread delays them, so they simply
 * follow work that proved brief in the last run. */
static ork_status work_beside_queue(struct executor *executor, uint32_t step,
                                    ork_status (*work)(ork_model *model, uint32_t step)) {
    ork_model *model = executor->model;
    uint64_t *work_ns = &model->work_ns[step];
    if (executor->retired < model->queue.count) {
        executor->waiting_ns += *work_ns ? *work_ns : WORTH_WAKING_NS;
        if (executor->waiting_ns >= WORTH_WAKING_NS) queue_wake(&model->queue);
    }
    uint64_t start = now_ns();
    ork_status status = work(model, step);
    *work_ns = now_ns() - start;
    return status;
}

static ork_status run_host_step(ork_model *model, uint32_t step) {
    const uint8_t *call = model->blob->host + model->blob->steps[step].host_call;
    model->stats.host_steps++;
    return blame_step(
        model, step,
        host_call_run(model->pool, (const struct host_call *)call, model->host_arenas, model->dims));
}

static ork_status take_host_step(struct executor *executor, uint32_t index) {
    ork_model *model = executor->model;
    const struct blob_step *step = &model->blob->steps[index];
    if (!model_may_overlap(model, index)) TRY(retire_all(executor));
    if (step->waits_for != BLOB_NONE) TRY(retire_through(executor, step->waits_for));
    if (!guard_passes(model, &step->guard)) return ORK_OK;
    ork_status status = work_beside_queue(executor, index, run_host_step);
    model->stats.host_ns += model->work_ns[index];
    return status;
}

/* A sync in one address domain would have to wait for the submits of another, and then switch to and fro. */
static bool changes_domain(const struct executor *executor, const struct blob_step *step) {
    const struct submit_queue *queue = &executor->model->queue;
    return queue->count &&
           executor->model->blob->steps[queue->steps[queue->count - 1]].domain != step->domain;
}

static ork_status take_submit(struct executor *executor, uint32_t index) {
    ork_model *model = executor->model;
    const struct blob *blob = model->blob;
    const struct blob_step *step = &blob->steps[index];
    bool npu_writes_guard =
        step->guard.arena != BLOB_NONE && arena_is_written_by_npu(blob->arenas[step->guard.arena].kind);
    if (npu_writes_guard) TRY(retire_all(executor));
    /* Later submits count on this wait, so it holds whatever the guard says. */
    const struct mirror_plan *mirrors = model->shared->mirror_plan;
    if (mirrors && mirrors->steps[index].waits_for != BLOB_NONE)
        TRY(retire_through(executor, mirrors->steps[index].waits_for));
    if (!guard_passes(model, &step->guard)) return ORK_OK;
    if (!model_may_overlap(model, index) || (!mirrors && changes_domain(executor, step)))
        TRY(retire_all(executor));
    TRY(work_beside_queue(executor, index, submit_begin));
    queue_add(&model->queue, index);
    return ORK_OK;
}

static ork_status take_steps(ork_model *model, const struct blob_schedule *schedule) {
    struct executor executor = {.model = model};
    for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++)
        TRY(model->blob->steps[i].queue == STEP_ON_HOST ? take_host_step(&executor, i)
                                                        : take_submit(&executor, i));
    return retire_all(&executor);
}

static ork_status check_inputs(const ork_model *model) {
    const struct blob *blob = model->blob;
    for (size_t i = 0; i < model->input_count; i++) {
        const struct blob_tensor *tensor = &blob->tensors[model->tensor_order[i]];
        const uint32_t *dims = model->tensors[model->tensor_order[i]].dims;
        const char *name = blob_string(blob, tensor->name);
        if (!dims[0])
            return ork_fail(ORK_ERROR_ARGUMENT, "input '%s' has not been set; call ork_set_input", name);
        int dim = model_changed_dim(model, tensor, dims);
        if (dim >= 0)
            return ork_fail(ORK_ERROR_ARGUMENT,
                            "input '%s' was set when dim '%s' was %u, and it is now %u; set it again", name,
                            blob_string(blob, blob->dims[dim].name), dims[dim], model->dims[dim]);
        if (model->tensors[model->tensor_order[i]].is_in_place)
            TRY(model_check_values(model, tensor, model_tensor_bytes(model, tensor)));
    }
    return ORK_OK;
}

static ork_status run_schedule(ork_model *model) {
    ork_device *device = model->device;
    TRY(device_check_owner(device));
    TRY(check_inputs(model));
    TRY(model_check_rings(model));
    if (model->outcome == RUN_FAILED && device->ops->settle) TRY(device->ops->settle(device));
    const struct blob_schedule *schedule = model_choose_schedule(model);

    ork_status status = take_steps(model, schedule);
    /* After an error there may be submits left. They came earlier, and so does an error of theirs. */
    TRY(queue_empty(&model->queue));
    return status;
}

ork_status model_run(ork_model *model) {
    uint64_t start = now_ns();
    model->stats = (ork_run_stats){0};
    /* The caller may round otherwise, trap, or flush small values, as linking with -ffast-math makes it. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    ork_status status = run_schedule(model);
    fesetenv(&callers);
    if (status == ORK_OK) model_advance_rings(model);
    model->outcome = status == ORK_OK ? RUN_GOOD : RUN_FAILED;
    memcpy(model->run_dims, model->dims, sizeof model->dims);
    model->stats.total_ns = now_ns() - start;
    return status;
}

ork_status ork_run(ork_model *model) {
    if (!model) return ork_fail(ORK_ERROR_ARGUMENT, "ork_run was given NULL");
    TRY(model_check_idle(model));
    TRY(working_memory_take_turn(model));
    return model_run(model);
}
