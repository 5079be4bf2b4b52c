#include "compiler/calibrate/static/static.h"

#include "compiler/calibrate/static/steps.h"

#include <float.h>

/* A layer stays in fp16 if int8 would add more relative error than this in one place. No place in
 * ResNet-50 or MobileNetV2 does. */
static const double most_error = 0.1;

struct meter {
    struct network *network;
    struct walk walk;
    struct sample_run *run;
};

static bool visit(void *user, const struct node *node) {
    struct meter *meter = user;
    struct map_value *value = value_of(meter->network, node);
    if (!walk_evaluate(&meter->walk, node)) return false;
    if (!value->near_convolution || value->in_chain) return true;

    value->statistics = measure_map(&meter->network->scratch, run_rows(meter->run, node));
    if (!value->statistics)
        value->spoilt = "its input is not finite in some sample";
    else if (value->statistics->range.high - value->statistics->range.low < UINT8_MAX * FLT_MIN)
        value->spoilt = "its input is 0 in every sample";
    return true;
}

static bool measure_maps(struct network *network, const struct samples *samples,
                         const struct run_context *context) {
    struct meter meter = {.network = network};
    walk_start(&meter.walk, network->graph, samples, context);
    meter.run = walk_add_run(&meter.walk, *samples);
    bool measured = walk_nodes(&meter.walk, visit, &meter);
    walk_finish(&meter.walk);
    return measured;
}

static const char *reason_for(const struct network *network, const char *what, double error) {
    if (error <= most_error) return NULL;
    return pool_printf(network->graph->pool, "int8 would put %s off by %.0f%%", what, 100 * error);
}

static void find_spoilt_weights(struct network *network) {
    VEC_EACH (node, &network->graph->nodes) {
        struct map_value *value = value_of(network, node);
        if (node->op == OP_CONV && value->in_int8)
            value->spoilt_weights = reason_for(network, "its weights", round_filters(network, node));
    }
}

static void find_spoilt_values(struct network *network) {
    VEC_EACH (node, &network->graph->nodes) {
        struct map_value *value = value_of(network, node);
        if (value->is_quantised) value->spoilt = reason_for(network, "its input", value->error);
    }
}

static void warn_of_fp16_layers(const struct graph *graph, struct diag *diag) {
    const struct node *first = NULL;
    int count = 0;
    VEC_EACH (node, &graph->nodes)
        if (node->kept_in_fp16 && !count++) first = node;
    if (!count) return;
    diag_warning(diag, first->span, "this convolution stays in fp16: %s", first->kept_in_fp16);
    if (count > 1) diag_hint(diag, "%d convolutions do in all, and --report lists them", count);
}

bool quantise_feature_maps(struct graph *graph, const struct spatial_rules *rules,
                           const struct samples *samples, const struct run_context *context,
                           rounded_constants *rounded) {
    struct network network = {.graph = graph, .rules = rules};
    network.values = POOL_ARRAY(&network.scratch, struct map_value, graph->nodes.count);
    find_roles(&network);
    bool measured = measure_maps(&network, samples, context);
    if (measured) {
        find_gains(&network);
        /* The first plan shows what int8 would spoil, and the second leaves that out. */
        plan_network(&network);
        choose_ranges(&network);
        find_spoilt_weights(&network);
        find_spoilt_values(&network);
        plan_network(&network);
        choose_ranges(&network);
        rewrite_network(&network, rounded);
        warn_of_fp16_layers(graph, context->diag);
    }
    pool_free(&network.scratch);
    return measured;
}
