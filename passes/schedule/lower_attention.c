/* Attention: one host kernel, or two batched products with a softmax between. With a cache there is a version
 * for each of several key counts, and the position chooses one at run time. */
#include "passes/schedule/attention.h"
#include "passes/schedule/lower.h"
#include "passes/schedule/place.h"

struct attention {
    struct lowering *lowering;
    const struct node *node;
    struct attention_shape shape;
    struct view queries, keys, values, position, result;
};

static void set_mask_strides(const struct attention *attention, struct host_attention *arguments) {
    const struct shape *mask = &attention->node->operands[4]->shape;
    for (int i = 3; i > 0; i--) {
        int axis = mask->rank - 4 + i;
        if (axis >= 0 && !size_is_one(size_of_extent(mask->axes[axis])))
            arguments->mask_stride[i] = shape_span(mask, axis + 1, mask->rank);
    }
    if (!size_is_one(shape_span(mask, 0, mask->rank - 3)))
        arguments->mask_stride[0] = shape_span(mask, mask->rank - 3, mask->rank);
}

static void add_host_version(const struct attention *attention) {
    const struct node *node = attention->node;
    const struct attention_shape *shape = &attention->shape;
    struct view mask =
        node->operands[4] ? flat_view(attention->lowering, node->operands[4]) : (struct view){0};
    const char *reason = attention->lowering->schedule->placements[node->id].reason;
    struct host_operation *host =
        add_host(attention->lowering, ROUTINE_ATTENTION, "attention",
                 reason ? reason : "the host is modelled as quicker for so few keys");
    host->views[0] = attention->queries;
    host->views[1] = attention->keys;
    host->views[2] = attention->values;
    host->views[3] = attention->result;
    host->written_view = 3;
    host->view_count = 4;
    host->attention = (struct host_attention){.batches = shape->batches,
                                              .queries = shape->queries,
                                              .keys = shape->keys,
                                              .head = shape->head,
                                              .query_heads = shape->query_heads,
                                              .key_heads = shape->key_heads,
                                              .scale = node->attention.scale,
                                              .position_view = NO_VIEW,
                                              .mask_view = NO_VIEW};
    if (attention->position.buffer) {
        host->attention.position_view = host->view_count;
        host->views[host->view_count++] = attention->position;
    }
    if (mask.buffer) {
        host->attention.mask_view = host->view_count;
        host->views[host->view_count++] = mask;
        set_mask_strides(attention, &host->attention);
    }
}

/* Between [batch, query, head, channel] and [batch, head, query, channel], in which each key head's queries
 * adjoin. */
static void add_head_transpose(const struct attention *attention, struct view from, struct view to,
                               bool heads_first) {
    const struct attention_shape *shape = &attention->shape;
    struct blob_size heads = size_constant(shape->query_heads), head = size_constant(shape->head);
    struct host_copy copy = {.rank = 4, .shape = {shape->batches, heads, shape->queries, head}};
    struct host_walk by_query =
                         dense_walk(4, (struct blob_size[]){shape->batches, shape->queries, heads, head}),
                     swapped = by_query;
    swapped.stride[1] = by_query.stride[2];
    swapped.stride[2] = by_query.stride[1];
    copy.from = heads_first ? swapped : dense_walk(4, copy.shape);
    copy.to = heads_first ? dense_walk(4, copy.shape) : swapped;
    set_copy(add_host(attention->lowering, ROUTINE_COPY, heads_first ? "split heads" : "join heads",
                      "the NPU cannot gather"),
             from, to, &copy);
}

/* The keys are the first product's kernels, and the values' rows are the second's channels. */
static struct buffer *multiply_by_cache(const struct attention *attention, struct buffer *input,
                                        struct blob_size keys, bool by_values) {
    const struct attention_shape *shape = &attention->shape;
    struct blob_size head = size_constant(shape->head), row = size_scaled(head, shape->key_heads),
                     one = size_constant(1);
    struct host_pack pack = {.filters = keys,
                             .filter_stride = row,
                             .channels = head,
                             .channel_stride = one,
                             .limit = PACK_LIMIT_FILTERS};
    if (by_values)
        pack = (struct host_pack){.filters = head,
                                  .filter_stride = one,
                                  .channels = keys,
                                  .channel_stride = row,
                                  .limit = PACK_LIMIT_CHANNELS};
    pack.batch_rank = 2;
    pack.batch_shape[0] = shape->batches;
    pack.batch_stride[0] = size_times(shape->keys, row);
    pack.batch_shape[1] = size_constant(shape->key_heads);
    pack.batch_stride[1] = head;
    /* Rows of a cache beyond the last query may hold anything, and 0 times infinity is not 0. */
    pack.limit_rows = shape->queries;
    if (!attention->position.buffer) pack.limit = PACK_ALL;
    struct weights *weights;
    struct buffer *packed = add_pack(attention->lowering, by_values ? attention->values : attention->keys,
                                     attention->position, pack, input->type, &weights);
    return add_product(attention->lowering, input, packed, weights, ORK_F32, pack.filters)->output;
}

