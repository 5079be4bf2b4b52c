/* Encodings of one value at a time. */
#include "base/half.h"
#include "base/pool.h"
#include "frontend/weights/encoding.h"

#include <math.h>

/* E5M2 is the top byte of an f16. */
static inline float e5m2_to_float(uint8_t bits) {
    return f16_to_float((uint16_t)(bits << 8));
}

/* E4M3 has no infinities, and one NaN of each sign. Its other bits make an f16 that is 2^8 times too small.
 */
static inline float e4m3_to_float(uint8_t bits) {
    float value = f16_to_float((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7)) * 0x1p8f;
    return (bits & 0x7f) == 0x7f ? NAN : value;
}

#define SCALARS(X) /* name, stored as, conversion, is an integer */ \
    X(F64, double, , false)                                         \
    X(F32, float, , false)                                          \
    X(F16, uint16_t, f16_to_float, false)                           \
    X(BF16, uint16_t, bf16_to_float, false)                         \
    X(F8_E4M3, uint8_t, e4m3_to_float, false)                       \
    X(F8_E5M2, uint8_t, e5m2_to_float, false)                       \
    X(I64, int64_t, , true)                                         \
    X(I32, int32_t, , true)                                         \
    X(I16, int16_t, , true)                                         \
    X(I8, int8_t, , true)                                           \
    X(U64, uint64_t, , true)                                        \
    X(U32, uint32_t, , true)                                        \
    X(U16, uint16_t, , true)                                        \
    X(U8, uint8_t, , true)                                          \
    X(BOOL, uint8_t, (bool), true)

#define SCALAR_FUNCTIONS(name, type, convert, is_integer)                                             \
    static void decode_##name(const uint8_t *restrict bytes, int64_t count, float *restrict values) { \
        for (int64_t i = 0; i < count; i++)                                                           \
            values[i] = (float)convert(LOAD(type, bytes + i * sizeof(type)));                         \
    }                                                                                                 \
    static double widen_##name(const uint8_t *bytes) {                                                \
        return (double)convert(LOAD(type, bytes));                                                    \
    }
SCALARS(SCALAR_FUNCTIONS)

#define SCALAR_ROW(name, type, convert, is_integer) \
    {#name, 1, sizeof(type), is_integer, decode_##name, widen_##name},
static const struct encoding scalars[] = {SCALARS(SCALAR_ROW)};

const struct encoding *scalar_encoding(const char *name) {
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        if (strcmp(scalars[i].name, name) == 0) return &scalars[i];
    return NULL;
}
