/* What loops.h declares, built on a few primitives. The including file defines the vector types `words`
 * (SLOTS of int32), `floats` and `doubles`, the tile heights, LOOPS and LOOPS_NAME, and the functions
 * load_f16, load_i16, load_u8, load_i8_pairs, store_f16, store_doubles, add_product, add_pair_products and
 * transpose. */
#include "base/numbers.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define ROLLED \
    _Pragma("GCC unroll 1") /* A loop that is unrolled first is vectorised across the wrong axis. */

typedef uint32_t unsigned_words __attribute__((vector_size(sizeof(words))));
typedef int16_t shorts __attribute__((vector_size(sizeof(words))));

enum {
    DOUBLE_SLOTS = SLOTS / 2,
    WORD_VECTORS = SIM_STRIP / SLOTS,
    DOUBLE_VECTORS = SIM_STRIP / DOUBLE_SLOTS
};

INLINE words load_words(const void *from) {
    words value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE doubles load_doubles(const double *from) {
    doubles value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* Each byte goes to both halves of a word, from where a shift up and a shift down pick one nibble each. */
INLINE words load_i4_pairs(const uint8_t *from) {
    unsigned_words bytes = (unsigned_words)load_u8(from);
    return (words)((shorts)(bytes << 12 | bytes << 24) >> 12);
}

/* SLOTS steps, from step `first` of a channel group on: pairs of int16, or the bits of floats. */
INLINE words load_steps(enum sim_element type, const uint8_t *group, size_t first) {
    enum { TF32_BITS = ~0x1fff };
    switch (type) {
    case SIM_INT4: return load_i4_pairs(group + first);
    case SIM_INT8: return load_i8_pairs(group + 2 * first);
    case SIM_INT16: return (words) __builtin_convertvector(load_i16(group + 2 * first), floats);
    case SIM_FP16: return (words)load_f16(group + 2 * first);
    case SIM_BF16: return (words)((unsigned_words)load_i16(group + 2 * first) << 16);
    default: return load_words(group + 4 * first) & TF32_BITS;
    }
}

INLINE void store_steps(enum sim_element type, void *to, size_t index, words steps) {
    if (sim_multiplies_pairs(type))
        memcpy((int32_t *)to + index, &steps, sizeof steps);
    else
        store_doubles((double *)to + index, (floats)steps);
}

INLINE size_t group_steps(enum sim_element type) {
    return sim_multiplies_pairs(type) || type == SIM_TF32 ? 16 : 32;
}

INLINE size_t group_bytes(enum sim_element type) {
    if (type == SIM_INT4) return 16;
    return type == SIM_INT8 ? 32 : 64;
}

INLINE void widen_as(enum sim_element type, const uint8_t *from, size_t groups, void *steps) {
    for (size_t group = 0; group < groups; group++)
        for (size_t first = 0; first < group_steps(type); first += SLOTS)
            store_steps(type, steps, group * group_steps(type) + first,
                        load_steps(type, from + group * group_bytes(type), first));
}

INLINE void pack_square(enum sim_element type, const uint8_t *filters, size_t first, void *panel,
                        size_t index) {
    words square[SLOTS];
    UNROLL for (size_t i = 0; i < SLOTS; i++) square[i] =
        load_steps(type, filters + i * group_bytes(type), first);
    transpose(square);
    UNROLL for (size_t i = 0; i < SLOTS; i++) store_steps(type, panel, index + i * SIM_STRIP, square[i]);
}

INLINE void pack_as(enum sim_element type, const uint8_t *slabs, size_t stride, size_t count, void *panel) {
    /* Slabs lie too far apart for the processor's own prefetcher; a few ahead cover memory's latency. */
    enum { SLABS_AHEAD = 4 };
    for (size_t slab = 0; slab < count; slab++, slabs += stride) {
        for (size_t byte = 0; byte < SIM_STRIP * group_bytes(type); byte += SIM_CACHE_LINE)
            __builtin_prefetch(slabs + SLABS_AHEAD * stride + byte);
        for (size_t first = 0; first < group_steps(type); first += SLOTS)
            for (size_t filter = 0; filter < SIM_STRIP; filter += SLOTS)
                pack_square(type, slabs + filter * group_bytes(type), first, panel,
                            (slab * group_steps(type) + first) * SIM_STRIP + filter);
    }
}

/* A copy of the loop for each type. */
#define FOR_TYPE(type, function, ...)                        \
    switch (type) {                                          \
    case SIM_INT4: function(SIM_INT4, __VA_ARGS__); break;   \
    case SIM_INT8: function(SIM_INT8, __VA_ARGS__); break;   \
    case SIM_INT16: function(SIM_INT16, __VA_ARGS__); break; \
    case SIM_FP16: function(SIM_FP16, __VA_ARGS__); break;   \
    case SIM_BF16: function(SIM_BF16, __VA_ARGS__); break;   \
    default: function(SIM_TF32, __VA_ARGS__); break;         \
    }

static void widen(enum sim_element type, const uint8_t *from, size_t groups, void *steps) {
    FOR_TYPE(type, widen_as, from, groups, steps)
}

static void pack(enum sim_element type, const uint8_t *slabs, size_t stride, size_t count, void *panel) {
    FOR_TYPE(type, pack_as, slabs, stride, count, panel);
}

/* A word holds eight steps of one filter. A shift up and a shift down pick each, with its sign. */
INLINE void pack_nibbles(const uint8_t *filters, double *panel) {
    int32_t gathered[SLOTS];
    UNROLL for (size_t i = 0; i < SLOTS; i++)
        memcpy(&gathered[i], filters + i * group_bytes(SIM_INT4), sizeof *gathered);
    unsigned_words bits = (unsigned_words)load_words(gathered);
    UNROLL for (int step = 0; step < 8; step++) store_doubles(
        panel + step * SIM_STRIP, __builtin_convertvector((words)(bits << (28 - 4 * step)) >> 28, floats));
}

static void pack_int4_as_doubles(const uint8_t *slabs, size_t count, double *panel) {
    const size_t bytes = group_bytes(SIM_INT4);
    for (size_t slab = 0; slab < count; slab++, slabs += SIM_STRIP * bytes)
        for (size_t byte = 0; byte < bytes; byte += sizeof(int32_t), panel += 8 * SIM_STRIP)
            for (size_t filter = 0; filter < SIM_STRIP; filter += SLOTS)
                pack_nibbles(slabs + filter * bytes + byte, panel + filter);
}

INLINE void add_to_floats(float *sums, doubles terms) {
    typedef float narrow_floats __attribute__((vector_size(sizeof(doubles) / 2)));
    narrow_floats total;
    memcpy(&total, sums, sizeof total);
    total += __builtin_convertvector(terms, narrow_floats);
    memcpy(sums, &total, sizeof total);
}

INLINE void add_to_doubles(double *sums, doubles terms) {
    doubles total = load_doubles(sums) + terms;
    memcpy(sums, &total, sizeof total);
}

INLINE void add_to_words(int32_t *sums, words terms) {
    words total = load_words(sums) + terms;
    memcpy(sums, &total, sizeof total);
}

/* Defines NAME over a tile of sums that stays in registers: HEIGHT rows, then 4, 2 and 1 for what is left. */
// clang-format off
#define DEFINE_MULTIPLY(NAME, SCALAR, SUM, VECTOR, VECTORS, HEIGHT, LOAD, ADD, ADD_TO_SUMS)               \
    typedef SCALAR NAME##_scalar;                                                                         \
    typedef SUM NAME##_sum;                                                                               \
    INLINE size_t NAME##_tiles(size_t height, size_t row, const NAME##_scalar *rows, size_t pitch,        \
                               size_t count, const NAME##_scalar *panel, size_t steps, NAME##_sum *sums) { \
        const size_t slots = SIM_STRIP / (VECTORS);                                                       \
        for (; row + height <= count; row += height) {                                                    \
            VECTOR tile[HEIGHT][VECTORS];                                                                 \
            UNROLL for (size_t r = 0; r < height; r++)                                                    \
                UNROLL for (size_t v = 0; v < (VECTORS); v++)                                             \
                    tile[r][v] = (VECTOR){0};                                                             \
            for (size_t step = 0; step < steps; step++)                                                   \
                UNROLL for (size_t r = 0; r < height; r++)                                                \
                    UNROLL for (size_t v = 0; v < (VECTORS); v++)                                         \
                        tile[r][v] = ADD(tile[r][v], LOAD(panel + step * SIM_STRIP + v * slots),          \
                                         rows[(row + r) * pitch + step]);                                 \
            UNROLL for (size_t r = 0; r < height; r++)                                                    \
                UNROLL for (size_t v = 0; v < (VECTORS); v++)                                             \
                    ADD_TO_SUMS(sums + (row + r) * SIM_STRIP + v * slots, tile[r][v]);                    \
        }                                                                                                 \
        return row;                                                                                       \
    }                                                                                                     \
    static void NAME(const NAME##_scalar *rows, size_t pitch, size_t count, const NAME##_scalar *panel,   \
                     size_t steps, NAME##_sum *sums) {                                                    \
        size_t row = NAME##_tiles(HEIGHT, 0, rows, pitch, count, panel, steps, sums);                     \
        if ((HEIGHT) > 4) row = NAME##_tiles(4, row, rows, pitch, count, panel, steps, sums);             \
        if ((HEIGHT) > 2) row = NAME##_tiles(2, row, rows, pitch, count, panel, steps, sums);             \
        NAME##_tiles(1, row, rows, pitch, count, panel, steps, sums);                                     \
    }

DEFINE_MULTIPLY(multiply_floats, double, float, doubles, DOUBLE_VECTORS, DOUBLE_ROWS, load_doubles,
                add_product, add_to_floats)
DEFINE_MULTIPLY(multiply_doubles, double, double, doubles, DOUBLE_VECTORS, DOUBLE_ROWS, load_doubles,
                add_product, add_to_doubles)
DEFINE_MULTIPLY(multiply_pairs, int32_t, int32_t, words, WORD_VECTORS, PAIR_ROWS, load_words,
                add_pair_products, add_to_words)

static void from_f16(const void *from, size_t count, float *to) {
    for (size_t i = 0; i < count; i += SLOTS) {
        floats values = load_f16((const uint8_t *)from + 2 * i);
        memcpy(to + i, &values, sizeof values);
    }
}
// clang-format on

static void to_f16(const float *from, size_t count, void *to) {
    for (size_t i = 0; i < count; i += SLOTS) store_f16((uint8_t *)to + 2 * i, (floats)load_words(from + i));
}

/* The compiler vectorises the three loops below by itself. */
static void add_float_tap(const float *restrict inputs, size_t pixels, const float *restrict weights,
                          float *restrict sums) {
    for (size_t pixel = 0; pixel < pixels; pixel++, inputs += SIM_STRIP, sums += SIM_STRIP)
        ROLLED for (int i = 0; i < SIM_STRIP; i++) sums[i] += inputs[i] * weights[i];
}

static void add_whole_tap(const int32_t *restrict inputs, size_t pixels, const float *restrict weights,
                          double *restrict sums) {
    double wide[SIM_STRIP];
    for (int i = 0; i < SIM_STRIP; i++) wide[i] = weights[i];
    for (size_t pixel = 0; pixel < pixels; pixel++, inputs += SIM_STRIP, sums += SIM_STRIP)
        ROLLED for (int i = 0; i < SIM_STRIP; i++) sums[i] += inputs[i] * wide[i];
}

static void rescale(const struct sim_rescaling *restrict rescaling, int32_t *restrict values, size_t pixels) {
    enum { MOST_SHIFT = 63 };        /* It leaves nothing of any value. */
    const double rounder = 0x1.8p52; /* A sum with this has no bits left for a fraction. */
    const double scale = ldexp(1, -(int)min_i64(rescaling->shift, MOST_SHIFT));
    const double negative_scale = ldexp(1, -(int)min_i64(rescaling->negative_shift, MOST_SHIFT));
    /* Less than half a unit moves no result but a tie. */
    const double nudge = rescaling->ties_away ? 0.25 : 0;
    const double offset = rescaling->offset;
    for (size_t pixel = 0; pixel < pixels; pixel++, values += SIM_STRIP) {
        ROLLED for (int i = 0; i < SIM_STRIP; i++) {
            double value = values[i] * rescaling->factors[i] + rescaling->terms[i];
            value = value < 0 ? (value - nudge) * negative_scale : (value + nudge) * scale;
            value = value + rounder - rounder + offset;
            value = value < INT32_MIN ? INT32_MIN : value;
            values[i] = (int32_t)(value > INT32_MAX ? INT32_MAX : value);
        }
    }
}

const struct sim_loops LOOPS = {
    .name = LOOPS_NAME,
    .widen = widen,
    .pack = pack,
    .pack_int4_as_doubles = pack_int4_as_doubles,
    .multiply_floats = multiply_floats,
    .multiply_doubles = multiply_doubles,
    .multiply_pairs = multiply_pairs,
    .add_float_tap = add_float_tap,
    .add_whole_tap = add_whole_tap,
    .rescale = rescale,
    .from_f16 = from_f16,
    .to_f16 = to_f16,
};
