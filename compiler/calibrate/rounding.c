/* Rounds the weights in the order in which the graph uses them. Each product then runs with its rounded
 * weight, so the later ones are fitted to the rows that they will really get. */
#include "compiler/calibrate/gptq.h"
#include "compiler/calibrate/steps.h"

struct rounder {
    struct walk walk;
    struct pool *pool;
    const struct product_weights *weights;
    struct sample_run *run;
    struct hessian hessian;
    const struct tensor_data **levels; /* By the id of the weight's node. */
};

static bool visit(void *user, const struct node *node) {
    struct rounder *rounder = user;
    struct walk *walk = &rounder->walk;
    bool is_logits = walk->nodes[node->id].is_logits;
    const struct product_weight *weight = weight_of_product(rounder->weights, node);
    if (!weight || !weight_takes_calibration(weight) || !walk_samples_product(walk, node))
        return is_logits || walk_evaluate(walk, node);

    if (!hessian_update(&rounder->hessian, rounder->run, node)) return false;
    struct rounding_request request = {
        .linear = node, .type = weight->node->type, .hessian = &rounder->hessian, .tries_scales = true};
    const struct tensor_data *levels = round_weight(rounder->pool, &walk->context, &request);
    if (!levels || (!is_logits && !run_multiply(rounder->run, node, levels))) return false;
    put_away_levels(levels);
    rounder->levels[weight->node->id] = levels;
    return true;
}

/* Levels have a row for each filter, whichever way the floats lay. */
static void give_levels(const struct product_weight *weight, const struct tensor_data *levels) {
    weight->node->weight.data = levels;
    for (int axis = 0; axis < 2; axis++)
        weight->node->shape.axes[axis] = constant_extent(levels->shape[axis]);
    weight->product->product.right_is_kn = false;
}

bool round_weights(const struct graph *graph, const struct product_weights *weights,
                   const struct samples *samples, const struct run_context *context) {
    struct rounder rounder = {.pool = graph->pool, .weights = weights};
    struct walk *walk = &rounder.walk;
    walk_start(walk, graph, samples, context);
    rounder.run = walk_add_run(walk, *samples);
    rounder.levels = POOL_ARRAY(&walk->pool, const struct tensor_data *, graph->nodes.count);
    bool rounded = walk_nodes(walk, visit, &rounder);
    VEC_EACH (weight, &weights->all)
        if (rounder.levels[weight->node->id]) give_levels(weight, rounder.levels[weight->node->id]);
    pool_free(&rounder.hessian.pool);
    walk_finish(walk);
    return rounded;
}
