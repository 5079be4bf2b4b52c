/* The operations that rearrange or join tensors. */
#include "frontend/lang/builtin.h"

#include <string.h>

/* The product of a shape's factors, and how often each dim occurs in it. */
struct volume {
    int64_t factor;
    int powers[MAX_DIMS];
};

static struct volume volume_of(const struct shape *shape) {
    struct volume volume = {.factor = 1};
    for (int i = 0; i < shape->rank; i++) {
        volume.factor = min_i64(volume.factor * shape->axes[i].factor, (int64_t)MAX_ELEMENTS + 1);
        if (shape->axes[i].dim != NO_DIM) volume.powers[shape->axes[i].dim]++;
    }
    return volume;
}

static bool same_volume(const struct shape *a, const struct shape *b) {
    struct volume first = volume_of(a);
    struct volume second = volume_of(b);
    return first.factor == second.factor && memcmp(first.powers, second.powers, sizeof first.powers) == 0;
}

/* What an axis of `rest`, now 1, must be for it to hold all of `whole`, if any size will do that. */
static struct extent missing_size(const struct shape *whole, const struct shape *rest) {
    struct volume all = volume_of(whole);
    struct volume known = volume_of(rest);
    struct extent size = constant_extent(max_i64(all.factor / known.factor, 1));
    for (int dim = 0; dim < MAX_DIMS; dim++)
        if (all.powers[dim] > known.powers[dim]) size.dim = dim;
    return size;
}

/* One size may be -1, for whatever is left. */
static bool to_new_shape(struct expander *ex, const struct value *list, const struct shape *old,
                         struct shape *shape) {
    if (list->kind != VALUE_LIST || list->list.count > ORK_MAX_RANK) return to_shape(ex, list, shape);
    int open_axis = -1;
    *shape = (struct shape){.rank = (int)list->list.count};
    for (int i = 0; i < shape->rank; i++) {
        const struct value *size = &list->list.items[i];
        if (size->kind == VALUE_NUMBER && size->number == -1) {
            if (open_axis >= 0) return FAIL(ex, size->span, "only one size may be -1");
            open_axis = i;
            shape->axes[i] = constant_extent(1);
        } else if (!to_extent(ex, size, &shape->axes[i])) {
            return false;
        }
    }
    if (open_axis < 0) return true;
    struct shape rest = shape_without_axis(shape, open_axis);
    shape->axes[open_axis] = missing_size(old, shape);
    if (same_volume(old, shape)) return true;
    diag_error(ex->diag, list->list.items[open_axis].span,
               "cannot infer this -1: the elements of %s, divided by those of the other axes, %s, give no "
               "valid size",
               shape_text(ex->graph, old), shape_text(ex->graph, &rest));
    if (ex->graph->dim_count) diag_hint(ex->diag, "%s", SIZES_HINT);
    return false;
}

bool builtin_reshape(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node *x;
    struct shape shape;
    if (!to_tensor(ex, &call->arguments[0], argument_role(ex, call, 0), &x) ||
        !to_new_shape(ex, &call->arguments[1], &x->shape, &shape))
        return false;
    struct node request = {.op = OP_RESHAPE, .operands = {x}, .shape = shape, .span = call->span};
    if (objection(ex, &request) != REFUSED_RESHAPE) return emit_value(ex, &request, result);
    bool moves_dim = same_volume(&x->shape, &shape);
    diag_error(ex->diag, call->span, "cannot reshape %s to %s: %s", describe(ex, &call->arguments[0]),
               shape_text(ex->graph, &shape),
               moves_dim ? "a reshape cannot move a run-time dim past other axes"
                         : "their numbers of elements differ");
    if (moves_dim)
        diag_hint(ex->diag,
                  "[T, 8, 64] can become [8 * T, 64], but [8, T, 64] cannot; to reorder axes, use transpose");
    return false;
}

static bool to_permutation(struct expander *ex, const struct builtin_call *call,
                           int permutation[ORK_MAX_RANK]) {
    const struct value *x = &call->arguments[0];
    const struct value *axes = &call->arguments[1];
    int rank = x->tensor.node->shape.rank;
    if (!is_given(axes)) {
        permutation[0] = 1;
        return rank == 2 ||
               FAIL(ex, call->span, "%s is no matrix, so transpose needs the order of its axes, as a list",
                    describe(ex, x));
    }
    if (axes->kind != VALUE_LIST)
        return WRONG_KIND(ex, axes, argument_role(ex, call, 1), "a list such as [1, 0]");
    if (axes->list.count != (size_t)rank)
        return FAIL(ex, axes->span, "%s has %d axes, but this list has %zu", describe(ex, x), rank,
                    axes->list.count);
    for (int i = 0; i < rank; i++) {
        if (!to_axis(ex, &axes->list.items[i], x, &permutation[i])) return false;
        for (int j = 0; j < i; j++)
            if (permutation[j] == permutation[i])
                return FAIL(ex, axes->list.items[i].span, "axis %d is listed twice", permutation[i]);
    }
    return true;
}

