/* The sizes of products and attentions, which both placing and lowering need. */
#ifndef ORK_PASSES_SCHEDULE_SHAPES_H
#define ORK_PASSES_SCHEDULE_SHAPES_H

#include "ir/schedule/size.h"

struct attention_shape {
    struct blob_size batches, queries, keys;
    int64_t head, query_heads, key_heads;
};

static inline struct attention_shape attention_shape(const struct node *node) {
    const struct shape *queries = &node->operands[ATTENTION_QUERIES]->shape;
    const struct shape *keys = &node->operands[ATTENTION_KEYS]->shape;
    return (struct attention_shape){
        .batches = shape_span(queries, 0, queries->rank - 2),
        .queries = shape_span(queries, queries->rank - 2, queries->rank - 1),
        .keys = shape_span(keys, keys->rank - 2, keys->rank - 1),
        .head = node->attention.head,
        .query_heads = shape_columns(queries).factor / node->attention.head,
        .key_heads = shape_columns(keys).factor / node->attention.head,
    };
}

/* Whether the NPU can take just the keys in the queries' windows, however far on they lie. */
static inline bool attention_slides(const struct node *node) {
    return node->attention.window && node->operands[ATTENTION_POSITION] && !node->operands[ATTENTION_MASK] &&
           size_is_constant(attention_shape(node).keys);
}

/* The most keys that one run needs on the NPU. */
static inline struct blob_size attention_span(const struct node *node, const int64_t limit[MAX_DIMS]) {
    struct attention_shape shape = attention_shape(node);
    if (!attention_slides(node)) return shape.keys;
    return size_constant(
        min_i64(shape.keys.factor, node->attention.window + size_at(shape.queries, limit) - 1));
}

/* Whether a product has a right side for each matrix on its left. */
static inline bool is_batched(const struct node *product) {
    const struct shape *right = &product->operands[PRODUCT_RIGHT]->shape;
    return !size_is_one(shape_span(right, 0, right->rank - 2));
}

#endif
