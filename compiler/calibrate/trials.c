/* Measures what each weight costs in i4. A trial is a branch of a small run in floats, in which that one
 * weight is rounded. All trials go through the graph side by side, so each weight is still read only once. */
#include "compiler/calibrate/divergence.h"
#include "compiler/calibrate/gptq.h"
#include "compiler/calibrate/steps.h"

/* A rough Hessian is enough to tell how much of its error a weight can make up for. */
enum { HESSIAN_ROWS = 4096 };
/* The trials share these rows, so their time does not grow with the square of a model's depth. */
enum { ROWS_IN_ALL_TRIALS = 24576 };
enum { FEWEST_TRIAL_ROWS = 16, MOST_TRIAL_ROWS = 512 };
/* Each trial keeps a small record for each node. */
enum { MOST_TRIAL_NODES = 1 << 23 };

struct trials {
    struct walk walk;
    const struct product_weights *weights;
    struct sample_run *hessian_run;
    struct sample_run *base;
    struct sample_run **branches; /* By the id of the weight's node. */
    struct hessian hessian;
};

bool can_try_each_weight(const struct graph *graph, const struct product_weights *weights) {
    return weights->all.count * graph->nodes.count <= MOST_TRIAL_NODES;
}

static bool try_weight(struct trials *trials, const struct product_weight *weight,
                       const struct node *linear) {
    struct rounding_request request = {.linear = linear, .type = ORK_I4};
    if (weight_takes_calibration(weight)) {
        if (!hessian_update(&trials->hessian, trials->hessian_run, linear)) return false;
        request.hessian = &trials->hessian;
    }
    struct sample_run **branch = &trials->branches[weight->node->id];
    if (!*branch) *branch = walk_add_branch(&trials->walk, trials->base);
    struct pool scratch = {0};
    const struct tensor_data *rounded = round_weight(&scratch, &trials->walk.context, &request);
    bool multiplied = rounded && run_multiply(*branch, linear, rounded);
    pool_free(&scratch);
    return multiplied;
}

static bool visit(void *user, const struct node *node) {
    struct trials *trials = user;
    if (trials->walk.nodes[node->id].is_logits) return run_evaluate(trials->base, node);
    if (!walk_evaluate(&trials->walk, node)) return false;
    const struct product_weight *weight = weight_of_product(trials->weights, node);
    if (!weight || !weight_is_chosen(weight) || !walk_samples_product(&trials->walk, node)) return true;
    return try_weight(trials, weight, node);
}

bool try_each_weight(const struct graph *graph, const struct product_weights *weights,
                     const struct samples *samples, const struct run_context *context) {
    struct trials trials = {.weights = weights};
    struct walk *walk = &trials.walk;
    walk_start(walk, graph, samples, context);
    int64_t rows = ROWS_IN_ALL_TRIALS / (int64_t)weights->all.count;
    rows = min_i64(max_i64(rows, FEWEST_TRIAL_ROWS), MOST_TRIAL_ROWS);
    trials.hessian_run = walk_add_run(walk, samples_subset(samples, HESSIAN_ROWS));
    trials.base = walk_add_run(walk, samples_subset(samples, rows));
    trials.branches = POOL_ARRAY(&walk->pool, struct sample_run *, graph->nodes.count);

    bool tried = walk_nodes(walk, visit, &trials);
    if (tried) {
        const double *losses =
            measure_divergences(&walk->pool, trials.base, trials.branches, graph->nodes.count);
        VEC_EACH (weight, &weights->all) weight->loss = losses[weight->node->id];
    }
    pool_free(&trials.hessian.pool);
    walk_finish(walk);
    return tried;
}
