#include "ir/schedule/filters.h"

#include "base/half.h"
#include "ir/graph/clipping.h"

#include <math.h>
#include <string.h>

/* int8 uses -127..127. int4 has too few levels to waste one, so its extreme value goes to -8, or beyond that
 * if the group is the whole filter and clipping pays. */
static float group_scale(const struct weights *weights, const float *values, int64_t count) {
    float scale;
    if (weights->type == ORK_I8)
        scale = largest_magnitude_of(values, count) / 127;
    else if (count == weights->channels)
        scale = clipping_scale(values, count);
    else
        scale = extreme_value(values, count) / -8;
    return isnormal(scale) ? scale : 0;
}

static void round_to_levels(const float *values, int64_t count, float scale, int32_t highest,
                            int8_t *levels) {
    /* After adding this, a float's low bits are its nearest integer, ties to even. */
    const float rounder = 0x1.8p23f;
    for (int64_t i = 0; i < count; i++) {
        int32_t level = (int32_t)(float_bits(values[i] / scale + rounder) - float_bits(rounder));
        level = level < -highest - 1 ? -highest - 1 : level;
        levels[i] = (int8_t)(level > highest ? highest : level);
    }
}

void quantise_filter(const struct weights *weights, int64_t filter, const float *values, int8_t *levels,
                     float *scales) {
    for (int64_t first = 0; first < weights->channels; first += weights->scale_group) {
        int64_t count = min_i64(weights->scale_group, weights->channels - first);
        float scale = 1;
        if (weights->fixed_scales)
            scale = weights->fixed_scales[filter];
        else if (data_has_levels_of(weights->data, weights->is_kn, weights->type))
            scale = weights->data->row_scales[filter];
        else if (!weights->data->is_integer)
            scale = group_scale(weights, values + first, count);
        *scales++ = scale;

        if (scale == 0)
            memset(levels + first, 0, count);
        else
            round_to_levels(values + first, count, scale, type_largest_integer(weights->type),
                            levels + first);
    }
}
