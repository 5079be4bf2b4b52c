/* Rounds the weights in the order in which the graph uses them. Two runs go side by side: the model in
 * floats, and the model with the weights rounded so far. Each weight is fitted to give the first run's
 * results from the second run's rows, so it also makes up for errors before it. */
#include "compiler/calibrate/gptq.h"
#include "compiler/calibrate/steps.h"

/* The share of the earlier errors that a weight is asked to make up for. All of it would fit their noise. */
static const double correction_share = 0.7;

struct rounder {
    struct walk walk;
    struct pool *pool;
    const struct product_weights *weights;
    struct sample_run *floats;
    struct sample_run *rounded; /* A branch of `floats`. */
    struct hessian hessian;
    const struct tensor_data **levels; /* By the id of the weight's node. */
};

/* The value, computed before the product, that its result is added to and nothing else; or NULL. */
static const struct node *find_residual(const struct walk *walk, const struct node *linear) {
    const struct node *result = linear;
    const struct node *sum = walk->nodes[result->id].only_user;
    while (sum && sum->op == OP_CAST && type_is_float(sum->type)) {
        result = sum;
        sum = walk->nodes[result->id].only_user;
    }
    if (!sum || sum->op != OP_ADD) return NULL;
    const struct node *other = sum->operands[sum->operands[OPERAND_X] == result ? OPERAND_Y : OPERAND_X];
    return other->id < linear->id && shape_equal(&other->shape, &linear->shape) ? other : NULL;
}

/* Overwrites the product's result in the rounded run with what that lacks, as round_weight takes it. */
static struct matrix find_gains(const struct rounder *rounder, const struct node *linear,
                                const struct node *residual) {
    struct matrix gains = run_rows(rounder->rounded, linear);
    const float *wanted = run_rows(rounder->floats, linear).values;
    int64_t count = gains.rows * gains.columns;
    for (int64_t i = 0; i < count; i++) gains.values[i] = wanted[i] - gains.values[i];

    if (residual) {
        const float *exact = run_rows(rounder->floats, residual).values;
        const float *drifted = run_rows(rounder->rounded, residual).values;
        for (int64_t i = 0; i < count; i++) gains.values[i] += exact[i] - drifted[i];
    }
    for (int64_t row = 0; row < gains.rows; row++) {
        float factor = rounder->hessian.row_weights.factors[row];
        float share = (float)correction_share * factor;
        float *values = gains.values + row * gains.stride;
        for (int64_t i = 0; i < gains.columns; i++) values[i] = values[i] * factor * share;
    }
    return gains;
}

static bool visit(void *user, const struct node *node) {
    struct rounder *rounder = user;
    struct walk *walk = &rounder->walk;
    bool is_logits = walk->nodes[node->id].is_logits;
    if (!is_logits && !walk_evaluate(walk, node)) return false;
    const struct product_weight *weight = weight_of_product(rounder->weights, node);
    if (!weight || !weight_takes_calibration(weight) || !walk_samples_product(walk, node)) return true;

    if (!hessian_update(&rounder->hessian, rounder->rounded, node)) return false;
    struct rounding_request request = {
        .linear = node, .type = weight->node->type, .hessian = &rounder->hessian, .tries_scales = true};
    const struct node *residual = is_logits ? NULL : find_residual(walk, node);
    if (residual && !run_holds(rounder->rounded, residual)) residual = NULL;
    if (residual && !run_holds(rounder->rounded, node) && !run_evaluate(rounder->rounded, node)) return false;
    if (run_holds(rounder->rounded, node)) {
        request.rows = run_rows(rounder->rounded, node->operands[PRODUCT_LEFT]);
        request.gains = find_gains(rounder, node, residual);
    }
    const struct tensor_data *levels = round_weight(rounder->pool, &walk->context, &request);
    if (!levels || (!is_logits && !run_multiply(rounder->rounded, node, levels))) return false;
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
    rounder.floats = walk_add_run(walk, *samples);
    rounder.rounded = walk_add_branch(walk, rounder.floats);
    rounder.levels = POOL_ARRAY(&walk->pool, const struct tensor_data *, graph->nodes.count);
    bool rounded = walk_nodes(walk, visit, &rounder);
    VEC_EACH (weight, &weights->all)
        if (rounder.levels[weight->node->id]) give_levels(weight, rounder.levels[weight->node->id]);
    pool_free(&rounder.hessian.pool);
    walk_finish(walk);
    return rounded;
}
