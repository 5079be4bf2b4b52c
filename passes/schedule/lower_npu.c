/* Operations on the NPU, with the host passes that make their inputs ready and finish their sums. */
#include "passes/graph/kernel_rows.h"
#include "passes/schedule/lower.h"
#include "passes/schedule/place.h"

static const char staging_reason[] = "the NPU reads only tiles of its own";
static const char wide_sums_reason[] = "the NPU leaves a wide sum for each slice of K";
static const struct product_types f16_tiles = {.feature = ORK_F16, .sums = ORK_F16, .direct = true};

static bool same_feature(const struct product_types *a, const struct product_types *b) {
    return a->feature == b->feature && a->row_levels == b->row_levels && a->nibbles == b->nibbles;
}

/* Has the host write `node`, broadcast to `shape`, as `batches` matrices that the NPU can read. */
static struct feature stage_feature(struct lowering *lowering, const struct node *node,
                                    const struct shape *shape, int batch_axes,
                                    const struct product_types *types) {
    struct rows_builder builder = {.lowering = lowering};
    struct feature feature = {.types = *types};
    struct row_step *value = row_load(&builder, node, shape, node->type);
    if (types->row_levels) {
        feature.row_scales = dense_buffer(lowering, ORK_F32, shape_rows(shape), size_constant(1));
        value = row_apply(&builder, ROW_QUANTISE_ROW, types->row_levels == 7 ? ORK_I4 : ORK_I8, value, NULL);
        value->instruction.count = types->row_levels;
        value->views[0] = whole_view(feature.row_scales);
    }
    struct blob_size rows =
        size_scaled(shape_span(shape, batch_axes, shape->rank - 1), types->nibbles ? 2 : 1);
    feature.buffer =
        tiled_buffer(lowering, types->feature, shape_span(shape, 0, batch_axes), rows, shape_columns(shape));
    feature.buffer->name = node_label(node);
    struct row_step *store = row_store(&builder, value, whole_view(feature.buffer));
    if (types->nibbles) store->instruction.op = ROW_STORE_NIBBLES;
    add_rows(&builder, shape_rows(shape), types->row_levels ? "quantise rows" : "copy in",
             types->row_levels ? "each row's scale is known only at run time" : staging_reason);
    last_operation(lowering)->purposes.items[0].prepares = true;
    return feature;
}

/* A result of the NPU serves as it lies, unless its rows' length varies: their padding would not be zeros. */
static bool lies_ready(struct view view, const struct node *node, const struct product_types *types) {
    const struct buffer *buffer = view.buffer;
    return buffer && buffer->tiled && buffer->type == types->feature && !types->row_levels &&
           size_is_one(buffer->batches) && size_is_constant(buffer->columns) &&
           size_equal(buffer->columns, shape_columns(&node->shape));
}

static const struct feature *feature_of(struct lowering *lowering, const struct node *node,
                                        const struct product_types *types) {
    struct lowered *lowered = &lowering->values[node->id];
    for (const struct feature *known = lowered->features; known; known = known->next)
        if (same_feature(&known->types, types)) return known;
    struct feature *feature = POOL_NEW(lowering->pool, struct feature);
    if (lies_ready(lowered->view, node, types))
        *feature = (struct feature){.buffer = lowered->view.buffer, .types = *types};
    else
        *feature = stage_feature(lowering, node, &node->shape, 0, types);
    feature->next = lowered->features;
    return lowered->features = feature;
}

static struct npu_operation *add_npu(struct lowering *lowering, struct buffer *input, ork_type type,
                                     struct blob_size columns) {
    struct operation *operation = add_operation(lowering, op_infos[lowering->node->op].name, NULL);
    operation->on_npu = true;
    operation->npu.input = input;
    operation->npu.output = tiled_buffer(lowering, type, input->batches, input->rows, columns);
    return &operation->npu;
}

struct npu_operation *add_product(struct lowering *lowering, struct buffer *input, struct buffer *packed,
                                  struct weights *weights, ork_type sums, struct blob_size columns) {
    struct npu_operation *npu = add_npu(lowering, input, sums, columns);
    VEC_PUSH(lowering->pool, &npu->packed, packed);
    npu->weights = weights;
    npu->keeps_partials = sums == ORK_F32 || sums == ORK_I32 || sums == ORK_I16;
    npu->output->padded_columns = weights->padded_kernels;
    return npu;
}

