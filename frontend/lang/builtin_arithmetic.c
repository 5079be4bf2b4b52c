/* Element-wise operations, norms, sums and conversions. */
#include "frontend/lang/builtin.h"

#include <math.h>

static const double NORM_EPSILON = 1e-5, L2NORM_EPSILON = 1e-12;

static bool fold_numbers(struct expander *ex, enum op_kind op, struct span span, double a, double b,
                         struct value *result) {
    *result = number_value(op_evaluate(op, a, b));
    /* An infinity is a mistake unless the source wrote one. */
    if (isfinite(result->number) || (isinf(result->number) && (isinf(a) || isinf(b)))) return true;
    if (op_infos[op].operand_count == 1)
        return FAIL(ex, span, "%s(%s) is not a finite number", op_infos[op].name, number_text(ex, a));
    return FAIL(ex, span, "to %s %g and %g gives %s", op_infos[op].name, a, b,
                isnan(result->number) ? "no number" : "a number that is too large");
}

/* Through f16, a scaled value could overflow though the result's type holds it. So it goes straight to that
 * type. */
static bool to_second_operand(struct expander *ex, const struct value *left, const struct value *right,
                              const char *role, struct node *request) {
    struct node **y = &request->operands[OPERAND_Y];
    bool is_scaled = right->kind == VALUE_TENSOR && right->tensor.node->quantisation.scale != 0;
    if (!is_scaled || left->kind != VALUE_TENSOR) return to_operand(ex, right, role, y);
    *y = right->tensor.node;
    return emit_cast(ex, y, request->operands[OPERAND_X]->type, right->span);
}

bool apply_elementwise(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                       const struct value *right, struct value *result) {
    if (left->kind == VALUE_NUMBER && (!right || right->kind == VALUE_NUMBER))
        return fold_numbers(ex, op, span, left->number, right ? right->number : 0, result);
    const char *role = pool_printf(ex->pool, "%s operand of %s", right ? "each" : "the", op_infos[op].name);
    struct node request = {.op = op, .span = span};
    if (!to_operand(ex, left, role, &request.operands[OPERAND_X])) return false;
    if (!right) return emit_value(ex, &request, result);
    if (!to_second_operand(ex, left, right, role, &request)) return false;
    if (objection(ex, &request) == REFUSED_BROADCAST)
        return FAIL(ex, span, "cannot %s %s and %s: their shapes do not broadcast", op_infos[op].name,
                    describe(ex, left), describe(ex, right));
    return emit_value(ex, &request, result);
}

bool builtin_elementwise(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *right = is_given(&call->arguments[1]) ? &call->arguments[1] : NULL;
    return apply_elementwise(ex, call->builtin->op, call->span, &call->arguments[0], right, result);
}

static bool round_number(struct expander *ex, const struct builtin_call *call, double (*rounding)(double),
                         struct value *result) {
    double number;
    if (!to_number(ex, &call->arguments[0], "what is rounded", &number)) return false;
    *result = number_value(rounding(number));
    return true;
}

bool builtin_floor(struct expander *ex, const struct builtin_call *call, struct value *result) {
    return round_number(ex, call, floor, result);
}

bool builtin_ceil(struct expander *ex, const struct builtin_call *call, struct value *result) {
    return round_number(ex, call, ceil, result);
}

/* Starts the request of a call whose first argument is floats. */
static bool begin_request(struct expander *ex, const struct builtin_call *call, struct node *request) {
    *request = (struct node){.op = call->builtin->op, .span = call->span};
    return to_floats(ex, &call->arguments[0], argument_role(ex, call, 0), &request->operands[OPERAND_X]);
}

static bool begin_rows_request(struct expander *ex, const struct builtin_call *call, struct node *request) {
    if (!begin_request(ex, call, request)) return false;
    if (request->operands[OPERAND_X]->shape.rank > 0) return true;
    return FAIL(ex, call->span, "%s works over the last axis, but %s has none", call->builtin->name,
                describe(ex, &call->arguments[0]));
}

/* The arguments are the operation's operands, then epsilon. */
bool builtin_norm(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request;
    if (!begin_rows_request(ex, call, &request)) return false;
    const struct op_info *info = &op_infos[request.op];
    struct extent length = axis_from_end(&request.operands[OPERAND_X]->shape, -1);
    for (int i = NORM_GAIN; i < info->operand_count; i++) {
        if (!is_given(&call->arguments[i])) continue;
        const char *role = pool_printf(ex->pool, "the %s", info->operand_names[i]);
        if (!to_row(ex, &call->arguments[i], role, &call->arguments[OPERAND_X], length, &request.operands[i]))
            return false;
    }
    double epsilon = request.op == OP_L2NORM ? L2NORM_EPSILON : NORM_EPSILON;
    if (!positive_argument(ex, call, info->operand_count, true, &epsilon)) return false;
    request.norm.epsilon = (float)epsilon;
    return emit_value(ex, &request, result);
}

bool builtin_softmax(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request;
    return begin_rows_request(ex, call, &request) && emit_value(ex, &request, result);
}

bool builtin_reduction(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { X, AXIS, KEEPDIMS };
    struct node request;
    bool keeps_axis = false;
    if (!begin_request(ex, call, &request) ||
        !to_axis(ex, &call->arguments[AXIS], &call->arguments[X], &request.along.axis) ||
        !flag_argument(ex, call, KEEPDIMS, &keeps_axis) || !emit_value(ex, &request, result))
        return false;
    if (!keeps_axis) return true;
    struct shape shape = request.operands[OPERAND_X]->shape;
    shape.axes[request.along.axis] = constant_extent(1);
    return emit_reshape(ex, &result->tensor.node, shape, call->span);
}

static bool to_cast_operand(struct expander *ex, const struct builtin_call *call, ork_type type,
                            struct node **node) {
    const struct value *operand = &call->arguments[0];
    if (operand->kind == VALUE_TENSOR) return to_tensor(ex, operand, argument_role(ex, call, 0), node);
    if (operand->kind != VALUE_NUMBER || type_is_float(type))
        return to_operand(ex, operand, argument_role(ex, call, 0), node);
    /* A number in the graph is an f32, which does not hold every i32. */
    int32_t integer = (int32_t)fmin(fmax(rint(operand->number), INT32_MIN), INT32_MAX);
    return emit_integer(ex, integer, "number", 0, operand->span, node);
}

bool builtin_cast(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request = {.op = OP_CAST, .span = call->span};
    if (!to_element_type(ex, &call->arguments[1], &request.type)) return false;
    if (!to_cast_operand(ex, call, request.type, &request.operands[OPERAND_X])) return false;
    return emit_value(ex, &request, result);
}

bool builtin_quantize(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request;
    double scale = 0;
    if (!begin_request(ex, call, &request) || !positive_argument(ex, call, 1, false, &scale)) return false;
    request.quantisation.scale = (float)scale;
    return emit_value(ex, &request, result);
}

bool builtin_bound(struct expander *ex, const struct builtin_call *call, struct value *result) {
    struct node request;
    if (!begin_request(ex, call, &request) || !positive_argument(ex, call, 1, false, &request.number))
        return false;
    return emit_value(ex, &request, result);
}
