/* Measures how large each channel of a product's rows is, for smoothing. */
#include "compiler/calibrate/hessian.h"
#include "compiler/calibrate/steps.h"
#include "ir/graph/reference.h"

#include <math.h>

/* One figure for each channel needs far fewer rows than a Hessian does. */
enum { STATISTICS_ROWS = 2048 };

struct channel_meter {
    struct walk walk;
    struct sample_run *run;
    struct pool *pool;
    const float **channel_rms;
};

static bool measure_left(struct channel_meter *meter, struct pool *scratch, const struct node *linear) {
    struct row_weights weights;
    if (!weigh_rows(scratch, meter->run, linear, &weights)) return false;
    struct matrix rows = run_rows(meter->run, linear->operands[PRODUCT_LEFT]);
    double *squares = POOL_ARRAY(scratch, double, rows.columns);
    for (int64_t row = 0; row < rows.rows; row++) {
        for (int64_t i = 0; i < rows.columns; i++) {
            double value = (double)rows.values[row * rows.stride + i] * weights.factors[row];
            squares[i] += value * value;
        }
    }
    float *rms = POOL_ARRAY(meter->pool, float, rows.columns);
    for (int64_t i = 0; i < rows.columns; i++)
        rms[i] = (float)(weights.usual_length * sqrt(squares[i] / (double)rows.rows));
    meter->channel_rms[linear->operands[PRODUCT_LEFT]->id] = rms;
    return true;
}

static bool visit(void *user, const struct node *node) {
    struct channel_meter *meter = user;
    if (quantises_rows(node) && walk_samples_product(&meter->walk, node) &&
        !meter->channel_rms[node->operands[PRODUCT_LEFT]->id]) {
        struct pool scratch = {0};
        bool measured = measure_left(meter, &scratch, node);
        pool_free(&scratch);
        if (!measured) return false;
    }
    return meter->walk.nodes[node->id].is_logits || walk_evaluate(&meter->walk, node);
}

const float *const *measure_channels(const struct graph *graph, const struct samples *samples,
                                     const struct run_context *context) {
    struct channel_meter meter = {.pool = graph->pool};
    meter.channel_rms = POOL_ARRAY(graph->pool, const float *, graph->nodes.count);
    walk_start(&meter.walk, graph, samples, context);
    meter.run = walk_add_run(&meter.walk, samples_subset(samples, STATISTICS_ROWS));
    bool measured = walk_nodes(&meter.walk, visit, &meter);
    /* A product of the last tokens has read the rows of all of them. */
    VEC_EACH (node, &graph->nodes) {
        if (!quantises_rows(node)) continue;
        const struct node *read = meter.walk.graph->nodes.items[node->id]->operands[PRODUCT_LEFT];
        meter.channel_rms[node->operands[PRODUCT_LEFT]->id] = meter.channel_rms[read->id];
    }
    walk_finish(&meter.walk);
    return measured ? meter.channel_rms : NULL;
}
