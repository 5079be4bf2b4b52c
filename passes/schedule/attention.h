/* The sizes of an attention, which both placing and lowering it need. */
#ifndef ORK_PASSES_SCHEDULE_ATTENTION_H
#define ORK_PASSES_SCHEDULE_ATTENTION_H

#include "ir/schedule/size.h"

struct attention_shape {
    struct blob_size batches, queries, keys;
    int64_t head, query_heads, key_heads;
};

static inline struct attention_shape attention_shape(const struct node *node) {
    const struct shape *q = &node->operands[0]->shape, *k = &node->operands[1]->shape;
    return (struct attention_shape){
        .batches = shape_span(q, 0, q->rank - 2),
        .queries = shape_span(q, q->rank - 2, q->rank - 1),
        .keys = shape_span(k, k->rank - 2, k->rank - 1),
        .head = node->attention.head,
        .query_heads = shape_columns(q).factor / node->attention.head,
        .key_heads = shape_columns(k).factor / node->attention.head,
    };
}

#endif
