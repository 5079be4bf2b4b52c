/* Compile-time values: how messages name them, and their conversions. */
#include "frontend/lang/expand.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct value number_value(double number) {
    return (struct value){.kind = VALUE_NUMBER, .number = number};
}

struct value tensor_value(struct node *node) {
    return (struct value){.kind = VALUE_TENSOR, .tensor = {.node = node}};
}

struct value extent_value(struct extent extent) {
    if (extent.dim == NO_DIM) return number_value((double)extent.factor);
    return (struct value){.kind = VALUE_SIZE, .size = extent};
}

bool new_values(struct expander *ex, size_t count, struct span span, struct value **values) {
    if (!spend(ex, (int64_t)(count * sizeof **values / BYTES_A_STEP), span)) return false;
    *values = POOL_ARRAY(ex->pool, struct value, count);
    return true;
}

const char *number_text(struct expander *ex, double number) {
    if (number == rint(number) && fabs(number) < 0x1p63)
        return pool_printf(ex->pool, "%" PRId64, (int64_t)number);
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) break;
    }
    return pool_printf(ex->pool, "%s", text);
}

static const char *type_text(struct expander *ex, struct declared_type type) {
    if (!type.group) return type_name(type.element);
    return pool_printf(ex->pool, "%sg%" PRId64, type_name(type.element), type.group);
}

static const char *tensor_text(struct expander *ex, const struct tensor_value *tensor) {
    struct node shown = tensor->floats_of ? *tensor->floats_of : *tensor->node;
    shown.shape = tensor_shape(tensor);
    const char *text = node_type_text(ex->graph, &shown);
    if (shown.quantisation.scale == 0) return text;
    text = pool_printf(ex->pool, "%s with scale %g", text, shown.quantisation.scale);
    int32_t zero_point = shown.quantisation.zero_point;
    return zero_point ? pool_printf(ex->pool, "%s and zero %" PRId32, text, zero_point) : text;
}

static const char *describe_unnamed(struct expander *ex, const struct value *value) {
    switch (value->kind) {
    case VALUE_NUMBER: return pool_printf(ex->pool, "the number %s", number_text(ex, value->number));
    case VALUE_SIZE:
        return pool_printf(ex->pool, "the run-time size %s", extent_text(ex->graph, value->size));
    case VALUE_STRING: return pool_printf(ex->pool, "the string \"%s\"", value->string);
    case VALUE_TYPE: return pool_printf(ex->pool, "the type %s", type_text(ex, value->type));
    case VALUE_LIST: return pool_printf(ex->pool, "a list of %zu", value->list.count);
    case VALUE_TENSOR: return tensor_text(ex, &value->tensor);
    default: return "nothing";
    }
}

const char *describe(struct expander *ex, const struct value *value) {
    const char *text = describe_unnamed(ex, value);
    if (!value->name || value->kind == VALUE_SIZE) return text;
    return pool_printf(ex->pool, "'%s' (%s)", value->name, text);
}

void report_wrong_kind(struct expander *ex, const struct value *value, const char *role, const char *wanted) {
    diag_error(ex->diag, value->span, "%s must be %s, not %s", role, wanted, describe(ex, value));
    if (value->kind == VALUE_SIZE)
        diag_hint(ex->diag, "a dim is known only at run time, so it can only be used as the size of an axis");
}

bool to_number(struct expander *ex, const struct value *value, const char *role, double *number) {
    *number = value->kind == VALUE_NUMBER ? value->number : 0;
    return value->kind == VALUE_NUMBER || WRONG_KIND(ex, value, role, "a compile-time number");
}

bool to_integer(struct expander *ex, const struct value *value, const char *role, int64_t low, int64_t high,
                int64_t *integer) {
    double number;
    if (!to_number(ex, value, role, &number)) return false;
    /* 0.1 * 30 is whole to its author, so the error of a few roundings is forgiven. */
    enum { FORGIVEN_ROUNDINGS = 4 };
    double whole = rint(number);
    if (fabs(number - whole) > FORGIVEN_ROUNDINGS * DBL_EPSILON * fabs(whole))
        return FAIL(ex, value->span, "%s must be a whole number, not %s", role, number_text(ex, number));
    if (whole < (double)low || whole > (double)high)
        return FAIL(ex, value->span, "%s must be from %" PRId64 " to %" PRId64 ", not %s", role, low, high,
                    number_text(ex, number));
    *integer = (int64_t)whole;
    return true;
}

bool to_extent(struct expander *ex, const struct value *value, struct extent *extent) {
    *extent = value->kind == VALUE_SIZE ? value->size : constant_extent(1);
    return value->kind == VALUE_SIZE || to_integer(ex, value, "a size", 1, MAX_ELEMENTS, &extent->factor);
}

bool to_shape(struct expander *ex, const struct value *value, struct shape *shape) {
    *shape = (struct shape){0};
    if (value->kind != VALUE_LIST) return WRONG_KIND(ex, value, "a shape", "a list such as [4, 8]");
    if (value->list.count > ORK_MAX_RANK)
        return FAIL(ex, value->span, "a rank of %zu passes the limit of %d axes", value->list.count,
                    ORK_MAX_RANK);
    shape->rank = (int)value->list.count;
    for (int i = 0; i < shape->rank; i++)
        if (!to_extent(ex, &value->list.items[i], &shape->axes[i])) return false;
    return true;
}

bool to_string(struct expander *ex, const struct value *value, const char *role, const char **string) {
    *string = value->kind == VALUE_STRING ? value->string : "";
    return value->kind == VALUE_STRING || WRONG_KIND(ex, value, role, "a string");
}

bool to_text(struct expander *ex, const struct value *value, const char **text) {
    *text = "";
    switch (value->kind) {
    case VALUE_NUMBER: *text = number_text(ex, value->number); return true;
    case VALUE_STRING: *text = value->string; return true;
    case VALUE_TYPE: *text = type_text(ex, value->type); return true;
    default:
        return WRONG_KIND(ex, value, "a value that is written into a string", "a number, a string or a type");
    }
}

bool to_element_type(struct expander *ex, const struct value *value, ork_type *type) {
    *type = ORK_F32;
    if (value->kind != VALUE_TYPE) return WRONG_KIND(ex, value, "this argument", "a type");
    if (value->type.group)
        return FAIL(ex, value->span, "only a weight can have groups, as %s has; here write %s",
                    type_text(ex, value->type), type_name(value->type.element));
    *type = value->type.element;
    return true;
}
