/* Checks the contract of graph.h. Each check gives the invariant that is broken, or NULL. */
#include "ir/graph/graph.h"

#include <math.h>

#define REQUIRE(condition, invariant)       \
    do {                                    \
        if (!(condition)) return invariant; \
    } while (0)

static const char WRONG_SHAPE[] = "its shape does not follow from its operands";
static const char WRONG_TYPE[] = "its type does not follow from its operands";

static bool in_graph(const struct graph *graph, const struct node *node) {
    return node->id < graph->nodes.count && graph->nodes.items[node->id] == node;
}

static bool is_optional(enum op_kind op, int operand) {
    return (op == OP_LINEAR && operand == 2) || (op == OP_ATTENTION && operand >= 3);
}

static bool is_narrow_integer(ork_type type) {
    return type == ORK_I8 || type == ORK_I4;
}

static bool is_constant(const struct shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->axes[i].dim != NO_DIM) return false;
    return true;
}

static bool is_position(const struct graph *graph, const struct node *node) {
    return node->type == ORK_I32 && is_constant(&node->shape) &&
           shape_largest_count(graph, &node->shape) == 1;
}

static bool is_float_vector(const struct node *node, struct extent length) {
    return type_is_float(node->type) && node->shape.rank == 1 && extent_equal(node->shape.axes[0], length);
}

static bool has_heads(const struct shape *shape, int64_t head) {
    return shape->rank >= 2 && head > 0 && axis_from_end(shape, -1).dim == NO_DIM &&
           axis_from_end(shape, -1).factor % head == 0;
}

static const char *check_value(const struct graph *graph, const struct node *node) {
    REQUIRE(node->shape.rank >= 0 && node->shape.rank <= ORK_MAX_RANK, "its rank is out of range");
    for (int i = 0; i < node->shape.rank; i++) {
        struct extent axis = node->shape.axes[i];
        REQUIRE(axis.factor >= 1 && axis.dim >= NO_DIM && axis.dim < graph->dim_count, "an axis is no size");
    }
    REQUIRE(shape_largest_count(graph, &node->shape) <= MAX_ELEMENTS, "it has too many elements");
    bool may_have_scale = node->op == OP_QUANTIZE || op_infos[node->op].traits & TRAIT_MOVES;
    REQUIRE(node->quantisation.scale == 0 || (may_have_scale && node->type == ORK_I8),
            "it cannot have a scale");
    return NULL;
}

static const char *check_operands(const struct graph *graph, const struct node *node,
                                  const bool *overwritten) {
    const struct op_info *info = &op_infos[node->op];
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const struct node *operand = node->operands[i];
        REQUIRE(operand || i >= info->operand_count || is_optional(node->op, i), "an operand is missing");
        if (!operand) continue;
        REQUIRE(i < info->operand_count, "it has too many operands");
        REQUIRE(in_graph(graph, operand) && operand->id < node->id, "an operand does not come before it");
        REQUIRE(!overwritten[operand->id], "it reads a state as it was before a store");
        REQUIRE(!node_is_quantised_weight(operand) || (node->op == OP_LINEAR && i == 1),
                "only the right of a linear may be a quantised weight");
        if (info->traits & TRAIT_MOVES)
            REQUIRE(operand->type == node->type && operand->quantisation.scale == node->quantisation.scale,
                    WRONG_TYPE);
        if (info->traits & TRAIT_ELEMENTWISE || (info->traits & TRAIT_ROWWISE && i == 0))
            REQUIRE(type_is_float(operand->type) && type_is_float(node->type), "it takes and gives floats");
    }
    if (info->traits & TRAIT_ROWWISE)
        REQUIRE(node->shape.rank >= 1 && shape_equal(&node->shape, &node->operands[0]->shape), WRONG_SHAPE);
    return NULL;
}

static const char *check_weight(const struct graph *graph, const struct node *node) {
    REQUIRE(node->weight.data, "it has no data");
    REQUIRE(is_constant(&node->shape), "a weight has no dim");
    REQUIRE(data_count(node->weight.data) == shape_largest_count(graph, &node->shape),
            "its data has another size");
    bool quantised = node_is_quantised_weight(node);
    REQUIRE(!quantised || is_narrow_integer(node->type), "only i8 and i4 are quantised");
    REQUIRE(node->quantisation.group == 0 ||
                (quantised && node->quantisation.group > 0 && node->quantisation.group % 32 == 0),
            "a group is a multiple of 32 channels of a quantised weight");
    return NULL;
}

