/* Attention: one routine on the host, or two batched products with a softmax between. Unless its keys and
 * values are packed caches, the host packs them in each run. There is then a version for each of several key
 * counts, and the position chooses one. */
#include "passes/schedule/lower/attention.h"

#include "ir/schedule/host_reasons.h"
#include "passes/caches.h"

/* The strides are for a batch, a head, a query and a key; an axis that the mask lacks keeps 0. */
static void set_mask_strides(const struct shape *mask, struct host_attention *arguments) {
    enum { STRIDES = COUNT_OF(arguments->mask_stride) };
    for (int i = 1; i < STRIDES; i++) {
        int axis = mask->rank - STRIDES + i;
        if (axis >= 0 && !size_is_one(size_of_extent(mask->axes[axis])))
            arguments->mask_stride[i] = shape_span(mask, axis + 1, mask->rank);
    }
    int head_axis = mask->rank - (STRIDES - 1);
    if (!size_is_one(shape_span(mask, 0, head_axis)))
        arguments->mask_stride[0] = shape_span(mask, head_axis, mask->rank);
}

static uint8_t add_optional_view(struct host_kernel *host, struct view view) {
    if (!view.tensor) return NO_VIEW;
    host->views[host->view_count] = view;
    return (uint8_t)host->view_count++;
}

struct kernel *add_host_attention(const struct attention_operands *attention) {
    struct lowering *lowering = attention->lowering;
    const struct node *node = attention->node;
    const struct node *mask = node->operands[ATTENTION_MASK];
    struct view mask_view = mask ? flat_view(lowering, mask) : (struct view){0};
    const char *reason = lowering->placements[node->id].reason;
    struct kernel *kernel =
        add_routine(lowering, ROUTINE_ATTENTION, "attention", reason ? reason : HOST_IS_QUICKER_FOR_FEW_KEYS);

    struct host_kernel *host = &kernel->host;
    host->views[VIEW_QUERIES] = attention->queries;
    host->views[VIEW_KEYS] = attention->keys;
    host->views[VIEW_VALUES] = attention->values;
    host->views[VIEW_ATTENDED] = attention->result;
    host->written_view = VIEW_ATTENDED;
    host->view_count = ATTENTION_VIEWS;

    const struct attention_shape *shape = &attention->shape;
    host->attention =
        (struct host_attention){.batches = shape->batches,
                                .queries = shape->queries,
                                .keys = shape->keys,
                                .head = shape->head,
                                .query_heads = shape->query_heads,
                                .key_heads = shape->key_heads,
                                .scale = node->attention.scale,
                                .window = attention->window.size,
                                .ring_positions = (uint32_t)node->operands[ATTENTION_KEYS]->ring_positions,
                                .softcap = node->attention.softcap};
    host->attention.position_view = add_optional_view(host, attention->position);
    host->attention.mask_view = add_optional_view(host, mask_view);
    if (mask) set_mask_strides(&mask->shape, &host->attention);
    return kernel;
}

/* Between [batch, query, head, channel] and [batch, head, query, channel], in which each key head's queries
 * adjoin. */
static const struct kernel *add_head_transpose(const struct attention_operands *attention, struct view from,
                                               struct view to, bool splits) {
    const struct attention_shape *shape = &attention->shape;
    struct blob_size heads = size_constant(shape->query_heads);
    struct blob_size head = size_constant(shape->head);
    struct host_copy copy = {.rank = 4, .shape = {shape->batches, heads, shape->queries, head}};
    struct host_walk by_head = dense_walk(4, copy.shape);
    struct host_walk by_query =
        dense_walk(4, (struct blob_size[]){shape->batches, shape->queries, heads, head});
    struct host_walk swapped = by_query;
    swapped.stride[1] = by_query.stride[2];
    swapped.stride[2] = by_query.stride[1];
    copy.from = splits ? swapped : by_head;
    copy.to = splits ? by_head : swapped;

    struct kernel *kernel = add_transfer(attention->lowering, ROUTINE_COPY, from, to,
                                         splits ? "split heads" : "join heads", "the NPU cannot gather");
    kernel->host.copy = copy;
    return kernel;
}

