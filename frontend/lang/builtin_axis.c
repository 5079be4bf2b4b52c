/* The operations that sum, search or index an axis. */
#include "frontend/lang/builtin.h"
#include "ir/graph/compose.h"

/* An optional axis of the first argument. */
static bool axis_argument(struct expander *ex, const struct builtin_call *call, int index, int left_out,
                          int *axis) {
    struct value given = call->arguments[index];
    if (!is_given(&given)) {
        given = number_value(left_out);
        given.span = call->span;
    }
    return to_axis(ex, &given, &call->arguments[0], axis);
}

static bool to_reduced_operand(struct expander *ex, const struct builtin_call *call, enum op_kind op,
                               struct node **x) {
    const struct value *given = &call->arguments[0];
    bool is_scaled = given->kind == VALUE_TENSOR && given->tensor.node->quantisation.scale != 0;
    bool needs_floats = op == OP_MEAN || (is_scaled && (op == OP_SUM || op == OP_CUMSUM));
    return (needs_floats ? to_floats : to_tensor)(ex, given, argument_role(ex, call, 0), x);
}

/* One axis, or a list of them unless the result is an index. */
static bool reduced_axes(struct expander *ex, const struct builtin_call *call, enum op_kind op, int index,
                         bool is_reduced[ORK_MAX_RANK]) {
    const struct value *given = &call->arguments[index];
    int axis;
    if (given->kind != VALUE_LIST || op == OP_ARGMAX || op == OP_ARGMIN) {
        if (!axis_argument(ex, call, index, -1, &axis)) return false;
        is_reduced[axis] = true;
        return true;
    }
    if (!given->list.count) return FAIL(ex, given->span, "%s needs at least one axis", call->builtin->name);
    for (size_t i = 0; i < given->list.count; i++) {
        if (!to_axis(ex, &given->list.items[i], &call->arguments[0], &axis)) return false;
        if (is_reduced[axis]) return FAIL(ex, given->span, "this list has axis %d twice", axis);
        is_reduced[axis] = true;
    }
    return true;
}

/* The argument after the axes says whether the result keeps them. */
static bool reduce(struct expander *ex, const struct builtin_call *call, enum op_kind op, int axis_index,
                   struct value *result) {
    struct node *x;
    bool is_reduced[ORK_MAX_RANK] = {0};
    bool keeps_axes = false;
    if (!to_reduced_operand(ex, call, op, &x) || !reduced_axes(ex, call, op, axis_index, is_reduced) ||
        !flag_argument(ex, call, axis_index + 1, &keeps_axes))
        return false;
    struct shape kept = x->shape;
    for (int axis = kept.rank - 1; axis >= 0; axis--) {
        if (!is_reduced[axis]) continue;
        if (!emit(ex, &(struct node){.op = op, .operands = {x}, .along.axis = axis, .span = call->span}, &x))
            return false;
        kept.axes[axis] = constant_extent(1);
    }
    *result = tensor_value(x);
    return !keeps_axes || emit_reshape(ex, &result->tensor.node, kept, call->span);
}

bool builtin_reduction(struct expander *ex, const struct builtin_call *call, struct value *result) {
    return reduce(ex, call, call->builtin->op, 1, result);
}

bool builtin_min_or_max(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { A, B, AXIS, KEEPDIMS };
    const struct value *arguments = call->arguments;
    if (is_given(&arguments[B]) && !is_given(&arguments[AXIS]) && !is_given(&arguments[KEEPDIMS]))
        return builtin_elementwise(ex, call, result);
    if (!is_given(&arguments[B]) && is_given(&arguments[AXIS]))
        return reduce(ex, call, call->builtin->op == OP_MAX ? OP_REDUCE_MAX : OP_REDUCE_MIN, AXIS, result);
    const char *name = call->builtin->name;
    diag_error(ex->diag, call->span, "%s takes two values, or one tensor and an axis", name);
    diag_hint(ex->diag, "write %s(a, b), or %s(x, axis = -1)", name, name);
    return false;
}

