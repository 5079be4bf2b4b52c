/* Attention on the NPU costs two submits, so with a cache it pays only from some position on. Unless the
 * cache lies packed, it also costs the packing of every key and value, and pays only for many queries. */
#include "ir/schedule/cache_work.h"
#include "ir/schedule/host_work.h"
#include "passes/caches.h"
#include "passes/schedule/place/placer.h"
#include "passes/schedule/shapes.h"

#include <string.h>

/* A version for fewer keys than this would save less than its submits cost. */
enum { FEWEST_KEYS = 128 };
/* A score is written as f32 by the NPU, and its share as f16 by the host. */
enum { BYTES_FOR_EACH_SCORE = 6 };

/* As many as a run that checks a draft has. */
enum { FEW_QUERIES = 4 };

/* The sizes at which the host is weighed against the NPU. The two round differently, so a few queries over a
 * cache go wherever one would, and each gets the bits that a run of its own would give it. */
static void deciding_limit(const struct node *node, const int64_t limit[MAX_DIMS],
                           int64_t deciding[MAX_DIMS]) {
    memcpy(deciding, limit, MAX_DIMS * sizeof *limit);
    const struct node *position = node->operands[ATTENTION_POSITION];
    struct extent queries = axis_from_end(&node->shape, -2);
    bool has_cache = position && position->op != OP_WEIGHT && size_is_constant(attention_shape(node).keys);
    if (has_cache && queries.dim != NO_DIM && queries.factor * limit[queries.dim] <= FEW_QUERIES)
        deciding[queries.dim] = 1;
}

/* The keys of the version after the one for `keys`, or of the first if that is 0. They double, up to all. */
static int64_t next_key_count(const struct node *node, const int64_t limit[MAX_DIMS], int64_t keys) {
    struct attention_shape shape = attention_shape(node);
    const struct node *position = node->operands[ATTENTION_POSITION];
    int64_t all = size_at(attention_span(node, limit), limit);
    if (!position || position->op == OP_WEIGHT || node->operands[ATTENTION_MASK] ||
        !size_is_constant(shape.keys))
        return all;
    int64_t next = keys ? 2 * keys : round_up(size_at(shape.queries, limit), FEWEST_KEYS);
    return min_i64(next, all);
}

struct attention_work {
    int64_t matrices,
        rows; /* One matrix for each key head, with the rows of all the query heads that share it. */
    int64_t head, queries;
    int64_t keys, used_keys; /* The version's, and those of a typical run of it. */
    int64_t most_visible;    /* To one query. */
    bool causal, softcap;
};

static double host_us(const struct compiler *compiler, const struct attention_work *work) {
    int64_t visible = work->causal ? max_i64(1, work->used_keys - work->queries / 2) : work->used_keys;
    struct host_work host =
        attention_work_of(&(struct attention_size){.matrices = work->matrices,
                                                   .queries = work->queries,
                                                   .group = work->rows / work->queries,
                                                   .head = work->head,
                                                   .mean_visible = min_i64(visible, work->most_visible),
                                                   .used_keys = work->used_keys,
                                                   .softcap = work->softcap});
    /* Keys and values in f16; queries and results in f32. */
    host.bytes[NPU_LAYOUT_ROWS] = work->matrices * work->head * (4 * work->used_keys + 8 * work->rows);
    return cost_host_us(compiler->target, &host);
}

