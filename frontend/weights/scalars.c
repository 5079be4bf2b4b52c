/* Encodings of one value at a time. */
#include "base/half.h"
#include "base/pool.h"
#include "frontend/weights/encoding.h"

#define SCALARS(X) /* name, stored as, conversion, is an integer */ \
    X(F64, double, , false)                                         \
    X(F32, float, , false)                                          \
    X(F16, uint16_t, f16_to_float, false)                           \
    X(BF16, uint16_t, bf16_to_float, false)                         \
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
