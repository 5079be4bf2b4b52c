/* Kernels on the NPU, with the host's kernels that finish their sums. */
#include "passes/schedule/cut/cut.h"
#include "passes/schedule/lower/lowering.h"
#include "passes/schedule/shapes.h"

static const char wide_sums_reason[] = "the NPU leaves a wide sum for each slice of K";

/* With fewer rows the sums are a small part of the bytes, and stay exact. */
enum { LEAST_ROWS_TO_SHORTEN = 32 };

static const struct tensor *blank_records(struct lowering *lowering, int domain) {
    struct compiler *compiler = lowering->compiler;
    if (!compiler->chip->make_blank_records) return NULL;
    if (!compiler->blank_records[domain]) {
        struct storage *storage = storage_new(compiler->pool, ARENA_WEIGHTS, 0, lowering->node->span);
        storage->literal = compiler->chip->make_blank_records(compiler->pool, &storage->bytes);
        compiler->blank_records[domain] = storage;
    }
    return opaque_tensor(lowering, compiler->blank_records[domain], "blank records");
}

struct kernel *add_product(struct lowering *lowering, const struct tensor *input, struct packed_weights right,
                           ork_type sums, bool wide_sums, struct blob_size columns) {
    struct kernel *kernel = add_kernel(lowering, KERNEL_CONVOLUTION, op_infos[lowering->node->op].name, NULL);
    struct npu_kernel *npu = &kernel->npu;
    npu->input = input;
    npu->output = tiled_tensor(lowering, sums, input->batches, tensor_rows(input), columns,
                               weights_filter_unit(right.weights));
    npu->convolution = (struct convolution){
        .window = window_of_one_pixel(), .weights = right.weights, .wide_sums = wide_sums};
    if (wide_sums) npu->convolution.blank_records = blank_records(lowering, kernel->domain);
    VEC_PUSH(lowering->pool, &npu->convolution.parts, right.tensor);
    return kernel;
}

static struct kernel *add_constant_product(struct lowering *lowering, const struct tensor *input,
                                           const struct weights *weights, ork_type sums, bool wide_sums) {
    const char *name = weights->data->name;
    struct packed_weights first = {weights, opaque_tensor(lowering, weights->parts.items[0], name)};
    struct kernel *kernel =
        add_product(lowering, input, first, sums, wide_sums, size_constant(weights->filters));
    for (size_t i = 1; i < weights->parts.count; i++)
        VEC_PUSH(lowering->pool, &kernel->npu.convolution.parts,
                 opaque_tensor(lowering, weights->parts.items[i], name));
    return kernel;
}

struct view add_up_slices(struct lowering *lowering, const struct tensor *sums, ork_type type) {
    struct view slices = whole_view(sums);
    struct view result = whole_view(dense_tensor(lowering, type, slices.rows, slices.columns));
    struct rows_builder builder = {.lowering = lowering};
    row_store(&builder, row_sum(&builder, sums, type), result);
    add_rows(&builder, result.rows, "sum partials", wide_sums_reason);
    return result;
}

static struct row_node *sum_planes(struct rows_builder *builder, const struct node *node,
                                   const struct npu_kernel *npu) {
    struct lowering *lowering = builder->lowering;
    const struct weights *weights = npu->convolution.weights;
    bool exact = (npu->output->type != ORK_F32 || node->type == ORK_I32) && !weights->scales;
    struct row_node *sum = row_sum(builder, npu->output, exact ? ORK_I32 : ORK_F32);
    if (lowering->compiler->numerics[node->id].product->input.nibbles) {
        if (!npu->convolution.joiner) sum->instruction.flags = ROW_NIBBLES;
        sum->views[1] = view_of_groups(lowering, weights, weights->offsets, ORK_I32, "weight sums");
    }
    const struct storage *scales = npu->convolution.requantises ? weights->short_scales : weights->scales;
    if (scales) sum->views[2] = view_of_groups(lowering, weights, scales, ORK_F32, "weight scales");
    return exact && node->type != ORK_I32 ? row_apply(builder, ROW_CAST, ORK_F32, sum, NULL) : sum;
}

