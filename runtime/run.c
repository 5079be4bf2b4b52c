/* The executor. It starts a schedule's steps in the order of their numbers, which meets every wait for a host
 * step. A submit stays in flight until a host step waits for it, the next submit is due or the schedule ends;
 * the loader has counted the host steps up to there. Only recording allocates. */
#include "runtime/model.h"

#include <fenv.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    NAME_BYTES = 256,
    BRIEF_OVERLAP_NS = 20000, /* About what it costs to wake the hand-off thread, and to be woken by it. */
};

static uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void name_step(const struct blob *blob, uint32_t step, char name[NAME_BYTES]) {
    const struct blob_origin *origin = &blob->steps[step].origin;
    snprintf(name, NAME_BYTES, "step %u (%.128s:%u)", step, blob_string(blob, origin->file), origin->line);
}

static void name_task(const struct blob *blob, uint32_t step, uint32_t number, char name[NAME_BYTES]) {
    const struct blob_task *task = &blob->tasks[blob->steps[step].first_task + number];
    snprintf(name, NAME_BYTES, "step %u, task %u (%.128s:%u, %.64s)", step, number,
             blob_string(blob, task->origin.file), task->origin.line, blob_string(blob, task->form));
}

static ork_status blame_step(const ork_model *model, uint32_t step, ork_status status) {
    if (status == ORK_OK) return ORK_OK;
    char name[NAME_BYTES];
    name_step(model->blob, step, name);
    return ork_fail(status, "%s: %s", name, ork_error_message());
}

static ork_status blame_task(const ork_model *model, uint32_t step, const struct device_submit *submit,
                             struct device_failure failure, ork_status status) {
    if (status != ORK_ERROR_TIMEOUT && status != ORK_ERROR_DEVICE) return blame_step(model, step, status);
    if (failure.lane >= submit->lane_count || failure.task >= submit->lanes[failure.lane].count)
        failure = (struct device_failure){0};
    const struct device_task *first = model->prepared.tasks + model->blob->steps[step].first_task;
    bool exact = failure.exact || (submit->lane_count == 1 && submit->lanes[0].count == 1);
    char name[NAME_BYTES];
    name_task(model->blob, step, submit->lanes[failure.lane].tasks + failure.task - first, name);
    if (failure.later_lanes)
        return ork_fail(
            status,
            "%s, or any task of lane %u%s, since a core that has finished looks like one that has not "
            "begun (ORK_STEP=1 or ork-run --step tells which): %s",
            name, failure.lane + 1, failure.later_lanes > 1 ? " or lane 2" : "", ork_error_message());
    return ork_fail(status, "%s%s: %s", name,
                    exact ? "" : ", or another task of that step (ORK_STEP=1 or ork-run --step tells which)",
                    ork_error_message());
}

static bool guard_passes(const ork_model *model, const struct blob_guard *guard) {
    if (guard->arena == BLOB_NONE) return true;
    int32_t value;
    memcpy(&value, model->host_arenas[guard->arena].base + guard->offset, sizeof value);
    return guard->low <= value && value <= guard->high;
}

/* Runs those of `count` host steps whose guards pass. */
static ork_status run_host_steps(ork_model *model, uint32_t first, uint32_t count) {
    uint64_t start = now_ns();
    ork_status status = ORK_OK;
    for (uint32_t i = first; i < first + count && status == ORK_OK; i++) {
        const struct blob_step *step = &model->blob->steps[i];
        if (!guard_passes(model, &step->guard)) continue;
        const struct host_call *call = (const struct host_call *)(model->blob->host + step->host_call);
        status = blame_step(model, i, host_call_run(model->pool, call, model->host_arenas, model->dims));
        model->stats.host_steps++;
    }
    model->stats.host_ns += now_ns() - start;
    return status;
}

static ork_status sync_ranges(ork_model *model, const struct sync_range *ranges, uint32_t count,
                              ork_status (*sync)(ork_device *, struct device_buffer *, size_t, size_t)) {
    for (uint32_t i = 0; i < count; i++) {
        TRY(sync(model->device, ranges[i].buffer, ranges[i].offset, ranges[i].size));
        model->stats.synced_bytes += ranges[i].size;
    }
    return ORK_OK;
}

