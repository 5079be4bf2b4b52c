/* Turns nodes into requests to the chip, and its answers into stored constants. */
#include "ir/graph/conv_weights.h"
#include "ir/schedule/host_reasons.h"
#include "passes/graph/grouping/grouper.h"

#include <math.h>

/* Below this an f16 weight has fewer bits. */
static const double least_normal_f16 = 0x1p-14;

struct spatial_number number_of(const struct node *node) {
    return (struct spatial_number){node->type, node->quantisation.scale, node->quantisation.zero_point};
}

static struct core new_core(enum spatial_operation operation, const struct node *input,
                            const struct node *node) {
    struct spatial_shape shape = {.operation = operation,
                                  .type = input->type,
                                  .window = window_of_one_pixel(),
                                  .input = size_of_map(input),
                                  .output = size_of_map(node ? node : input)};
    return (struct core){{.shape = shape, .input = number_of(input)}, input, {node}};
}

struct core plain_core(const struct node *input) {
    return new_core(SPATIAL_ELEMENTWISE, input, NULL);
}

/* The host has to write this input anyway, and a packed image has no padding to write. */
static bool suits_image_mode(const struct grouper *grouper, const struct core *core) {
    const struct compiler *compiler = grouper->compiler;
    if (grouper->lineages[core->input->id] != FROM_HOST) return false;
    struct spatial_shape shape = core->request.shape;
    int64_t bytes = shape.input.height * shape.input.width * shape.input.channels * type_bytes(shape.type);
    bool has_batches = !extent_is_one(core->input->shape.axes[MAP_BATCH]);
    if (has_batches && bytes % NPU_ATOM_BYTES) return false;
    shape.from_image = true;
    const struct spatial_rules *rules = compiler->chip->spatial;
    return rules->takes_window(&shape) && rules->takes_shape(compiler->target, &shape);
}

static const float *filter_scales_of(struct pool *pool, const struct tensor_data *data) {
    if (!filters_have_levels(data)) return NULL;
    float *scales = POOL_ARRAY(pool, float, data->shape[0]);
    for (int64_t filter = 0; filter < data->shape[0]; filter++)
        scales[filter] = data->row_scales[filter * data->shape[MAP_HEIGHT] * data->shape[MAP_WIDTH]];
    return scales;
}

static struct core convolution_core(struct grouper *grouper, const struct node *node) {
    enum spatial_operation operation = conv_is_depthwise(node) ? SPATIAL_DEPTHWISE : SPATIAL_CONVOLUTION;
    struct core core = new_core(operation, node->operands[CONV_INPUT], node);
    struct spatial_request *request = &core.request;
    request->shape.window = node->spatial.window;
    request->shape.transposed = node->spatial.transposed;
    request->shape.from_image = operation == SPATIAL_CONVOLUTION && suits_image_mode(grouper, &core);
    request->weights = node->operands[CONV_WEIGHTS]->weight.data;
    if (core.input->type == ORK_I8)
        request->filter_scales = filter_scales_of(&grouper->scratch, request->weights);
    const struct node *bias = node->operands[CONV_BIAS];
    if (bias) request->biases = data_read_all(&grouper->scratch, bias->weight.data);
    return core;
}

/* The feature map that a value is a cast of, or else the value itself. */
static const struct node *stored_source(const struct grouper *grouper, const struct node *node) {
    ork_type type = grouper->lineages[node->id] == FROM_INT8_MAP ? ORK_I8 : ORK_F16;
    const struct node *source = uncast(node, type);
    return source ? source : node;
}

struct core spatial_core(struct grouper *grouper, const struct node *node) {
    if (node->op == OP_CONV) return convolution_core(grouper, node);
    const struct node *input = node->operands[OPERAND_X];
    if (node->op == OP_UPSAMPLE) {
        struct core core = new_core(SPATIAL_UPSAMPLE, input, node);
        core.request.shape.window.y.stride = node->upsample.y;
        core.request.shape.window.x.stride = node->upsample.x;
        return core;
    }
    struct core core = node->op == OP_MAX_POOL
                           ? new_core(SPATIAL_MAX_POOL, input, node)
                           : new_core(SPATIAL_AVG_POOL, stored_source(grouper, input), node);
    core.request.shape.window = node->spatial.window;
    return core;
}

static void read_averaging_weights(const struct tensor_data *data, int64_t first UNUSED, int64_t count,
                                   float *values) {
    float weight = 1 / (float)(data->shape[MAP_HEIGHT] * data->shape[MAP_WIDTH]);
    for (int64_t i = 0; i < count; i++) values[i] = weight;
}

struct core averaging_core(struct grouper *grouper, const struct node *pool) {
    struct core core = spatial_core(grouper, pool);
    const struct window *window = &pool->spatial.window;
    struct tensor_data *weights = POOL_NEW(&grouper->scratch, struct tensor_data);
    *weights = (struct tensor_data){.name = "average",
                                    .rank = MAP_RANK,
                                    .shape = {map_channels(pool), window->y.size, window->x.size, 1},
                                    .read = read_averaging_weights};
    core.request.shape.operation = SPATIAL_DEPTHWISE;
    core.request.weights = weights;
    return core;
}

float *read_for_channels(struct pool *pool, const struct node *constant, const struct node *map) {
    if (!is_for_channels(constant, map)) return NULL;
    double scalar;
    if (!node_read_scalar(constant, &scalar)) return data_read_all(pool, constant->weight.data);
    float *values = POOL_ARRAY(pool, float, map_channels(map));
    for (int64_t i = 0; i < map_channels(map); i++) values[i] = (float)scalar;
    return values;
}

/* factors * input + addends */
struct affine {
    const struct node *input;
    float *factors, *addends;
};

