/* The operations on compile-time values, which add nothing to the graph. */
#include "frontend/lang/builtin.h"

bool builtin_shape(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *x = &call->arguments[0];
    if (x->kind != VALUE_TENSOR) return WRONG_KIND(ex, x, argument_role(ex, call, 0), "a tensor");
    struct shape shape = tensor_shape(&x->tensor);
    struct value *sizes;
    if (!new_values(ex, (size_t)shape.rank, call->span, &sizes)) return false;
    for (int axis = 0; axis < shape.rank; axis++) {
        sizes[axis] = extent_value(shape.axes[axis]);
        sizes[axis].span = call->span;
    }
    *result = (struct value){.kind = VALUE_LIST, .list = {sizes, (size_t)shape.rank}};
    return true;
}

bool builtin_len(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *list = &call->arguments[0];
    if (list->kind != VALUE_LIST) return WRONG_KIND(ex, list, argument_role(ex, call, 0), "a list");
    *result = number_value((double)list->list.count);
    return true;
}

bool builtin_bits(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *type = &call->arguments[0];
    if (type->kind != VALUE_TYPE) return WRONG_KIND(ex, type, argument_role(ex, call, 0), "a type");
    /* As a weight. In an input or an output an i4 takes a byte. */
    *result = number_value(type_bits(type->type.element == ORK_I4 ? ORK_I4_PACKED : type->type.element));
    return true;
}

bool builtin_assert(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { CONDITION, MESSAGE };
    const struct value *condition = &call->arguments[CONDITION];
    const char *message = "this assertion does not hold";
    double truth;
    *result = (struct value){.kind = VALUE_NONE};
    if (!to_number(ex, condition, "a condition", &truth)) return false;
    if (is_given(&call->arguments[MESSAGE]) &&
        !to_string(ex, &call->arguments[MESSAGE], argument_role(ex, call, MESSAGE), &message))
        return false;
    return truth != 0 || FAIL(ex, condition->span, "%s", message);
}