static const char *check_product_shape(const struct node *node) {
    const struct shape *left = &node->operands[0]->shape, *right = &node->operands[1]->shape;
    struct extent k = axis_from_end(right, node->product.right_is_kn ? -2 : -1);
    struct extent n = axis_from_end(right, node->product.right_is_kn ? -1 : -2);
    REQUIRE(extent_equal(axis_from_end(left, -1), k), "its operands differ in K");
    struct shape expected = *left;
    if (right->rank > 2) {
        struct shape left_batch = shape_leading(left, left->rank - 2);
        struct shape right_batch = shape_leading(right, right->rank - 2);
        REQUIRE(shape_broadcast(&left_batch, &right_batch, &expected), "its batch axes do not broadcast");
        expected.axes[expected.rank] = axis_from_end(left, -2);
        expected.rank += 2;
    }
    expected.axes[expected.rank - 1] = n;
    REQUIRE(shape_equal(&expected, &node->shape), WRONG_SHAPE);
    return NULL;
}

static const char *check_product(const struct node *node) {
    const struct node *left = node->operands[0], *right = node->operands[1], *bias = node->operands[2];
    bool float_left = type_is_float(left->type), float_right = type_is_float(right->type);
    if (node->op == OP_LINEAR) {
        REQUIRE(right->op == OP_WEIGHT && right->shape.rank == 2 && left->shape.rank >= 1,
                "it takes rows and a weight of rank 2");
        REQUIRE(right->type != ORK_F32, "no product runs in f32");
        REQUIRE(!float_left || float_right || is_narrow_integer(node->product.activation),
                "its activations become i8 or i4");
    } else {
        REQUIRE(left->shape.rank >= 2 && right->shape.rank >= 2, "its operands have ranks of 2 or more");
        REQUIRE(float_right || !float_left, "it multiplies floats by integers");
    }
    REQUIRE(float_left || !float_right, "it multiplies integers by floats");
    REQUIRE(left->type != ORK_I32 && right->type != ORK_I32, "no product runs in i32");
    bool exact = !float_left && left->quantisation.scale == 0 && right->quantisation.scale == 0 &&
                 !node_is_quantised_weight(right);
    REQUIRE(exact ? node->type == ORK_I32 : type_is_float(node->type), WRONG_TYPE);
    const char *broken = check_product_shape(node);
    if (broken || !bias) return broken;
    REQUIRE(!exact && is_float_vector(bias, axis_from_end(&node->shape, -1)), "its bias is not N floats");
    return NULL;
}

static const char *check_elementwise(const struct node *node) {
    struct shape joint = node->operands[0]->shape;
    REQUIRE(!node->operands[1] || shape_broadcast(&joint, &node->operands[1]->shape, &joint), WRONG_SHAPE);
    REQUIRE(shape_equal(&joint, &node->shape), WRONG_SHAPE);
    return NULL;
}

static const char *check_norm(const struct node *node) {
    struct extent length = axis_from_end(&node->shape, -1);
    if (node->norm.segment) {
        REQUIRE(node->norm.segment > 0 && length.factor % node->norm.segment == 0,
                "its segment does not divide its rows");
        length = constant_extent(node->norm.segment);
    }
    REQUIRE(node->norm.epsilon >= 0, "its epsilon is negative");
    for (int i = 1; i < op_infos[node->op].operand_count; i++)
        REQUIRE(is_float_vector(node->operands[i], length), "its gain or shift is not a row of floats");
    return NULL;
}

static const char *check_rope(const struct graph *graph, const struct node *node) {
    const struct node *frequencies = node->operands[2];
    REQUIRE(has_heads(&node->shape, node->rope.head) && node->rope.head % 2 == 0,
            "its rows are not whole heads of pairs");
    REQUIRE(is_position(graph, node->operands[1]), "its position is not one i32");
    REQUIRE(frequencies->op == OP_WEIGHT && frequencies->type == ORK_F32 &&
                is_float_vector(frequencies, constant_extent(node->rope.head / 2)),
            "it needs an f32 weight with a frequency for each pair");
    return NULL;
}

static const char *check_reduction(const struct node *node) {
    const struct node *x = node->operands[0];
    struct shape expected = shape_without_axis(&x->shape, node->along.axis);
    REQUIRE(type_is_float(x->type) && type_is_float(node->type), "it takes and gives floats");
    REQUIRE(expected.rank < x->shape.rank && shape_equal(&expected, &node->shape), WRONG_SHAPE);
    return NULL;
}

