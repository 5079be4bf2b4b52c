#include "compiler/verify/probes.h"

#include "ir/graph/reference.h"
#include "ir/schedule/map_plan.h"
#include "passes/graph/maps/maps.h"
#include "passes/passes.h"

#include <string.h>

static bool is_rounded_in_blob(const struct node *floats) {
    return floats->op != OP_INPUT && floats->op != OP_NUMBER;
}

bool *find_roundings(const struct graph *graph) {
    bool *probed = POOL_ARRAY(graph->pool, bool, graph->nodes.count);
    bool *live = POOL_ARRAY(graph->pool, bool, graph->nodes.count);
    const bool *makes_weight = find_weight_makers(graph->pool, graph);
    VEC_EACH (output, &graph->outputs) live[output.value->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (!live[id] && node->op != OP_STORE) continue;
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) live[node->operands[i]->id] = true;
        for (int i = 0; i < MAX_OPERANDS && !makes_weight[id]; i++)
            if (jumps_with(node, i) && is_rounded_in_blob(node->operands[i]))
                probed[node->operands[i]->id] = true;
        const struct node *rounded = node->operands[OPERAND_X];
        /* An input is the same on both sides, and so is its rounding. So is all that goes into a quantised
         * weight, which is folded as the reference computes it. */
        if (!rounded || rounded->op == OP_INPUT || makes_weight[id]) continue;
        if (rounds_to_integers(node)) probed[id] = true;
        if (quantises_rows(node)) probed[rounded->id] = true;
    }
    return probed;
}

bool *find_layers(const struct graph *graph, const struct module *module) {
    bool *probed = POOL_ARRAY(graph->pool, bool, graph->nodes.count);
    VEC_EACH (kernel, &module_largest_schedule(module)->kernels->list) {
        const struct node *last = kernel->purposes.items[kernel->purposes.count - 1].node;
        if (kernel_on_npu(kernel)) probed[last->origin->id] = true;
    }
    return probed;
}

/* Intervals are rounded before the host gets them, and an addend before it is written to its pair. A chip
 * without pairs seldom rounds an addend, and stays well within the limit when it is not followed there. */
static bool group_rounds_early(const struct map_plan *plan) {
    const struct spatial_group *group = plan ? plan->group : NULL;
    return group && (group->intervals.count || (group->first.work && group->last.work->reads_pair));
}

bool *find_double_roundings(const struct graph *graph, const struct module *module) {
    bool *found = POOL_ARRAY(graph->pool, bool, graph->nodes.count);
    bool *is_rounded = POOL_ARRAY(graph->pool, bool, module->graph->nodes.count);
    VEC_EACH (node, &module->graph->nodes) {
        bool rounded = group_rounds_early(module->numerics[node->id].map);
        for (int i = 0; i < MAX_OPERANDS && works_on_each_element(node); i++)
            if (node->operands[i]) rounded |= is_rounded[node->operands[i]->id];
        if (node->op == OP_QUANTIZE)
            found[node->origin->id] |= rounded;
        else
            is_rounded[node->id] = rounded;
    }
    return found;
}

struct graph with_probes(const struct graph *graph, const bool *wanted) {
    struct graph probed = *graph;
    memset(&probed.outputs, 0, sizeof probed.outputs);
    VEC_EACH (output, &graph->outputs) VEC_PUSH(probed.pool, &probed.outputs, output);
    VEC_EACH (node, &probed.nodes) {
        if (!wanted[node->id]) continue;
        /* The control character keeps it apart from the names of the graph's own outputs. */
        const char *name = pool_printf(probed.pool, "\x01%zu", node->id);
        VEC_PUSH(probed.pool, &probed.outputs, (struct output){name, node, node->span});
    }
    return probed;
}

const char *layer_label(struct pool *pool, const struct node *node) {
    const char *label = op_infos[node->op].name;
    if (node->name) label = pool_printf(pool, "%s = %s", node->name, label);
    const struct node *product = node;
    while ((op_infos[product->op].traits & TRAIT_ELEMENTWISE) || product->op == OP_QUANTIZE)
        product = product->operands[OPERAND_X];
    if (product->op != OP_LINEAR) return label;
    return pool_printf(pool, "%s (%s)", label, constant_label(pool, product->operands[PRODUCT_RIGHT]));
}
