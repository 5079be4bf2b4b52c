#include "backend/inspect/profile.h"

static int64_t stored_bytes(const struct weights *weights) {
    int64_t bytes = weights->filters * weights->channels * type_bits(type_packed(weights->type)) / 8;
    return bytes + (weights->scales ? weights->scales->bytes : 0);
}

/* Weights that several kernels read count once. */
static int64_t weight_bytes(struct pool *pool, const struct program *program,
                            const struct timeline *timeline) {
    struct map seen = {0};
    int64_t bytes = 0;
    VEC_EACH (step, &program->steps->list) {
        if (!timeline->steps[step->id].runs) continue;
        VEC_EACH (kernel, &step->kernels) {
            if (kernel->kind != KERNEL_CONVOLUTION) continue;
            const struct weights *const *weights = &kernel->npu.convolution.weights;
            if (!(*weights)->data || map_get(&seen, weights, sizeof(void *))) continue;
            map_set(pool, &seen, weights, sizeof(void *), pool);
            bytes += stored_bytes(*weights);
        }
    }
    return bytes;
}

static int64_t seen_cache_bytes(const struct node *attention, const struct node *cache,
                                const int64_t limit[MAX_DIMS], int64_t position) {
    if (!node_is_state(cache)) return 0;
    int64_t rows = extent_at(axis_from_end(&cache->shape, -2), limit);
    int64_t row_bytes = shape_count_at(&cache->shape, limit) / rows * type_bits(cache->type) / 8;
    if (!attention->operands[ATTENTION_POSITION]) return rows * row_bytes;

    int64_t queries = extent_at(axis_from_end(&attention->shape, -2), limit);
    rows = min_i64(rows, position + queries);
    if (attention->attention.window) rows = min_i64(rows, attention->attention.window + queries - 1);
    return rows * row_bytes;
}

struct needed_bytes count_needed_bytes(struct pool *pool, const struct module *module,
                                       const struct schedule *schedule, const struct timeline *timeline,
                                       int64_t position) {
    struct needed_bytes needed = {.weights = weight_bytes(pool, schedule->program, timeline)};
    VEC_EACH (node, &module->graph->nodes) {
        if (node->op != OP_ATTENTION) continue;
        for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++)
            needed.cache += seen_cache_bytes(node, node->operands[i], schedule->limit, position);
    }
    return needed;
}