/* Takes from each sum what the left side's zero point added to it. */
static struct row_node *remove_zero_point(struct rows_builder *builder, const struct node *node,
                                          const struct weights *weights, const struct row_node *sums) {
    struct shape row = {1, {constant_extent(weights->filters)}};
    struct tensor *totals =
        stored_tensor(builder->lowering, weights->totals, ORK_F32, size_constant(1), shape_columns(&row));
    totals->name = "weight totals";
    struct row_node *loaded = row_load_array(builder, whole_view(totals), &row, &node->shape, ORK_F32);
    struct row_node *factor =
        row_constant(builder, -node->operands[PRODUCT_LEFT]->quantisation.zero_point, shape_columns(&row));
    return row_apply(builder, ROW_ADD, ORK_F32, sums,
                     row_apply(builder, ROW_MULTIPLY, ORK_F32, loaded, factor));
}

/* Either kind of scales may be NULL. */
static void finish_product(struct lowering *lowering, const struct node *node, const struct npu_kernel *npu,
                           const struct tensor *row_scales, const struct row_scales *filter_scales) {
    if (!npu->convolution.wide_sums) {
        lowering->values[node->id].view = whole_view(npu->output);
        return;
    }
    struct rows_builder builder = {.lowering = lowering};
    struct row_node *value = sum_planes(&builder, node, npu);
    struct blob_size columns = value->instruction.columns;
    if (row_scales) {
        struct row_node *scale = row_load_view(&builder, whole_view(row_scales), ORK_F32);
        scale->instruction.columns = columns;
        value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value, scale);
    }
    if (filter_scales)
        value = row_apply(
            &builder, ROW_MULTIPLY, ORK_F32, value,
            row_load_array(&builder, filter_scales->view, &filter_scales->shape, &node->shape, ORK_F32));
    if (node->operands[PRODUCT_LEFT]->quantisation.zero_point)
        value = remove_zero_point(&builder, node, npu->convolution.weights, value);
    double scale = product_sum_scale(node);
    if (scale != 1)
        value = row_apply(&builder, ROW_MULTIPLY, ORK_F32, value, row_constant(&builder, scale, columns));
    const struct node *bias = node->operands[PRODUCT_BIAS];
    if (bias)
        value =
            row_apply(&builder, ROW_ADD, ORK_F32, value, row_load(&builder, bias, &node->shape, bias->type));
    value->instruction.type = node->type;
    row_store(&builder, value, result_view(lowering));

    if (npu->output->type != ORK_F32 && node->type != ORK_I32)
        add_rows(&builder, shape_rows(&node->shape), "dequantise", "the NPU leaves integer sums");
    else
        add_rows(&builder, shape_rows(&node->shape), "sum partials", wide_sums_reason);
}

static void shorten_sums(struct lowering *lowering, struct convolution *convolution) {
    convolution->bias = opaque_tensor(lowering, convolution->weights->short_multipliers, "sum multipliers");
    convolution->requantises = true;
    convolution->requantise_shift = lowering->compiler->chip->short_sum_shift;
}

/* The slice is the first bucket's to settle, and a join serves only one number of slices. */
static bool joins_sums(const struct compiler *compiler, const struct product_numerics *product) {
    const struct weights *weights = product->weights;
    if (!product->input.nibbles || !weights->joiner || !compiler->cut || !compiler->cut->fewest_joined_slices)
        return false;
    const int64_t *slice = module_slice(compiler->module, weights);
    return weights->joined_slices >= compiler->cut->fewest_joined_slices &&
           (!slice || weights_slice_count(weights, *slice) == weights->joined_slices);
}

static void join_sums(struct lowering *lowering, const struct node *node, struct npu_kernel *npu) {
    const struct weights *weights = npu->convolution.weights;
    npu->convolution.joiner = opaque_tensor(lowering, weights->joiner, "joiner");
    npu->output = tiled_tensor(lowering, ORK_I32, npu->input->batches, shape_rows(&node->shape),
                               size_constant(weights->filters), weights_filter_unit(weights));
}

