/* The operands that the NPU takes in f16 though their own types hold more. A row of one is scaled by a power
 * of two where it would overflow, unless `bound` proves that none can. */
#ifndef ORK_PASSES_GRAPH_NARROWING_H
#define ORK_PASSES_GRAPH_NARROWING_H

#include "ir/graph/range.h"

/* Whether it is such an operand, as far as types tell. */
bool may_need_row_scales(const struct node *user, int operand);
bool needs_row_scales(const struct range *ranges, const struct node *user, int operand);

#endif
