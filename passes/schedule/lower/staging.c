/* The host's kernels that make operands ready for the NPU. */
#include "passes/schedule/lower/lowering.h"

static struct row_node *row_narrow(struct rows_builder *builder, const struct row_node *value, double factor,
                                   struct view scales) {
    struct row_node *narrowed = row_apply(builder, ROW_NARROW_ROW, ORK_F32, value, NULL);
    narrowed->instruction.value = (float)factor;
    narrowed->views[0] = scales;
    return narrowed;
}

struct view narrow_rows(struct lowering *lowering, const struct node *node, double factor,
                        struct view *scales) {
    struct rows_builder builder = {.lowering = lowering};
    struct blob_size rows = shape_rows(&node->shape);
    struct row_node *value = row_load(&builder, node, &node->shape, node->type);
    struct view narrowed = whole_view(dense_tensor(lowering, ORK_F16, rows, shape_columns(&node->shape)));
    *scales = whole_view(dense_tensor(lowering, ORK_F32, rows, size_constant(1)));
    row_store(&builder, row_narrow(&builder, value, factor, *scales), narrowed);
    mark_as_preparation(add_rows(&builder, rows, "scale rows", "a row may be too large for f16"));
    return narrowed;
}

struct npu_input stage_scaled_input(struct lowering *lowering, const struct node *node,
                                    const struct shape *shape, int batch_axes, struct input_encoding encoding,
                                    const struct row_scales *factors) {
    struct rows_builder builder = {.lowering = lowering};
    struct npu_input input = {.encoding = encoding};
    struct row_node *value = row_load(&builder, node, shape, node->type);
    const char *what = "copy in";
    const char *reason = "the NPU reads only tiles of its own";
    if (factors)
        value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value,
                          row_load_array(&builder, factors->view, &factors->shape, shape, ORK_F32));
    if (encoding.scales_rows) {
        input.row_scales = dense_tensor(lowering, ORK_F32, shape_rows(shape), size_constant(1));
        value = row_narrow(&builder, value, 1, whole_view(input.row_scales));
    }
    if (encoding.row_levels) {
        what = "quantise rows";
        reason = "each row's scale is known only at run time";
        input.row_scales = dense_tensor(lowering, ORK_F32, shape_rows(shape), size_constant(1));
        ork_type levels = encoding.row_levels == type_largest_integer(ORK_I4) ? ORK_I4 : ORK_I8;
        value = row_apply(&builder, ROW_QUANTISE_ROW, levels, value, NULL);
        value->instruction.count = encoding.row_levels;
        value->views[0] = whole_view(input.row_scales);
    }

    if (type_is_float(encoding.type) && !type_is_float(value->instruction.type))
        value = row_apply(&builder, ROW_CAST, ORK_F32, value, NULL);

    struct blob_size rows =
        size_scaled(shape_span(shape, batch_axes, shape->rank - 1), encoding.nibbles ? 2 : 1);
    struct tensor *tensor =
        input_tensor(lowering, encoding.type, shape_span(shape, 0, batch_axes), rows, shape_columns(shape));
    tensor->name = node_label(node);
    input.tensor = tensor;
    struct row_node *store = row_store(&builder, value, whole_view(tensor));
    if (encoding.nibbles) store->instruction.op = ROW_STORE_NIBBLES;
    mark_as_preparation(add_rows(&builder, shape_rows(shape), what, reason));
    return input;
}

struct npu_input stage_input(struct lowering *lowering, const struct node *node, const struct shape *shape,
                             int batch_axes, struct input_encoding encoding) {
    return stage_scaled_input(lowering, node, shape, batch_axes, encoding, NULL);
}

/* A result of the NPU serves as it lies, unless its rows' length varies: their padding would not be zeros. */
static bool lies_ready(const struct tensor *tensor, const struct node *node, struct input_encoding encoding) {
    if (!tensor || tensor->kind != TENSOR_MATRIX) return false;
    if (!tensor->tiled || tensor->type != encoding.type || encoding.row_levels) return false;
    return size_is_one(tensor->batches) && size_is_constant(tensor->channels) &&
           size_equal(tensor->channels, shape_columns(&node->shape));
}

static bool same_encoding(struct input_encoding a, struct input_encoding b) {
    return a.type == b.type && a.row_levels == b.row_levels && a.nibbles == b.nibbles &&
           a.meets_int4 == b.meets_int4 && a.scales_rows == b.scales_rows;
}

struct npu_input npu_input_of(struct lowering *lowering, const struct node *node,
                              struct input_encoding encoding) {
    struct lowered_value *value = &lowering->values[node->id];
    /* A value enters another address domain as any value enters the NPU: the host copies it in. */
    int domain = lowering->placements[lowering->node->id].domain;
    if (lies_ready(value->view.tensor, node, encoding) && value->view.tensor->domain == domain)
        return (struct npu_input){encoding, value->view.tensor, NULL};
    VEC_EACH (known, &value->npu_inputs)
        if (same_encoding(known.encoding, encoding) && known.tensor->domain == domain) return known;

    struct npu_input input = stage_input(lowering, node, &node->shape, 0, encoding);
    VEC_PUSH(lowering->pool, &value->npu_inputs, input);
    return input;
}

struct packed_weights add_pack(struct lowering *lowering, struct view source, struct view position,
                               struct host_pack pack, ork_type type) {
    const int64_t *limit = lowering->kernels->limit;
    const struct weights *weights =
        weights_new(lowering->pool, lowering->compiler->target, type, size_at(pack.filters, limit),
                    size_at(pack.channels, limit), lowering->node->span);
    int64_t batches = 1;
    for (uint32_t axis = 0; axis < pack.batch_rank; axis++) batches *= size_at(pack.batch_shape[axis], limit);
    pack.padded_batches = (uint32_t)batches;
    pack.padded_filters = (uint32_t)weights->padded_filters;
    pack.padded_channels = (uint32_t)weights->padded_channels;
    pack.filter_group = (uint32_t)weights->filter_group;

    struct blob_size elements =
        size_scaled(size_scaled(size_constant(batches), pack.padded_filters), pack.padded_channels);
    const struct tensor *packed = dense_tensor(lowering, type, size_constant(1), elements);
    struct kernel *kernel = add_transfer(lowering, ROUTINE_PACK, source, whole_view(packed), "pack",
                                         "the NPU reads its right side only as packed weights");
    mark_as_preparation(kernel);
    kernel->host.pack = pack;
    if (position.tensor) {
        kernel->host.views[VIEW_PACK_POSITION] = position;
        kernel->host.view_count++;
    }
    return (struct packed_weights){weights, packed};
}
