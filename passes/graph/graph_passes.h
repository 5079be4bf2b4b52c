/* The passes that work on the graph alone. They know nothing of a chip or a schedule. */
#ifndef ORK_PASSES_GRAPH_GRAPH_PASSES_H
#define ORK_PASSES_GRAPH_GRAPH_PASSES_H

#include "ir/graph/graph.h"
#include "ir/graph/range.h"

/* A copy for the passes to rewrite, in the same pool. Each of its nodes has an `origin`. */
struct graph *graph_copy(const struct graph *original);

/* Drops what no output needs, and makes each AS_WEIGHT a WEIGHT. If `optimise`, it also merges equal values,
 * folds constants, and rewrites the rest so that the later passes have less to do. Without
 * `has_f16_maps` it makes no f16 convolution of another operation. */
bool simplify(struct graph *graph, bool optimise, bool has_f16_maps, struct diag *diag);

/* Equalises and rotates the channels of products that quantise their rows and their weights, so that rounding
 * loses less. Outputs and states keep their values. `channel_rms` is NULL, or what calibration measured.
 * Returns whether there was any such product. */
bool precondition(struct graph *graph, const float *const *channel_rms);

/* Removes each `bound`, and gives the range of every value that is left, by node id. Only the inputs of
 * TRAIT_CURVE ops, operands that may need row scales, and what those come from are measured; without
 * `measure`, nothing is. */
const struct range *bound_ranges(struct graph *graph, bool measure);
/* An `annotate` for graph_print, whose `user` is what bound_ranges gave. */
void annotate_range(const void *ranges, const struct node *node, FILE *stream);

/* By node id, how many operands and outputs each node is. */
int *graph_count_uses(struct pool *pool, const struct graph *graph);

#endif
