/* The operations that only move elements. */
#include "frontend/lang/builtin.h"

#include <string.h>

static const char SIZES_HINT[] = "a size is a constant, or a constant times one dim";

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
               "no size for this -1 goes with %s to make the elements of %s", shape_text(ex->graph, &rest),
               shape_text(ex->graph, old));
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
    if (objection(ex, &request) == REFUSED_RESHAPE)
        return FAIL(ex, call->span, "cannot reshape %s to %s: %s", describe(ex, &call->arguments[0]),
                    shape_text(ex->graph, &shape),
                    same_volume(&x->shape, &shape) ? "a dim must stay the leading factor of an axis"
                                                   : "their numbers of elements differ");
    return emit_value(ex, &request, result);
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

/* A place along an axis: `offset`, after `base` if that has a dim. */
struct axis_place {
    struct extent base;
    int64_t offset;
};

static struct axis_place place_from_end(struct extent axis, int64_t offset) {
    if (axis.dim == NO_DIM) return (struct axis_place){constant_extent(0), axis.factor + offset};
    return (struct axis_place){axis, offset};
}

/* An argument that is left out leaves `place` alone. */
static bool to_place(struct expander *ex, const struct builtin_call *call, int index, struct extent axis,
                     struct axis_place *place) {
    const struct value *argument = &call->arguments[index];
    int64_t offset;
    if (!is_given(argument)) return true;
    if (argument->kind == VALUE_SIZE) {
        *place = (struct axis_place){argument->size, 0};
        return true;
    }
    if (!to_integer(ex, argument, argument_role(ex, call, index), -MAX_ELEMENTS, MAX_ELEMENTS, &offset))
        return false;
    *place = offset < 0 ? place_from_end(axis, offset) : (struct axis_place){constant_extent(0), offset};
    return true;
}

/* False if it is no valid size. */
static bool distance(struct axis_place start, struct axis_place end, struct extent *length) {
    *length = constant_extent(end.offset - start.offset);
    if (extent_equal(start.base, end.base)) return true;
    *length = (struct extent){end.base.factor - start.base.factor, end.base.dim};
    return (start.base.dim == NO_DIM || start.base.dim == end.base.dim) && start.offset == 0 &&
           end.offset == 0;
}

bool builtin_slice(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { X, AXIS, START, END };
    const struct value *operand = &call->arguments[X];
    struct node *x;
    int axis;
    if (!to_tensor(ex, operand, argument_role(ex, call, X), &x) ||
        !to_axis(ex, &call->arguments[AXIS], operand, &axis))
        return false;
    struct extent whole = x->shape.axes[axis];
    struct axis_place start = {constant_extent(0), 0};
    struct axis_place end = place_from_end(whole, 0);
    struct extent length;
    if (!to_place(ex, call, START, whole, &start) || !to_place(ex, call, END, whole, &end)) return false;
    bool start_scales = call->arguments[START].kind == VALUE_SIZE;
    if (start_scales && start.base.dim != whole.dim)
        return FAIL(ex, call->arguments[START].span, "on an axis of %s, a slice cannot start at %s",
                    extent_text(ex->graph, whole), extent_text(ex->graph, start.base));
    if (!distance(start, end, &length))
        return FAIL_WITH_HINT(ex, call->span, SIZES_HINT,
                              "the size of this slice of %s would be a dim plus or minus a constant",
                              describe(ex, operand));
    if (start_scales) start.offset = start.base.factor;

    struct node request = {
        .op = OP_SLICE, .operands = {x}, .span = call->span, .along = {axis, start.offset, start_scales}};
    request.shape.axes[axis] = length;
    bool has_dim = whole.dim != NO_DIM || length.dim != NO_DIM;
    switch (objection(ex, &request)) {
    case REFUSED_SLICE_OUTSIDE:
        return FAIL(ex, call->span, "this slice reaches outside axis %d of %s%s", axis, describe(ex, operand),
                    has_dim ? " for some run-time values of the dim" : "");
    case REFUSED_SLICE_EMPTY: return FAIL(ex, call->span, "this slice of %s is empty", describe(ex, operand));
    default: return emit_value(ex, &request, result);
    }
}

/* Brings both to the first one's type, where that loses no meaning. */
static bool unify_types(struct expander *ex, const struct builtin_call *call, struct node **a,
                        struct node **b) {
    if ((*a)->type == (*b)->type && quantisation_equal((*a)->quantisation, (*b)->quantisation)) return true;
    if (!stands_for_floats(*a) || !stands_for_floats(*b)) return true;
    if ((*a)->quantisation.scale != 0 && !emit_cast(ex, a, ORK_F16, call->arguments[0].span)) return false;
    return (*b)->type == (*a)->type || emit_cast(ex, b, (*a)->type, call->arguments[1].span);
}

bool builtin_concat(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *first = &call->arguments[0];
    const struct value *second = &call->arguments[1];
    struct node *a;
    struct node *b;
    int axis;
    if (!to_tensor(ex, first, argument_role(ex, call, 0), &a) ||
        !to_tensor(ex, second, argument_role(ex, call, 1), &b) ||
        !to_axis(ex, &call->arguments[2], first, &axis) || !unify_types(ex, call, &a, &b))
        return false;
    struct node request = {.op = OP_CONCAT, .operands = {a, b}, .span = call->span, .along.axis = axis};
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
    default: return emit_value(ex, &request, result);
    }
}
