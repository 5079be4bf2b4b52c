/* Decides whether a model has mirrors, and makes their buffers. */
#include "runtime/mirror/mirrors.h"

#include <stdlib.h>

enum { ALL_CORES = (1 << NPU_MAX_CORES) - 1 };

/* Without mirrors lanes run in turn, and the host keeps out of the NPU's arenas while they do. */
static bool gains_from_mirrors(const struct blob *blob) {
    for (size_t i = 0; i < blob->step_count; i++) {
        if (blob->steps[i].queue == STEP_ON_NPU && blob->steps[i].lane_tasks[1]) return true;
        for (size_t later = 1; later <= blob->footprints[i].overlapped; later++)
            if (blob->footprints[i + later].uses_window) return true;
    }
    return false;
}

static uint32_t space_count(const struct mirror_plan *plan) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].space >= count) count = plan->buffers[i].space + 1;
    return count;
}

ork_status mirrors_choose(ork_device *device, struct model_shared *shared) {
    const struct blob *blob = &shared->blob;
    bool has_all_cores = !device->options.core_mask || device->options.core_mask == ALL_CORES;
    if (!device->lanes_apart || !has_all_cores || !gains_from_mirrors(blob)) return ORK_OK;
    struct mirror_plan *plan = NULL;
    TRY(mirror_plan_make(blob, &plan));
    if (!plan || !has_memory_to_spare(blob, mirror_plan_extra_bytes(plan, blob))) {
        mirror_plan_free(plan);
        return ORK_OK;
    }
    shared->mirror_plan = plan;
    shared->weight_mirrors = calloc(plan->buffer_count + 1, sizeof *shared->weight_mirrors);
    if (!shared->weight_mirrors) return MODEL_NO_MEMORY();
    return device->ops->open_domains ? device->ops->open_domains(device, space_count(plan)) : ORK_OK;
}

static ork_status allocate_buffer(ork_device *device, const struct mirror_buffer *planned,
                                  struct device_buffer *buffer) {
    struct device_buffer made = {0};
    ork_status status = device->ops->allocate(device, planned->space, planned->size, &made);
    if (status != ORK_OK) return ork_fail(status, "a core's copy of the arenas: %s", ork_error_message());
    *buffer = made;
    return ORK_OK;
}

ork_status mirrors_load_weights(ork_device *device, struct model_shared *shared, uint32_t arena) {
    const struct mirror_plan *plan = shared->mirror_plan;
    struct loaded_arena *weights = &shared->constants[arena];
    for (uint32_t i = plan->first_weights; i < plan->mirror_count; i++) {
        const struct mirror *mirror = &plan->mirrors[i];
        const struct mirror_fill *fills = plan->fills + mirror->first_fill;
        if (fills->arena != arena) continue;
        struct device_buffer *buffer = &shared->weight_mirrors[mirror->buffer];
        TRY(allocate_buffer(device, &plan->buffers[mirror->buffer], buffer));
        for (uint32_t j = 0; j < mirror->fill_count; j++)
            mirror_copy_in(&fills[j], weights->buffer.cpu, buffer->cpu);
        TRY(device->ops->to_device(device, buffer, 0, buffer->size));
    }
    if (plan->host_reads[arena]) return ORK_OK;
    free(weights->heap);
    *weights = (struct loaded_arena){0};
    return ORK_OK;
}

void mirrors_free_shared(ork_device *device, struct model_shared *shared) {
    for (uint32_t i = 0; shared->weight_mirrors && i < shared->mirror_plan->buffer_count; i++)
        if (shared->weight_mirrors[i].cpu) device->ops->release(device, &shared->weight_mirrors[i]);
    free(shared->weight_mirrors);
    mirror_plan_free(shared->mirror_plan);
}

ork_status mirrors_allocate(ork_model *model) {
    const struct mirror_plan *plan = model->shared->mirror_plan;
    ork_device *device = model->device;
    model->mirrors = calloc(plan->buffer_count + 1, sizeof *model->mirrors);
    if (!model->mirrors) return MODEL_NO_MEMORY();
    for (uint32_t i = 0; i < plan->buffer_count; i++) {
        struct device_buffer *buffer = &model->mirrors[i];
        *buffer = model->shared->weight_mirrors[i];
        if (buffer->cpu) continue;
        TRY(allocate_buffer(device, &plan->buffers[i], buffer));
        /* Dirty lines of the pages' last owner could otherwise land on a result. */
        TRY(device->ops->to_device(device, buffer, 0, buffer->size));
    }
    return ORK_OK;
}

void mirrors_release(ork_model *model) {
    const struct mirror_plan *plan = model->shared->mirror_plan;
    for (uint32_t i = 0; model->mirrors && i < plan->buffer_count; i++)
        if (model->mirrors[i].cpu && plan->buffers[i].role != MIRROR_WEIGHTS)
            model->device->ops->release(model->device, &model->mirrors[i]);
    free(model->mirrors);
}

uint32_t mirrors_base_address(const ork_model *model, uint32_t task, uint32_t word) {
    const struct mirror_plan *plan = model->shared->mirror_plan;
    const struct mirror_address *addresses = plan->addresses + plan->tasks[task].first_address;
    for (uint32_t i = 0; i < plan->tasks[task].address_count; i++)
        if (addresses[i].word == word)
            return model->mirrors[plan->mirrors[addresses[i].mirror].buffer].address + addresses[i].shift;
    return 0; /* No stream uses this address. */
}

uint32_t mirrors_list_buffers(const ork_model *model, uint32_t first_task, uint32_t task_count, bool written,
                              struct device_buffer **list) {
    const struct mirror_plan *plan = model->shared->mirror_plan;
    const struct mirrored_task *last = &plan->tasks[first_task + task_count - 1];
    uint32_t count = 0;
    for (uint32_t i = plan->tasks[first_task].first_address; i < last->first_address + last->address_count;
         i++) {
        const struct mirror *mirror = &plan->mirrors[plan->addresses[i].mirror];
        if (written != (mirror->role == MIRROR_OUTPUT || mirror->role == MIRROR_PRIVATE)) continue;
        list[count] = &model->mirrors[mirror->buffer];
        uint32_t first = 0;
        while (list[first] != list[count]) first++;
        count += first == count;
    }
    return count;
}
