/* A chip may add int4 products in a type so narrow that a long slice could saturate it. */
#ifndef ORK_PASSES_GRAPH_SATURATION_H
#define ORK_PASSES_GRAPH_SATURATION_H

#include "ir/schedule/globals.h"

/* The longest slice, up to the weights' own limit, whose sums fit `sum_type` for any input.
 * Without `reads_weights`, for any weights too. */
int64_t longest_unsaturated_slice(const struct weights *weights, ork_type sum_type, bool reads_weights);

#endif
