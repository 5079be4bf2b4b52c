/* GGUF's quantised blocks. Each struct is a block as it lies in the file, and holds only bytes, so that it
 * needs no alignment. The order of the multiplications is part of the format: it fixes the last bit. */
#include "base/half.h"
#include "base/pool.h"
#include "frontend/weights/encoding.h"

typedef uint8_t half[2];

static inline float widen(const half bytes) {
    return f16_to_float(LOAD(uint16_t, bytes));
}

/* Splits each of `run` bytes into fields of `bits`, and puts field f of byte i at levels[f * run + i]. */
static inline void spread(const uint8_t *bytes, int run, int bits, int shift, uint8_t *levels) {
    int mask = (1 << bits) - 1;
    for (int field = 0; field < 8 / bits; field++)
        for (int i = 0; i < run; i++)
            levels[field * run + i] |= ((bytes[i] >> (field * bits)) & mask) << shift;
}

/* The same for 256 levels, which are stored as several runs. */
static inline void spread_all(const uint8_t *bytes, int run, int bits, int shift, uint8_t *levels) {
    for (int first = 0; first < 256; first += run * 8 / bits)
        spread(bytes + first * bits / 8, run, bits, shift, levels + first);
}

static inline void centred(const uint8_t *levels, int count, int zero, float scale, float *values) {
    for (int i = 0; i < count; i++) values[i] = scale * (float)(levels[i] - zero);
}

static inline void shifted(const uint8_t *levels, int count, float scale, float offset, float *values) {
    for (int i = 0; i < count; i++) values[i] = scale * (float)levels[i] + offset;
}

/* Blocks of 32. `fifth` is NULL, or has a further bit for each level. */
static inline void levels_of_32(const uint8_t *nibbles, const uint8_t *fifth, uint8_t levels[32]) {
    for (int i = 0; i < 32; i++) levels[i] = fifth ? ((fifth[i / 8] >> (i % 8)) & 1) << 4 : 0;
    spread(nibbles, 16, 4, 0, levels);
}

struct Q8_0 {
    half scale;
    int8_t levels[32];
};

static inline void unpack_Q8_0(const struct Q8_0 *block, float *values) {
    float scale = widen(block->scale);
    for (int i = 0; i < 32; i++) values[i] = scale * (float)block->levels[i];
}

struct Q4_0 {
    half scale;
    uint8_t nibbles[16];
};

static inline void unpack_Q4_0(const struct Q4_0 *block, float *values) {
    uint8_t levels[32];
    levels_of_32(block->nibbles, NULL, levels);
    centred(levels, 32, 8, widen(block->scale), values);
}

struct Q4_1 {
    half scale, offset;
    uint8_t nibbles[16];
};

static inline void unpack_Q4_1(const struct Q4_1 *block, float *values) {
    uint8_t levels[32];
    levels_of_32(block->nibbles, NULL, levels);
    shifted(levels, 32, widen(block->scale), widen(block->offset), values);
}

struct Q5_0 {
    half scale;
    uint8_t fifth[4], nibbles[16];
};

static inline void unpack_Q5_0(const struct Q5_0 *block, float *values) {
    uint8_t levels[32];
    levels_of_32(block->nibbles, block->fifth, levels);
    centred(levels, 32, 16, widen(block->scale), values);
}

struct Q5_1 {
    half scale, offset;
    uint8_t fifth[4], nibbles[16];
};

static inline void unpack_Q5_1(const struct Q5_1 *block, float *values) {
    uint8_t levels[32];
    levels_of_32(block->nibbles, block->fifth, levels);
    shifted(levels, 32, widen(block->scale), widen(block->offset), values);
}

/* Blocks of 256, in groups of 16 or 32 whose own scales are quantised. */

struct Q2_K {
    uint8_t groups[16], pairs[64];
    half scale, min_scale;
};

static inline void unpack_Q2_K(const struct Q2_K *block, float *values) {
    uint8_t levels[256] = {0};
    spread_all(block->pairs, 32, 2, 0, levels);
    for (int g = 0; g < 16; g++)
        shifted(levels + 16 * g, 16, widen(block->scale) * (float)(block->groups[g] & 15),
                -(widen(block->min_scale) * (float)(block->groups[g] >> 4)), values + 16 * g);
}

struct Q3_K {
    uint8_t third[32], pairs[64], group_nibbles[8], group_pairs[4];
    half scale;
};

static inline void unpack_Q3_K(const struct Q3_K *block, float *values) {
    uint8_t levels[256] = {0};
    uint8_t groups[16] = {0};
    spread_all(block->pairs, 32, 2, 0, levels);
    spread_all(block->third, 32, 1, 2, levels);
    spread(block->group_nibbles, 8, 4, 0, groups);
    spread(block->group_pairs, 4, 2, 4, groups);
    for (int g = 0; g < 16; g++)
        centred(levels + 16 * g, 16, 4, widen(block->scale) * (float)(groups[g] - 32), values + 16 * g);
}

