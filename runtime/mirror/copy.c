/* Copies between the arenas and a submit's mirrors. The host's threads take a mirror each. */
#include "runtime/host/pool.h"
#include "runtime/mirror/mirrors.h"

/* Copying this many bytes takes about as long as a simple operation on one element. */
enum { BYTES_FOR_UNIT_COST = 4 };

struct submit_mirrors {
    const ork_model *model;
    const struct mirror *mirrors;
    uint32_t count;
    int32_t position; /* Tasks with a higher least position do not run. */
};

struct result_copy {
    uint8_t *arena;
    const uint8_t *mirror;
    uint32_t shift;
};

static struct submit_mirrors mirrors_of(const ork_model *model, uint32_t step) {
    const struct mirror_plan *plan = model->shared->mirror_plan;
    const struct blob_prefix *prefix = model->prepared.steps[step].prefix;
    return (struct submit_mirrors){model, plan->mirrors + plan->steps[step].first_mirror,
                                   plan->steps[step].mirror_count,
                                   prefix ? prefix->least_position : INT32_MAX};
}

static bool is_filled(const struct submit_mirrors *submit, const struct mirror *mirror) {
    return (mirror->role == MIRROR_INPUT || mirror->fill_count) && mirror->least_position <= submit->position;
}

static bool is_returned(const struct submit_mirrors *submit, const struct mirror *mirror) {
    return mirror->role == MIRROR_OUTPUT && mirror->least_position <= submit->position;
}

static void fill_mirror(const void *context, size_t item, slot *scratch) {
    (void)scratch;
    const struct submit_mirrors *submit = context;
    const struct mirror *mirror = &submit->mirrors[item];
    const ork_model *model = submit->model;
    if (!is_filled(submit, mirror)) return;
    for (uint32_t i = 0; i < mirror->fill_count; i++) {
        const struct mirror_fill *fill = &model->shared->mirror_plan->fills[mirror->first_fill + i];
        mirror_copy_in(fill, model->arenas[fill->arena].buffer.cpu, model->mirrors[mirror->buffer].cpu);
    }
}

static bool copy_run(void *user, int64_t first_atom, int64_t end_atom) {
    const struct result_copy *copy = user;
    uint32_t begin = (uint32_t)first_atom * NPU_ATOM_BYTES;
    memcpy(copy->arena + begin, copy->mirror + (uint32_t)(begin + copy->shift),
           (size_t)(end_atom - first_atom) * NPU_ATOM_BYTES);
    return false;
}

/* Lanes may interleave in an arena, so only the very atoms that a task wrote are copied. */
static void return_mirror(const void *context, size_t item, slot *scratch) {
    (void)scratch;
    const struct submit_mirrors *submit = context;
    const struct mirror *mirror = &submit->mirrors[item];
    const ork_model *model = submit->model;
    for (uint32_t i = 0; i < mirror->result_count; i++) {
        const struct mirror_result *result = &model->shared->mirror_plan->results[mirror->first_result + i];
        if (result->least_position > submit->position) continue;
        struct result_copy copy = {model->arenas[result->arena].buffer.cpu,
                                   model->mirrors[mirror->buffer].cpu, result->shift};
        npu_region_runs(&result->region, INT64_MIN, INT64_MAX, copy_run, &copy);
    }
}

typedef bool mirror_test(const struct submit_mirrors *submit, const struct mirror *mirror);

static void copy_mirrors(const struct submit_mirrors *submit, mirror_test *is_chosen, item_function *copy) {
    size_t bytes = 0;
    for (const struct mirror *mirror = submit->mirrors; mirror < submit->mirrors + submit->count; mirror++)
        if (is_chosen(submit, mirror) && (mirror->fill_count || mirror->result_count)) bytes += mirror->size;
    host_pool_run(submit->model->pool, copy, submit, submit->count, bytes / BYTES_FOR_UNIT_COST);
}

static ork_status sync_mirrors(ork_model *model, const struct submit_mirrors *submit, mirror_test *is_chosen,
                               ork_status (*sync)(ork_device *, struct device_buffer *, size_t, size_t)) {
    for (const struct mirror *mirror = submit->mirrors; mirror < submit->mirrors + submit->count; mirror++) {
        if (!is_chosen(submit, mirror)) continue;
        struct device_buffer *buffer = &model->mirrors[mirror->buffer];
        TRY(sync(model->device, buffer, 0, buffer->size));
        model->stats.synced_bytes += buffer->size;
    }
    return ORK_OK;
}

ork_status mirrors_fill(ork_model *model, uint32_t step) {
    struct submit_mirrors submit = mirrors_of(model, step);
    copy_mirrors(&submit, is_filled, fill_mirror);
    return sync_mirrors(model, &submit, is_filled, model->device->ops->to_device);
}

ork_status mirrors_return_results(ork_model *model, uint32_t step) {
    struct submit_mirrors submit = mirrors_of(model, step);
    TRY(sync_mirrors(model, &submit, is_returned, model->device->ops->from_device));
    copy_mirrors(&submit, is_returned, return_mirror);
    return ORK_OK;
}