/* The kernels that lowering makes, with f16 operands of two bytes and f32 sums of four. */
static double npu_us(const struct compiler *compiler, const struct attention_work *work) {
    const struct target *target = compiler->target;
    int64_t head = round_up(work->head, target->types[ORK_F16].channel_group);
    int64_t keys = round_up(work->keys, target->types[ORK_F16].channel_group);
    int64_t rows = work->matrices * work->rows;
    int64_t scores = rows * keys;
    int64_t packed_bytes = 2 * work->matrices * keys * head;

    struct task_work scoring = {.type = ORK_F16,
                                .macs = scores * head,
                                .feature_bytes = 2 * rows * head,
                                .weight_bytes = packed_bytes,
                                .written_bytes = 4 * scores};
    struct task_work mixing = {.type = ORK_F16,
                               .macs = scores * head,
                               .feature_bytes = 2 * scores,
                               .weight_bytes = packed_bytes,
                               .written_bytes = 4 * rows * head};
    struct host_work packing = {.bytes[NPU_LAYOUT_ROWS] = 4 * packed_bytes + 12 * rows * head,
                                .bytes[NPU_LAYOUT_CUBE] = 6 * rows * head,
                                .units[UNIT_PACK] = (double)packed_bytes, /* Keys and values, of two bytes. */
                                .units[UNIT_TRANSPOSE] = (double)packed_bytes / 2,
                                .units[UNIT_MOVE_16] = 6 * (double)(rows * head),
                                .pieces = rows};
    struct host_work softmax = {.bytes[NPU_LAYOUT_CUBE] = BYTES_FOR_EACH_SCORE * scores,
                                .units[UNIT_SUM_FLOATS] = (double)scores,
                                .units[UNIT_SOFTMAX] = (double)scores,
                                .units[UNIT_SOFTMAX_ROW] = (double)rows,
                                .units[UNIT_SILU] = work->softcap ? (double)scores : 0,
                                .units[UNIT_MOVE_16] = (double)scores,
                                .pieces = rows};

    double us = 2 * target->costs.submit_us[target->driver];
    us += spread_work_us(compiler, scoring, work->matrices);
    us += spread_work_us(compiler, mixing, work->matrices);
    us += cost_host_us(target, &packing);
    us += cost_host_us(target, &softmax);
    us += 2 * cost_sync_us(target, packed_bytes + 3 * scores);
    return us + 2 * cost_sync_us(target, 3 * rows * head);
}

/* Why the NPU cannot do it at all, or NULL. */
static const char *obstacle(const struct target *target, const struct node *node,
                            const struct attention_work *work, int64_t all_keys) {
    if (node->operands[ATTENTION_KEYS]->type == ORK_F32 || node->operands[ATTENTION_VALUES]->type == ORK_F32)
        return KEYS_OR_VALUES_ARE_F32;
    double score_bytes =
        (double)work->matrices * (double)work->rows * (double)all_keys * BYTES_FOR_EACH_SCORE;
    if (score_bytes > (double)target->max_arena_bytes / 2) return "its scores would not fit the NPU's arenas";
    double packed_bytes = 2 * (double)(work->matrices * work->head * type_bytes(ORK_F16)) * (double)all_keys;
    if (packed_bytes > (double)target->max_arena_bytes / 2)
        return "its keys and values would not fit the NPU's arenas";
    if (node->operands[ATTENTION_MASK] && node->operands[ATTENTION_QUERIES]->shape.rank == ORK_MAX_RANK)
        return "its masked scores would have too many axes";
    return NULL;
}

/* Without the keys of a version. */
static struct attention_work work_of(const struct node *node, const int64_t limit[MAX_DIMS]) {
    struct attention_shape shape = attention_shape(node);
    struct attention_work work = {.matrices = size_at(shape.batches, limit) * shape.key_heads,
                                  .head = shape.head,
                                  .queries = size_at(shape.queries, limit),
                                  .causal = node->operands[ATTENTION_POSITION] != NULL};
    work.rows = work.queries * (shape.query_heads / shape.key_heads);
    int64_t window = node->attention.window;
    work.most_visible = size_at(attention_span(node, limit), limit);
    if (window) work.most_visible = min_i64(work.most_visible, work.causal ? window : 2 * window - 1);
    work.softcap = node->attention.softcap != 0;
    return work;
}