static bool find_affine(struct pool *pool, const struct node *node, struct affine *affine) {
    bool scales = node->op == OP_MULTIPLY || node->op == OP_DIVIDE;
    if (!scales && node->op != OP_ADD && node->op != OP_SUBTRACT) return false;
    int side = node->operands[OPERAND_X]->is_constant ? OPERAND_Y : OPERAND_X;
    if (node->op == OP_DIVIDE && side == OPERAND_Y) return false;
    const float *values = read_for_channels(pool, node->operands[1 - side], node);
    if (!values || !shape_equal(&node->operands[side]->shape, &node->shape)) return false;

    int64_t channels = map_channels(node);
    *affine = (struct affine){node->operands[side], POOL_ARRAY(pool, float, channels),
                              POOL_ARRAY(pool, float, channels)};
    /* Each of these is a straight line, which two points settle. */
    for (int64_t i = 0; i < channels; i++) {
        double at[2];
        for (int x = 0; x < 2; x++)
            at[x] =
                side == OPERAND_X ? op_evaluate(node->op, x, values[i]) : op_evaluate(node->op, values[i], x);
        affine->addends[i] = (float)at[0];
        affine->factors[i] = scales ? (float)at[1] : copysignf(1, (float)(at[1] - at[0]));
    }
    return true;
}

static bool make_affine_core(struct grouper *grouper, const struct node *node, struct affine affine,
                             struct core *core) {
    const int64_t shape[MAP_RANK] = {map_channels(node), 1, 1, 1};
    for (int64_t i = 0; i < shape[0]; i++) {
        double size = fabsf(affine.factors[i]);
        bool fits = size == 0 || (size >= least_normal_f16 && size < overflow_limit(ORK_F16));
        if (!fits || (affine.addends && !isfinite(affine.addends[i]))) return false;
    }
    *core = new_core(SPATIAL_DEPTHWISE, stored_source(grouper, affine.input), node);
    core->request.weights = data_from_floats(&grouper->scratch, "factors", MAP_RANK, shape, affine.factors);
    core->request.biases = affine.addends;
    return could_be_map(grouper, core->input);
}

bool find_affine_core(struct grouper *grouper, const struct node *node, struct core *core) {
    struct affine outer;
    struct affine inner;
    if (!find_affine(&grouper->scratch, node, &outer)) return false;
    const struct node *earlier = outer.input;
    if (grouper->compiler->uses[earlier->id] != 1 || !find_affine(&grouper->scratch, earlier, &inner))
        return make_affine_core(grouper, node, outer, core);

    for (int64_t i = 0; i < map_channels(node); i++) {
        inner.addends[i] = inner.addends[i] * outer.factors[i] + outer.addends[i];
        inner.factors[i] *= outer.factors[i];
    }
    if (!make_affine_core(grouper, node, inner, core)) return false;
    core->nodes[0] = earlier;
    core->nodes[1] = node;
    return true;
}

bool make_scaling_core(struct grouper *grouper, const struct node *node, float *factors, struct core *core) {
    return make_affine_core(grouper, node, (struct affine){node->operands[OPERAND_X], factors, NULL}, core);
}

struct diagonal_weights {
    struct tensor_data data;
    const struct tensor_data *depthwise;
};

static void read_diagonal(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    const struct tensor_data *depthwise = ((const struct diagonal_weights *)data)->depthwise;
    int64_t channels = data->shape[MAP_CHANNELS];
    int64_t taps = data->shape[MAP_HEIGHT] * data->shape[MAP_WIDTH];
    for (int64_t i = 0; i < count; i++) {
        int64_t row = (first + i) / channels;
        values[i] = 0;
        if ((first + i) % channels == row / taps) depthwise->read(depthwise, row, 1, &values[i]);
    }
}

void make_direct(struct grouper *grouper, struct spatial_request *request) {
    struct diagonal_weights *diagonal = POOL_NEW(&grouper->scratch, struct diagonal_weights);
    *diagonal = (struct diagonal_weights){*request->weights, request->weights};
    diagonal->data.shape[MAP_CHANNELS] = request->shape.input.channels;
    diagonal->data.read = read_diagonal;
    request->weights = &diagonal->data;
    request->shape.operation = SPATIAL_CONVOLUTION;
}

bool chip_takes(struct grouper *grouper, const struct spatial_request *request) {
    const struct compiler *compiler = grouper->compiler;
    bool has_map_type = request->input.type == ORK_F16 || request->input.type == ORK_I8;
    const char *refusal = has_map_type ? compiler->chip->spatial->refusal(compiler->chip_context, request)
                                       : MAPS_ARE_F16_OR_INT8;
    if (refusal) grouper->refusal = refusal;
    return !refusal;
}

/* Weights with several users are stored once. */
static const struct storage *store(struct grouper *grouper, const void *bytes, int64_t size) {
    if (!bytes) return NULL;
    struct storage *storage = map_get(&grouper->constants, bytes, size);
    if (storage) return storage;
    storage = storage_of_literal(grouper->compiler->pool, ARENA_WEIGHTS, bytes, size, grouper->span);
    map_set(&grouper->scratch, &grouper->constants, bytes, size, storage);
    return storage;
}

bool plan_work(struct grouper *grouper, const struct spatial_request *request, struct planned_work *planned) {
    if (!chip_takes(grouper, request)) return false;
    const struct compiler *compiler = grouper->compiler;
    const struct spatial_work *work =
        compiler->chip->spatial->plan(compiler->chip_context, request, &grouper->refusal);
    if (!work) return false;
    grouper->has_table |= work->table != NULL;
    *planned = (struct planned_work){work, store(grouper, work->weights, work->weight_bytes),
                                     store(grouper, work->records, work->record_bytes)};
    return true;
}