bool builtin_cumsum(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request = {.op = OP_CUMSUM, .span = call->span};
    return to_reduced_operand(ex, call, OP_CUMSUM, &request.operands[OPERAND_X]) &&
           axis_argument(ex, call, 1, -1, &request.along.axis) && emit_value(ex, &request, result);
}

bool builtin_topk(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { X, COUNT, AXIS, LARGEST };
    enum { VALUES, INDEXES, RESULTS };
    struct top_request top = {.span = call->span};
    bool largest = true;
    struct value *results;
    if (!to_tensor(ex, &call->arguments[X], argument_role(ex, call, X), &top.x) ||
        !count_argument(ex, call, COUNT, 1, &top.count) || !axis_argument(ex, call, AXIS, -1, &top.axis) ||
        !flag_argument(ex, call, LARGEST, &largest) || !new_values(ex, RESULTS, call->span, &results))
        return false;
    top.least = !largest;
    results[VALUES] = results[INDEXES] = tensor_value(NULL);
    *result = (struct value){.kind = VALUE_RESULTS, .list = {results, RESULTS}};
    struct refusal refusal =
        compose_topk(&ex->builder, top, &results[VALUES].tensor.node, &results[INDEXES].tensor.node);
    if (refusal.reason != REFUSED_TOP_COUNT) return report_call_refusal(ex, call, refusal);
    struct extent whole = top.x->shape.axes[top.axis];
    return FAIL(ex, call->arguments[COUNT].span, "cannot take the top %lld of an axis of size %s%s",
                (long long)top.count, extent_text(ex->graph, whole),
                whole.dim == NO_DIM ? "" : ", which may have fewer elements at run time");
}

/* Indexes that the source writes out are checked here, and any others in each run. */
static bool to_written_indexes(struct expander *ex, const struct value *given, struct extent axis,
                               struct node **indexes) {
    bool is_list = given->kind == VALUE_LIST;
    const struct value *numbers = is_list ? given->list.items : given;
    size_t count = is_list ? given->list.count : 1;
    int64_t length = shape_largest_count(ex->graph, &(struct shape){1, {axis}});
    int64_t index;
    for (size_t i = 0; i < count; i++)
        if (!to_integer(ex, &numbers[i], "an index", -length, length - 1, &index)) return false;
    return to_literal(ex, given, ORK_I32, indexes);
}

static bool to_indexes(struct expander *ex, const struct builtin_call *call, struct extent axis,
                       struct node **indexes) {
    const struct value *given = &call->arguments[GATHER_INDEXES];
    const char *role = argument_role(ex, call, GATHER_INDEXES);
    if (given->kind == VALUE_NUMBER || given->kind == VALUE_LIST)
        return to_written_indexes(ex, given, axis, indexes);
    if (!to_tensor(ex, given, role, indexes)) return false;
    if (!node_is_plain_integers(*indexes) || (*indexes)->type == ORK_BOOL)
        return WRONG_KIND(ex, given, role, "integers");
    return (*indexes)->type == ORK_I32 || emit_cast(ex, indexes, ORK_I32, given->span);
}

bool builtin_gather(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { X, INDEXES, AXIS };
    struct node request = {.op = call->builtin->op, .span = call->span};
    struct node **x = &request.operands[OPERAND_X];
    if (!to_tensor(ex, &call->arguments[X], argument_role(ex, call, X), x) ||
        !axis_argument(ex, call, AXIS, 0, &request.along.axis) ||
        !to_indexes(ex, call, (*x)->shape.axes[request.along.axis], &request.operands[GATHER_INDEXES]))
        return false;
    switch (objection(ex, &request)) {
    case REFUSED_GATHER_AXES:
        return FAIL(ex, call->span, "%s and %s must agree in all axes but axis %d",
                    describe(ex, &call->arguments[X]), describe(ex, &call->arguments[INDEXES]),
                    request.along.axis);
    case REFUSED_RANK:
        return FAIL(ex, call->span, "the result would pass the limit of %d axes", ORK_MAX_RANK);
    default: return emit_value(ex, &request, result);
    }
}