/* Submit `part` of a step: its only one, or that task's when stepping. */
static ork_status run_part(ork_model *model, uint32_t step, uint32_t part) {
    const struct device_submit *submit = &model->prepared.steps[step].submits[part];
    const struct model_shared *shared = model->shared;
    char name[NAME_BYTES];
    if (shared->stepping) {
        name_task(model->blob, step, part, name);
        fprintf(stderr, "ork: %s\n", name);
        fflush(stderr);
    } else if (shared->recorder) {
        name_step(model->blob, step, name);
    }
    struct device_failure failure = {0};
    uint64_t start = now_ns();
    ork_status status = shared->recorder ? record_submit(model, name, submit, &failure)
                                         : device_run(model->device, submit, &failure);
    model->stats.device_ns += now_ns() - start;
    return blame_task(model, step, submit, failure, status);
}

/* Whatever the host steps do, the submit has ended when this returns. Its error comes first. */
static ork_status run_overlapped(ork_model *model, uint32_t step, uint32_t host_steps) {
    const struct device_submit *submit = model->prepared.steps[step].submits;
    struct device_failure failure = {0};
    uint64_t start = now_ns();
    ork_status status = queue_submit(&model->queue, submit, &failure);
    model->stats.device_ns += now_ns() - start;
    TRY(blame_task(model, step, submit, failure, status));

    ork_status host_status = run_host_steps(model, step + 1, host_steps);

    start = now_ns();
    status = queue_wait(&model->queue, &failure);
    model->stats.device_ns += now_ns() - start;
    TRY(blame_task(model, step, submit, failure, status));
    return host_status;
}

static ork_status run_submit(ork_model *model, uint32_t step, uint32_t overlapped) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    const struct blob_footprint *footprint = &model->blob->footprints[step];
    const struct device_ops *ops = model->device->ops;
    TRY(blame_step(model, step, sync_ranges(model, prepared->cleans, prepared->clean_count, ops->to_device)));
    if (overlapped)
        TRY(run_overlapped(model, step, overlapped));
    else
        for (uint32_t part = 0; part < prepared->submit_count; part++) TRY(run_part(model, step, part));
    model->stats.submits += prepared->submit_count;
    model->stats.tasks += blob_step_tasks(&model->blob->steps[step]);
    model->stats.macs += footprint->macs;
    model->stats.npu_bytes_read += footprint->bytes_read;
    model->stats.npu_bytes_written += footprint->bytes_written;
    return blame_step(
        model, step, sync_ranges(model, prepared->invalidates, prepared->invalidate_count, ops->from_device));
}

/* Handing a submit to another thread delays it, so host steps that proved brief simply follow it. */
static ork_status run_submit_and_overlap(ork_model *model, uint32_t step) {
    struct prepared_step *prepared = &model->prepared.steps[step];
    uint32_t host_steps = model->blob->footprints[step].overlapped;
    bool too_brief = prepared->overlap_was_brief && !model->device->ops->submit;
    uint32_t meanwhile = model_overlaps(model, step) && !too_brief ? host_steps : 0;
    uint64_t before = model->stats.host_ns;
    TRY(run_submit(model, step, meanwhile));
    if (meanwhile < host_steps) TRY(run_host_steps(model, step + 1, host_steps));
    prepared->overlap_was_brief = model->stats.host_ns - before < BRIEF_OVERLAP_NS;
    return ORK_OK;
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
    }
    return ORK_OK;
}

static bool holds_dims(const struct blob_schedule *schedule, const uint32_t dims[BLOB_MAX_DIMS]) {
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++)
        if (dims[dim] > schedule->limit[dim]) return false;
    return true;
}

static ork_status run_schedule(ork_model *model) {
    ork_device *device = model->device;
    TRY(device_check_owner(device));
    TRY(check_inputs(model));
    TRY(model_check_rings(model));
    if (model->outcome == RUN_FAILED && device->ops->settle) TRY(device->ops->settle(device));
    const struct blob_schedule *schedule = model->blob->schedules;
    while (!holds_dims(schedule, model->dims)) schedule++;
    for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++) {
        const struct blob_step *step = &model->blob->steps[i];
        if (step->queue == STEP_ON_HOST) {
            TRY(run_host_steps(model, i, 1));
        } else if (guard_passes(model, &step->guard)) {
            TRY(run_submit_and_overlap(model, i));
            i += model->blob->footprints[i].overlapped;
        }
    }
    return ORK_OK;
}

ork_status ork_run(ork_model *model) {
    if (!model) return ork_fail(ORK_ERROR_ARGUMENT, "ork_run was given NULL");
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
