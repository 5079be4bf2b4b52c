#include "ir/graph/clipping.h"

#include "base/half.h"

#include <math.h>

/* Separate sums, in a fixed order, let the loop vectorise and still give the same bits everywhere. */
enum { SEPARATE_SUMS = 16 };

/* The last clips a filter at 0.58 of its extreme. A value that stands out further than that matters more to
 * a model than its squared error says. */
enum { SCALES_TRIED = 8 };
static const float scale_step = 0.06f;

/* Magnitudes order as their bits do, and that loop vectorises. */
float largest_magnitude_of(const float *values, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(float_bits(values[i]) & INT32_MAX);
        largest = magnitude > largest ? magnitude : largest;
    }
    return float_from_bits(largest);
}

float extreme_value(const float *values, int64_t count) {
    uint32_t largest = float_bits(largest_magnitude_of(values, count));
    for (int64_t i = 0; i < count; i++)
        if ((float_bits(values[i]) & INT32_MAX) == largest) return values[i];
    return 0;
}

static inline float squared_miss(float unrounded) {
    /* Adding this and taking it away again rounds to the nearest integer. */
    const float rounder = 0x1.8p23f;
    float level = unrounded + rounder - rounder;
    level = level < -8 ? -8 : level;
    level = level > 7 ? 7 : level;
    return (unrounded - level) * (unrounded - level);
}

/* In squared levels. */
static float rounding_error(const float *values, int64_t count, float scale) {
    float inverse = 1 / scale;
    float sums[SEPARATE_SUMS] = {0};
    int64_t done = 0;
    for (; done + SEPARATE_SUMS <= count; done += SEPARATE_SUMS)
        for (int i = 0; i < SEPARATE_SUMS; i++) sums[i] += squared_miss(values[done + i] * inverse);
    float error = 0;
    for (; done < count; done++) error += squared_miss(values[done] * inverse);
    for (int i = 0; i < SEPARATE_SUMS; i++) error += sums[i];
    return error;
}

float clipping_scale(const float *values, int64_t count) {
    float widest = extreme_value(values, count) / -8;
    float best = widest;
    float least_error = INFINITY;
    for (int i = 0; i < SCALES_TRIED; i++) {
        float share = 1 - (float)i * scale_step;
        if (!isnormal(widest * share)) break;
        float error = rounding_error(values, count, widest * share) * share * share;
        if (error < least_error) {
            least_error = error;
            best = widest * share;
        }
    }
    return best;
}