static struct buffer *constant_buffer(struct lowering *lowering, struct storage *storage, const char *name) {
    struct buffer *buffer =
        stored_buffer(lowering, storage, ORK_I8, size_constant(1), size_constant(storage->bytes));
    buffer->name = name;
    return buffer;
}

static struct npu_operation *add_constant_product(struct lowering *lowering, struct buffer *input,
                                                  struct weights *weights, ork_type sums) {
    const char *name = weights->data->name;
    struct buffer *first = constant_buffer(lowering, weights->parts.items[0], name);
    struct npu_operation *npu =
        add_product(lowering, input, first, weights, sums, size_constant(weights->kernels));
    for (size_t i = 1; i < weights->parts.count; i++)
        VEC_PUSH(lowering->pool, &npu->packed, constant_buffer(lowering, weights->parts.items[i], name));
    return npu;
}

struct row_step *row_sum(struct rows_builder *builder, struct buffer *partials, ork_type type) {
    struct row_step *sum = row_source(builder, ROW_SUM, type, partials->columns);
    sum->views[0] = whole_view(partials);
    return sum;
}

struct view add_up_slices(struct lowering *lowering, struct buffer *partials, ork_type type) {
    struct view slices = whole_view(partials),
                sums = whole_view(dense_buffer(lowering, type, slices.rows, slices.columns));
    struct rows_builder builder = {.lowering = lowering};
    row_store(&builder, row_sum(&builder, partials, type), sums);
    add_rows(&builder, sums.rows, "sum partials", wide_sums_reason);
    return sums;
}

static struct view side_table_view(struct lowering *lowering, const struct weights *weights,
                                   struct storage *storage, ork_type type) {
    struct buffer *buffer =
        stored_buffer(lowering, storage, type, size_constant(weights_group_count(weights)),
                      size_constant(weights->kernels));
    buffer->name = type == ORK_F32 ? "weight scales" : "weight sums";
    return whole_view(buffer);
}

static struct row_step *sum_partials(struct rows_builder *builder, const struct node *node,
                                     const struct npu_operation *npu) {
    const struct weights *weights = npu->weights;
    bool exact = npu->output->type != ORK_F32 && !weights->scales;
    struct row_step *sum = row_sum(builder, npu->output, exact ? ORK_I32 : ORK_F32);
    if (facts_of(node)->types.nibbles) {
        sum->instruction.flags = ROW_NIBBLES;
        sum->views[1] = side_table_view(builder->lowering, weights, weights->offsets, ORK_I32);
    }
    if (weights->scales)
        sum->views[2] = side_table_view(builder->lowering, weights, weights->scales, ORK_F32);
    return exact && node->type != ORK_I32 ? row_apply(builder, ROW_CAST, ORK_F32, sum, NULL) : sum;
}

static double fixed_scale(const struct node *node) {
    return node->quantisation.scale == 0 ? 1 : node->quantisation.scale;
}

static void finish_product(struct lowering *lowering, const struct node *node,
                           const struct npu_operation *npu, struct buffer *row_scales) {
    if (!npu->keeps_partials) {
        lowering->values[node->id].view = whole_view(npu->output);
        return;
    }
    struct rows_builder builder = {.lowering = lowering};
    struct row_step *value = sum_partials(&builder, node, npu);
    struct blob_size columns = value->instruction.columns;
    if (row_scales) {
        struct row_step *scale = row_load_view(&builder, whole_view(row_scales), ORK_F32);
        scale->instruction.columns = columns;
        value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value, scale);
    }
    double scale = fixed_scale(node->operands[0]) * fixed_scale(node->operands[1]);
    if (scale != 1)
        value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value, row_constant(&builder, scale, columns));
    const struct node *bias = node->operands[2];
    if (bias)
        value =
            row_apply(&builder, ROW_ADD, ORK_F32, value, row_load(&builder, bias, &node->shape, bias->type));
    value->instruction.type = node->type;
    row_store(&builder, value, result_view(lowering));
    bool dequantises = npu->output->type != ORK_F32 && node->type != ORK_I32;
    add_rows(&builder, shape_rows(&node->shape), dequantises ? "dequantise" : "sum partials",
             dequantises ? "the NPU leaves integer sums" : wide_sums_reason);
}

