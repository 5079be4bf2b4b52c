/* The part of the quantise pass that plans the work on feature maps. It gathers nodes into groups that the
 * chip computes in one sweep of tasks, and gives each result its place in a concatenation. */
#ifndef ORK_PASSES_GRAPH_GROUPING_GROUPING_H
#define ORK_PASSES_GRAPH_GROUPING_GROUPING_H

#include "passes/compiler.h"

/* Sets `map` and `off_map_reason` in the numerics, and does the same without tables in `fallback`, if that is
 * another array. Fails if the chip has no way to compute a convolution. */
bool plan_feature_maps(const struct compiler *compiler, struct numerics *numerics, struct numerics *fallback);

/* Fails unless its weights and bias are finite in the types that a chip takes them in. */
bool check_conv_constants(const struct compiler *compiler, const struct node *conv);
/* A trial, of a graph whose constants have been checked. By node id: whether it is a convolution that
 * plan_feature_maps would fail for. */
const bool *find_ungrouped_convolutions(const struct compiler *compiler);

#endif
