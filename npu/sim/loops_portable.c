/* The inner loops on the compiler's own 16-byte vectors, for any processor. */
#include "base/half.h"
#include "npu/sim/loops.h"

#define LOOPS npu_sim_loops_portable
#define LOOPS_NAME "portable"
/* The 32-bit slots of a vector, and the rows of a tile of sums that should stay in 16 registers. */
enum { SLOTS = 4, DOUBLE_ROWS = 2, PAIR_ROWS = 3 };

typedef int32_t words __attribute__((vector_size(16)));
typedef float floats __attribute__((vector_size(16)));
typedef double doubles __attribute__((vector_size(16)));

static inline words load_i16(const uint8_t *from) {
    int16_t values __attribute__((vector_size(8)));
    memcpy(&values, from, sizeof values);
    return __builtin_convertvector(values, words);
}

static inline words load_u8(const uint8_t *from) {
    return (words){from[0], from[1], from[2], from[3]};
}

static inline words load_i8_pairs(const uint8_t *from) {
    typedef int16_t halves __attribute__((vector_size(16)));
    int8_t values __attribute__((vector_size(8)));
    memcpy(&values, from, sizeof values);
    return (words) __builtin_convertvector(values, halves);
}

static inline floats load_f16(const uint8_t *from) {
    words half = load_i16(from);
    words magnitude = half & 0x7fff;
    words normal = (magnitude << 13) + ((127 - 15) << 23);
    words subnormal = (words)(__builtin_convertvector(magnitude, floats) * 0x1p-24f);
    words small = magnitude < 0x0400;
    words special = magnitude >= 0x7c00;
    return (floats)((subnormal & small) | (normal & ~small) | (special & 0x7f800000) | (half & INT32_MIN));
}

static inline void store_f16(uint8_t *to, floats values) {
    uint16_t halves[SLOTS];
    for (int i = 0; i < SLOTS; i++) halves[i] = f16_from_float(values[i]);
    memcpy(to, halves, sizeof halves);
}

static inline void store_doubles(double *to, floats values) {
    for (int i = 0; i < SLOTS; i++) to[i] = values[i];
}

static inline doubles add_product(doubles sum, doubles weights, double value) {
    return sum + weights * value;
}

/* Both factors came from 8 bits, so their product fits 16. */
static inline words add_pair_products(words sum, words weights, int32_t pair) {
    typedef int16_t halves __attribute__((vector_size(16)));
    typedef uint32_t bits __attribute__((vector_size(16)));
    words products = (words)((halves)weights * (halves)(words){pair, pair, pair, pair});
    return sum + (products >> 16) + ((words)((bits)products << 16) >> 16);
}

static inline void transpose(words square[SLOTS]) {
    words a = square[0];
    words b = square[1];
    words c = square[2];
    words d = square[3];
    square[0] = (words){a[0], b[0], c[0], d[0]};
    square[1] = (words){a[1], b[1], c[1], d[1]};
    square[2] = (words){a[2], b[2], c[2], d[2]};
    square[3] = (words){a[3], b[3], c[3], d[3]};
}

#include "npu/sim/loops_body.h"