static const char *check_transpose(const struct node *node) {
    const struct shape *from = &node->operands[0]->shape;
    REQUIRE(from->rank == node->shape.rank, WRONG_SHAPE);
    unsigned seen = 0;
    for (int i = 0; i < from->rank; i++) {
        int axis = node->permutation[i];
        REQUIRE(axis >= 0 && axis < from->rank && !(seen >> axis & 1), "its axes are no permutation");
        REQUIRE(extent_equal(node->shape.axes[i], from->axes[axis]), WRONG_SHAPE);
        seen |= 1u << axis;
    }
    return NULL;
}

static const char *check_slice(const struct graph *graph, const struct node *node) {
    const struct shape *from = &node->operands[0]->shape;
    int axis = node->along.axis;
    REQUIRE(shape_equal_off_axis(from, &node->shape, axis), WRONG_SHAPE);
    REQUIRE(node->along.start >= 0 || from->axes[axis].dim != NO_DIM, "a negative start needs a dim");
    REQUIRE(!node->along.start_scales ||
                (node->along.start > 0 && node->shape.axes[axis].dim == from->axes[axis].dim),
            "a start that scales needs the axis's dim");
    REQUIRE(slice_fits(graph, from->axes[axis], node->along.start, node->shape.axes[axis]),
            "it reaches outside its operand");
    return NULL;
}

static const char *check_concat(const struct node *node) {
    const struct shape *a = &node->operands[0]->shape, *b = &node->operands[1]->shape;
    int axis = node->along.axis;
    REQUIRE(shape_equal_off_axis(a, b, axis) && shape_equal_off_axis(a, &node->shape, axis), WRONG_SHAPE);
    struct extent joined = {a->axes[axis].factor + b->axes[axis].factor, a->axes[axis].dim};
    REQUIRE(joined.dim == b->axes[axis].dim && extent_equal(joined, node->shape.axes[axis]), WRONG_SHAPE);
    return NULL;
}

static const char *check_embed(const struct node *node) {
    const struct node *table = node->operands[0], *ids = node->operands[1];
    REQUIRE(table->shape.rank == 2 && table->quantisation.scale == 0 && ids->type == ORK_I32,
            "it takes a table of rank 2 without a scale, and i32 ids");
    REQUIRE(type_is_float(table->type) == type_is_float(node->type), WRONG_TYPE);
    REQUIRE(node->shape.rank == ids->shape.rank + 1, WRONG_SHAPE);
    struct shape leading = shape_leading(&node->shape, ids->shape.rank);
    REQUIRE(shape_equal(&leading, &ids->shape), WRONG_SHAPE);
    REQUIRE(extent_equal(axis_from_end(&node->shape, -1), table->shape.axes[1]), WRONG_SHAPE);
    return NULL;
}

static const char *check_store(const struct graph *graph, const struct node *node) {
    const struct node *state = node->operands[0], *rows = node->operands[1];
    REQUIRE(state->op == OP_STATE || state->op == OP_STORE, "it writes to what is no state");
    REQUIRE(node->type == state->type && rows->quantisation.scale == 0, WRONG_TYPE);
    REQUIRE(type_is_float(state->type) ? type_is_float(rows->type) : rows->type == state->type, WRONG_TYPE);
    REQUIRE(shape_equal(&node->shape, &state->shape) && shape_equal_off_axis(&state->shape, &rows->shape, 0),
            WRONG_SHAPE);
    REQUIRE(is_position(graph, node->operands[2]), "its position is not one i32");
    return NULL;
}

static const char *check_mask(const struct node *node) {
    const struct shape *q = &node->shape, *mask = &node->operands[4]->shape;
    struct extent heads = constant_extent(axis_from_end(q, -1).factor / node->attention.head);
    struct shape scores = {3, {heads, axis_from_end(q, -2), axis_from_end(&node->operands[1]->shape, -2)}};
    struct shape matrices = *mask, joint;
    if (mask->rank > 3) {
        struct shape leading = shape_leading(mask, mask->rank - 3), batch = shape_leading(q, q->rank - 2);
        REQUIRE(shape_equal(&leading, &batch), "its mask has only some of the leading axes");
        while (matrices.rank > 3) matrices = shape_without_axis(&matrices, 0);
    }
    REQUIRE(type_is_float(node->operands[4]->type), "its mask is not float");
    REQUIRE(shape_broadcast(&scores, &matrices, &joint) && shape_equal(&joint, &scores),
            "its mask does not broadcast to its scores");
    return NULL;
}