/* The most keys of any version for which the host is quicker; 0 if there is none. */
static int64_t most_host_keys(const struct placer *placer, const struct node *node) {
    int64_t limit[MAX_DIMS];
    deciding_limit(node, placer->limit, limit);
    struct attention_work work = work_of(node, limit);
    int64_t all_keys = size_at(attention_span(node, limit), limit);
    int64_t host_keys = 0;
    for (int64_t fewer = 0; fewer < all_keys; fewer = work.keys) {
        work.keys = next_key_count(node, limit, fewer);
        work.used_keys = fewer ? (fewer + work.keys) / 2 : work.keys;
        /* Once the window is full, every run uses all of the last version's keys. */
        if (work.keys == all_keys && all_keys > work.most_visible) work.used_keys = all_keys;
        if (npu_us(placer->compiler, &work) >= host_us(placer->compiler, &work)) host_keys = work.keys;
    }
    /* A window's span grows with the queries. */
    return host_keys == all_keys ? size_at(attention_span(node, placer->limit), placer->limit) : host_keys;
}

/* On rocket the lanes get a copy of every block that they read, and each block is a job with mirrors of its
 * own. */
static double cache_mirrors_us(const struct target *target, int64_t blocks, int64_t bytes) {
    const struct target_costs *costs = &target->costs;
    double block_us = costs->submit_us[NPU_DRIVER_ROCKET] + 2 * target->cores * costs->sync_us;
    return cost_copy_demand(target, bytes).us + cost_sync_us(target, bytes) + (double)blocks * block_us;
}

/* The syncs around one of the two products. */
static double cache_syncs_us(const struct target *target, const struct blocks_size *size, int64_t read_bytes,
                             int64_t written_bytes) {
    int64_t blocks = divide_up(size->position + size->queries, size->block);
    int64_t block_bytes = size->heads * size->block * size->head * type_bytes(ORK_F16);
    int64_t runs = blocks * size->heads * size->group * size->queries;
    if (target->driver == NPU_DRIVER_ROCKET)
        return cache_mirrors_us(target, blocks, runs * (read_bytes + written_bytes) + blocks * block_bytes);
    return cost_sync_us(target, runs * read_bytes) + cost_sync_us(target, runs * written_bytes) +
           cost_sync_us(target, divide_up(size->queries, size->block) * block_bytes);
}

/* One of them, whose batches have so many channels and filters. */
static double cache_product_us(const struct compiler *compiler, const struct blocks_size *size,
                               int64_t channels, int64_t filters) {
    const struct target *target = compiler->target;
    int64_t batches = divide_up(size->position + size->queries, size->block) * size->heads;
    int64_t runs = batches * size->group * size->queries;
    int64_t read_bytes = channels * type_bytes(ORK_F16);
    int64_t written_bytes = filters * type_bytes(size->sums);
    struct task_work work = {.type = ORK_F16,
                             .macs = runs * channels * filters,
                             .feature_bytes = runs * read_bytes,
                             .weight_bytes = batches * filters * read_bytes,
                             .written_bytes = runs * written_bytes};
    return target->costs.submit_us[target->driver] + spread_work_us(compiler, work, batches) +
           cache_syncs_us(target, size, read_bytes, written_bytes);
}

/* With `work->used_keys` up to the last query. */
static bool npu_is_quicker_over_cache(const struct compiler *compiler, const struct attention_work *work,
                                      const struct cache_choice *cache) {
    struct blocks_size size = {.heads = work->matrices,
                               .group = work->rows / work->queries,
                               .queries = work->queries,
                               .head = work->head,
                               .block = cache_block_rows(cache->layout),
                               .keys = work->most_visible,
                               .position = max_i64(0, work->used_keys - work->queries),
                               .sums = cache->sums,
                               .result = cache->sums,
                               .softcap = work->softcap};
    struct host_work sharing = shares_work(&size);
    struct host_work merging = merge_work(&size);
    double us = cache_product_us(compiler, &size, size.head, size.block) +
                cache_product_us(compiler, &size, size.block, size.head) +
                cost_host_us(compiler->target, &sharing) + cost_host_us(compiler->target, &merging);
    return us < host_us(compiler, work);
}