/* The keys are the first product's filters, and the values' rows are the second's channels. */
static const struct tensor *multiply_by_cache(const struct attention_operands *attention,
                                              const struct tensor *input, struct blob_size keys,
                                              bool by_values) {
    const struct attention_shape *shape = &attention->shape;
    struct blob_size head = size_constant(shape->head);
    struct blob_size row = size_scaled(head, shape->key_heads);
    struct blob_size one = size_constant(1);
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
    if (!attention->position.tensor) pack.limit = PACK_ALL;
    if (attention->window.keys) {
        pack.window = attention->window;
        pack.source_rows = shape->keys.factor;
    }

    struct view cache = by_values ? attention->values : attention->keys;
    struct packed_weights right =
        add_pack(attention->lowering, cache, attention->position, pack, input->type);
    return add_product(attention->lowering, input, right, ORK_F32, true, pack.filters)->npu.output;
}

/* Broadcast to the scores, which are [..., heads, queries, keys]. */
static struct row_node *load_mask(const struct attention_operands *attention, struct rows_builder *builder) {
    const struct node *node = attention->node;
    const struct node *mask = node->operands[ATTENTION_MASK];
    struct shape scores = node->shape;
    scores.rank++;
    scores.axes[scores.rank - 3] = constant_extent(attention->shape.query_heads);
    scores.axes[scores.rank - 2] = axis_from_end(&node->shape, -2);
    scores.axes[scores.rank - 1] = axis_from_end(&node->operands[ATTENTION_KEYS]->shape, -2);
    return row_load(builder, mask, &scores, mask->type);
}

/* What each score is multiplied by. `query_scales` has that for each query, which all of its heads share, if
 * the queries were scaled to fit f16. */
static struct row_node *load_scale(const struct attention_operands *attention, struct rows_builder *builder,
                                   struct view query_scales, struct blob_size keys) {
    if (!query_scales.tensor) return row_constant(builder, attention->node->attention.scale, keys);
    enum { BATCH_AXIS, HEAD_AXIS, QUERY_AXIS, AXES };
    struct row_node *scale = row_load_view(builder, query_scales, ORK_F32);
    struct row_instruction *load = &scale->instruction;
    load->columns = keys;
    load->rank = AXES;
    load->shape[BATCH_AXIS] = attention->shape.batches;
    load->shape[HEAD_AXIS] = size_constant(attention->shape.query_heads);
    load->shape[QUERY_AXIS] = attention->shape.queries;
    load->broadcast = 1 << HEAD_AXIS;
    return scale;
}

static const struct tensor *add_softmax(const struct attention_operands *attention,
                                        const struct tensor *scores, struct view query_scales,
                                        ork_type type) {
    const struct node *node = attention->node;
    struct rows_builder builder = {.lowering = attention->lowering};
    struct row_node *value = row_sum(&builder, scores, ORK_F32);
    value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value,
                      load_scale(attention, &builder, query_scales, scores->channels));
    if (node->attention.softcap != 0) {
        struct row_node *cap = row_constant(&builder, node->attention.softcap, scores->channels);
        value = row_apply(&builder, ROW_DIVIDE, ORK_F32, value, cap);
        value = row_apply(&builder, ROW_TANH, ORK_F32, value, NULL);
        value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value, cap);
    }
    if (node->operands[ATTENTION_MASK])
        value = row_apply(&builder, ROW_ADD, ORK_F32, value, load_mask(attention, &builder));
    value = row_apply(&builder, ROW_SOFTMAX, ORK_F32, value, NULL);
    value->views[0] = attention->position;
    value->instruction.period = attention->shape.queries;
    value->instruction.sliding = attention->window;

    struct view shares = whole_view(
        input_tensor(attention->lowering, type, scores->batches, tensor_rows(scores), scores->channels));
    row_store(&builder, value, shares);
    add_rows(&builder, shares.rows, "softmax", "the NPU has no form for it");
    return shares.tensor;
}

