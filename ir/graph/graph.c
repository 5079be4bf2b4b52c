/* Facts about a node, and its type as text. */
#include "ir/graph/graph.h"

#include <inttypes.h>

bool node_is_quantised_weight(const struct node *node) {
    return node->op == OP_WEIGHT && !type_is_float(node->type) && !node->weight.data->is_integer;
}

const char *extent_text(const struct graph *graph, struct extent extent) {
    if (extent.dim == NO_DIM) return pool_printf(graph->pool, "%" PRId64, extent.factor);
    if (extent.factor == 1) return graph->dims[extent.dim].name;
    return pool_printf(graph->pool, "%" PRId64 " * %s", extent.factor, graph->dims[extent.dim].name);
}

const char *shape_text(const struct graph *graph, const struct shape *shape) {
    const char *axes = "";
    for (int i = 0; i < shape->rank; i++)
        axes = pool_printf(graph->pool, "%s%s%s", axes, i ? ", " : "", extent_text(graph, shape->axes[i]));
    return pool_printf(graph->pool, "[%s]", axes);
}

const char *node_type_text(const struct graph *graph, const struct node *node) {
    const char *shape = shape_text(graph, &node->shape);
    if (node->quantisation.group)
        return pool_printf(graph->pool, "%sg%" PRId64 "%s", type_name(node->type), node->quantisation.group,
                           shape);
    return pool_printf(graph->pool, "%s%s", type_name(node->type), shape);
}
