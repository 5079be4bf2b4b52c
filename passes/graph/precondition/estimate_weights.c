/* The part of the estimate that reads weights. Its sums have a fixed order, so every machine agrees. */
#include "passes/graph/precondition/estimate.h"

#include <math.h>
#include <string.h>

struct weight_scan {
    int64_t channels;
    float *powers; /* Of the inputs, over `mean_power`. */
    double mean_power;
    float (*probes)[PROBE_COUNT];
    struct channel *sums;
    struct product_group *group;
};

/* The probes are rows from all over the matrix. */
void estimate_weight(const struct tensor_data *data, struct channel *channels, int64_t count) {
    int64_t rows = data_count(data) / count;
    struct pool scratch = {0};
    float *values = POOL_ARRAY(&scratch, float, count);
    for (int64_t row = 0; row < rows; row++) {
        data->read(data, row * count, count, values);
        for (int64_t i = 0; i < count; i++) channels[i].power += (double)values[i] * values[i];
    }
    for (int64_t i = 0; i < count; i++) channels[i].power /= (double)rows;
    for (int64_t probe = 0; probe < PROBE_COUNT; probe++) {
        int64_t row = (probe * rows + rows / 2) / PROBE_COUNT;
        data->read(data, row * count, count, values);
        for (int64_t i = 0; i < count; i++) channels[i].probes[probe] = values[i];
    }
    pool_free(&scratch);
}

static double weighted_squares(const float *values, const float *weights, int64_t count) {
    enum { PARTS = 8 }; /* Separate sums, so that the loop vectorises. */
    float parts[PARTS] = {0};
    int64_t k = 0;
    for (; k + PARTS <= count; k += PARTS)
        for (int i = 0; i < PARTS; i++) parts[i] += values[k + i] * values[k + i] * weights[k + i];
    for (; k < count; k++) parts[0] += values[k] * values[k] * weights[k];
    double sum = 0;
    for (int i = 0; i < PARTS; i++) sum += parts[i];
    return sum;
}

static void multiply_probes(const struct weight_scan *scan, const float *values, float *sums) {
    typedef float half_of_probes __attribute__((vector_size(sizeof(float) * PROBE_COUNT / 2)));
    half_of_probes totals[2] = {{0}};
    for (int64_t k = 0; k < scan->channels; k++) {
        half_of_probes probes[2];
        memcpy(probes, scan->probes[k], sizeof probes);
        totals[0] += values[k] * probes[0];
        totals[1] += values[k] * probes[1];
    }
    memcpy(sums, totals, sizeof totals);
}

static bool scan_filter(void *user, int64_t filter, const float *values) {
    const struct weight_scan *scan = user;
    double sum = weighted_squares(values, scan->powers, scan->channels);
    scan->sums[filter].power = sum * scan->mean_power;
    multiply_probes(scan, values, scan->sums[filter].probes);
    if (!scan->group) return true;
    if (!isfinite(sum)) scan->group->is_left_alone = true;
    if (!isnormal(sum)) return true;
    /* Each filter counts relative to its own sum, so that the scale of one does not hide the others. */
    double share = 1 / sum;
    double *powers = scan->group->weight_powers;
    for (int64_t k = 0; k < scan->channels; k++) powers[k] += share * (values[k] * values[k]);
    return true;
}

struct estimate estimate_sums(struct pool *pool, const struct node *product, struct estimate left,
                              struct product_group *group) {
    const struct tensor_data *data = product->operands[PRODUCT_RIGHT]->weight.data;
    bool is_kn = product->product.right_is_kn;
    int64_t channels = data->shape[!is_kn];
    struct pool scratch = {0};
    struct weight_scan scan = {.channels = channels,
                               .powers = POOL_ARRAY(&scratch, float, channels),
                               .probes = pool_array(&scratch, channels, sizeof *scan.probes),
                               .sums = POOL_ARRAY(pool, struct channel, data->shape[is_kn]),
                               .group = group};
    for (int64_t k = 0; k < channels; k++) scan.mean_power += channel_of(left, k).power / (double)channels;
    for (int64_t k = 0; k < channels; k++) {
        struct channel input = channel_of(left, k);
        scan.powers[k] = scan.mean_power > 0 ? (float)(input.power / scan.mean_power) : 1;
        memcpy(scan.probes[k], input.probes, sizeof input.probes);
    }
    data_each_filter(data, is_kn, scan_filter, &scan);
    pool_free(&scratch);
    return (struct estimate){data->shape[is_kn], scan.sums};
}