static void lower_linear(struct lowering *lowering, const struct node *node) {
    const struct facts *facts = facts_of(node);
    const struct feature *feature = feature_of(lowering, node->operands[0], &facts->types);
    struct npu_operation *npu =
        add_constant_product(lowering, feature->buffer, facts->weights, facts->types.sums);
    if (facts->bias) npu->bias = constant_buffer(lowering, facts->bias, facts->bias->data->name);
    finish_product(lowering, node, npu, feature->row_scales);
}

static void lower_requantised(struct lowering *lowering, const struct node *node) {
    const struct requantisation *plan = facts_of(node)->requantisation;
    const struct facts *product = facts_of(plan->product);
    lowering->node = plan->product;
    struct buffer *input = feature_of(lowering, plan->product->operands[0], &product->types)->buffer;
    struct npu_operation *npu = add_constant_product(lowering, input, product->weights, ORK_I8);
    npu->bias = constant_buffer(lowering, plan->channels, "addends and multipliers");
    npu->requantises = true;
    npu->requantise_shift = plan->shift;
    lowering->node = node;
    struct operation *operation = last_operation(lowering);
    if (plan->activation) {
        npu->stages[npu->stage_count++] = (struct stage){.kind = plan->table ? STAGE_TABLE : STAGE_RELU,
                                                         .table = plan->table,
                                                         .span = plan->activation->span};
        VEC_PUSH(lowering->pool, &operation->purposes,
                 (struct purpose){plan->activation, op_infos[plan->activation->op].name, NULL, false});
    }
    VEC_PUSH(lowering->pool, &operation->purposes,
             (struct purpose){node, op_infos[node->op].name, NULL, false});
    if (node->name) npu->output->name = node->name;
    lowering->values[node->id].view = whole_view(npu->output);
}

struct buffer *add_pack(struct lowering *lowering, struct view source, struct view position,
                        struct host_pack pack, ork_type type, struct weights **weights) {
    const int64_t *limit = lowering->schedule->limit;
    *weights = new_weights(lowering->compiler, host_type_precision(type), size_at(pack.filters, limit),
                           size_at(pack.channels, limit), lowering->node->span);
    int64_t batches = 1;
    for (uint32_t axis = 0; axis < pack.batch_rank; axis++) batches *= size_at(pack.batch_shape[axis], limit);
    pack.padded_batches = (uint32_t)batches;
    pack.padded_filters = (uint32_t)(*weights)->padded_kernels;
    pack.padded_channels = (uint32_t)(*weights)->padded_channels;
    pack.filter_group = (uint32_t)(*weights)->kernel_group;
    struct blob_size elements =
        size_scaled(size_scaled(size_constant(batches), pack.padded_filters), pack.padded_channels);
    struct buffer *packed = dense_buffer(lowering, type, size_constant(1), elements);
    struct host_operation *host =
        add_host(lowering, ROUTINE_PACK, "pack", "the NPU reads its right side only as packed weights");
    host->views[0] = source;
    host->views[1] = whole_view(packed);
    host->views[2] = position;
    host->view_count = position.buffer ? 3 : 2;
    host->written_view = 1;
    host->pack = pack;
    host->packs = *weights;
    last_operation(lowering)->purposes.items[0].prepares = true;
    return packed;
}

/* The right side, broadcast over the result's first `batch_axes` axes. */
static struct host_pack right_side_walk(const struct node *node, int batch_axes) {
    const struct shape *right = &node->operands[1]->shape;
    struct blob_size lines = shape_span(right, right->rank - 2, right->rank - 1), line = shape_columns(right),
                     one = size_constant(1);
    struct host_pack pack = {.batch_rank = batch_axes,
                             .filters = lines,
                             .filter_stride = line,
                             .channels = line,
                             .channel_stride = one};
    if (node->product.right_is_kn)
        pack = (struct host_pack){.batch_rank = batch_axes,
                                  .filters = line,
                                  .filter_stride = one,
                                  .channels = lines,
                                  .channel_stride = line};
    for (int axis = 0; axis < batch_axes; axis++) {
        int own = axis - (node->shape.rank - right->rank);
        pack.batch_shape[axis] = size_of_extent(node->shape.axes[axis]);
        if (own >= 0 && extent_equal(right->axes[own], node->shape.axes[axis]))
            pack.batch_stride[axis] = shape_span(right, own + 1, right->rank);
    }
    return pack;
}

