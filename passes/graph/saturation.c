#include "passes/graph/saturation.h"

#include "ir/schedule/filters.h"

/* An int4 input lies from -8 to 7, and so does a weight. */
enum { MOST_NEGATIVE = 8, MOST_POSITIVE = 7 };

/* The magnitudes of some of a filter's weights, added up by sign. */
struct magnitudes {
    int64_t positive, negative;
};

/* Lengths count channel groups. */
struct saturation_proof {
    const struct weights *weights;
    int64_t largest_sum;
    int64_t filter_length;
    int64_t safe_length; /* No weights saturate a slice of this length. */
    int64_t length;      /* The filters so far saturate no slice of this length, or a shorter one. */
    int8_t *levels;
    float *scales;
    struct magnitudes *running; /* Up to the start of each channel group, and the end of the last. */
};

static void add_up_magnitudes(struct saturation_proof *proof) {
    int64_t group = proof->weights->channel_group;
    for (int64_t index = 0; index < proof->filter_length; index++) {
        const int8_t *levels = proof->levels + index * group;
        int positive = 0;
        int all = 0;
        for (int64_t i = 0; i < group; i++) {
            positive += levels[i] > 0 ? levels[i] : 0;
            all += levels[i];
        }
        struct magnitudes before = proof->running[index];
        proof->running[index + 1] =
            (struct magnitudes){before.positive + positive, before.negative + positive - all};
    }
}

/* The worst inputs give every product the same sign, so no sum on the way is larger than theirs. */
static bool can_saturate(const struct saturation_proof *proof, int64_t first, int64_t end) {
    int64_t positive = proof->running[end].positive - proof->running[first].positive;
    int64_t negative = proof->running[end].negative - proof->running[first].negative;
    return MOST_POSITIVE * positive + MOST_NEGATIVE * negative > proof->largest_sum ||
           MOST_NEGATIVE * positive + MOST_POSITIVE * negative > proof->largest_sum + 1;
}

/* Slices start only at multiples of their length. */
static bool holds_slices_of(const struct saturation_proof *proof, int64_t length) {
    for (int64_t first = 0; first < proof->filter_length; first += length)
        if (can_saturate(proof, first, min_i64(first + length, proof->filter_length))) return false;
    return true;
}

static bool prove_filter(void *user, int64_t filter, const float *values) {
    struct saturation_proof *proof = user;
    quantise_filter(proof->weights, filter, values, proof->levels, proof->scales);
    add_up_magnitudes(proof);

    int64_t proved = proof->safe_length;
    while (proved < proof->length && holds_slices_of(proof, proved + 1)) proved++;
    proof->length = proved;
    return proved > proof->safe_length;
}

int64_t longest_unsaturated_slice(const struct weights *weights, ork_type sum_type, bool reads_weights) {
    int64_t group = weights->channel_group;
    struct saturation_proof proof = {.weights = weights,
                                     .largest_sum = type_largest_integer(sum_type),
                                     .filter_length = weights->padded_channels / group,
                                     .length = weights->max_slice / group};
    proof.safe_length = proof.largest_sum / MOST_NEGATIVE / MOST_NEGATIVE / group;
    if (proof.length <= proof.safe_length) return weights->max_slice;
    if (!reads_weights) return proof.safe_length * group;

    struct pool pool = {0};
    proof.levels = POOL_ARRAY(&pool, int8_t, weights->padded_channels);
    proof.scales = POOL_ARRAY(&pool, float, weights_group_count(weights));
    proof.running = POOL_ARRAY(&pool, struct magnitudes, proof.filter_length + 1);
    data_each_filter(weights->data, weights->is_kn, prove_filter, &proof);
    pool_free(&pool);
    return proof.length * group;
}
