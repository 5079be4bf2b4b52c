/* Element-wise operations, norms, sums and conversions. */
#include "frontend/lang/builtin.h"

#include <math.h>

static const double NORM_EPSILON = 1e-5, L2NORM_EPSILON = 1e-12;

static bool fold_numbers(struct expander *ex, enum op_kind op, struct span span, double a, double b,
                         struct value *result) {
    *result = number_value(op_evaluate(op, a, b));
    if (isfinite(result->number)) return true;
    if (op_infos[op].operand_count == 1)
        return FAIL(ex, span, "%s(%s) is not a finite number", op_infos[op].name, number_text(ex, a));
    return FAIL(ex, span, "to %s %g and %g gives a number that is too large", op_infos[op].name, a, b);
}

bool apply_elementwise(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                       const struct value *right, struct value *result) {
    if (left->kind == VALUE_NUMBER && (!right || right->kind == VALUE_NUMBER))
        return fold_numbers(ex, op, span, left->number, right ? right->number : 0, result);
    const char *role = pool_printf(ex->pool, "%s operand of %s", right ? "each" : "the", op_infos[op].name);
    struct node *a, *b = NULL;
    if (!to_operand(ex, left, role, &a)) return false;
    /* Through f16, a scaled value could overflow though the result's type holds it. */
    if (right && left->kind == VALUE_TENSOR && right->kind == VALUE_TENSOR &&
        right->tensor.node->quantisation.scale != 0)
        b = emit_cast(ex, right->tensor.node, a->type, right->span);
    else if (right && !to_operand(ex, right, role, &b))
        return false;
    struct shape shape = a->shape;
    if (b && !shape_broadcast(&a->shape, &b->shape, &shape))
        return FAIL(ex, span, "cannot %s %s and %s: their shapes do not broadcast", op_infos[op].name,
                    describe(ex, left), describe(ex, right));
    ork_type type = b && left->kind == VALUE_NUMBER ? b->type : a->type;
    *result = tensor_value(emit(ex, op, type, shape, span, a, b));
    return true;
}

bool lower_elementwise(struct expander *ex, const struct call *call, struct value *result) {
    const struct value *right = is_given(&call->arguments[1]) ? &call->arguments[1] : NULL;
    return apply_elementwise(ex, call->builtin->op, call->span, &call->arguments[0], right, result);
}

static bool round_number(struct expander *ex, const struct call *call, double (*rounding)(double),
                         struct value *result) {
    double number;
    if (!to_number(ex, &call->arguments[0], "what is rounded", &number)) return false;
    *result = number_value(rounding(number));
    return true;
}

bool lower_floor(struct expander *ex, const struct call *call, struct value *result) {
    return round_number(ex, call, floor, result);
}

bool lower_ceil(struct expander *ex, const struct call *call, struct value *result) {
    return round_number(ex, call, ceil, result);
}

static bool rows_argument(struct expander *ex, const struct call *call, struct node **x) {
    if (!to_floats(ex, &call->arguments[0], argument_role(ex, call, 0), x)) return false;
    return (*x)->shape.rank > 0 || FAIL(ex, call->span, "%s works over the last axis, but %s has none",
                                        call->builtin->name, describe(ex, &call->arguments[0]));
}

/* The arguments are the operation's operands, then epsilon. */
bool lower_norm(struct expander *ex, const struct call *call, struct value *result) {
    enum op_kind op = call->builtin->op;
    struct node *x, *rows[2] = {0};
    if (!rows_argument(ex, call, &x)) return false;
    for (int i = 1; i < op_infos[op].operand_count; i++)
        if (!to_row(ex, &call->arguments[i], i == 1 ? "the gain" : "the shift", &call->arguments[0],
                    axis_from_end(&x->shape, -1), &rows[i - 1]))
            return false;
    double epsilon = op == OP_L2NORM ? L2NORM_EPSILON : NORM_EPSILON;
    if (!positive_argument(ex, call, op_infos[op].operand_count, true, &epsilon)) return false;
    struct node *node = emit(ex, op, x->type, x->shape, call->span, x, rows[0]);
    node->operands[2] = rows[1];
    node->norm.epsilon = (float)epsilon;
    *result = tensor_value(node);
    return true;
}

bool lower_softmax(struct expander *ex, const struct call *call, struct value *result) {
    struct node *x;
    if (!rows_argument(ex, call, &x)) return false;
    *result = tensor_value(emit(ex, OP_SOFTMAX, x->type, x->shape, call->span, x, NULL));
    return true;
}

bool lower_reduction(struct expander *ex, const struct call *call, struct value *result) {
    struct node *x;
    int axis;
    if (!to_floats(ex, &call->arguments[0], argument_role(ex, call, 0), &x) ||
        !to_axis(ex, &call->arguments[1], &call->arguments[0], &axis))
        return false;
    struct node *node =
        emit(ex, call->builtin->op, x->type, shape_without_axis(&x->shape, axis), call->span, x, NULL);
    node->along.axis = axis;
    *result = tensor_value(node);
    return true;
}

bool lower_cast(struct expander *ex, const struct call *call, struct value *result) {
    const struct value *operand = &call->arguments[0];
    struct node *x;
    ork_type type;
    if (!to_element_type(ex, &call->arguments[1], &type)) return false;
    /* A number in the graph is an f32, which does not hold every i32. */
    if (operand->kind == VALUE_NUMBER && !type_is_float(type))
        x = emit_integer(ex, (int32_t)fmin(fmax(rint(operand->number), INT32_MIN), INT32_MAX), "number", 0,
                         operand->span);
    else if (!(operand->kind == VALUE_TENSOR ? to_tensor : to_operand)(ex, operand,
                                                                       argument_role(ex, call, 0), &x))
        return false;
    *result = tensor_value(emit_cast(ex, x, type, call->span));
    return true;
}

bool lower_quantize(struct expander *ex, const struct call *call, struct value *result) {
    struct node *x;
    double scale = 0;
    if (!to_floats(ex, &call->arguments[0], argument_role(ex, call, 0), &x) ||
        !positive_argument(ex, call, 1, false, &scale))
        return false;
    *result = tensor_value(emit(ex, OP_QUANTIZE, ORK_I8, x->shape, call->span, x, NULL));
    result->tensor.node->quantisation.scale = (float)scale;
    return true;
}

bool lower_bound(struct expander *ex, const struct call *call, struct value *result) {
    struct node *x;
    double limit = 0;
    if (!to_floats(ex, &call->arguments[0], argument_role(ex, call, 0), &x) ||
        !positive_argument(ex, call, 1, false, &limit))
        return false;
    *result = tensor_value(emit(ex, OP_BOUND, x->type, x->shape, call->span, x, NULL));
    result->tensor.node->number = limit;
    return true;
}
