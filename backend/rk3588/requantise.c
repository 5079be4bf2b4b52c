#include "backend/rk3588/requantise.h"

#include <stdlib.h>

bool rk3588_plan_requantisation(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer) {
    return may_derive(context) && requantise_product(context, request, answer, &(double){0});
}

static int32_t sum_of_magnitudes(const int8_t *levels, int64_t count) {
    int32_t sum = 0;
    for (int64_t i = 0; i < count; i++) sum += abs(levels[i]);
    return sum;
}

/* All of a filter's slices share it, so that the host can add them as integers. Sums that fit as they are get
 * a fraction of 1, and stay exact. */
static int16_t short_sum_multiplier(const int8_t *levels, int64_t channels, int64_t slice) {
    int64_t largest_sum = INT16_MAX;
    for (int64_t first = 0; first < channels; first += slice) {
        int64_t magnitudes = sum_of_magnitudes(levels + first, min_i64(slice, channels - first));
        largest_sum = max_i64(largest_sum, LARGEST_INT8_MAGNITUDE * magnitudes);
    }
    return (int16_t)(((int64_t)INT16_MAX << SHORT_SUM_SHIFT) / largest_sum);
}

void rk3588_pack_short_sums(const struct weights *weights, const int8_t *filters, int64_t count,
                            int64_t slice, void *records, float *steps) {
    int64_t channels = weights->padded_channels;
    for (int64_t first = 0; first < count; first += FILTERS_IN_RECORD) {
        struct filter_record record = {0};
        for (int i = 0; i < FILTERS_IN_RECORD; i++) {
            record.multipliers[i] = short_sum_multiplier(filters + (first + i) * channels, channels, slice);
            steps[first + i] = (float)(1 << SHORT_SUM_SHIFT) / (float)record.multipliers[i];
        }
        records = mempcpy(records, &record, sizeof record);
    }
}