void lower_linear(struct lowering *lowering, const struct node *node) {
    const struct product_numerics *product = lowering->compiler->numerics[node->id].product;
    struct npu_input input = npu_input_of(lowering, node->operands[PRODUCT_LEFT], product->input);
    /* Those of all pieces, so that pipelining changes no result. */
    int64_t rows =
        size_at(shape_rows(&whole_node(lowering->compiler, node)->shape), lowering->kernels->limit);
    bool shortens = product->may_shorten && rows >= LEAST_ROWS_TO_SHORTEN;
    ork_type sums = shortens ? ORK_I16 : product->sums;
    struct kernel *kernel =
        add_constant_product(lowering, input.tensor, product->weights, sums, !product->direct);
    if (shortens) shorten_sums(lowering, &kernel->npu.convolution);
    if (joins_sums(lowering->compiler, product)) join_sums(lowering, node, &kernel->npu);
    if (product->bias)
        kernel->npu.convolution.bias = opaque_tensor(lowering, product->bias, product->bias->data->name);
    finish_product(lowering, node, &kernel->npu, input.row_scales, NULL);
}

void lower_requantised(struct lowering *lowering, const struct node *node) {
    const struct numerics *numerics = lowering->compiler->numerics;
    const struct requantisation *requantisation = numerics[node->id].requantisation;
    const struct product_numerics *product = numerics[requantisation->product->id].product;

    lowering->node = requantisation->product;
    struct npu_input input =
        npu_input_of(lowering, requantisation->product->operands[PRODUCT_LEFT], product->input);
    struct kernel *kernel = add_constant_product(lowering, input.tensor, product->weights, node->type, false);
    struct npu_kernel *npu = &kernel->npu;
    npu->convolution.bias = opaque_tensor(lowering, requantisation->records, "addends and multipliers");
    npu->convolution.requantises = true;
    npu->convolution.requantise_shift = requantisation->shift;
    npu->epilogue = requantisation->epilogue;
    lowering->node = node;

    if (requantisation->activation) add_purpose(lowering, kernel, requantisation->activation);
    add_purpose(lowering, kernel, node);
    if (node->name) lowering->kernels->tensors.items[npu->output->id]->name = node->name;
    lowering->values[node->id].view = whole_view(npu->output);
}

/* The right side, broadcast over the result's first `batch_axes` axes. */
static struct host_pack right_side_pack(const struct node *node, int batch_axes) {
    const struct shape *right = &node->operands[PRODUCT_RIGHT]->shape;
    struct blob_size rows = shape_span(right, right->rank - 2, right->rank - 1);
    struct blob_size columns = shape_columns(right);
    struct blob_size one = size_constant(1);
    struct host_pack pack = {
        .filters = rows, .filter_stride = columns, .channels = columns, .channel_stride = one};
    if (node->product.right_is_kn)
        pack = (struct host_pack){
            .filters = columns, .filter_stride = one, .channels = rows, .channel_stride = columns};

    pack.batch_rank = batch_axes;
    for (int axis = 0; axis < batch_axes; axis++) {
        int own_axis = axis - (node->shape.rank - right->rank);
        pack.batch_shape[axis] = size_of_extent(node->shape.axes[axis]);
        if (own_axis >= 0 && extent_equal(right->axes[own_axis], node->shape.axes[axis]))
            pack.batch_stride[axis] = shape_span(right, own_axis + 1, right->rank);
    }
    return pack;
}

/* Each matrix's scales become one row, since its rows are either the left's columns or the result's. */
static struct view narrow_right_side(struct lowering *lowering, const struct node *right,
                                     struct row_scales *scales) {
    struct view narrowed = narrow_rows(lowering, right, 1, &scales->view);
    scales->shape = right->shape;
    scales->shape.axes[right->shape.rank - 1] = axis_from_end(&right->shape, -2);
    scales->shape.axes[right->shape.rank - 2] = constant_extent(1);
    scales->view.rows = shape_rows(&scales->shape);
    scales->view.columns = shape_columns(&scales->shape);
    return narrowed;
}

/* `channel_scales` may be NULL. */
static struct npu_input stage_left_side(struct lowering *lowering, const struct node *node, int batch_axes,
                                        const struct row_scales *channel_scales) {
    struct input_encoding encoding = lowering->compiler->numerics[node->id].product->input;
    const struct node *left = node->operands[PRODUCT_LEFT];
    if (!batch_axes && !channel_scales) return npu_input_of(lowering, left, encoding);
    struct shape broadcast_left = node->shape;
    broadcast_left.axes[broadcast_left.rank - 1] = axis_from_end(&left->shape, -1);
    return stage_scaled_input(lowering, left, &broadcast_left, batch_axes, encoding, channel_scales);
}

