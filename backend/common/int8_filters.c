#include "backend/common/int8_filters.h"

#include "ir/graph/clipping.h"

#include <math.h>

struct int8_packer {
    const struct spatial_request *request;
    const struct filter_store *store;
    struct result_limits limits;
    int64_t count;     /* Of a filter's elements. */
    double input_span; /* The most counts from the input's zero point. */
    double step;       /* What a multiplier of 1 makes of a count of a sum. */
    float *scales;     /* Of each filter. */

    /* Room for one filter. */
    float *values;
    int16_t *levels, *coarser_levels;
};

static struct moments moments_of(const int16_t *levels, int64_t count) {
    int32_t sum = 0, magnitudes = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += levels[i];
        magnitudes += levels[i] < 0 ? -levels[i] : levels[i];
        squares += levels[i] * levels[i];
    }
    return (struct moments){sum, magnitudes, squares};
}

static void read_filter(const struct int8_packer *packer, int64_t filter) {
    const struct tensor_data *weights = packer->request->weights;
    weights->read(weights, filter * packer->count, packer->count, packer->values);
}

/* 0 for a filter of zeros. */
static float scale_of_filter(const struct int8_packer *packer, int64_t filter) {
    const struct spatial_request *request = packer->request;
    if (request->filter_scales) return fabsf(request->filter_scales[filter]);
    if (request->weights->is_integer) return 1;
    read_filter(packer, filter);
    float scale = largest_magnitude_of(packer->values, packer->count) / INT8_MAX;
    return isnormal(scale) ? scale : 0;
}

static void round_to_levels(const struct int8_packer *packer, float scale, int16_t *levels) {
    for (int64_t i = 0; i < packer->count; i++) {
        float level = scale > 0 ? rintf(packer->values[i] / scale) : 0;
        levels[i] = (int16_t)(fabsf(level) <= UINT8_MAX ? level : 0);
    }
}

/* False if the bias is too large for an addend at this multiplier. */
static bool store_filter(const struct int8_packer *packer, int64_t filter, const int16_t *levels, double bias,
                         int multiplier) {
    double addend = rint(bias / (multiplier * packer->step));
    if (!(fabs(addend) <= LARGEST_BIAS_ADDEND)) return false;
    addend -= packer->request->input.zero_point * moments_of(levels, packer->count).sum;
    packer->store->take(packer->store->user,
                        (struct int8_filter){filter, levels, (int32_t)addend, multiplier});
    return true;
}

/* What it does to a result that the coarser levels, at `actual` a count, stand for the levels at `wanted`. */
static double coarsening_error(const struct int8_packer *packer, double wanted, double actual) {
    struct moments errors = {0};
    for (int64_t i = 0; i < packer->count; i++)
        add_to_moments(&errors, packer->coarser_levels[i] * actual - packer->levels[i] * wanted);
    return likely_sum(packer->input_span, errors);
}

/* A faint filter's multiplier has too few bits, or leaves its bias too large an addend. So its weights are
 * rounded anew, to a scale that a larger multiplier gives exactly. A dead filter ends as zeros and a bias. */
static bool store_faint_filter(const struct int8_packer *packer, int64_t filter, double wanted, double bias) {
    const struct spatial_request *request = packer->request;
    bool keeps_levels = request->filter_scales || request->weights->is_integer;
    for (int64_t trial = (int64_t)fmax(1, ceil(wanted / packer->step));; trial *= 2) {
        int multiplier = (int)min_i64(trial, INT16_MAX);
        double actual = multiplier * packer->step;
        round_to_levels(packer, (float)(actual / request->input.scale), packer->coarser_levels);
        bool is_close = !keeps_levels || coarsening_error(packer, wanted, actual) <= packer->limits.tolerance;
        if (is_close && store_filter(packer, filter, packer->coarser_levels, bias, multiplier)) return true;
        if (multiplier == INT16_MAX) return false;
    }
}

static bool requantise_filter(const struct int8_packer *packer, int64_t filter, float scale) {
    const struct spatial_request *request = packer->request;
    struct moments moments = moments_of(packer->levels, packer->count);
    double wanted = scale * request->input.scale, reach = packer->limits.reach;
    /* A bias beyond this saturates every result. */
    double largest_bias = reach + packer->input_span * moments.magnitudes * wanted;
    double bias = request->biases ? fmin(fmax(request->biases[filter], -largest_bias), largest_bias) : 0;

    int multiplier = (int)fmin(fmax(rint(wanted / packer->step), 1), INT16_MAX);
    double sum_that_matters = fmin(likely_sum(packer->input_span, moments), (reach + fabs(bias)) / wanted);
    bool is_close = sum_that_matters * fabs(multiplier * packer->step - wanted) <= packer->limits.tolerance;
    if (is_close && store_filter(packer, filter, packer->levels, bias, multiplier)) return true;
    return store_faint_filter(packer, filter, wanted, bias);
}

