/* Attention on the NPU costs two submits and the packing of every key and value, so it pays only for many
 * queries, and with a cache only from some position on. */
#include "passes/schedule/attention.h"
#include "passes/schedule/place.h"

int64_t next_key_count(const struct node *attention, const struct schedule *schedule, int64_t keys) {
    enum { FEWEST_KEYS = 128 };
    struct attention_shape shape = attention_shape(attention);
    const struct node *position = attention->operands[3];
    int64_t all = size_at(shape.keys, schedule->limit);
    if (!position || position->op == OP_WEIGHT || attention->operands[4] || !size_is_constant(shape.keys))
        return all;
    int64_t next = keys ? 2 * keys : round_up(size_at(shape.queries, schedule->limit), FEWEST_KEYS);
    return min_i64(next, all);
}

struct attention_work {
    int64_t matrices,
        rows; /* One matrix for each key head, with the rows of all the query heads that share it. */
    int64_t head, queries;
    int64_t keys, used_keys; /* The version's, and those of a typical run of it. */
    bool causal;
};

static double host_us(const struct compiler *compiler, const struct attention_work *work) {
    int64_t visible = work->causal ? max_i64(1, work->used_keys - work->queries / 2) : work->used_keys;
    int64_t scores = work->matrices * work->rows * visible;
    struct host_work host = {
        .macs = 2 * scores * work->head, .function_ops = scores, .pieces = work->matrices * work->rows};
    host.bytes[NPU_LAYOUT_ROWS] = work->matrices * work->head * (4 * work->used_keys + 8 * work->rows);
    return cost_host_us(compiler->target, &host);
}

static double npu_us(const struct compiler *compiler, const struct attention_work *work) {
    const struct target *target = compiler->target;
    int64_t head = round_up(work->head, CHANNEL_GROUP), keys = round_up(work->keys, CHANNEL_GROUP);
    int64_t rows = work->matrices * work->rows, scores = rows * keys,
            packed = 2 * work->matrices * keys * head;
    struct task_work scoring = {.type = ORK_F16,
                                .macs = scores * head,
                                .feature_bytes = 2 * rows * head,
                                .weight_bytes = packed,
                                .written_bytes = 4 * scores};
    struct task_work mixing = {.type = ORK_F16,
                               .macs = scores * head,
                               .feature_bytes = 2 * scores,
                               .weight_bytes = packed,
                               .written_bytes = 4 * rows * head};
    struct host_work packing = {.bytes[NPU_LAYOUT_ROWS] = 4 * packed + 12 * rows * head,
                                .bytes[NPU_LAYOUT_CUBE] = 6 * rows * head,
                                .pieces = rows};
    struct host_work softmax = {.bytes[NPU_LAYOUT_CUBE] = 6 * scores,
                                .function_ops = scores,
                                .simple_ops = 4 * scores,
                                .pieces = rows};
    return 2 * target->costs.submit_us[NPU_DRIVER_RKNPU] + spread_work_us(compiler, scoring, work->matrices) +
           spread_work_us(compiler, mixing, work->matrices) + cost_host_us(target, &packing) +
           cost_host_us(target, &softmax) + 2 * cost_sync_us(target, packed + 3 * scores) +
           2 * cost_sync_us(target, 3 * rows * head);
}

void place_attention(struct compiler *compiler, const struct schedule *schedule, const struct node *node,
                     struct placement *placement) {
    struct attention_shape shape = attention_shape(node);
    struct attention_work work = {.matrices = size_at(shape.batches, schedule->limit) * shape.key_heads,
                                  .head = shape.head,
                                  .queries = size_at(shape.queries, schedule->limit),
                                  .causal = node->operands[3] != NULL};
    work.rows = work.queries * (shape.query_heads / shape.key_heads);
    int64_t all_keys = size_at(shape.keys, schedule->limit);
    if (node->operands[1]->type == ORK_F32 || node->operands[2]->type == ORK_F32) {
        placement->reason = "the NPU would narrow its f32 keys or values";
        return;
    }
    /* Each score takes six bytes in the arenas that the host and the NPU share. */
    if ((double)work.matrices * (double)work.rows * (double)all_keys * 6 >
        (double)compiler->target->max_arena_bytes / 2) {
        placement->reason = "its scores would not fit the NPU's arenas";
        return;
    }
    if (node->operands[4] && node->operands[0]->shape.rank == ORK_MAX_RANK) {
        placement->reason = "its masked scores would have too many axes";
        return;
    }
    for (int64_t fewer = 0; fewer < all_keys; fewer = work.keys) {
        work.keys = next_key_count(node, schedule, fewer);
        work.used_keys = fewer ? (fewer + work.keys) / 2 : work.keys;
        if (npu_us(compiler, &work) >= host_us(compiler, &work)) placement->host_keys = work.keys;
    }
    if (placement->host_keys == all_keys) placement->reason = "the host is modelled as quicker";
}