static const char *check_attention(const struct graph *graph, const struct node *node) {
    const struct shape *q = &node->operands[0]->shape, *k = &node->operands[1]->shape;
    for (int i = 0; i < 3; i++) {
        REQUIRE(type_is_float(node->operands[i]->type) && type_is_float(node->type),
                "it takes and gives floats");
        REQUIRE(has_heads(&node->operands[i]->shape, node->attention.head), "its rows are not whole heads");
    }
    struct shape q_batch = shape_leading(q, q->rank - 2), k_batch = shape_leading(k, k->rank - 2);
    REQUIRE(shape_equal(&q_batch, &k_batch), "its operands differ in their leading axes");
    REQUIRE(shape_equal(k, &node->operands[2]->shape) && shape_equal(q, &node->shape), WRONG_SHAPE);
    REQUIRE(axis_from_end(q, -1).factor % axis_from_end(k, -1).factor == 0, "its heads cannot be shared");
    REQUIRE(!node->operands[3] || is_position(graph, node->operands[3]), "its position is not one i32");
    return node->operands[4] ? check_mask(node) : NULL;
}

/* CAST, QUANTIZE and BOUND. */
static const char *check_conversion(const struct node *node) {
    const struct node *x = node->operands[0];
    REQUIRE(shape_equal(&x->shape, &node->shape), WRONG_SHAPE);
    REQUIRE(node->op == OP_CAST || type_is_float(x->type), "it takes floats");
    if (node->op == OP_QUANTIZE)
        REQUIRE(node->quantisation.scale > 0 && isfinite(node->quantisation.scale), "it has no scale");
    if (node->op == OP_BOUND) REQUIRE(type_is_float(node->type) && node->number >= 0, "it bounds no float");
    return NULL;
}

static const char *check_operation(const struct graph *graph, const struct node *node) {
    switch (node->op) {
    case OP_INPUT: return node->name ? NULL : "it has no name";
    case OP_WEIGHT: return check_weight(graph, node);
    case OP_STATE: return is_constant(&node->shape) ? NULL : "a state has no dim";
    case OP_NUMBER: return node->type == ORK_F32 && node->shape.rank == 0 ? NULL : "a number is one f32";
    case OP_LINEAR:
    case OP_MATMUL: return check_product(node);
    case OP_RMSNORM:
    case OP_LAYERNORM:
    case OP_L2NORM: return check_norm(node);
    case OP_SOFTMAX: return NULL;
    case OP_ROPE: return check_rope(graph, node);
    case OP_SUM:
    case OP_MEAN: return check_reduction(node);
    case OP_RESHAPE: return shape_can_become(&node->operands[0]->shape, &node->shape) ? NULL : WRONG_SHAPE;
    case OP_TRANSPOSE: return check_transpose(node);
    case OP_SLICE: return check_slice(graph, node);
    case OP_CONCAT: return check_concat(node);
    case OP_EMBED: return check_embed(node);
    case OP_STORE: return check_store(graph, node);
    case OP_ATTENTION: return check_attention(graph, node);
    case OP_CAST:
    case OP_QUANTIZE:
    case OP_BOUND: return check_conversion(node);
    default:
        return op_infos[node->op].traits & TRAIT_ELEMENTWISE ? check_elementwise(node) : "it has no check";
    }
}

static bool verify_nodes(const struct graph *graph, bool *overwritten, struct diag *diag, const char *after) {
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct node *node = graph->nodes.items[id];
        const char *broken = node->id == id ? check_value(graph, node) : "its id is not its index";
        if (!broken) broken = check_operands(graph, node, overwritten);
        if (!broken) broken = check_operation(graph, node);
        if (broken)
            return DIAG_FAIL(diag, node->span, "internal error after %s: %%%zu = %s: %s", after, id,
                             op_infos[node->op].name, broken);
        if (node->op == OP_STORE) overwritten[node->operands[0]->id] = true;
    }
    return true;
}

bool graph_verify(const struct graph *graph, struct diag *diag, const char *after) {
    struct pool scratch = {0};
    bool sound = verify_nodes(graph, POOL_ARRAY(&scratch, bool, graph->nodes.count), diag, after);
    pool_free(&scratch);
    if (!sound) return false;
    VEC_EACH (output, &graph->outputs) {
        if (!output.value || !in_graph(graph, output.value) || node_is_quantised_weight(output.value))
            return DIAG_FAIL(diag, output.span,
                             "internal error after %s: output '%s' is no value of the graph", after,
                             output.name);
    }
    return true;
}