static const struct kernel *add_npu_version(const struct attention_operands *attention,
                                            struct blob_size keys) {
    struct lowering *lowering = attention->lowering;
    const struct node *node = attention->node;
    const struct attention_shape *shape = &attention->shape;
    ork_type type = ORK_F16;
    for (int i = ATTENTION_QUERIES; i <= ATTENTION_VALUES; i++)
        if (node->operands[i]->type == ORK_BF16) type = ORK_BF16;

    struct blob_size matrices = size_scaled(shape->batches, shape->key_heads);
    struct blob_size rows = size_scaled(shape->queries, shape->query_heads / shape->key_heads);
    const struct tensor *queries = input_tensor(lowering, type, matrices, rows, size_constant(shape->head));
    struct view source = attention->queries;
    struct view query_scales = {0};
    if (lowering->compiler->numerics[node->id].scales_queries)
        source =
            narrow_rows(lowering, node->operands[ATTENTION_QUERIES], node->attention.scale, &query_scales);
    add_head_transpose(attention, source, whole_view(queries), true);
    const struct tensor *scores = multiply_by_cache(attention, queries, keys, false);
    const struct tensor *shares = add_softmax(attention, scores, query_scales, type);
    const struct tensor *mixed = multiply_by_cache(attention, shares, keys, true);
    return add_head_transpose(attention, add_up_slices(lowering, mixed, ORK_F32), attention->result, false);
}

/* The positions at which the queries see more keys than the version before has, and no more than this one. */
const struct guard *guard_of_version(const struct attention_operands *attention, size_t index) {
    const struct placement *placement = &attention->lowering->placements[attention->node->id];
    if (placement->version_count == 1) return NULL;
    int64_t queries = size_at(attention->shape.queries, attention->lowering->kernels->limit);
    struct guard *guard = POOL_NEW(attention->lowering->pool, struct guard);
    *guard = (struct guard){attention->position.tensor, INT32_MIN, INT32_MAX};
    if (index > 0) guard->low = (int32_t)(placement->versions[index - 1].keys - queries + 1);
    if (index + 1 < placement->version_count)
        guard->high = (int32_t)(placement->versions[index].keys - queries);
    return guard;
}

/* A packed cache keeps its padding. */
static struct view view_of_operand(struct lowering *lowering, const struct node *node) {
    return cache_of(lowering->compiler, node) ? flat_view(lowering, node) : matrix_view(lowering, node);
}

void lower_attention(struct lowering *lowering, const struct node *node) {
    struct attention_operands attention = {
        .lowering = lowering, .node = node, .shape = attention_shape(node)};
    attention.queries = matrix_view(lowering, node->operands[ATTENTION_QUERIES]);
    attention.keys = view_of_operand(lowering, node->operands[ATTENTION_KEYS]);
    attention.values = view_of_operand(lowering, node->operands[ATTENTION_VALUES]);
    if (node->operands[ATTENTION_POSITION])
        attention.position = flat_view(lowering, node->operands[ATTENTION_POSITION]);
    attention.result = result_view(lowering);
    const struct cache_choice *cache = cache_of(lowering->compiler, node);
    if (cache) {
        /* What comes from sums that were rounded to f16 needs no wider type. */
        if (cache->sums == ORK_F16)
            lowering->kernels->tensors.items[attention.result.tensor->id]->type = ORK_F16;
        lower_over_caches(&attention);
        return;
    }

    attention.window.size = (uint32_t)node->attention.window;
    int64_t ring_positions = node->operands[ATTENTION_KEYS]->ring_positions;
    if (attention_slides(node))
        attention.window.keys = ring_positions ? (uint32_t)ring_positions : attention.shape.keys.factor;

    const struct placement *placement = &lowering->placements[node->id];
    for (size_t i = 0; i < placement->version_count; i++) {
        struct attention_version version = placement->versions[i];
        struct blob_size keys = i + 1 == placement->version_count
                                    ? attention_span(node, lowering->kernels->limit)
                                    : size_constant(version.keys);
        lowering->guard = guard_of_version(&attention, i);
        /* Each follows the last, so that they can share memory. */
        lowering->after =
            version.queue == ON_HOST ? add_host_attention(&attention) : add_npu_version(&attention, keys);
    }
    lowering->guard = NULL;
    lowering->after = NULL;
}
