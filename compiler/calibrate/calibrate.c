#include "compiler/calibrate/calibrate.h"

#include "compiler/calibrate/static/static.h"
#include "compiler/calibrate/steps.h"

#include <inttypes.h>

/* Where on the progress bar the first walks end, by their usual times. */
static const double statistics_end = 0.05;
static const double maps_end = 0.25;
static const double trials_end = 0.5;

struct calibration {
    struct calibration_hooks hooks;
    struct calibration_request request;
    struct samples samples;
    const struct blas *blas;   /* NULL if no samples are to be run. */
    double rounding_start;     /* On the progress bar. */
    rounded_constants rounded; /* Of the convolutions. */
};

static struct run_context context_for(const struct calibration *calibration, double start, double end) {
    const struct calibration_request *request = &calibration->request;
    return (struct run_context){
        calibration->blas, request->diag, {request->progress, request->user, start, end}};
}

/* Says which weights the samples will not round, and why. Once, since a model has hundreds alike. */
static void warn_of_plain_weights(const struct product_weights *weights, struct diag *diag) {
    VEC_EACH (weight, &weights->all) {
        const char *reason = NULL;
        if (weight->node->weight.data->row_scales)
            reason = "is quantised already";
        else if (weight->node->quantisation.group)
            reason = "has groups";
        else if (weight->product_count > 1)
            reason = "serves several products";
        if (!reason || weight->has_other_reader) continue;
        diag_warning(diag, weight->node->span, "'%s' %s, so --calibrate does not round it or others like it",
                     weight->node->weight.data->name, reason);
        return;
    }
}

static void warn_of_few_rows(const struct calibration *calibration, const struct product_weights *weights) {
    const struct samples *samples = &calibration->samples;
    int64_t channels = 0;
    VEC_EACH (weight, &weights->all)
        channels =
            max_i64(channels, axis_from_end(&weight->product->operands[PRODUCT_LEFT]->shape, -1).factor);
    int64_t rows = samples->count * samples->rows;
    if (rows >= channels || samples->count < samples->available) return;
    diag_warning(calibration->request.diag, NO_SPAN,
                 "'%s' gives only %" PRId64 " %s for products of up to %" PRId64
                 " channels, so calibration gains little",
                 calibration->request.path, rows, samples->is_text ? "tokens" : "rows", channels);
}

static bool has_convolution_to_calibrate(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes)
        if (needs_calibration(node)) return true;
    return false;
}

static bool declare(void *user, struct graph *graph) {
    const struct calibration_request *request = &((const struct calibration *)user)->request;
    return !request->bits || declare_fewest_bits(graph, request->bits, request->diag);
}

static bool measure(void *user, const struct graph *graph, const float *const **channel_rms) {
    struct calibration *calibration = user;
    const struct calibration_request *request = &calibration->request;
    struct diag *diag = request->diag;
    if (request->path && !samples_read(request->path, graph, request->files, &calibration->samples, diag))
        return false;

    struct product_weights weights = find_product_weights(graph->pool, graph, false);
    bool has_convolution = request->path && has_convolution_to_calibrate(graph);
    if (weights.all.count == 0 && !has_convolution) {
        diag_warning(diag, NO_SPAN,
                     "%s does nothing, since no product has rows of floats and a quantised weight",
                     request->bits ? "--bits" : "--calibrate");
        if (!request->bits) diag_hint(diag, "add --bits, or declare the weights i8 or i4, as -D W=i8 may do");
    }
    if (!request->path || (weights.all.count == 0 && !has_convolution)) return true;

    warn_of_few_rows(calibration, &weights);
    calibration->blas = blas_open(graph->pool, diag);
    if (!calibration->blas) return false;
    if (weights.all.count == 0) return true;
    struct run_context context = context_for(calibration, 0, statistics_end);
    *channel_rms = measure_channels(graph, &calibration->samples, &context);
    return *channel_rms != NULL;
}

static bool quantise_maps(void *user, struct graph *graph, const struct chip *chip) {
    struct calibration *calibration = user;
    if (!calibration->blas || !has_convolution_to_calibrate(graph)) return true;
    bool has_products = find_product_weights(graph->pool, graph, false).all.count > 0;
    calibration->rounding_start = has_products ? maps_end : 1;
    struct run_context context = context_for(calibration, statistics_end, calibration->rounding_start);
    split_large_averages(graph, chip->spatial);
    return quantise_feature_maps(graph, chip->spatial, &calibration->samples, &context,
                                 &calibration->rounded);
}

static bool round_graph(void *user, struct graph *graph) {
    const struct calibration *calibration = user;
    const struct calibration_request *request = &calibration->request;
    VEC_EACH (constant, &calibration->rounded) constant.node->weight.data = constant.data;
    struct product_weights weights = find_product_weights(graph->pool, graph, false);
    if (calibration->blas) warn_of_plain_weights(&weights, request->diag);
    bool chooses = request->bits && bits_leave_a_choice(&weights, request->bits);
    bool tries = chooses && calibration->blas && can_try_each_weight(graph, &weights);

    double start = calibration->rounding_start;
    struct run_context context = context_for(calibration, start, tries ? trials_end : start);
    if (tries && !try_each_weight(graph, &weights, &calibration->samples, &context)) return false;
    if (chooses && !tries) estimate_losses(graph, &weights);
    if (request->bits) spend_bits(&weights, request->bits);
    if (!calibration->blas) return true;

    context = context_for(calibration, context.progress.end, 1);
    if (weights.all.count && !round_weights(graph, &weights, &calibration->samples, &context)) return false;
    if (request->progress) request->progress(request->user, 1);
    return true;
}

const struct calibration_hooks *calibration_hooks_for(struct pool *pool,
                                                      const struct calibration_request *request) {
    if (!request->path && !request->bits) return NULL;
    struct calibration *calibration = POOL_NEW(pool, struct calibration);
    calibration->hooks =
        (struct calibration_hooks){calibration, declare, measure, quantise_maps, round_graph};
    calibration->rounding_start = statistics_end;
    calibration->request = *request;
    return &calibration->hooks;
}
