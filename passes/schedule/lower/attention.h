/* What the two ways of lowering an attention share. */
#ifndef ORK_PASSES_SCHEDULE_LOWER_ATTENTION_H
#define ORK_PASSES_SCHEDULE_LOWER_ATTENTION_H

#include "passes/schedule/lower/lowering.h"
#include "passes/schedule/shapes.h"

struct attention_operands {
    struct lowering *lowering;
    const struct node *node;
    struct attention_shape shape;
    struct host_window window; /* For the NPU's versions. */
    struct view queries, keys, values, position, result;
};

/* attention.c */

struct kernel *add_host_attention(const struct attention_operands *attention);
/* The positions that a version serves; NULL if it is the only one. */
const struct guard *guard_of_version(const struct attention_operands *attention, size_t index);

/* cache.c */

/* All of an attention over packed caches. */
void lower_over_caches(const struct attention_operands *attention);

#endif
