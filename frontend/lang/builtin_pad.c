/* The operations that make a tensor larger: `pad` and `expand`. */
#include "frontend/lang/builtin.h"

enum { PAD_X, PAD_WIDTHS, PAD_GIVEN_VALUE };

static bool to_width(struct expander *ex, const struct value *value, int32_t *width) {
    int64_t whole;
    if (!to_integer(ex, value, "a width", 0, MAX_ELEMENTS, &whole)) return false;
    *width = (int32_t)whole;
    return true;
}

/* One number for both ends of every axis; or for the last few axes, all that come before and then all after.
 */
static bool take_widths(struct expander *ex, const struct builtin_call *call, struct node *request) {
    const struct value *widths = &call->arguments[PAD_WIDTHS];
    size_t rank = (size_t)request->operands[OPERAND_X]->shape.rank;
    bool is_list = widths->kind == VALUE_LIST;
    size_t axes = is_list ? widths->list.count / 2 : rank;
    if (is_list && (widths->list.count % 2 || axes > rank))
        return FAIL_WITH_HINT(ex, widths->span, "for a matrix, write [top, left, bottom, right]",
                              "%s takes two widths for each of its last few axes, but this list has %zu",
                              describe(ex, &call->arguments[PAD_X]), widths->list.count);
    for (size_t i = 0; i < axes; i++) {
        size_t axis = rank - axes + i;
        if (!to_width(ex, is_list ? &widths->list.items[i] : widths, &request->pad.before[axis]) ||
            !to_width(ex, is_list ? &widths->list.items[axes + i] : widths, &request->pad.after[axis]))
            return false;
    }
    return true;
}

static bool take_value(struct expander *ex, const struct builtin_call *call, struct node *request) {
    const struct value *given = &call->arguments[PAD_GIVEN_VALUE];
    const char *role = argument_role(ex, call, PAD_GIVEN_VALUE);
    const struct node *x = request->operands[OPERAND_X];
    struct node **value = &request->operands[PAD_VALUE];
    if (!is_given(given) || (given->kind == VALUE_NUMBER && given->number == 0)) return true;
    if (!stands_for_floats(x))
        return given->kind == VALUE_NUMBER ? to_literal(ex, given, x->type, value)
                                           : to_tensor(ex, given, role, value);
    if (!to_operand(ex, given, role, value)) return false;
    struct node quantize = {
        .op = OP_QUANTIZE, .operands = {*value}, .quantisation = x->quantisation, .span = given->span};
    return type_is_float(x->type) || emit(ex, &quantize, value);
}

bool builtin_pad(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *x = &call->arguments[PAD_X];
    const struct value *value = &call->arguments[PAD_GIVEN_VALUE];
    struct node request = {.op = OP_PAD, .span = call->span};
    if (!to_tensor(ex, x, argument_role(ex, call, PAD_X), &request.operands[OPERAND_X]) ||
        !take_widths(ex, call, &request) || !take_value(ex, call, &request))
        return false;
    switch (objection(ex, &request)) {
    case REFUSED_UNLIKE_TYPES:
        return FAIL(ex, value->span, "cannot pad %s with %s: their types differ", describe(ex, x),
                    describe(ex, value));
    case REFUSED_PAD_VALUE:
        return FAIL(ex, value->span,
                    "cannot pad %s with %s: the value must broadcast to the tensor, and have a size of 1 on "
                    "each padded axis",
                    describe(ex, x), describe(ex, value));
    case REFUSED_PAD_DIM:
        return FAIL_WITH_HINT(ex, call->span, SIZES_HINT,
                              "an axis of %s would have no valid size when padded", describe(ex, x));
    default: return emit_value(ex, &request, result);
    }
}

bool builtin_expand(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { X, SHAPE };
    const struct value *x = &call->arguments[X];
    struct node request = {.op = OP_EXPAND, .span = call->span};
    struct shape shape;
    if (!(x->kind == VALUE_TENSOR ? to_tensor : to_operand)(ex, x, argument_role(ex, call, X),
                                                            &request.operands[OPERAND_X]) ||
        !to_shape(ex, &call->arguments[SHAPE], &shape))
        return false;
    if (!shape_broadcast(&request.operands[OPERAND_X]->shape, &shape, &request.shape))
        return FAIL(ex, call->span, "%s does not broadcast with %s", describe(ex, x),
                    shape_text(ex->graph, &shape));
    return emit_value(ex, &request, result);
}
