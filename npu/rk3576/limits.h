/* The shapes that boards show to work on the RK3576. The rules refuse any other. */
#ifndef ORK_NPU_RK3576_LIMITS_H
#define ORK_NPU_RK3576_LIMITS_H

#include "npu/rk3576/kinds.h"

enum {
    RK3576_MOST_WIDTH = 8192,
    RK3576_MOST_FILTERS = 8192,
    RK3576_MOST_FILTER_SIDE = 32,
    RK3576_MOST_STRIDE = 7,
    RK3576_MOST_SCALE = 0x7fff, /* Of a converter. */

    RK3576_BANK_ENTRIES = RK3576_BANK_BYTES / RK3576_ENTRY_BYTES,
    RK3576_FEATURE_ENTRIES = RK3576_FEATURE_BANKS * RK3576_BANK_ENTRIES,
    /* Filters of up to this many weights never stall. rk3576_completed_groups judges larger ones. */
    RK3576_SAFE_FILTER_WEIGHTS = 4096,
    RK3576_MOST_DEPTHWISE_WEIGHT_BYTES = RK3576_WEIGHT_BANKS * RK3576_BANK_BYTES,
    RK3576_DEPTHWISE_SURFACE_MULTIPLE = 4, /* Of the output's surface stride. */

    RK3576_MOST_CONV_FILTERS = 2944,
    RK3576_MOST_CONV_WEIGHT_BYTES = 6 << 20,
    RK3576_LEAST_FLOAT_FILTERS = 64,
    RK3576_MOST_W4_CHANNELS = 4096,
    RK3576_MOST_W4_ROWS = 80,
    RK3576_FLOATCONV_CHANNELS = 16,
    RK3576_MOST_FLOATCONV_FILTERS = 32,

    RK3576_LEAST_IMAGE_CHANNELS = 2,
    RK3576_MOST_IMAGE_CHANNELS = 4,
    RK3576_IMAGE_WIDTH_MULTIPLE = 16, /* Of the output. */
    RK3576_MOST_IMAGE_FILTERS = 64,

    /* The forms that write raw sums bypass these. They are the values that boards have run in all of them. */
    RK3576_IDLE_MULTIPLIER = 16,
    RK3576_IDLE_SHIFT = 4,
    RK3576_IDLE_NEGATIVE_SHIFT = 16,

    RK3576_LEAST_POOL_SIDE = 2,
    RK3576_MOST_POOL_SIDE = 16,
};

/* What the input's channels must be a multiple of. */
static inline int64_t rk3576_channel_multiple(enum rk3576_kind kind) {
    if (kind == RK3576_IMAGE) return 1;
    return kind == RK3576_DEPTHWISE || kind == RK3576_FLOATCONV || !rk3576_convolves(kind) ? 16 : 32;
}

/* The same for the output's. */
static inline int64_t rk3576_filter_multiple(enum rk3576_kind kind) {
    return kind == RK3576_CONV || kind == RK3576_IMAGE || kind == RK3576_INT32 || kind == RK3576_W4 ? 32 : 16;
}

/* The filters whose weights lie together, and stream through CBUF together. Not for depthwise. */
static inline int64_t rk3576_filter_group(enum rk3576_kind kind) {
    return rk3576_reads_floats(kind) ? 16 : 32;
}

/* How many of `groups` filter groups complete before one stalls the task. Each starts in a bank where the one
 * before it ended, and must end within the weight banks. */
static inline int64_t rk3576_completed_groups(int64_t groups, int64_t group_bytes, int64_t banks) {
    int64_t done = 0;
    while (done < groups && done * group_bytes % RK3576_BANK_BYTES + group_bytes <= banks * RK3576_BANK_BYTES)
        done++;
    return done;
}

static inline bool rk3576_w4_takes_rows(int64_t rows) {
    return rows == 1 || (rows % 2 == 0 && rows <= RK3576_MOST_W4_ROWS);
}

/* The PPU's room for a line of results halves with each further window that is open down a column. */
static inline int64_t rk3576_most_pool_columns(int64_t height, int64_t stride) {
    return 128 >> ((height + stride - 1) / stride - 1);
}

#endif
