/* Attention on the NPU costs two submits and the packing of every key and value, so it pays only for many
 * queries, and with a cache only from some position on. */
#include "passes/schedule/place/placer.h"
#include "passes/schedule/shapes.h"

/* A version for fewer keys than this would save less than its submits cost. */
enum { FEWEST_KEYS = 128 };
/* A score is written as f32 by the NPU, and its share as f16 by the host. */
enum { BYTES_FOR_EACH_SCORE = 6 };

/* The keys of the version after the one for `keys`, or of the first if that is 0. They double, up to all. */
static int64_t next_key_count(const struct placer *placer, const struct node *node, int64_t keys) {
    struct attention_shape shape = attention_shape(node);
    const struct node *position = node->operands[ATTENTION_POSITION];
    int64_t all = size_at(attention_span(node, placer->limit), placer->limit);
    if (!position || position->op == OP_WEIGHT || node->operands[ATTENTION_MASK] ||
        !size_is_constant(shape.keys))
        return all;
    int64_t next = keys ? 2 * keys : round_up(size_at(shape.queries, placer->limit), FEWEST_KEYS);
    return min_i64(next, all);
}

struct attention_work {
    int64_t matrices,
        rows; /* One matrix for each key head, with the rows of all the query heads that share it. */
    int64_t head, queries;
    int64_t keys, used_keys; /* The version's, and those of a typical run of it. */
    int64_t most_visible;    /* To one query. */
    int64_t functions;       /* For each score: an exponential, and a softcap's tanh. */
    bool causal;
};

static double host_us(const struct compiler *compiler, const struct attention_work *work) {
    int64_t visible = work->causal ? max_i64(1, work->used_keys - work->queries / 2) : work->used_keys;
    int64_t scores = work->matrices * work->rows * min_i64(visible, work->most_visible);
    struct host_work host = {.macs = 2 * scores * work->head,
                             .function_ops = scores * work->functions,
                             .pieces = work->matrices * work->rows};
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
                                .pieces = rows};
    struct host_work softmax = {.bytes[NPU_LAYOUT_CUBE] = BYTES_FOR_EACH_SCORE * scores,
                                .function_ops = scores * work->functions,
                                .simple_ops = 4 * scores,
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
        return "the NPU would narrow its f32 keys or values";
    double score_bytes =
        (double)work->matrices * (double)work->rows * (double)all_keys * BYTES_FOR_EACH_SCORE;
    if (score_bytes > (double)target->max_arena_bytes / 2) return "its scores would not fit the NPU's arenas";
    if (node->operands[ATTENTION_MASK] && node->operands[ATTENTION_QUERIES]->shape.rank == ORK_MAX_RANK)
        return "its masked scores would have too many axes";
    return NULL;
}

/* The most keys of any version for which the host is quicker; 0 if there is none. */
static int64_t most_host_keys(const struct placer *placer, const struct node *node,
                              struct attention_work work, int64_t all_keys) {
    int64_t host_keys = 0;
    for (int64_t fewer = 0; fewer < all_keys; fewer = work.keys) {
        work.keys = next_key_count(placer, node, fewer);
        work.used_keys = fewer ? (fewer + work.keys) / 2 : work.keys;
        /* Once the window is full, every run uses all of the last version's keys. */
        if (work.keys == all_keys && all_keys > work.most_visible) work.used_keys = all_keys;
        if (npu_us(placer->compiler, &work) >= host_us(placer->compiler, &work)) host_keys = work.keys;
    }
    return host_keys;
}

struct placement place_attention(const struct placer *placer, const struct node *node) {
    const struct compiler *compiler = placer->compiler;
    struct attention_shape shape = attention_shape(node);
    struct attention_work work = {.matrices = size_at(shape.batches, placer->limit) * shape.key_heads,
                                  .head = shape.head,
                                  .queries = size_at(shape.queries, placer->limit),
                                  .causal = node->operands[ATTENTION_POSITION] != NULL};
    work.rows = work.queries * (shape.query_heads / shape.key_heads);
    int64_t all_keys = size_at(attention_span(node, placer->limit), placer->limit);
    int64_t window = node->attention.window;
    work.most_visible = all_keys;
    if (window) work.most_visible = work.causal ? window : 2 * window - 1;
    work.functions = node->attention.softcap != 0 ? 2 : 1;

    const char *reason =
        compiler->options->optimise ? obstacle(compiler->target, node, &work, all_keys) : NOT_OPTIMISING;
    int64_t keys = reason ? all_keys : most_host_keys(placer, node, work, all_keys);
    if (!reason && keys == all_keys) reason = HOST_IS_QUICKER;

    VEC(struct attention_version) versions = {0};
    if (keys) VEC_PUSH(compiler->pool, &versions, (struct attention_version){keys, ON_HOST});
    while (keys < all_keys) {
        keys = next_key_count(placer, node, keys);
        VEC_PUSH(compiler->pool, &versions, (struct attention_version){keys, ON_NPU});
    }
    return (struct placement){.method = METHOD_ATTENTION,
                              .queue = reason ? ON_HOST : ON_NPU,
                              .reason = reason,
                              .versions = versions.items,
                              .version_count = versions.count};
}
