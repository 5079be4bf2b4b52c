#include "runtime/drivers/marks.h"

#include "runtime/error.h"

#include <string.h>

/* As numbers of any type, these bytes are a most unlikely result. */
static const char mark[NPU_ATOM_BYTES] = "not yet written";

/* The atom that a task writes last, or NULL if it writes none. */
static uint8_t *last_atom(const struct device_submit *submit, const struct device_task *task) {
    struct npu_words words = {(const uint64_t *)(submit->commands->cpu + task->offset), task->word_count};
    struct npu_region region = submit->isa->task_output(words).region;
    if (region.width == 0) return NULL;
    int64_t first = region.origin;
    int64_t last = region.origin + region.width - 1;
    npu_widen_by_axis(&region.surfaces, &first, &last);
    npu_widen_by_axis(&region.lines, &first, &last);
    for (uint32_t i = 0; i < submit->written_count; i++) {
        const struct device_buffer *buffer = submit->written[i];
        uint64_t offset = last * NPU_ATOM_BYTES - buffer->address;
        if (offset < buffer->size) return buffer->cpu + offset;
    }
    return NULL;
}

static ork_status sync_written(ork_device *device, const struct device_submit *submit,
                               ork_status (*sync)(ork_device *, struct device_buffer *, size_t, size_t)) {
    for (uint32_t i = 0; i < submit->written_count; i++)
        TRY(sync(device, submit->written[i], 0, submit->written[i]->size));
    return ORK_OK;
}

ork_status marks_put(ork_device *device, const struct device_submit *submit, struct device_lane tasks) {
    /* Or stale lines of the CPU's cache would go back over the results of other tasks. */
    TRY(sync_written(device, submit, device->ops->from_device));
    for (uint32_t i = 0; i < tasks.count; i++) {
        uint8_t *atom = last_atom(submit, &tasks.tasks[i]);
        if (atom) memcpy(atom, mark, sizeof mark);
    }
    return sync_written(device, submit, device->ops->to_device);
}

ork_status marks_find(ork_device *device, const struct device_submit *submit, struct device_lane tasks,
                      bool *is_left) {
    TRY(sync_written(device, submit, device->ops->from_device));
    for (uint32_t i = 0; i < tasks.count; i++) {
        const uint8_t *atom = last_atom(submit, &tasks.tasks[i]);
        if (atom && memcmp(atom, mark, sizeof mark) == 0) *is_left = true;
    }
    return ORK_OK;
}
