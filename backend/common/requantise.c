#include "backend/common/requantise.h"

#include "backend/common/int8_tables.h"
#include "backend/common/table.h"
#include "ir/schedule/filters.h"

#include <math.h>
#include <stdlib.h>

/* What a multiplier's and an addend's rounding may cost a result. */
static const double part_of_a_count = 0.25;
/* The greatest slope of any function that has a table: GELU's. */
static const double steepest_activation = 1.13;
/* A filter whose scale grows by no more than this loses under a fifth of a bit. */
static const double most_coarsening = 1.125;

/* BS's result, in its own units. */
struct result_units {
    double per_real;  /* In a real value of 1. */
    double reach;     /* Beyond this the result is saturated or flat. */
    double tolerance; /* The most error that is allowed. */
};

struct requantiser {
    const struct requantisation_request *request;
    struct result_units units;
    double per_sum; /* Units for each count of a sum whose filter has a scale of 1. */
    double largest; /* Of the filters' exact multipliers. */
    double lowest;  /* Of the results that any input can give. */
    int shift;

    int8_t *levels; /* Room for one filter. */
    float *scales;
    double *sum_reach; /* The largest sum that each filter can give. */
    struct filter_record *records;
};

static struct result_units units_of(const struct table *table, double scale) {
    if (!table) return (struct result_units){1 / scale, LARGEST_INT8_MAGNITUDE, part_of_a_count};
    const struct dpu_table *encoding = table->encoding;
    return (struct result_units){encoding->gain, TABLE_REACH,
                                 part_of_a_count * scale * encoding->gain / steepest_activation};
}

static bool measure_filter(void *user, int64_t filter, const float *values) {
    struct requantiser *requantiser = user;
    const struct weights *weights = requantiser->request->weights;
    quantise_filter(weights, filter, values, requantiser->levels, &requantiser->scales[filter]);
    struct moments moments = {0};
    for (int64_t i = 0; i < weights->channels; i++) add_to_moments(&moments, requantiser->levels[i]);
    int largest_input = LARGEST_INT8_MAGNITUDE + abs(requantiser->request->input_zero);
    requantiser->sum_reach[filter] = largest_input * moments.magnitudes;

    const float *biases = requantiser->request->biases;
    double lowest = (biases ? biases[filter] * requantiser->units.per_real : 0) -
                    requantiser->sum_reach[filter] * requantiser->scales[filter] * requantiser->per_sum;
    requantiser->lowest = fmin(requantiser->lowest, lowest);
    requantiser->largest = fmax(requantiser->largest, requantiser->scales[filter] * requantiser->per_sum);
    return true;
}

/* False if 16 bits of multiplier and 32 of addend are too few to multiply this filter's sums by `wanted`. */
static bool try_multiplier(struct requantiser *requantiser, int64_t filter, double wanted) {
    const float *biases = requantiser->request->biases;
    struct result_units units = requantiser->units;
    double bias = (biases ? biases[filter] * units.per_real : 0) + requantiser->request->output_zero;

    double multiplier = fmax(1, rint(ldexp(wanted, requantiser->shift)));
    double actual = ldexp(multiplier, -requantiser->shift);
    double addend = rint(bias / actual);

    double sum_that_matters = 0;
    if (wanted > 0)
        sum_that_matters = fmin(requantiser->sum_reach[filter], (units.reach + fabs(bias)) / wanted);
    double error = sum_that_matters * fabs(actual - wanted) + fabs(addend * actual - bias);
    if (!(fabs(addend) <= LARGEST_BIAS_ADDEND && error <= units.tolerance)) return false;

    struct filter_record *record = &requantiser->records[filter / FILTERS_IN_RECORD];
    record->addends[filter % FILTERS_IN_RECORD] = (int32_t)addend;
    record->multipliers[filter % FILTERS_IN_RECORD] = (int16_t)multiplier;
    return true;
}

