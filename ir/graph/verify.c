/* Checks that each node is one that the builder would accept, and has the type that the builder would give
 * it. */
#include "ir/graph/rules.h"

/* What is wrong with the node's own type, or NULL. */
static const char *compare_types(const struct graph *graph, const struct node *node,
                                 const struct value_type *due) {
    struct node model = {.type = due->element, .shape = due->shape, .quantisation = due->quantisation};
    /* An element-wise op rounds to whichever float type it has, and a pass may change its operands' types. */
    if (node_has_trait(node, TRAIT_ELEMENTWISE) && type_is_float(due->element)) {
        if (!type_is_float(node->type))
            return refusal_text(graph->pool, (struct refusal){REFUSED_NOT_FLOAT, NULL});
        model.type = node->type;
    }
    if (node->quantisation.scale != 0 && model.quantisation.scale == 0) return "it cannot have a scale";
    const char *part = NULL;
    if (node->type != model.type || !quantisation_equal(node->quantisation, model.quantisation))
        part = "type";
    else if (!shape_equal(&node->shape, &model.shape) || node->ring_positions != due->ring_positions)
        part = "shape";
    else
        return NULL;
    return pool_printf(graph->pool, "its %s is not that of %s, which the op's rule gives", part,
                       node_type_text(graph, &model));
}

static const char *find_fault(const struct graph *graph, const struct map *stores, size_t id) {
    const struct node *node = graph->nodes.items[id];
    if (node->id != id) return "its id is not its index";
    struct value_type due;
    struct refusal refusal = infer_node(graph, stores, node, &due);
    if (refusal.reason) return refusal_text(graph->pool, refusal);
    if (node->is_constant && !gives_constant(node)) return "it is marked as a constant, but is none";
    return compare_types(graph, node, &due);
}

bool graph_verify(const struct graph *graph, struct diag *diag, const char *after) {
    struct map stores = {0};
    for (size_t id = 0; id < graph->nodes.count; id++) {
        struct node *node = graph->nodes.items[id];
        const char *fault = find_fault(graph, &stores, id);
        if (fault) {
            const char *name = (unsigned)node->op < OP_COUNT ? op_infos[node->op].name : "?";
            return DIAG_FAIL(diag, node->span, "internal error after %s: %%%zu = %s: %s", after, id, name,
                             fault);
        }
        note_store(graph->pool, &stores, node);
    }
    VEC_EACH (output, &graph->outputs) {
        if (check_output(graph, output.value).reason)
            return DIAG_FAIL(diag, output.span,
                             "internal error after %s: output '%s' is no value of the graph", after,
                             output.name);
    }
    return true;
}
