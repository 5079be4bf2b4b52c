#include "compiler/interface/requests.h"

#include "base/spelling.h"
#include "compiler/interface/spatial.h"
#include "compiler/tensors/elements.h"

#include <inttypes.h>
#include <math.h>

#define MISTAKE(compiler, ...) DIAG_FAIL(&(compiler)->diag, NO_SPAN, __VA_ARGS__)

static bool take_extent(ork_compiler *compiler, ork_extent given, struct extent *extent) {
    *extent = constant_extent(given.factor);
    if (!given.dim) return true;
    for (int dim = 0; dim < MAX_DIMS && compiler->graph.dims[dim].name; dim++)
        if (strcmp(compiler->graph.dims[dim].name, given.dim) == 0) extent->dim = dim;
    return extent->dim != NO_DIM || MISTAKE(compiler, "the graph has no dim '%s'", given.dim);
}

static bool take_shape(ork_compiler *compiler, const ork_shape *given, struct shape *shape) {
    if (given->rank < 0 || given->rank > ORK_MAX_RANK)
        return MISTAKE(compiler, "a rank is from 0 to %d, not %d", ORK_MAX_RANK, given->rank);
    shape->rank = given->rank;
    for (int axis = 0; axis < given->rank; axis++)
        if (!take_extent(compiler, given->axes[axis], &shape->axes[axis])) return false;
    return true;
}

static bool take_name(ork_compiler *compiler, const char *name, struct node *request) {
    if (!name || !*name) return MISTAKE(compiler, "each %s needs a name", op_infos[request->op].name);
    request->name = handle_keep_text(compiler, name);
    return true;
}

static bool request_declared(ork_compiler *compiler, const void *given, struct node *request) {
    ork_value_info info;
    if (!HANDLE_COPY_STRUCT(compiler, ork_value_info, shape, given, &info)) return false;
    request->type = info.type;
    request->ring_positions = info.ring_positions;
    if (info.ring_positions && request->op != OP_STATE)
        return MISTAKE(compiler, "only a state can be a ring");
    return take_name(compiler, info.name, request) && take_shape(compiler, &info.shape, &request->shape);
}

bool request_input(ork_compiler *compiler, const void *given, struct node *request) {
    request->op = OP_INPUT;
    return request_declared(compiler, given, request);
}

bool request_state(ork_compiler *compiler, const void *given, struct node *request) {
    request->op = OP_STATE;
    return request_declared(compiler, given, request);
}

/* Weights. */

struct callers_data {
    struct tensor_data data;
    ork_type type;
    const void *values;
};

static void read_floats(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    const struct callers_data *from = (const struct callers_data *)data;
    for (int64_t i = 0; i < count; i++) values[i] = (float)element_at(from->type, from->values, first + i);
}

static void read_integers(const struct tensor_data *data, int64_t first, int64_t count, int32_t *values) {
    const struct callers_data *from = (const struct callers_data *)data;
    for (int64_t i = 0; i < count; i++)
        values[i] =
            (int32_t)fmin(fmax(element_at(from->type, from->values, first + i), INT32_MIN), INT32_MAX);
}

static double read_wide_value(const struct tensor_data *data, int64_t index) {
    const struct callers_data *from = (const struct callers_data *)data;
    return element_at(from->type, from->values, index);
}

static bool check_values(ork_compiler *compiler, const ork_weight *weight, const struct shape *shape) {
    if (!type_is_public(weight->values_type))
        return MISTAKE(compiler,
                       "the values of weight '%s' are none of f32, f16, bf16, i32, i8, i4, u8, bool and i64",
                       weight->name);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->axes[axis].dim != NO_DIM || shape->axes[axis].factor < 1)
            return MISTAKE(compiler, "axis %d of weight '%s' must be a constant of 1 or more", axis,
                           weight->name);
    int element_bytes = type_bytes(weight->values_type);
    if (!weight->values || (uintptr_t)weight->values % element_bytes != 0)
        return MISTAKE(compiler, "the values of weight '%s' are NULL or not aligned", weight->name);
    int64_t count = shape_largest_count(&compiler->graph, shape);
    /* The builder refuses a weight that is too large, before it reads any of it. */
    if (count > MAX_ELEMENTS || weight->bytes == (size_t)count * element_bytes) return true;
    return MISTAKE(compiler, "weight '%s' has %zu bytes, but its shape and values_type need %" PRId64,
                   weight->name, weight->bytes, count * element_bytes);
}

