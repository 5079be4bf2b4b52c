#include "runtime/submit.h"

#include <stdio.h>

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

static ork_status sync_ranges(ork_model *model, const struct sync_range *ranges, uint32_t count,
                              ork_status (*sync)(ork_device *, struct device_buffer *, size_t, size_t)) {
    for (uint32_t i = 0; i < count; i++) {
        TRY(sync(model->device, ranges[i].buffer, ranges[i].offset, ranges[i].size));
        model->stats.synced_bytes += ranges[i].size;
    }
    return ORK_OK;
}

ork_status model_clean(ork_model *model, uint32_t arena, size_t offset, size_t size) {
    struct device_buffer *buffer = &model_arena(model, arena)->buffer;
    struct sync_range range = {buffer, offset, size};
    if (!model->device->ranged_sync) range = (struct sync_range){buffer, 0, buffer->size};
    return sync_ranges(model, &range, 1, model->device->ops->to_device);
}

ork_status submit_begin(ork_model *model, uint32_t step) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    return blame_step(
        model, step,
        sync_ranges(model, prepared->cleans, prepared->clean_count, model->device->ops->to_device));
}

/* Submit `part` of a step: its only one, or that task's when stepping. */
static ork_status run_part(const ork_model *model, uint32_t step, uint32_t part) {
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
    ork_status status = shared->recorder ? record_submit(model, name, submit, &failure)
                                         : device_run(model->device, submit, &failure);
    return blame_task(model, step, submit, failure, status);
}

ork_status submit_run(void *model, uint32_t step) {
    const struct prepared_step *prepared = &((const ork_model *)model)->prepared.steps[step];
    for (uint32_t part = 0; part < prepared->submit_count; part++) TRY(run_part(model, step, part));
    return ORK_OK;
}

ork_status submit_end(ork_model *model, uint32_t step) {
    const struct prepared_step *prepared = &model->prepared.steps[step];
    const struct blob_footprint *footprint = &model->blob->footprints[step];
    const struct device_ops *ops = model->device->ops;
    model->stats.submits += prepared->submit_count;
    model->stats.tasks += blob_step_tasks(&model->blob->steps[step]);
    model->stats.macs += footprint->macs;
    model->stats.npu_bytes_read += footprint->bytes_read;
    model->stats.npu_bytes_written += footprint->bytes_written;
    return blame_step(
        model, step, sync_ranges(model, prepared->invalidates, prepared->invalidate_count, ops->from_device));
}
