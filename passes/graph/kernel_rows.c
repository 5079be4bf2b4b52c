#include "passes/graph/kernel_rows.h"

#include "base/half.h"

#include <math.h>

enum { KERNELS_AT_ONCE = 64 };

void read_kernels(const struct weights *weights, int64_t first, int64_t count, float *values) {
    const struct tensor_data *data = weights->data;
    if (!weights->is_kn) {
        data->read(data, first * weights->channels, count * weights->channels, values);
        return;
    }
    for (int64_t start = 0; start < count; start += KERNELS_AT_ONCE) {
        int64_t width = min_i64(KERNELS_AT_ONCE, count - start);
        for (int64_t channel = 0; channel < weights->channels; channel++) {
            float line[KERNELS_AT_ONCE];
            data->read(data, channel * weights->kernels + first + start, width, line);
            for (int64_t i = 0; i < width; i++) values[(start + i) * weights->channels + channel] = line[i];
        }
    }
}

/* The first value of the largest magnitude. Magnitudes order as their bits do, and that loop vectorises. */
static float extreme_value(const float *values, int64_t count, bool with_sign) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(float_bits(values[i]) & INT32_MAX);
        largest = magnitude > largest ? magnitude : largest;
    }
    for (int64_t i = 0; with_sign && i < count; i++)
        if ((float_bits(values[i]) & INT32_MAX) == (uint32_t)largest) return values[i];
    return float_from_bits(largest);
}

/* int8 uses -127..127. int4 has too few levels to waste one, so its extreme value goes to -8. */
static float group_scale(enum rk3588_precision precision, const float *values, int64_t count) {
    float extreme = extreme_value(values, count, precision == RK3588_INT4);
    float scale = precision == RK3588_INT4 ? extreme / -8 : extreme / 127;
    return isnormal(scale) ? scale : 0;
}

static void round_to_levels(const float *values, int64_t count, float scale, int32_t highest,
                            int8_t *levels) {
    /* After adding this, a float's low bits are its nearest integer, ties to even. */
    const float rounder = 0x1.8p23f;
    for (int64_t i = 0; i < count; i++) {
        int32_t level = (int32_t)(float_bits(values[i] / scale + rounder) - float_bits(rounder));
        levels[i] = (int8_t)(level > highest ? highest : level);
    }
}

void quantise_kernel(const struct weights *weights, int64_t kernel, const float *values, int8_t *levels,
                     float *scales) {
    for (int64_t first = 0; first < weights->channels; first += weights->scale_group, scales++) {
        int64_t count = min_i64(weights->scale_group, weights->channels - first);
        if (weights->fixed_scales)
            *scales = weights->fixed_scales[kernel];
        else
            *scales = weights->data->is_integer ? 1 : group_scale(weights->precision, values + first, count);
        if (*scales == 0)
            memset(levels + first, 0, count);
        else
            round_to_levels(values + first, count, *scales, weights->precision == RK3588_INT4 ? 7 : 127,
                            levels + first);
    }
}

bool each_kernel(const struct weights *weights,
                 bool (*visit)(void *user, int64_t kernel, const float *values), void *user) {
    struct pool pool = {0};
    float *values = POOL_ARRAY(&pool, float, min_i64(KERNELS_AT_ONCE, weights->kernels) * weights->channels);
    bool going = true;
    for (int64_t kernel = 0; going && kernel < weights->kernels; kernel++) {
        if (kernel % KERNELS_AT_ONCE == 0)
            read_kernels(weights, kernel, min_i64(KERNELS_AT_ONCE, weights->kernels - kernel), values);
        going = visit(user, kernel, values + kernel % KERNELS_AT_ONCE * weights->channels);
    }
    pool_free(&pool);
    return going;
}

float *read_floats(struct pool *pool, const struct tensor_data *data) {
    float *values = POOL_ARRAY(pool, float, data_count(data));
    data->read(data, 0, data_count(data), values);
    return values;
}