void lower_matmul(struct lowering *lowering, const struct node *node) {
    const struct product_numerics *product = lowering->compiler->numerics[node->id].product;
    int batch_axes = is_batched(node) ? node->shape.rank - 2 : 0;
    struct view source = {0};
    struct row_scales scales;
    if (product->scales_right) source = narrow_right_side(lowering, node->operands[PRODUCT_RIGHT], &scales);
    bool scales_channels = product->scales_right && node->product.right_is_kn;
    bool scales_filters = product->scales_right && !node->product.right_is_kn;
    struct npu_input input = stage_left_side(lowering, node, batch_axes, scales_channels ? &scales : NULL);

    if (!product->scales_right) source = flat_view(lowering, node->operands[PRODUCT_RIGHT]);
    struct packed_weights right =
        add_pack(lowering, source, (struct view){0}, right_side_pack(node, batch_axes), product->input.type);
    struct kernel *kernel = add_product(lowering, input.tensor, right, product->sums, !product->direct,
                                        shape_columns(&node->shape));
    finish_product(lowering, node, &kernel->npu, input.row_scales, scales_filters ? &scales : NULL);
}

static const struct weights *ones_for(struct compiler *compiler, const struct node *node, bool one_slice) {
    node = whole_node(compiler, node);
    if (compiler->ones[node->id]) return compiler->ones[node->id];

    int64_t length = shape_columns(&node->operands[OPERAND_X]->shape).factor;
    float *values = POOL_ARRAY(compiler->pool, float, length);
    for (int64_t i = 0; i < length; i++) values[i] = node->op == OP_MEAN ? 1.0f / (float)length : 1;
    struct weights *ones = weights_new(compiler->pool, compiler->target, node->type, 1, length, node->span);
    ones->data = data_from_floats(compiler->pool, "ones", 2, (const int64_t[]){1, length}, values);
    ones->one_slice = one_slice;
    weights_cut_into_parts(compiler->pool, compiler->target, ones);
    compiler->ones[node->id] = ones;
    return ones;
}

void lower_sum(struct lowering *lowering, const struct node *node, bool one_slice) {
    struct npu_input input =
        npu_input_of(lowering, node->operands[OPERAND_X], (struct input_encoding){.type = node->type});
    const struct weights *ones = ones_for(lowering->compiler, node, one_slice);
    ork_type type = one_slice ? node->type : lowering->compiler->chip->wide_sum_type(node->type);
    const struct tensor *sums =
        add_constant_product(lowering, input.tensor, ones, type, !one_slice)->npu.output;
    lowering->values[node->id].view =
        one_slice ? whole_view(sums) : add_up_slices(lowering, sums, node->type);
}

/* The stage's second tensor, which has the result's shape. */
static const struct tensor *stage_operand(struct lowering *lowering, const struct node *node,
                                          const struct placed_stage *placed) {
    struct input_encoding encoding = {.type = node->type};
    if (placed->takes_number) {
        struct node number = {.op = OP_NUMBER, .type = ORK_F32, .number = placed->number};
        return stage_input(lowering, &number, &node->shape, 0, encoding).tensor;
    }
    const struct node *other = node->operands[1 - placed->main_operand];
    if (shape_equal(&other->shape, &node->shape)) return npu_input_of(lowering, other, encoding).tensor;
    return stage_input(lowering, other, &node->shape, 0, encoding).tensor;
}

void lower_stage(struct lowering *lowering, const struct node *node, const struct placed_stage *placed) {
    const struct tensor *input = npu_input_of(lowering, node->operands[placed->main_operand],
                                              (struct input_encoding){.type = node->type})
                                     .tensor;
    struct stage stage = placed->stage;
    if (stage.kind == STAGE_OPERAND) stage.operand = stage_operand(lowering, node, placed);

    struct npu_kernel *npu = &add_kernel(lowering, KERNEL_ELEMENTWISE, op_infos[node->op].name, NULL)->npu;
    npu->input = input;
    npu->output = input_tensor(lowering, node->type, input->batches, tensor_rows(input), input->channels);
    npu->epilogue = (struct epilogue){.stages = {stage}, .count = 1};
    lowering->values[node->id].view = whole_view(npu->output);
}
