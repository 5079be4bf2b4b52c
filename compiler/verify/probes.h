/* A probe is a further output, which shows a value from inside the blob. Only values that exist anyway are
 * probed, so no product's stages come apart. An int8 network's layers may, and then round a little otherwise.
 */
#ifndef ORK_COMPILER_VERIFY_PROBES_H
#define ORK_COMPILER_VERIFY_PROBES_H

#include "ir/schedule/module.h"

/* All are by node id. The values that show how the blob rounded to integers; and the results of the NPU. */
bool *find_roundings(const struct graph *graph);
bool *find_layers(const struct graph *graph, const struct module *module);
/* Each `quantize` of a value that the NPU has already rounded, to levels of the compiler's choice. */
bool *find_double_roundings(const struct graph *graph, const struct module *module);

/* The graph, with a probe after its outputs for each node that is wanted, in source order. */
struct graph with_probes(const struct graph *graph, const bool *wanted);

/* "h = silu (layers.0.gate.weight)" */
const char *layer_label(struct pool *pool, const struct node *node);

#endif
