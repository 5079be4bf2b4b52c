/* Remembers the splits that ggml's scheduler has given to one backend, and prepares their subgraphs. The
 * scheduler computes one split at a time, and Q, K and V are seldom in one. */
#ifndef ORK_GGML_SPLITS_H
#define ORK_GGML_SPLITS_H

#include "bindings/ggml/subgraph.h"

/* Starts zeroed. */
struct splits {
    struct split *items; /* Of the latest graph, in order. */
    size_t count, capacity;
    const void *graph_tensors; /* Its table of tensors, which all its splits share. */
    uint64_t graph_number;
    /* The first node that may start a subgraph which is not prepared yet. */
    size_t next_split;
    int next_node;
    struct subgraph last; /* The one prepared before that. */
};

/* For each split of a graph in turn, before any is computed. */
void splits_add(struct splits *splits, const struct ggml_cgraph *graph);
/* The graph's own split and those after it, or NULL if the graph is not one of them. */
const struct split *splits_from(const struct splits *splits, const struct ggml_cgraph *graph, size_t *count);
void splits_free(struct splits *splits);

#endif