bool cache_would_pay(const struct compiler *compiler, const struct node *attention,
                     const struct cache_choice *cache, const int64_t limit[MAX_DIMS]) {
    int64_t deciding[MAX_DIMS];
    deciding_limit(attention, limit, deciding);
    struct attention_work work = work_of(attention, deciding);
    work.used_keys = work.most_visible;
    return npu_is_quicker_over_cache(compiler, &work, cache);
}

/* The NPU's time rises by whole blocks, so the two may cross many times. The last crossing counts. */
static int64_t most_host_keys_of_cache(const struct compiler *compiler, struct attention_work work,
                                       const struct cache_choice *cache) {
    enum { STEPS_IN_BLOCK = 4 };
    int64_t step = cache_block_rows(cache->layout) / STEPS_IN_BLOCK;
    for (work.used_keys = work.most_visible; work.used_keys >= work.queries; work.used_keys -= step)
        if (!npu_is_quicker_over_cache(compiler, &work, cache)) return work.used_keys;
    return 0;
}

static bool is_largest_bucket(const struct placer *placer) {
    const struct graph *graph = placer->compiler->graph;
    for (int dim = 0; dim < graph->dim_count; dim++)
        if (placer->limit[dim] < graph->dims[dim].bound) return false;
    return true;
}

static struct placement with_versions(const struct attention_version *versions, size_t count,
                                      const char *reason) {
    return (struct placement){.method = METHOD_ATTENTION,
                              .queue = reason ? ON_HOST : ON_NPU,
                              .reason = reason,
                              .versions = versions,
                              .version_count = count};
}

/* One version on the NPU serves every position. */
static struct placement place_over_cache(const struct placer *placer, const struct node *node,
                                         const struct cache_choice *cache) {
    const struct compiler *compiler = placer->compiler;
    int64_t limit[MAX_DIMS];
    deciding_limit(node, placer->limit, limit);
    struct attention_work work = work_of(node, limit);
    int64_t all_keys = work.most_visible;
    int64_t keys = most_host_keys_of_cache(compiler, work, cache);
    /* The loader refuses a cache that no task reads. Only pieces of the rows could make it come to that. */
    if (keys == all_keys && is_largest_bucket(placer)) keys = 0;

    VEC(struct attention_version) versions = {0};
    if (keys) VEC_PUSH(compiler->pool, &versions, (struct attention_version){keys, ON_HOST});
    if (keys < all_keys) VEC_PUSH(compiler->pool, &versions, (struct attention_version){all_keys, ON_NPU});
    return with_versions(versions.items, versions.count, keys == all_keys ? HOST_IS_QUICKER : NULL);
}

struct placement place_attention(const struct placer *placer, const struct node *node) {
    const struct compiler *compiler = placer->compiler;
    const struct cache_choice *cache = cache_of(compiler, node);
    if (cache) return place_over_cache(placer, node, cache);

    struct attention_work work = work_of(node, placer->limit);
    int64_t all_keys = size_at(attention_span(node, placer->limit), placer->limit);
    const char *reason =
        compiler->options->optimise ? obstacle(compiler->target, node, &work, all_keys) : NOT_OPTIMISING;
    int64_t keys = reason ? all_keys : most_host_keys(placer, node);
    if (!reason && keys == all_keys) reason = HOST_IS_QUICKER;

    VEC(struct attention_version) versions = {0};
    if (keys) VEC_PUSH(compiler->pool, &versions, (struct attention_version){keys, ON_HOST});
    while (keys < all_keys) {
        keys = next_key_count(node, placer->limit, keys);
        VEC_PUSH(compiler->pool, &versions, (struct attention_version){keys, ON_NPU});
    }
    return with_versions(versions.items, versions.count, reason);
}
