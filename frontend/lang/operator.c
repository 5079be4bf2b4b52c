/* The binary operators, on numbers, sizes, strings, types and tensors. */
#include "frontend/lang/builtin.h"

#include <math.h>
#include <string.h>

static bool test_equality(struct expander *ex, struct span span, const struct value *a, const struct value *b,
                          bool *equal) {
    enum { BYTES_IN_A_STEP = 256 }; /* Comparing this many takes about as long as a step of expansion. */
    if (a->kind == b->kind && a->kind == VALUE_STRING) {
        *equal = strcmp(a->string, b->string) == 0;
        return spend(ex, (int64_t)strlen(a->string) / BYTES_IN_A_STEP, span);
    }
    if (a->kind == b->kind && a->kind == VALUE_SIZE && a->size.dim == b->size.dim) {
        *equal = a->size.factor == b->size.factor;
        return true;
    }
    if (a->kind != b->kind || a->kind != VALUE_TYPE)
        return FAIL_WITH_HINT(ex, span,
                              "compare numbers and tensors with each other, a string with a string, a type "
                              "with a type, or a size with a size",
                              "cannot compare %s with %s", describe(ex, a), describe(ex, b));
    *equal = a->type.element == b->type.element && a->type.group == b->type.group;
    return true;
}

/* It has the divisor's sign, so that (i - 1) % N counts round. */
static bool take_remainder(struct expander *ex, struct span span, const struct value *left,
                           const struct value *right, struct value *result) {
    double a;
    double b;
    const char *role = "each side of '%'";
    if (!to_number(ex, left, role, &a) || !to_number(ex, right, role, &b)) return false;
    if (b == 0) return FAIL(ex, span, "division by zero");
    if (isinf(a) || isinf(b)) return FAIL(ex, span, "%s must be finite", role);
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    *result = number_value(rest);
    return true;
}

bool add_to_size(struct expander *ex, struct extent extent, int64_t count, struct span span,
                 struct extent *sum) {
    struct refusal refusal = builder_extent_plus(&ex->builder, extent, count, sum);
    if (refusal.reason != REFUSED_SIZE) return report_refusal(ex, &(struct node){.span = span}, refusal);
    sum->factor = 0;
    return true;
}

/* T + 1, 1 + T or (T + 1) - 1. */
static bool shift_size(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                       const struct value *right, struct value *result) {
    const struct value *size = left->kind == VALUE_SIZE ? left : right;
    int64_t count;
    *result = (struct value){.kind = VALUE_SIZE};
    if (!to_integer(ex, size == left ? right : left, "what is added to a size", -MAX_ELEMENTS, MAX_ELEMENTS,
                    &count) ||
        !add_to_size(ex, size->size, op == OP_ADD ? count : -count, span, &result->size))
        return false;
    return result->size.factor || FAIL_WITH_HINT(ex, span, SIZES_HINT, "cannot %s %s and %s",
                                                 op_infos[op].name, describe(ex, left), describe(ex, right));
}

/* One side is a run-time size, and the other a size or a number. */
static bool combine_sizes(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                          const struct value *right, struct value *result) {
    bool left_dim = left->kind == VALUE_SIZE, right_dim = right->kind == VALUE_SIZE;
    if (left_dim != right_dim && (op == OP_ADD || (op == OP_SUBTRACT && left_dim)))
        return shift_size(ex, op, span, left, right, result);
    bool allowed = left_dim && right_dim && left->size.dim == right->size.dim;
    if (op == OP_MULTIPLY) allowed = left_dim != right_dim;
    if (op == OP_DIVIDE) allowed = !right_dim;
    if (!allowed)
        return FAIL_WITH_HINT(ex, span, SIZES_HINT, "cannot %s %s and %s", op_infos[op].name,
                              describe(ex, left), describe(ex, right));
    double a = left_dim ? (double)left->size.factor : left->number;
    double b = right_dim ? (double)right->size.factor : right->number;
    struct value factor = number_value(op_evaluate(op, a, b));
    factor.span = span;
    *result = (struct value){.kind = VALUE_SIZE, .size.dim = left_dim ? left->size.dim : right->size.dim};
    return to_integer(ex, &factor, "the factor of a dim", 1, MAX_ELEMENTS, &result->size.factor);
}