/* Six bits for the scale and six for the minimum of each of eight groups. The first four groups have the low
 * bits of a byte each; the last four have a nibble of `rest` and the two bits left over in that byte. */
struct six_bit_groups {
    half scale, min_scale;
    uint8_t scales[4], mins[4], rest[4];
};

static inline void apply_groups(const struct six_bit_groups *groups, const uint8_t *levels, float *values) {
    for (int g = 0; g < 8; g++) {
        int scale = groups->scales[g % 4];
        int min = groups->mins[g % 4];
        int rest = groups->rest[g % 4];
        if (g < 4) {
            scale &= 63;
            min &= 63;
        } else {
            scale = ((scale >> 6) << 4) | (rest & 15);
            min = ((min >> 6) << 4) | (rest >> 4);
        }
        shifted(levels + 32 * g, 32, widen(groups->scale) * (float)scale,
                -(widen(groups->min_scale) * (float)min), values + 32 * g);
    }
}

struct Q4_K {
    struct six_bit_groups groups;
    uint8_t nibbles[128];
};

static inline void unpack_Q4_K(const struct Q4_K *block, float *values) {
    uint8_t levels[256] = {0};
    spread_all(block->nibbles, 32, 4, 0, levels);
    apply_groups(&block->groups, levels, values);
}

struct Q5_K {
    struct six_bit_groups groups;
    uint8_t fifth[32], nibbles[128];
};

static inline void unpack_Q5_K(const struct Q5_K *block, float *values) {
    uint8_t levels[256] = {0};
    spread_all(block->nibbles, 32, 4, 0, levels);
    spread_all(block->fifth, 32, 1, 4, levels);
    apply_groups(&block->groups, levels, values);
}

struct Q6_K {
    uint8_t nibbles[128], pairs[64];
    int8_t groups[16];
    half scale;
};

static inline void unpack_Q6_K(const struct Q6_K *block, float *values) {
    uint8_t levels[256] = {0};
    spread_all(block->nibbles, 64, 4, 0, levels);
    spread_all(block->pairs, 32, 2, 4, levels);
    for (int g = 0; g < 16; g++)
        centred(levels + 16 * g, 16, 32, widen(block->scale) * (float)block->groups[g], values + 16 * g);
}

/* The IQ4 types space their sixteen levels unevenly. */
static inline void uneven(const uint8_t *nibbles, float scale, float *values) {
    static const float steps[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    uint8_t levels[32];
    levels_of_32(nibbles, NULL, levels);
    for (int i = 0; i < 32; i++) values[i] = scale * steps[levels[i]];
}

struct IQ4_NL {
    half scale;
    uint8_t nibbles[16];
};

static inline void unpack_IQ4_NL(const struct IQ4_NL *block, float *values) {
    uneven(block->nibbles, widen(block->scale), values);
}

struct IQ4_XS {
    half scale;
    uint8_t group_pairs[2], group_nibbles[4], nibbles[128];
};

static inline void unpack_IQ4_XS(const struct IQ4_XS *block, float *values) {
    for (int g = 0; g < 8; g++) {
        int low = (block->group_nibbles[g / 2] >> (g % 2 * 4)) & 15;
        int high = (block->group_pairs[g / 4] >> (g % 4 * 2)) & 3;
        uneven(block->nibbles + 16 * g, widen(block->scale) * (float)((high << 4 | low) - 32),
               values + 32 * g);
    }
}

#define BLOCKS(X) /* name, values */ \
    X(Q8_0, 32)                      \
    X(Q4_0, 32)                      \
    X(Q4_1, 32)                      \
    X(Q5_0, 32)                      \
    X(Q5_1, 32)                      \
    X(IQ4_NL, 32)                    \
    X(Q2_K, 256)                     \
    X(Q3_K, 256)                     \
    X(Q4_K, 256)                     \
    X(Q5_K, 256)                     \
    X(Q6_K, 256)                     \
    X(IQ4_XS, 256)

#define BLOCK_DECODER(name, size)                                                                      \
    static void decode_##name(const uint8_t *restrict bytes, int64_t blocks, float *restrict values) { \
        for (int64_t i = 0; i < blocks; i++)                                                           \
            unpack_##name((const struct name *)bytes + i, values + i * (size));                        \
    }
BLOCKS(BLOCK_DECODER)

#define BLOCK_ROW(name, size) {#name, size, sizeof(struct name), false, decode_##name, NULL},
static const struct encoding encodings[] = {BLOCKS(BLOCK_ROW)};

const struct encoding *block_encoding(const char *name) {
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        if (strcmp(encodings[i].name, name) == 0) return &encodings[i];
    return NULL;
}
