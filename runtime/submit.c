#include "runtime/submit.h"

#include "runtime/mirror/mirrors.h"

#include <stdio.h>
#include <sys/param.h>

enum { NAME_BYTES = 256 };

static void name_step(const struct blob *blob, uint32_t step, char name[NAME_BYTES]) {
    const struct blob_origin *origin = &blob->steps[step].origin;
    snprintf(name, NAME_BYTES, "step %u (%.128s:%u)", step, blob_string(blob, origin->file), origin->line);
}

static void name_task(const struct blob *blob, uint32_t step, uint32_t number, char name[NAME_BYTES]) {
    const struct blob_task *task = &blob->tasks[blob->steps[step].first_task + number];
    snprintf(name, NAME_BYTES, "step %u, task %u (%.128s:%u, %.64s)", step, number,
             blob_string(blob, task->origin.file), task->origin.line, blob_string(blob, task->form));
}

ork_status blame_step(const ork_model *model, uint32_t step, ork_status status) {
    if (status == ORK_OK) return ORK_OK;
    char name[NAME_BYTES];
    name_step(model->blob, step, name);
    return ork_fail(status, "%s: %s", name, ork_error_message());
}

static bool is_fault_of_task(ork_status status) {
    return status == ORK_ERROR_TIMEOUT || status == ORK_ERROR_DEVICE;
}

static ork_status blame_task(const ork_model *model, uint32_t step, const struct device_submit *submit,
                             struct device_failure failure, ork_status status) {
    if (!is_fault_of_task(status)) return blame_step(model, step, status);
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

/* Leaves out what lies from `end` on, where the device can. */
static ork_status sync_ranges(ork_model *model, const struct sync_range *ranges, uint32_t count, uint32_t end,
                              ork_status (*sync)(ork_device *, struct device_buffer *, size_t, size_t)) {
    for (const struct sync_range *range = ranges; range < ranges + count; range++) {
        if (range->offset >= end) continue;
        size_t size =
            model->device->ranged_sync ? MIN(range->size, end - range->offset) : range->buffer->size;
        TRY(sync(model->device, range->buffer, range->offset, size));
        model->stats.synced_bytes += size;
    }
    return ORK_OK;
}

/* A packed cache is cleaned only where the host has written since the last time. */
static ork_status clean_caches(ork_model *model, const struct blob_footprint *footprint) {
    for (size_t i = 0; i < footprint->use_count; i++) {
        struct loaded_arena *arena = model_arena(model, model->blob->uses[footprint->first_use + i].arena);
        struct byte_range unclean = arena->unclean;
        if (!unclean.end) continue;
        if (!model->device->ranged_sync) unclean.begin = 0;
        struct sync_range range = {&arena->buffer, unclean.begin, unclean.end - unclean.begin};
        TRY(sync_ranges(model, &range, 1, UINT32_MAX, model->device->ops->to_device));
        arena->unclean = (struct byte_range){0};
    }
    return ORK_OK;
}

static ork_status clean(ork_model *model, uint32_t step) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    TRY(clean_caches(model, &model->blob->footprints[step]));
    return sync_ranges(model, prepared->cleans, prepared->clean_count,
                       prepared->prefix ? prepared->prefix->read_end : UINT32_MAX,
                       model->device->ops->to_device);
}

static ork_status invalidate(ork_model *model, uint32_t step) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    return sync_ranges(model, prepared->invalidates, prepared->invalidate_count,
                       prepared->prefix ? prepared->prefix->written_end : UINT32_MAX,
                       model->device->ops->from_device);
}

ork_status submit_begin(ork_model *model, uint32_t step) {
    const struct blob_guard *guard = &model->blob->steps[step].guard;
    if (guard->arena != BLOB_NONE)
        model->prepared.steps[step].prefix =
            blob_prefix_at(model->blob, step, model_guard_value(model, guard));
    return blame_step(model, step, model->mirrors ? mirrors_fill(model, step) : clean(model, step));
}

/* Takes the tasks that this run leaves out off their lanes, which are the step's from `first_lane` on. */
static struct device_submit cut_to_prefix(struct device_submit submit, const struct blob_prefix *prefix,
                                          uint32_t first_lane) {
    for (uint32_t lane = 0; prefix && lane < submit.lane_count; lane++) {
        uint32_t count = prefix->lane_tasks[first_lane + lane];
        submit.skipped[lane] = submit.lanes[lane].count - count;
        submit.lanes[lane].count = count;
    }
    return submit;
}