bool request_weight(ork_compiler *compiler, const void *given, struct node *request) {
    ork_weight weight;
    struct shape shape = {0};
    request->op = OP_WEIGHT;
    if (!HANDLE_COPY_STRUCT(compiler, ork_weight, values_type, given, &weight) ||
        !take_name(compiler, weight.name, request) || !take_shape(compiler, &weight.shape, &shape) ||
        !check_values(compiler, &weight, &shape))
        return false;
    struct callers_data *held = POOL_NEW(&compiler->pool, struct callers_data);
    held->type = weight.values_type;
    held->values = weight.values;
    held->data.name = request->name;
    held->data.rank = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) held->data.shape[axis] = shape.axes[axis].factor;
    held->data.is_integer = !type_is_float(weight.values_type);
    held->data.read = read_floats;
    held->data.read_integers = held->data.is_integer ? read_integers : NULL;
    held->data.wide_value = weight.values_type == ORK_I64 ? read_wide_value : NULL;
    request->type = weight.type;
    request->quantisation.group = weight.group;
    request->weight.data = &held->data;
    return true;
}

/* Operations. */

static bool find_op(ork_compiler *compiler, const char *name, enum op_kind *op) {
    if (!name) return MISTAKE(compiler, "an operation needs the name of its op");
    const char *names[OP_COUNT];
    for (*op = 0; *op < OP_COUNT; ++*op) {
        names[*op] = op_infos[*op].name;
        if (strcmp(name, names[*op]) != 0) continue;
        bool has_own_call = *op == OP_INPUT || *op == OP_STATE || *op == OP_WEIGHT;
        return !has_own_call || MISTAKE(compiler, "add each %s with ork_compiler_add_%s", name, name);
    }
    const char *nearest = nearest_name(name, names, OP_COUNT);
    if (!nearest) return MISTAKE(compiler, "there is no op '%s'", name);
    return MISTAKE(compiler, "there is no op '%s'; did you mean '%s'?", name, nearest);
}

/* These functions zero each member of `left` that they take, so that what remains was set by mistake. */
#define MOVE(to, from) ((to) = (from), (from) = 0)

static bool take_axis_and_length(ork_compiler *compiler, ork_operation *left, struct node *request) {
    struct extent length;
    if (!take_extent(compiler, left->length, &length)) return false;
    left->length = (ork_extent){0};
    MOVE(request->along.axis, left->axis);
    /* The builder refuses any other axis. */
    if (request->along.axis >= 0 && request->along.axis < ORK_MAX_RANK)
        request->shape.axes[request->along.axis] = length;
    return true;
}

/* Those of axes that the operand lacks are left. */
static void take_widths(ork_operation *left, struct node *request) {
    const struct node *x = request->operands[OPERAND_X];
    for (int axis = 0; axis < (x ? x->shape.rank : ORK_MAX_RANK); axis++) {
        MOVE(request->pad.before[axis], left->pad_before[axis]);
        MOVE(request->pad.after[axis], left->pad_after[axis]);
    }
}

static bool take_attributes(ork_compiler *compiler, ork_operation *left, struct node *request) {
    if (request->op == OP_WINDOWS) return MISTAKE(compiler, "only the compiler itself gathers windows");
    switch (op_infos[request->op].attributes) {
    case ATTRIBUTES_NONE:
    case ATTRIBUTES_WEIGHT: break;
    case ATTRIBUTES_NUMBER:
    case ATTRIBUTES_LIMIT: MOVE(request->number, left->number); break;
    case ATTRIBUTES_PRODUCT:
        MOVE(request->product.right_is_kn, left->right_is_kn);
        if (request->op == OP_LINEAR) MOVE(request->product.activation, left->activation);
        request->product.names_activation = request->product.activation != 0;
        if (!request->product.activation) request->product.activation = ORK_I8;
        break;
    case ATTRIBUTES_NORM: MOVE(request->norm.epsilon, left->epsilon); break;
    case ATTRIBUTES_ROPE:
        MOVE(request->rope.head, left->head);
        MOVE(request->rope.adjacent, left->adjacent);
        MOVE(request->rope.rotary, left->rotary);
        MOVE(request->rope.magnitude, left->scale);
        break;
    case ATTRIBUTES_HADAMARD: return MISTAKE(compiler, "only the compiler itself adds a hadamard");
    case ATTRIBUTES_CONV:
    case ATTRIBUTES_POOL:
    case ATTRIBUTES_UPSAMPLE: return take_spatial_attributes(compiler, left, request);
    case ATTRIBUTES_AXIS:
        if (request->op == OP_TOP || request->op == OP_BOTTOM)
            return take_axis_and_length(compiler, left, request);
        MOVE(request->along.axis, left->axis);
        break;
    case ATTRIBUTES_STEPS:
    case ATTRIBUTES_SLICE:
        MOVE(request->along.start, left->start);
        if (request->op == OP_STRIDED_SLICE) MOVE(request->along.step, left->step);
        return take_axis_and_length(compiler, left, request);
    case ATTRIBUTES_PAD: take_widths(left, request); break;
    case ATTRIBUTES_PERMUTATION:
        for (int i = 0; i < ORK_MAX_RANK; i++) MOVE(request->permutation[i], left->permutation[i]);
        break;
    case ATTRIBUTES_ATTENTION:
        if (left->scale == 0) left->scale = 1 / sqrt((double)left->head);
        MOVE(request->attention.head, left->head);
        MOVE(request->attention.scale, left->scale);
        MOVE(request->attention.window, left->window);
        MOVE(request->attention.softcap, left->softcap);
        break;
    }
    return true;
}