static bool is_size_or_number(const struct value *value) {
    return value->kind == VALUE_SIZE || value->kind == VALUE_NUMBER;
}

/* `op` is element-wise, a comparison, or OP_LINEAR for any product. `right` is NULL if it has one operand. */
static bool apply_to_tensors(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                             const struct value *right, struct value *result) {
    struct value sides[2] = {*left};
    if (right) sides[1] = *right;
    struct value quantised;
    if (!take_weight_floats(ex, op, sides, COUNT_OF(sides), &quantised)) return false;
    bool applied = op == OP_LINEAR
                       ? apply_product(ex, span, &sides[0], &sides[1], result)
                       : apply_elementwise(ex, op, span, &sides[0], right ? &sides[1] : NULL, result);
    return applied && keep_quantised(ex, &quantised, span, result);
}

bool apply_negation(struct expander *ex, struct span span, const struct value *operand,
                    struct value *result) {
    return apply_to_tensors(ex, OP_NEGATE, span, operand, NULL, result);
}

static bool compare(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                    const struct value *right, struct value *result) {
    if (left->kind == VALUE_TENSOR || right->kind == VALUE_TENSOR)
        return apply_to_tensors(ex, op, span, left, right, result);
    bool numbers = left->kind == VALUE_NUMBER && right->kind == VALUE_NUMBER;
    if (!numbers && (op == OP_EQUAL || op == OP_NOT_EQUAL)) {
        bool equal = false;
        if (!test_equality(ex, span, left, right, &equal)) return false;
        *result = number_value(equal == (op == OP_EQUAL));
        return true;
    }
    double a;
    double b;
    const char *role = "each side of a comparison";
    if (!to_number(ex, left, role, &a) || !to_number(ex, right, role, &b)) return false;
    *result = number_value(op_evaluate(op, a, b));
    return true;
}

static bool calculate(struct expander *ex, enum op_kind op, struct span span, const struct value *left,
                      const struct value *right, struct value *result) {
    if (op == OP_DIVIDE && is_size_or_number(left) && right->kind == VALUE_NUMBER && right->number == 0)
        return FAIL(ex, span, "division by zero");
    if (is_size_or_number(left) && is_size_or_number(right) &&
        (left->kind == VALUE_SIZE || right->kind == VALUE_SIZE))
        return combine_sizes(ex, op, span, left, right, result);
    if (op == OP_ADD && left->kind == VALUE_STRING)
        return FAIL_WITH_HINT(ex, span, "join strings as in \"{prefix}.weight\"", "cannot add %s and %s",
                              describe(ex, left), describe(ex, right));
    return apply_to_tensors(ex, op, span, left, right, result);
}

bool apply_operator(struct expander *ex, enum operator_kind joiner, struct span span,
                    const struct value *left, const struct value *right, struct value *result) {
    switch (joiner) {
    case OPERATOR_ADD: return calculate(ex, OP_ADD, span, left, right, result);
    case OPERATOR_SUBTRACT: return calculate(ex, OP_SUBTRACT, span, left, right, result);
    case OPERATOR_MULTIPLY: return calculate(ex, OP_MULTIPLY, span, left, right, result);
    case OPERATOR_DIVIDE: return calculate(ex, OP_DIVIDE, span, left, right, result);
    case OPERATOR_REMAINDER: return take_remainder(ex, span, left, right, result);
    case OPERATOR_PRODUCT: return apply_to_tensors(ex, OP_LINEAR, span, left, right, result);
    case OPERATOR_EQUAL: return compare(ex, OP_EQUAL, span, left, right, result);
    case OPERATOR_UNEQUAL: return compare(ex, OP_NOT_EQUAL, span, left, right, result);
    case OPERATOR_LESS: return compare(ex, OP_LESS, span, left, right, result);
    case OPERATOR_AT_MOST: return compare(ex, OP_LESS_EQUAL, span, left, right, result);
    case OPERATOR_GREATER: return compare(ex, OP_GREATER, span, left, right, result);
    default: return compare(ex, OP_GREATER_EQUAL, span, left, right, result);
    }
}