/* Feeds long lanes in turn, until each has its last tasks queued. */
static ork_status advance_lanes(const ork_model *model, uint32_t step, const struct device_submit *submits,
                                uint32_t count) {
    ork_device *device = model->device;
    for (bool went_on = device->ops->advance != NULL; went_on;) {
        went_on = false;
        for (const struct device_submit *submit = submits; submit < submits + count; submit++) {
            struct device_failure failure = {0};
            ork_status status = device->ops->advance(device, submit, &went_on, &failure);
            TRY(blame_task(model, step, submit, failure, status));
        }
    }
    return ORK_OK;
}

/* Starts each lane in its own address space. Whatever fails, it waits for all that have started. */
static ork_status run_lanes_apart(const ork_model *model, uint32_t step) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    ork_device *device = model->device;
    struct device_submit submits[NPU_MAX_CORES];
    ork_status status = ORK_OK;
    uint32_t started = 0;
    for (; started < NPU_MAX_CORES && prepared->lane_submits[started]; started++) {
        struct device_failure failure = {0};
        submits[started] = cut_to_prefix(*prepared->lane_submits[started], prepared->prefix, started);
        if (device->ops->submit) status = device->ops->submit(device, &submits[started], &failure);
        status = blame_task(model, step, &submits[started], failure, status);
        if (status != ORK_OK) break;
    }
    if (status == ORK_OK) status = advance_lanes(model, step, submits, started);
    /* Backwards, so that the message which stays is the first lane's. */
    for (uint32_t lane = started; lane-- > 0;) {
        struct device_failure failure = {0};
        ork_status waited = device->ops->wait(device, &submits[lane], &failure);
        if (waited != ORK_OK) status = blame_task(model, step, &submits[lane], failure, waited);
    }
    return status;
}

static ork_status run_on_device(const ork_model *model, const struct device_submit *submit, const char *name,
                                struct device_failure *failure) {
    return model->shared->recorder ? record_submit(model, name, submit, failure)
                                   : device_run(model->device, submit, failure);
}

static ork_status run_task_by_task(const ork_model *model, uint32_t step) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    const struct blob_task *tasks = model->blob->tasks + model->blob->steps[step].first_task;
    for (uint32_t task = 0; task < prepared->submit_count; task++) {
        if (prepared->prefix && tasks[task].least_position > prepared->prefix->least_position) continue;
        char name[NAME_BYTES];
        name_task(model->blob, step, task, name);
        fprintf(stderr, "ork: %s\n", name);
        fflush(stderr);
        struct device_failure failure = {0};
        ork_status status = run_on_device(model, &prepared->submits[task], name, &failure);
        if (status == ORK_OK) continue;
        return is_fault_of_task(status) ? ork_fail(status, "%s: %s", name, ork_error_message())
                                        : blame_step(model, step, status);
    }
    return ORK_OK;
}

ork_status submit_run(void *user, uint32_t step) {
    const ork_model *model = user;
    if (model->shared->stepping) return run_task_by_task(model, step);
    if (model->mirrors) return run_lanes_apart(model, step);
    const struct prepared_step *prepared = &model->prepared.steps[step];
    struct device_submit submit = cut_to_prefix(*prepared->submits, prepared->prefix, 0);
    char name[NAME_BYTES];
    if (model->shared->recorder) name_step(model->blob, step, name);
    struct device_failure failure = {0};
    ork_status status = run_on_device(model, &submit, name, &failure);
    return blame_task(model, step, &submit, failure, status);
}

static void count_work(ork_model *model, uint32_t step) {
    const struct blob_prefix *prefix = model->prepared.steps[step].prefix;
    const struct blob_footprint *footprint = &model->blob->footprints[step];
    const uint32_t *lane_tasks = prefix ? prefix->lane_tasks : model->blob->steps[step].lane_tasks;
    uint32_t tasks = 0;
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) tasks += lane_tasks[lane];
    model->stats.submits += model->shared->stepping ? tasks : 1;
    model->stats.tasks += tasks;
    model->stats.macs += prefix ? prefix->macs : footprint->macs;
    model->stats.npu_bytes_read += prefix ? prefix->bytes_read : footprint->bytes_read;
    model->stats.npu_bytes_written += prefix ? prefix->bytes_written : footprint->bytes_written;
}

ork_status submit_end(ork_model *model, uint32_t step) {
    count_work(model, step);
    return blame_step(model, step,
                      model->mirrors ? mirrors_return_results(model, step) : invalidate(model, step));
}