static struct row_step *load_mask(const struct attention *attention, struct rows_builder *builder) {
    const struct node *node = attention->node, *mask = node->operands[4];
    const struct shape *keys = &node->operands[1]->shape;
    struct shape scores = node->shape;
    int rank = scores.rank++;
    scores.axes[rank - 1] = node->shape.axes[rank - 2];
    scores.axes[rank - 2] = (struct extent){attention->shape.query_heads, NO_DIM};
    scores.axes[rank] = keys->axes[keys->rank - 2];
    return row_load(builder, mask, &scores, mask->type);
}

static struct buffer *add_softmax(const struct attention *attention, struct buffer *scores, ork_type type) {
    struct rows_builder builder = {.lowering = attention->lowering};
    struct row_step *value = row_sum(&builder, scores, ORK_F32);
    value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value,
                      row_constant(&builder, attention->node->attention.scale, scores->columns));
    if (attention->node->operands[4])
        value = row_apply(&builder, ROW_ADD, ORK_F32, value, load_mask(attention, &builder));
    value = row_apply(&builder, ROW_SOFTMAX, ORK_F32, value, NULL);
    value->views[0] = attention->position;
    value->instruction.period = attention->shape.queries;
    struct view shares =
        whole_view(tiled_buffer(attention->lowering, type, scores->batches, scores->rows, scores->columns));
    row_store(&builder, value, shares);
    add_rows(&builder, shares.rows, "softmax", "the NPU has no form for it");
    return shares.buffer;
}

static void add_npu_version(const struct attention *attention, struct blob_size keys) {
    struct lowering *lowering = attention->lowering;
    const struct attention_shape *shape = &attention->shape;
    ork_type type = ORK_F16;
    for (int i = 0; i < 3; i++)
        if (attention->node->operands[i]->type == ORK_BF16) type = ORK_BF16;
    struct buffer *queries = tiled_buffer(lowering, type, size_scaled(shape->batches, shape->key_heads),
                                          size_scaled(shape->queries, shape->query_heads / shape->key_heads),
                                          size_constant(shape->head));
    add_head_transpose(attention, attention->queries, whole_view(queries), true);
    struct buffer *shares = add_softmax(attention, multiply_by_cache(attention, queries, keys, false), type);
    struct view mixed = add_up_slices(lowering, multiply_by_cache(attention, shares, keys, true), ORK_F32);
    add_head_transpose(attention, mixed, attention->result, false);
}

/* Guards what follows by the positions at which more than `fewer` keys, and at most `keys`, can be seen. */
static void begin_version(const struct attention *attention, int64_t fewer, int64_t keys) {
    struct lowering *lowering = attention->lowering;
    const struct schedule *schedule = lowering->schedule;
    int64_t queries = size_at(attention->shape.queries, schedule->limit);
    bool last = keys == size_at(attention->shape.keys, schedule->limit);
    if (!fewer && last) return;
    struct guard *guard = POOL_NEW(lowering->pool, struct guard);
    *guard = (struct guard){attention->position.buffer, fewer ? (int32_t)(fewer - queries + 1) : INT32_MIN,
                            last ? INT32_MAX : (int32_t)(keys - queries)};
    lowering->guard = guard;
    /* One after another, so that they can share memory. */
    if (fewer) lowering->after = last_operation(lowering);
}

void lower_attention_versions(struct lowering *lowering, const struct node *node) {
    const struct placement *placement = &lowering->schedule->placements[node->id];
    struct attention attention = {.lowering = lowering, .node = node, .shape = attention_shape(node)};
    attention.queries = matrix_view(lowering, node->operands[0]);
    attention.keys = matrix_view(lowering, node->operands[1]);
    attention.values = matrix_view(lowering, node->operands[2]);
    if (node->operands[3]) attention.position = flat_view(lowering, node->operands[3]);
    attention.result = result_view(lowering);
    int64_t all_keys = size_at(attention.shape.keys, lowering->schedule->limit);
    int64_t done = placement->on_npu ? placement->host_keys : all_keys;
    if (done) {
        begin_version(&attention, 0, done);
        add_host_version(&attention);
    }
    while (done < all_keys) {
        int64_t keys = next_key_count(node, lowering->schedule, done);
        begin_version(&attention, done, keys);
        add_npu_version(&attention, keys == all_keys ? attention.shape.keys : size_constant(keys));
        done = keys;
    }
    lowering->guard = NULL;
    lowering->after = NULL;
}
