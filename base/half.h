/* fp16 and bf16 as bit patterns. Narrowing rounds to nearest, ties to even, and overflows to infinity. */
#ifndef ORK_BASE_HALF_H
#define ORK_BASE_HALF_H

#include <stdint.h>
#include <string.h>

#define F16_MAX 65504.0f
/* The least magnitudes that narrow to infinity: half a step past each type's largest value. */
#define F16_OVERFLOW 65520.0f
#define BF16_OVERFLOW 0x1.ffp127f

enum {
    HALF_SIGN = 0x8000,
    HALF_DROPPED_BITS = 16, /* A sign moves this far between 32 bits and 16, and so does all of a bf16. */
    F16_INFINITY = 0x7c00,
    F16_QUIET_NAN = 0x7e00,
    F16_LEAST_NORMAL = 0x0400,
    F16_DROPPED_BITS = 13,              /* Of a float's fraction. */
    F16_BIAS_CHANGE = (127 - 15) << 23, /* What a float's exponent has over an fp16's, in its place. */
    BF16_QUIET_BIT = 0x40,
    FLOAT_INFINITY = 0x7f800000,
    FLOAT_MAGNITUDE = 0x7fffffff,
};

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To nearest. A tie carries only into an odd result. */
static inline uint32_t round_off_bits(uint32_t bits, int count) {
    uint32_t under_half = (1U << (count - 1)) - 1;
    uint32_t is_odd = (bits >> count) & 1;
    return (bits + under_half + is_odd) >> count;
}

static inline float f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & HALF_SIGN) << HALF_DROPPED_BITS;
    uint32_t magnitude = half & ~HALF_SIGN;
    uint32_t widened = magnitude << F16_DROPPED_BITS;
    if (magnitude >= F16_INFINITY) return float_from_bits(sign | FLOAT_INFINITY | widened);
    if (magnitude < F16_LEAST_NORMAL) return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24f));
    return float_from_bits(sign | (widened + F16_BIAS_CHANGE));
}

static inline uint16_t f16_from_float(float value) {
    uint32_t sign = (float_bits(value) >> HALF_DROPPED_BITS) & HALF_SIGN;
    uint32_t magnitude = float_bits(value) & FLOAT_MAGNITUDE;
    if (magnitude > FLOAT_INFINITY) return sign | F16_QUIET_NAN;
    if (magnitude >= float_bits(F16_OVERFLOW)) return sign | F16_INFINITY;
    /* A subnormal: the last bit of 0.5f is worth 2^-24, so the addition does the rounding. */
    if (magnitude < float_bits(0x1p-14f))
        return sign | (float_bits(float_from_bits(magnitude) + 0.5f) - float_bits(0.5f));
    return sign | round_off_bits(magnitude - F16_BIAS_CHANGE, F16_DROPPED_BITS);
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << HALF_DROPPED_BITS);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY) return (bits >> HALF_DROPPED_BITS) | BF16_QUIET_BIT;
    return round_off_bits(bits, HALF_DROPPED_BITS);
}

#endif