static void lower_matmul(struct lowering *lowering, const struct node *node) {
    const struct product_types *types = &facts_of(node)->types;
    const struct node *left = node->operands[0];
    int batch_axes = is_batched(node) ? node->shape.rank - 2 : 0;
    struct shape shape = node->shape;
    shape.axes[shape.rank - 1] = left->shape.axes[left->shape.rank - 1];
    struct buffer *input = batch_axes ? stage_feature(lowering, left, &shape, batch_axes, types).buffer
                                      : feature_of(lowering, left, types)->buffer;
    struct weights *weights;
    struct buffer *packed = add_pack(lowering, flat_view(lowering, node->operands[1]), (struct view){0},
                                     right_side_walk(node, batch_axes), types->feature, &weights);
    finish_product(lowering, node,
                   add_product(lowering, input, packed, weights, types->sums, shape_columns(&node->shape)),
                   NULL);
}

static struct weights *ones_for(struct lowering *lowering, const struct node *node) {
    struct facts *facts = facts_of(node);
    if (facts->weights) return facts->weights;
    int64_t length = shape_columns(&node->operands[0]->shape).factor;
    float *ones = POOL_ARRAY(lowering->pool, float, length);
    for (int64_t i = 0; i < length; i++) ones[i] = node->op == OP_MEAN ? 1.0f / (float)length : 1;
    struct weights *weights = facts->weights =
        new_weights(lowering->compiler, RK3588_FP16, 1, length, node->span);
    weights->data = data_from_floats(lowering->pool, "ones", 2, (const int64_t[]){1, length}, ones);
    store_weights(lowering->compiler, weights);
    return weights;
}

static void lower_sum(struct lowering *lowering, const struct node *node) {
    struct buffer *input = feature_of(lowering, node->operands[0], &f16_tiles)->buffer;
    struct weights *ones = ones_for(lowering, node);
    bool whole = sums_in_one_slice(lowering->compiler, node);
    if (whole) ones->slice = ones->padded_channels;
    struct buffer *sums = add_constant_product(lowering, input, ones, whole ? ORK_F16 : ORK_F32)->output;
    lowering->values[node->id].view = whole ? whole_view(sums) : add_up_slices(lowering, sums, ORK_F16);
}

static struct buffer *stage_operand(struct lowering *lowering, const struct node *node, int main) {
    const struct node *other = node->operands[1 - main];
    if (other && other->op != OP_NUMBER)
        return shape_equal(&other->shape, &node->shape)
                   ? feature_of(lowering, other, &f16_tiles)->buffer
                   : stage_feature(lowering, other, &node->shape, 0, &f16_tiles).buffer;
    struct node number = {.op = OP_NUMBER, .type = ORK_F32, .number = stage_number(node, main)};
    return stage_feature(lowering, &number, &node->shape, 0, &f16_tiles).buffer;
}

static void lower_elementwise(struct lowering *lowering, const struct node *node) {
    struct stage stage;
    const struct node *first = node->operands[0];
    bool first_is_main = lies_ready(lowering->values[first->id].view, first, &f16_tiles) &&
                         shape_equal(&first->shape, &node->shape) &&
                         elementwise_stage(lowering->compiler, node, 0, &stage);
    if (!first_is_main) elementwise_stage(lowering->compiler, node, 1, &stage);
    struct buffer *input = feature_of(lowering, node->operands[!first_is_main], &f16_tiles)->buffer;
    if (stage.kind == STAGE_OPERAND) stage.operand = stage_operand(lowering, node, !first_is_main);
    struct npu_operation *npu = add_npu(lowering, input, ORK_F16, input->columns);
    npu->stages[npu->stage_count++] = stage;
    lowering->values[node->id].view = whole_view(npu->output);
}

void lower_on_npu(struct lowering *lowering, const struct node *node) {
    if (node->op == OP_LINEAR) {
        lower_linear(lowering, node);
    } else if (node->op == OP_MATMUL) {
        lower_matmul(lowering, node);
    } else if (node->op == OP_QUANTIZE) {
        lower_requantised(lowering, node);
    } else if (node->op == OP_SUM || node->op == OP_MEAN) {
        lower_sum(lowering, node);
    } else {
        lower_elementwise(lowering, node);
    }
}