static bool requantise_each_filter(const struct int8_packer *packer) {
    for (int64_t filter = 0; filter < packer->request->shape.output.channels; filter++) {
        read_filter(packer, filter);
        round_to_levels(packer, packer->scales[filter], packer->levels);
        if (!requantise_filter(packer, filter, packer->scales[filter])) return false;
    }
    return true;
}

static struct int8_packer new_packer(struct pool *pool, const struct spatial_request *request,
                                     const struct filter_store *store) {
    int64_t count = filter_elements(&request->shape), filters = request->shape.output.channels;
    struct int8_packer packer = {request, store, .count = count,
                                 .input_span = counts_from_zero(request->input)};
    packer.values = POOL_ARRAY(pool, float, count);
    packer.levels = POOL_ARRAY(pool, int16_t, count);
    packer.coarser_levels = POOL_ARRAY(pool, int16_t, count);
    packer.scales = POOL_ARRAY(pool, float, filters);
    for (int64_t filter = 0; filter < filters; filter++)
        packer.scales[filter] = scale_of_filter(&packer, filter);
    return packer;
}

/* How well a faint filter's multiplier rounds is chance, so a slightly larger step may serve where the finest
 * does not. */
bool requantise_filters(struct pool *pool, const struct spatial_request *request, struct result_limits limits,
                        const struct filter_store *store) {
    enum { STEPS_TRIED = 32, PARTS_OF_STEP = 512 };
    struct int8_packer packer = new_packer(pool, request, store);
    packer.limits = limits;
    double largest =
        largest_magnitude_of(packer.scales, request->shape.output.channels) * request->input.scale;
    for (int trial = 0; trial < STEPS_TRIED && isfinite(largest); trial++) {
        double step = store->choose_step(store->user, largest + largest * trial / PARTS_OF_STEP);
        if (step == 0 || step == packer.step) return false;
        packer.step = step;
        if (requantise_each_filter(&packer)) return true;
    }
    return false;
}

void leave_filter_sums(struct pool *pool, const struct spatial_request *request,
                       const struct filter_store *store, struct spatial_work *work) {
    struct int8_packer packer = new_packer(pool, request, store);
    int64_t filters = request->shape.output.channels;
    float *sum_scales = POOL_ARRAY(pool, float, filters), *sum_offsets = POOL_ARRAY(pool, float, filters);
    for (int64_t filter = 0; filter < filters; filter++) {
        read_filter(&packer, filter);
        round_to_levels(&packer, packer.scales[filter], packer.levels);
        store->take(store->user, (struct int8_filter){filter, packer.levels, .multiplier = 1});

        sum_scales[filter] = (float)(packer.scales[filter] * request->input.scale);
        double at_zero = request->input.zero_point * moments_of(packer.levels, packer.count).sum;
        double bias = request->biases ? request->biases[filter] : 0;
        sum_offsets[filter] = (float)(bias - at_zero * sum_scales[filter]);
    }
    work->sum_scales = sum_scales;
    work->sum_offsets = sum_offsets;
}

int record_filter(struct int8_filter filter, int64_t count, struct filter_record *records, int8_t *stored) {
    int lowest = 0, highest = 0;
    for (int64_t i = 0; i < count; i++) {
        lowest = filter.levels[i] < lowest ? filter.levels[i] : lowest;
        highest = filter.levels[i] > highest ? filter.levels[i] : highest;
    }
    int zero = 0;
    if (highest > INT8_MAX) zero = INT8_MAX - highest;
    if (lowest < INT8_MIN) zero = INT8_MIN - lowest;
    for (int64_t i = 0; i < count; i++) stored[i] = (int8_t)(filter.levels[i] + zero);

    struct filter_record *record = &records[filter.index / FILTERS_IN_RECORD];
    int64_t slot = filter.index % FILTERS_IN_RECORD;
    record->addends[slot] = filter.addend;
    record->weight_offsets[slot] = (int16_t)-zero;
    record->multipliers[slot] = (int16_t)filter.multiplier;
    return zero;
}
