/* Chooses the states that lie as packed caches. All buckets share a state, so it is chosen once. */
#ifndef ORK_PASSES_CACHES_H
#define ORK_PASSES_CACHES_H

#include "passes/compiler.h"

/* Of a packed state, its store and the attention that reads it. An attention has its keys' layout. */
struct cache_choice {
    struct cache_layout layout; /* Zeros for any other node. */
    ork_type sums;              /* In which the NPU writes the attention's scores and sums of values. */
};

/* By node id; NULL if no state is packed. */
const struct cache_choice *choose_caches(const struct compiler *compiler);

/* In the place pass: whether the NPU would beat the host once the cache is full, at these dims. */
bool cache_would_pay(const struct compiler *compiler, const struct node *attention,
                     const struct cache_choice *cache, const int64_t limit[MAX_DIMS]);

/* NULL unless the node has to do with a packed cache. */
static inline const struct cache_choice *cache_of(const struct compiler *compiler, const struct node *node) {
    if (!compiler->caches) return NULL;
    const struct cache_choice *choice = &compiler->caches[whole_node(compiler, node)->id];
    return choice->layout.role == NOT_A_CACHE ? NULL : choice;
}

/* Of a state or a store. */
static inline int64_t cache_padded_rows(const struct node *state, struct cache_layout layout) {
    return round_up(state->shape.axes[0].factor, cache_block_rows(layout));
}

static inline int64_t cache_bytes(const struct node *state, struct cache_layout layout) {
    return cache_padded_rows(state, layout) * state->shape.axes[1].factor * type_bytes(state->type);
}

#endif
