#include "passes/graph/narrowing.h"

#include "base/half.h"

/* Whether each element is an f16 value or a weighted mean of some, whatever type it has now. */
static bool comes_from_f16(const struct node *value) {
    while (value->type != ORK_F16) {
        if (value->op == OP_ATTENTION)
            value = value->operands[ATTENTION_VALUES];
        else if (node_has_trait(value, TRAIT_MOVES) && value->op != OP_CONCAT)
            value = value->operands[OPERAND_X];
        else
            return value->op == OP_CAST && value->type == ORK_F32 &&
                   value->operands[OPERAND_X]->type == ORK_F16;
    }
    return true;
}

bool may_need_row_scales(const struct node *user, int operand) {
    return narrows_with_row_scales(user, operand) && !comes_from_f16(user->operands[operand]);
}

bool needs_row_scales(const struct range *ranges, const struct node *user, int operand) {
    return may_need_row_scales(user, operand) && ranges[user->operands[operand]->id].bound >= F16_OVERFLOW;
}
