#include "ir/schedule/module.h"

struct weight_encoding {
    const struct weights *weights;
    int64_t slice;
};

bool schedule_pools(const struct schedule *schedule) {
    VEC_EACH (kernel, &schedule->kernels->list)
        if (kernel->kind == KERNEL_SPATIAL && form_pools(&kernel->spatial.work->form)) return true;
    return false;
}

bool schedule_has_table(const struct schedule *schedule) {
    VEC_EACH (kernel, &schedule->kernels->list) {
        if (!kernel_on_npu(kernel)) continue;
        if (kernel->kind == KERNEL_SPATIAL ? kernel->spatial.work->table
                                           : epilogue_table(&kernel->npu.epilogue))
            return true;
    }
    return false;
}

void module_place_storage(struct pool *pool, struct module *module, const struct storage *storage,
                          struct address address) {
    struct placed_storage *placed = POOL_NEW(pool, struct placed_storage);
    *placed = (struct placed_storage){storage, address};
    VEC_PUSH(pool, &module->storages, placed);
    map_set(pool, &module->addresses, &placed->storage, sizeof(const struct storage *), &placed->address);
}

const struct address *module_address(const struct module *module, const struct storage *storage) {
    return map_get(&module->addresses, &storage, sizeof(const struct storage *));
}

void module_set_slice(struct pool *pool, struct module *module, const struct weights *weights,
                      int64_t slice) {
    struct weight_encoding *encoding = POOL_NEW(pool, struct weight_encoding);
    *encoding = (struct weight_encoding){weights, slice};
    map_set(pool, &module->slices, &encoding->weights, sizeof(const struct weights *), &encoding->slice);
}

const int64_t *module_slice(const struct module *module, const struct weights *weights) {
    if (weights->one_slice) return &weights->padded_channels;
    return map_get(&module->slices, &weights, sizeof(const struct weights *));
}

static int64_t count_tasks(const struct schedule *schedule, int domain) {
    int64_t tasks = 0;
    VEC_EACH (step, &schedule->program->steps->list) {
        if (domain != ALL_DOMAINS && step_domain(step) != domain) continue;
        for (int lane = 0; lane < step->lane_count; lane++) tasks += (int64_t)step->lanes[lane].tasks.count;
    }
    return tasks;
}

int64_t module_command_bytes(const struct module *module, int domain) {
    enum { TASK_BYTES = 1024 };
    int64_t tasks = 0;
    VEC_EACH (schedule, &module->schedules) {
        /* A device loads only one of the two. */
        const struct schedule *other = schedule->fallback ? schedule->fallback : schedule;
        tasks += max_i64(count_tasks(schedule, domain), count_tasks(other, domain));
    }
    return tasks * TASK_BYTES;
}

const float *module_fixed_scales(const struct module *module, const struct node *weight, bool is_kn) {
    const struct weights *weights = module->numerics[weight->id].packings[is_kn];
    if (node_is_quantised_weight(weight) && data_has_levels_of(weight->weight.data, is_kn, weight->type))
        return weight->weight.data->row_scales;
    return weights ? weights->fixed_scales : NULL;
}
