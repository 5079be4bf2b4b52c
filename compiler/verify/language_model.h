/* A graph as a language model: it takes `ids` at the position `pos`, and gives `logits`. */
#ifndef ORK_COMPILER_VERIFY_LANGUAGE_MODEL_H
#define ORK_COMPILER_VERIFY_LANGUAGE_MODEL_H

#include "ir/graph/graph.h"

struct language_model {
    int token_dim; /* The length of `ids`, or NO_DIM if that is 1. */
    int64_t context;
    int64_t vocabulary;
};

/* Without a meta "context", the context is what its caches hold. */
bool is_language_model(const struct graph *graph, struct language_model *model);
/* This needs that meta. False, with a message that says what the graph lacks. */
bool find_language_model(const struct graph *graph, struct language_model *model, struct diag *diag);

/* Of a language model. */
struct node *logits_of(const struct graph *graph);

/* A view of a language model's graph, in its pool, whose only output is `logits`. Those have a row for each
 * token of a run, unless more than work on single rows follows the slice that keeps the last tokens. */
struct graph with_all_logits(const struct graph *graph, const struct language_model *model);

/* The most tokens that one run can take and still give a row of logits for each. */
int64_t most_scored_tokens(const struct graph *graph, const struct language_model *model);

#endif
