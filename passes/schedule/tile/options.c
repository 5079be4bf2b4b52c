/* The layers of a model repeat, so most searches have been done before. */
#include "passes/schedule/tile/options.h"

#include "passes/slices.h"

/* All of a kernel that its tilings depend on. It has no padding, so its bytes can be a map's key. */
struct tiling_key {
    int64_t rows, batches, columns, output_type, host_row_bytes;
    int64_t pipelined, stores_weights, shares_weights, wide_sums, joins, sharers;
    int64_t weight_type, channels, scale_group, max_slice, fixed_slice, part_filters, has_bias;
    int32_t stage_count, reads_cache;
    uint8_t stage_kinds[MAX_STAGES], stage_operations[MAX_STAGES];
};

struct known_height {
    int64_t rows;
    const struct priced_tiling *best[SPLIT_COUNT]; /* NULL until it is asked for. */
};

struct known_tilings {
    struct tiling_key key;
    VEC(struct known_height) heights;
};

static struct tiling_key key_of(const struct tiling_query *query) {
    const struct npu_kernel *npu = &query->kernel->npu;
    struct tiling_key key = {.rows = size_at(tensor_rows(npu->output), query->limit),
                             .batches = size_at(npu->output->batches, query->limit),
                             .columns = npu->output->padded_channels,
                             .output_type = npu->output->type,
                             .host_row_bytes = host_row_bytes(query->limit, query->kernel),
                             .pipelined = query->pipelined,
                             .stage_count = npu->epilogue.count};
    for (int i = 0; i < npu->epilogue.count; i++) {
        key.stage_kinds[i] = npu->epilogue.stages[i].kind;
        key.stage_operations[i] = npu->epilogue.stages[i].operation;
    }
    if (query->kernel->kind != KERNEL_CONVOLUTION) return key;

    const struct weights *weights = npu->convolution.weights;
    key.stores_weights = weights->data != NULL;
    key.sharers = products_that_share_fetches(query->kernel);
    key.joins = npu->convolution.joiner != NULL;
    key.wide_sums = npu->convolution.wide_sums;
    key.shares_weights = weights->shared;
    key.weight_type = weights->type;
    key.channels = weights->padded_channels;
    key.scale_group = weights->scale_group;
    key.max_slice = weights->max_slice;
    key.fixed_slice = query->fixed_slice ? *query->fixed_slice : 0;
    key.part_filters = weights->part_filters;
    key.reads_cache = npu->convolution.cache.block_rows != 0;
    key.has_bias = npu->convolution.bias != NULL;
    return key;
}

static const int64_t *fixed_slice_of(const struct compiler *compiler, const struct weights *weights) {
    const int64_t *settled = module_slice(compiler->module, weights);
    if (settled || !needs_strips(compiler, weights)) return settled;
    int64_t *slice = POOL_NEW(compiler->pool, int64_t);
    *slice = shared_slice(compiler, weights);
    return slice;
}

struct tiling_query tiling_query_for(struct compiler *compiler, const struct kernels *kernels,
                                     const struct kernel *kernel) {
    struct tiling_query query = {.compiler = compiler,
                                 .limit = kernels->limit,
                                 .kernel = kernel,
                                 .pipelined = kernels_are_pipelined(kernels)};
    if (kernel->kind == KERNEL_CONVOLUTION)
        query.fixed_slice = fixed_slice_of(compiler, kernel->npu.convolution.weights);

    struct tiling_key key = key_of(&query);
    query.known = map_get(&compiler->tilings, &key, sizeof key);
    if (query.known) return query;
    query.known = POOL_NEW(compiler->pool, struct known_tilings);
    query.known->key = key;
    map_set(compiler->pool, &compiler->tilings, &query.known->key, sizeof key, query.known);
    return query;
}

static struct known_height *find_height(struct pool *pool, struct known_tilings *known, int64_t rows) {
    for (size_t i = 0; i < known->heights.count; i++)
        if (known->heights.items[i].rows == rows) return &known->heights.items[i];
    VEC_PUSH(pool, &known->heights, (struct known_height){.rows = rows});
    return &known->heights.items[known->heights.count - 1];
}

const struct priced_tiling *best_tiling(const struct tiling_query *query, int64_t rows, enum split split) {
    struct pool *pool = query->compiler->pool;
    struct known_height *height = find_height(pool, query->known, rows);
    if (!height->best[split]) {
        struct priced_tiling *best = POOL_NEW(pool, struct priced_tiling);
        *best = search_tilings(query, rows, split);
        height->best[split] = best;
    }
    return height->best[split];
}
