/* A subgraph is the nodes of a ggml graph that are compiled together: the products that read one input, and
 * whatever follows from those alone. Q, K and V are one subgraph, and a feed-forward block is another. */
#ifndef ORK_GGML_SUBGRAPH_H
#define ORK_GGML_SUBGRAPH_H

#include "bindings/ggml/operation.h"

enum { MOST_MEMBERS = 16, FROM_INPUT = -1 };

/* ggml's scheduler cuts a graph's array of nodes into splits, each for one backend. */
struct split {
    struct ggml_tensor **nodes;
    int count;
};

struct member {
    struct ggml_tensor *node;
    struct operation operation;
    int left, right; /* The members that the operands are columns of, or FROM_INPUT. */
    /* Another node is computed between the subgraph's first node and this one, as RoPE is between Q and K.
     * So this node's memory may still hold another tensor when the subgraph runs. */
    bool is_late;
    bool is_result; /* Something outside the subgraph reads it. */
};

struct subgraph {
    const struct ggml_tensor *input;
    const struct ggml_tensor *experts; /* As in struct operation. */
    struct member members[MOST_MEMBERS];
    int count;
    bool may_grow; /* A split after the last one searched might add members. */
};

/* Finds the subgraph that starts at a node of the first split. Returns false if that node is no product that
 * the backend can compile. `graph` is any view of the graph that the splits are from. */
bool subgraph_find(const struct ggml_cgraph *graph, const struct split *splits, size_t split_count, int first,
                   struct subgraph *subgraph);

/* Whether the graph asks for the node's value to be computed. */
bool is_computed(const struct ggml_tensor *node);

bool subgraph_has_member(const struct subgraph *subgraph, const struct ggml_tensor *node);
/* Whether its matrices are a model's weights, which will be used again at other batch sizes. */
bool subgraph_is_of_model(const struct subgraph *subgraph);
/* A subgraph without experts counts as having one. */
int64_t subgraph_expert_count(const struct subgraph *subgraph);
/* One expert's part of a member's weight. */
const void *weight_of_expert(const struct ggml_tensor *weight, int64_t expert, size_t *bytes);
/* The name of the first weight, for messages. */
const char *subgraph_name(const struct subgraph *subgraph);

#endif
