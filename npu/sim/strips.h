/* The pieces in which a simulated core works, and the integer arithmetic of the DPU. */
#ifndef ORK_NPU_SIM_STRIPS_H
#define ORK_NPU_SIM_STRIPS_H

#include "npu/sim/loops.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* Pixels that go through the pipeline together: a strip of them is 16 KiB, and fits a level-1 cache. */
    SIM_CHUNK = 256,
    SIM_BLOCK_VALUES = SIM_CHUNK * SIM_STRIP,
    /* For a chunk's widened feature. It holds the deepest row, and fits a level-2 cache. */
    SIM_ROW_BYTES = 640 << 10,
    /* Steps of weights that are packed at once: 16 KiB of doubles, which stay in a level-1 cache. */
    SIM_PANEL_STEPS = 128,
};

/* A strip of channels for a chunk of pixels, as [pixel][SIM_STRIP]. */
union sim_block {
    float real[SIM_BLOCK_VALUES];
    int32_t whole[SIM_BLOCK_VALUES];
};

/* From one widened row to the next. An odd number of cache lines keeps the rows of a tile out of each other's
 * cache sets. */
static inline int64_t sim_row_pitch(int64_t bytes) {
    return roundup(bytes, SIM_CACHE_LINE) | SIM_CACHE_LINE;
}

/* How many such rows make a chunk. */
static inline int64_t sim_chunk_rows(int64_t pitch) {
    enum { TILE_ROWS = 8 }; /* The tallest tile of any build of the loops, so that few rows are left over. */
    int64_t rows = MIN(SIM_CHUNK, SIM_ROW_BYTES / pitch);
    return rows > TILE_ROWS ? rows - rows % TILE_ROWS : rows;
}

/* Of a widened row of int8. */
static inline int32_t sim_sum_row(const uint8_t *row, int64_t bytes) {
    int32_t sum = 0;
    for (int64_t at = 0; at < bytes; at += sizeof(int16_t)) {
        int16_t value;
        memcpy(&value, row + at, sizeof value);
        sum += value;
    }
    return sum;
}

/* Of a widened row of floats; `end` if there is none. */
static inline int64_t sim_first_not_finite(const double *row, int64_t first, int64_t end) {
    while (first < end && isfinite(row[first])) first++;
    return first;
}

static inline int32_t sim_saturate(int64_t value, int32_t least, int32_t most) {
    return (int32_t)MAX(least, MIN(value, most));
}

static inline int32_t sim_saturate32(int64_t value) {
    return sim_saturate(value, INT32_MIN, INT32_MAX);
}

/* Rounds to nearest; ties go to even, or away from zero. `value` must lie within 2^62. */
static inline int64_t sim_shift(int64_t value, int shift, bool ties_away) {
    if (shift == 0) return value;
    if (shift > 62) return 0;
    int64_t up_on_a_tie = ties_away ? value >= 0 : (value >> shift) & 1;
    return (value + (INT64_C(1) << (shift - 1)) - 1 + up_on_a_tie) >> shift;
}

/* Every channel becomes (x * factor + term) >> shift. */
static inline struct sim_rescaling sim_rescaling(int64_t factor, int64_t term, int shift, bool ties_away) {
    struct sim_rescaling rescaling = {.shift = shift, .negative_shift = shift, .ties_away = ties_away};
    for (int i = 0; i < SIM_STRIP; i++) {
        rescaling.factors[i] = (double)factor;
        rescaling.terms[i] = (double)term;
    }
    return rescaling;
}

#endif
