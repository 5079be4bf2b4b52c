/* The activations, in plain multiplications and additions, so that every processor gives the same bits. */
#ifndef ORK_RUNTIME_HOST_VECTOR_MATH_H
#define ORK_RUNTIME_HOST_VECTOR_MATH_H

#include "runtime/host/vector.h"

#include <float.h>

/* Finds the n for which e^x = 2^n * (1 + result). |x| is at most 104. */
INLINE f32x4 split_exponential(f32x4 x, i32x4 *n) {
    const float to_whole = 0x1.8p23f;
    const float log2_e = 0x1.715476p0f;
    const float ln2_high = 0x1.62e4p-1f; /* n * ln2_high is exact. */
    const float ln2_low = 0x1.7f7d1cp-20f;
    f32x4 shifted = x * log2_e + to_whole;
    f32x4 whole = shifted - to_whole;
    *n = (i32x4)((u32x4)shifted - (u32x4)splat(to_whole));
    f32x4 r = (x - whole * ln2_high) - whole * ln2_low;
    f32x4 r2 = r * r;
    /* Fitted to (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2; the result's relative error is 3e-8. */
    f32x4 tail = (0.0416664630f + 0.00836319756f * r) + 0.00139336765f * r2;
    return r + r2 * ((0.5f + 0.166665763f * r) + r2 * tail);
}

INLINE f32x4 power_of_two(i32x4 n) {
    return (f32x4)(((u32x4)n + 127) << 23);
}

INLINE f32x4 vector_exp(f32x4 x) {
    i32x4 n;
    f32x4 fraction = split_exponential(at_most(at_least(x, -104.0f), 89.0f), &n);
    /* In two factors, since 2^n itself may be no float. */
    i32x4 half = n >> 1;
    return (1.0f + fraction) * power_of_two(half) * power_of_two((i32x4)((u32x4)n - (u32x4)half));
}

/* e^x for x <= 0, with 0 in place of results below 2^-126: subnormals would slow what is summed from them. */
INLINE f32x4 vector_decay(f32x4 x) {
    i32x4 n;
    f32x4 fraction = split_exponential(at_least(x, -88.0f), &n);
    return (1.0f + fraction) * power_of_two(n);
}

/* x / (1 + e^-t). Minus infinity is made finite, so that it gives 0 and not NaN. */
INLINE f32x4 times_sigmoid(f32x4 x, f32x4 t) {
    i32x4 n;
    f32x4 fraction = split_exponential(at_most(at_least(-t, -32.0f), 89.0f), &n);
    /* 2^128 comes out as infinity, and the result as 0. */
    return at_least(x, -FLT_MAX) / (1.0f + (1.0f + fraction) * power_of_two(n));
}

INLINE f32x4 vector_gelu_tanh(f32x4 x) {
    const float twice_root_2_over_pi = 1.59576912f;
    return times_sigmoid(x, x * (twice_root_2_over_pi + twice_root_2_over_pi * 0.044715f * (x * x)));
}

INLINE f32x4 vector_tanh(f32x4 x) {
    i32x4 n;
    f32x4 fraction = split_exponential(2.0f * at_most(magnitude(x), 10.0f), &n);
    f32x4 power = power_of_two(n);
    f32x4 excess = power * fraction + (power - 1.0f); /* e^2|x| - 1, without cancellation near 0 */
    return (f32x4)((i32x4)(excess / (excess + 2.0f)) | ((i32x4)x & INT32_MIN));
}

INLINE f32x4 vector_gelu(f32x4 x) {
    /* The normal distribution's tail is e^(-x^2 / 2) times this polynomial, fitted for |x| <= 13 to 2e-7. */
    f32x4 t = 1.0f / (1.0f + 0.3f * magnitude(x));
    f32x4 t2 = t * t;
    f32x4 low = (0.119620056f + 0.120898367f * t) + t2 * (0.0989928686f + 0.131669614f * t);
    f32x4 high = (-0.0596977977f + 0.213043201f * t) + t2 * (-0.161176193f + 0.0366498895f * t);
    f32x4 tail = t * (low + t2 * t2 * high) * vector_decay(-0.5f * x * x);
    return at_least(x, -FLT_MAX) * choose(x < 0.0f, tail, 1.0f - tail);
}

#endif