/* For the ops whose operands do not tell the type of their result. */
static bool take_result_type(ork_compiler *compiler, ork_operation *left, struct node *request) {
    if (request->op == OP_CAST || request->op == OP_AS_WEIGHT) MOVE(request->type, left->type);
    if (request->op == OP_AS_WEIGHT) MOVE(request->quantisation.group, left->group);
    if (request->op == OP_QUANTIZE) {
        MOVE(request->quantisation.scale, left->scale);
        /* Beyond i8 it stays so, for the builder to refuse. */
        request->quantisation.zero_point = (int32_t)max_i64(INT32_MIN, min_i64(left->zero_point, INT32_MAX));
        left->zero_point = 0;
    }
    if (request->op != OP_RESHAPE && request->op != OP_ARANGE && request->op != OP_EXPAND) return true;
    bool has_shape = take_shape(compiler, &left->shape, &request->shape);
    left->shape.rank = 0;
    return has_shape;
}

static bool any_is_set(const int32_t numbers[ORK_MAX_RANK]) {
    for (int i = 0; i < ORK_MAX_RANK; i++)
        if (numbers[i]) return true;
    return false;
}

static bool check_nothing_is_left(ork_compiler *compiler, const ork_operation *left) {
    const struct {
        const char *name;
        bool is_set;
    } members[] = {
        {"type", left->type != 0},
        {"shape", left->shape.rank != 0},
        {"number", left->number != 0},
        {"scale", left->scale != 0},
        {"epsilon", left->epsilon != 0},
        {"activation", left->activation != 0},
        {"right_is_kn", left->right_is_kn != 0},
        {"head", left->head != 0},
        {"adjacent", left->adjacent != 0},
        {"axis", left->axis != 0},
        {"start", left->start != 0},
        {"length", left->length.factor != 0 || left->length.dim},
        {"permutation", any_is_set(left->permutation)},
        {"group", left->group != 0},
        {"rotary", left->rotary != 0},
        {"window", left->window != 0},
        {"softcap", left->softcap != 0},
        {"step", left->step != 0},
        {"zero_point", left->zero_point != 0},
        {"pad_before", any_is_set(left->pad_before)},
        {"pad_after", any_is_set(left->pad_after)},
        {"pool_size", left->pool_size[0] || left->pool_size[1]},
        {"stride", left->stride[0] || left->stride[1]},
        {"dilation", left->dilation[0] || left->dilation[1]},
        {"output_pad", left->output_pad[0] || left->output_pad[1]},
        {"groups", left->groups != 0},
        {"transposed", left->transposed != 0},
    };
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (members[i].is_set) return MISTAKE(compiler, "%s takes no '%s'", left->op, members[i].name);
    return true;
}

bool request_operation(ork_compiler *compiler, const void *given, struct node *request) {
    ork_operation operation;
    if (!HANDLE_COPY_STRUCT(compiler, ork_operation, group, given, &operation) ||
        !find_op(compiler, operation.op, &request->op))
        return false;
    size_t most = op_infos[request->op].operand_count;
    if (operation.operand_count > most)
        return MISTAKE(compiler, "%s is given %zu operands, but takes at most %zu", operation.op,
                       operation.operand_count, most);
    if (operation.operand_count && !operation.operands) return MISTAKE(compiler, "the operands are NULL");
    for (size_t i = 0; i < operation.operand_count; i++)
        request->operands[i] = node_of_value(operation.operands[i]);
    request->name = handle_keep_text(compiler, operation.name);
    return take_attributes(compiler, &operation, request) &&
           take_result_type(compiler, &operation, request) && check_nothing_is_left(compiler, &operation);
}