bool builtin_transpose(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *operand = &call->arguments[0];
    const char *role = argument_role(ex, call, 0);
    struct node request = {.op = OP_TRANSPOSE, .span = call->span, .permutation = {0}};
    if (operand->kind != VALUE_TENSOR) return WRONG_KIND(ex, operand, role, "a tensor");
    if (!to_permutation(ex, call, request.permutation)) return false;
    if (node_is_weight_matrix(operand->tensor.node)) {
        *result = *operand;
        result->tensor.transposed ^= request.permutation[0] == 1;
        return true;
    }
    return to_tensor(ex, operand, role, &request.operands[OPERAND_X]) && emit_value(ex, &request, result);
}

/* Brings a part to the first one's type, where that loses no meaning. */
static bool unify_type(struct expander *ex, const struct node *first, struct node **part, struct span span) {
    if (!type_is_float(first->type) || !stands_for_floats(*part)) return true;
    return (*part)->type == first->type || emit_cast(ex, part, first->type, span);
}

static bool check_joinable(struct expander *ex, const struct builtin_call *call, const struct value *second,
                           struct node request) {
    const struct value *first = &call->arguments[0];
    const struct node *a = request.operands[OPERAND_X];
    const struct node *b = request.operands[OPERAND_Y];
    int axis = request.along.axis;
    switch (objection(ex, &request)) {
    case REFUSED_CONCAT_TYPES:
        return FAIL_WITH_HINT(ex, call->span, "cast one to the other's type",
                              "cannot join %s and %s: their types differ", describe(ex, first),
                              describe(ex, second));
    case REFUSED_CONCAT_AXES:
        return FAIL(ex, call->span, "cannot join %s and %s along axis %d: their other axes differ",
                    describe(ex, first), describe(ex, second), axis);
    case REFUSED_CONCAT_DIMS:
        return FAIL_WITH_HINT(
            ex, call->span, SIZES_HINT, "cannot join %s and %s along axis %d: its size would be %s + %s",
            describe(ex, first), describe(ex, second), axis, extent_text(ex->graph, a->shape.axes[axis]),
            extent_text(ex->graph, b->shape.axes[axis]));
    default: return true;
    }
}

/* By halves, so that an element is copied as few times as joining two at a time allows. */
static bool join_parts(struct expander *ex, struct node *const *parts, size_t count, int axis,
                       struct span span, struct node **joined) {
    *joined = parts[0];
    if (count == 1) return true;
    size_t half = count / 2;
    struct node request = {.op = OP_CONCAT, .span = span, .along.axis = axis};
    return join_parts(ex, parts, half, axis, span, &request.operands[OPERAND_X]) &&
           join_parts(ex, parts + half, count - half, axis, span, &request.operands[OPERAND_Y]) &&
           emit(ex, &request, joined);
}

enum { CONCAT_AXIS_ARGUMENT = 2 };

static const struct value *part_argument(const struct builtin_call *call, size_t part) {
    return &call->arguments[part < CONCAT_AXIS_ARGUMENT ? part : part + 1];
}

bool builtin_concat(struct expander *ex, const struct builtin_call *call, struct value *result) {
    size_t count = call->count - 1;
    struct node **parts = POOL_ARRAY(ex->pool, struct node *, count);
    bool keeps_scale = true;
    for (size_t i = 0; i < count; i++) {
        if (!to_tensor(ex, part_argument(call, i), argument_role(ex, call, i > 0), &parts[i])) return false;
        if (stands_for_floats(parts[i]))
            keeps_scale &= quantisation_equal(parts[i]->quantisation, parts[0]->quantisation);
    }
    int axis;
    if (!to_axis(ex, &call->arguments[CONCAT_AXIS_ARGUMENT], &call->arguments[0], &axis)) return false;
    if (parts[0]->quantisation.scale != 0 && !keeps_scale &&
        !emit_cast(ex, &parts[0], ORK_F16, call->arguments[0].span))
        return false;
    for (size_t i = 1; i < count; i++) {
        if (!unify_type(ex, parts[0], &parts[i], part_argument(call, i)->span)) return false;
        struct node pair = {.op = OP_CONCAT, .operands = {parts[0], parts[i]}, .along.axis = axis};
        if (!check_joinable(ex, call, part_argument(call, i), pair)) return false;
    }
    *result = tensor_value(NULL);
    return join_parts(ex, parts, count, axis, call->span, &result->tensor.node);
}
