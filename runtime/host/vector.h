/* The 128-bit vectors that the routines are written in. Arithmetic is the compiler's own; the primitives that
 * C lacks come from vector_neon.h or vector_portable.h, which give the same bits but for multiply_add, a
 * rare last bit of fused_multiply_add, and the payload of a NaN. */
#ifndef ORK_RUNTIME_HOST_VECTOR_H
#define ORK_RUNTIME_HOST_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

enum { SLOTS = 4, CACHE_LINE = 64 };

/* An element while a routine works on it: every float type is widened to f32, and every integer to i32. */
typedef union host_slot {
    float real;
    int32_t integer;
} slot;

/* A cast between these keeps the bits. */
typedef float f32x4 __attribute__((vector_size(16)));
typedef int32_t i32x4 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef int16_t i16x8 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef int8_t i8x16 __attribute__((vector_size(16)));
typedef uint8_t u8x16 __attribute__((vector_size(16)));

struct divisor {
    float value, reciprocal;
};

/* Whether any add_watched has overflowed since watch_for_overflow. If so, its result means nothing. Watches
 * do not nest, and a primitive that saturates may raise a false alarm. */
struct overflow_watch {
    i32x4 signs; /* NEON has a flag of its own instead. */
};

INLINE i32x4 load_bits(const void *from) {
    i32x4 value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store_bits(void *to, i32x4 value) {
    memcpy(to, &value, sizeof value);
}

INLINE f32x4 load(const slot *from) {
    f32x4 value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(slot *to, f32x4 value) {
    memcpy(to, &value, sizeof value);
}

INLINE f32x4 splat(float value) {
    return (f32x4){value, value, value, value};
}

INLINE i32x4 splat_integer(int32_t value) {
    return (i32x4){value, value, value, value};
}

/* `mask` is the result of a comparison. */
INLINE i32x4 choose_bits(i32x4 mask, i32x4 yes, i32x4 no) {
    return (mask & yes) | (~mask & no);
}

INLINE f32x4 choose(i32x4 mask, f32x4 yes, f32x4 no) {
    return (f32x4)choose_bits(mask, (i32x4)yes, (i32x4)no);
}

INLINE f32x4 to_float(i32x4 x) {
    return __builtin_convertvector(x, f32x4);
}

#ifdef __aarch64__
#include "runtime/host/vector_neon.h"
#else
#include "runtime/host/vector_portable.h"
#endif

/* The nearest bf16, ties to even, as an f32. */
INLINE f32x4 round_to_bf16(f32x4 x) {
    u32x4 bits = (u32x4)x;
    u32x4 nearest = bits + 0x7fff + ((bits >> 16) & 1);
    u32x4 quiet = bits | 0x400000;
    i32x4 is_nan = (i32x4)magnitude(x) > 0x7f800000;
    return (f32x4)((u32x4)choose_bits(is_nan, (i32x4)quiet, (i32x4)nearest) & 0xffff0000);
}

#endif