static bool encode_filter(struct requantiser *requantiser, int64_t filter) {
    /* A filter of zeros has no scale, but its bias still needs a multiplier. */
    float *scale = &requantiser->scales[filter];
    if (*scale < 0) return false;
    double wanted = *scale > 0 ? *scale * requantiser->per_sum : requantiser->largest;
    if (try_multiplier(requantiser, filter, wanted)) return true;

    /* A small filter's multiplier has few bits, so its weights take the next scale up that the multiplier
     * gives exactly, unless that leaves them clearly fewer levels where they matter. */
    const struct weights *weights = requantiser->request->weights;
    if (weights->data->is_integer || weights->fixed_scales) return false;
    if (data_has_levels_of(weights->data, weights->is_kn, weights->type)) return false;
    double coarser = ldexp(ceil(ldexp(wanted, requantiser->shift)), -requantiser->shift);
    bool is_negligible = requantiser->sum_reach[filter] * wanted <= requantiser->units.tolerance;
    if (!(coarser <= most_coarsening * wanted) && !is_negligible) return false;
    *scale = (float)(coarser / requantiser->per_sum);
    return try_multiplier(requantiser, filter, coarser);
}

/* Takes from a filter's addend what the input's zero point adds to its sums. False if that is too much. */
static bool remove_input_zero(void *user, int64_t filter, const float *values) {
    struct requantiser *requantiser = user;
    struct weights settled = *requantiser->request->weights;
    settled.fixed_scales = requantiser->scales;
    quantise_filter(&settled, filter, values, requantiser->levels, &(float){0});
    int32_t *addend = &requantiser->records[filter / FILTERS_IN_RECORD].addends[filter % FILTERS_IN_RECORD];
    int64_t corrected = *addend;
    for (int64_t i = 0; i < settled.channels; i++)
        corrected -= (int64_t)requantiser->request->input_zero * requantiser->levels[i];
    *addend = (int32_t)corrected;
    return fabs((double)corrected) <= LARGEST_BIAS_ADDEND;
}

static bool encode_filters(struct pool *pool, const struct requantisation_request *request,
                           struct requantisation_answer *answer, double *lowest) {
    const struct weights *weights = request->weights;
    int64_t record_count = weights->padded_filters / FILTERS_IN_RECORD;
    struct requantiser requantiser = {.request = request};
    requantiser.units = units_of(epilogue_table(&answer->epilogue), request->output_scale);
    requantiser.per_sum = request->sum_scale * requantiser.units.per_real;
    requantiser.levels = POOL_ARRAY(pool, int8_t, weights->channels);
    requantiser.scales = POOL_ARRAY(pool, float, weights->filters);
    requantiser.sum_reach = POOL_ARRAY(pool, double, weights->filters);
    requantiser.records = POOL_ARRAY(pool, struct filter_record, record_count);
    data_each_filter(weights->data, weights->is_kn, measure_filter, &requantiser);

    if (!(requantiser.largest <= INT16_MAX)) return false;
    while (requantiser.shift < LARGEST_SHIFT &&
           ldexp(requantiser.largest, requantiser.shift + 1) <= INT16_MAX)
        requantiser.shift++;
    for (int64_t filter = 0; filter < weights->filters; filter++)
        if (!encode_filter(&requantiser, filter)) return false;
    if (request->input_zero &&
        !data_each_filter(weights->data, weights->is_kn, remove_input_zero, &requantiser))
        return false;

    *lowest = requantiser.lowest;
    answer->shift = requantiser.shift;
    answer->filter_scales = requantiser.scales;
    answer->records = requantiser.records;
    answer->record_bytes = record_count * (int64_t)sizeof *requantiser.records;
    return true;
}

static bool plan_stage(const struct chip_context *context, const struct node *activation, double scale,
                       struct stage *stage) {
    *stage = (struct stage){.kind = STAGE_RELU, .span = activation->span};
    if (activation->op == OP_RELU) return true;
    if (context->avoids_tables || !has_table_for(activation->op)) return false;
    stage->kind = STAGE_TABLE;
    stage->table = requantising_table(context->pool, activation->op, scale);
    return stage->table != NULL;
}

bool requantise_product(struct chip_context *context, const struct requantisation_request *request,
                        struct requantisation_answer *answer, double *lowest) {
    *answer = (struct requantisation_answer){0};
    if (request->activation && request->output_zero) {
        /* The addend comes before any activation. Saturating at the zero point is a ReLU, though. */
        if (request->activation->op != OP_RELU || request->output_zero != INT8_MIN) return false;
    } else if (request->activation) {
        answer->epilogue.count = 1;
        if (!plan_stage(context, request->activation, request->output_scale, answer->epilogue.stages))
            return false;
    }
    return encode_filters(context->pool, request, answer, lowest);
}
