/* Finds the convolutions that are left without a task, on a chip that lacks f16 maps or raw sums, and has
 * them unfolded. */
#include "passes/graph/grouping/grouping.h"
#include "passes/graph/legalise/legaliser.h"

const bool *find_taskless(struct pool *pool, const struct compiler *compiler, const struct graph *graph) {
    const struct spatial_rules *rules = compiler->chip->spatial;
    bool *is_taskless = POOL_ARRAY(pool, bool, graph->nodes.count);
    bool *may_be_quantised = POOL_ARRAY(pool, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (node->op == OP_CONV && node->operands[CONV_INPUT]->type == ORK_I8)
            is_taskless[id] = !rules->leaves_sums && !(may_be_quantised[id] && compiler->options->optimise);
        else if (node->op == OP_CONV)
            is_taskless[id] = !rules->has_f16_maps;

        if (node->op != OP_QUANTIZE && !(may_be_quantised[id] && works_on_each_element(node))) continue;
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) may_be_quantised[node->operands[i]->id] = true;
    }
    return is_taskless;
}

/* The convolutions that find_taskless gives, and those whose shapes no rewrite could mend. */
static const bool *find_foreseen(struct pool *pool, const struct compiler *compiler,
                                 const struct graph *graph) {
    const struct legaliser asker = {.compiler = compiler, .rules = compiler->chip->spatial};
    const bool *is_taskless = find_taskless(pool, compiler, graph);
    bool *found = POOL_ARRAY(pool, bool, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_CONV) continue;
        struct conv_layer outline = outline_of(node);
        found[node->id] = is_taskless[node->id] || !is_legal_layer(&asker, &outline);
    }
    return found;
}

/* Whether a task can quantise a result depends on the scales, the weights and all that lies between. So this
 * groups a copy of the graph, as the later passes will. NULL if every convolution gets a group. */
static const bool *find_ungrouped(struct pool *pool, const struct compiler *compiler,
                                  const struct graph *graph) {
    struct graph in_pool = *graph;
    in_pool.pool = pool;
    struct graph *copy = graph_copy(&in_pool);
    struct chip_context context = {.pool = pool,
                                   .target = compiler->target,
                                   .optimise = compiler->chip_context->optimise,
                                   .recorded_only = compiler->chip_context->recorded_only,
                                   .avoids_tables = compiler->chip_context->avoids_tables};
    struct compiler trial = *compiler;
    trial.pool = pool;
    trial.chip_context = &context;
    trial.graph = copy;
    trial.ranges = bound_ranges(copy, false);
    trial.uses = graph_count_uses(pool, copy);

    const bool *is_ungrouped = find_ungrouped_convolutions(&trial);
    bool *found = NULL;
    VEC_EACH (node, &copy->nodes) {
        if (!is_ungrouped[node->id]) continue;
        if (!found) found = POOL_ARRAY(pool, bool, graph->nodes.count);
        found[node->origin->id] = true;
    }
    return found;
}

static bool unfold_chosen(const struct compiler *compiler, struct graph *graph, const bool *is_chosen) {
    struct legaliser legaliser = {.compiler = compiler, .rules = compiler->chip->spatial};
    struct rebuilder *rebuilder = &legaliser.rebuilder;
    rebuild_begin(rebuilder, graph);
    VEC_EACH (node, &rebuilder->old.nodes) {
        rebuilder->cause = node;
        rebuild_set(rebuilder, node,
                    is_chosen[node->id] ? unfold(&legaliser, node) : rebuild_copy(rebuilder, node));
        if (!has_stopped(&legaliser)) continue;
        report_stop(&legaliser);
        pool_free(&rebuilder->scratch);
        return false;
    }
    rebuild_end(rebuilder);
    return true;
}

bool unfold_taskless(const struct compiler *compiler, struct graph *graph) {
    const struct spatial_rules *rules = compiler->chip->spatial;
    if (rules->has_f16_maps && rules->leaves_sums) return true;
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_CONV && !check_conv_constants(compiler, node)) return false;

    struct pool scratch = {0};
    bool going = true;
    /* What moves to the host can take a neighbour's group with it. */
    for (const bool *chosen = find_foreseen(&scratch, compiler, graph); chosen;) {
        going = unfold_chosen(compiler, graph, chosen);
        pool_free(&scratch);
        chosen = going && has_spatial_operation(graph) ? find_ungrouped(&scratch, compiler, graph) : NULL;
    }
    pool_free(&scratch);
    return going;
}
