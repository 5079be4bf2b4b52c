#include "passes/graph/saturation.h"

#include "ir/schedule/filters.h"

#include <stdlib.h>

enum { LARGEST_INT4_MAGNITUDE = 8 };

struct saturation_proof {
    const struct weights *weights;
    int64_t budget;     /* What the magnitudes of a slice's weights may add up to. */
    int64_t safe_slice; /* Any weights keep to the budget over this many channels. */
    int64_t slice;      /* The filters so far keep to it over this many. */
    int8_t *levels;
    float *scales;
    int64_t *running; /* The magnitudes, added up to the end of each channel group. */
};

/* Shortens the slice until every run of that many channels in this filter is within the budget. */
static bool prove_filter(void *user, int64_t filter, const float *values) {
    struct saturation_proof *proof = user;
    const struct weights *weights = proof->weights;
    int64_t group = weights->channel_group;
    quantise_filter(weights, filter, values, proof->levels, proof->scales);

    for (int64_t end = 1; end <= weights->padded_channels / group; end++) {
        const int8_t *levels = proof->levels + (end - 1) * group;
        int magnitudes = 0;
        for (int64_t i = 0; i < group; i++) magnitudes += abs(levels[i]);
        proof->running[end] = proof->running[end - 1] + magnitudes;

        while (proof->slice > proof->safe_slice) {
            int64_t start = max_i64(0, end - proof->slice / group);
            if (proof->running[end] - proof->running[start] <= proof->budget) break;
            proof->slice -= group;
        }
    }
    return proof->slice > proof->safe_slice;
}

int64_t longest_unsaturated_slice(const struct weights *weights, ork_type sum_type, bool reads_weights) {
    int64_t group = weights->channel_group;
    struct saturation_proof proof = {.weights = weights, .slice = weights->max_slice};
    proof.budget = type_largest_integer(sum_type) / LARGEST_INT4_MAGNITUDE;
    proof.safe_slice = proof.budget / LARGEST_INT4_MAGNITUDE / group * group;
    if (proof.slice <= proof.safe_slice) return proof.slice;
    if (!reads_weights) return proof.safe_slice;

    struct pool pool = {0};
    proof.levels = POOL_ARRAY(&pool, int8_t, weights->padded_channels);
    proof.scales = POOL_ARRAY(&pool, float, weights_group_count(weights));
    proof.running = POOL_ARRAY(&pool, int64_t, weights->padded_channels / group + 1);
    data_each_filter(weights->data, weights->is_kn, prove_filter, &proof);
    pool_free(&pool);
    return proof.slice;
}
