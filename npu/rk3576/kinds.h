/* The RK3576's kinds of task, and the sizes of its memories and records. These terms are all that the encoder
 * and the simulator have in common. */
#ifndef ORK_NPU_RK3576_KINDS_H
#define ORK_NPU_RK3576_KINDS_H

#include <stdbool.h>
#include <stdint.h>

enum rk3576_kind {
    RK3576_CONV,      /* Requantises the sums of an int8 window or product. */
    RK3576_DEPTHWISE, /* int8 to int8. */
    RK3576_IMAGE,     /* As conv, of packed pixels. */
    RK3576_INT32,     /* An int8 product's raw sums. */
    RK3576_FLOATCONV, /* The fp32 sums of a window over 16 channels of fp16. */
    RK3576_FLOAT,     /* An fp16 or bf16 product of rows, to fp32 rows. */
    RK3576_W4,        /* An fp16 cube times int4 weights, to an fp32 cube. */
    RK3576_COPY,      /* int8, rescaled by the DPU alone. */
    RK3576_LOAD,      /* Fills the table. */
    RK3576_MAX_POOL,
    RK3576_AVG_POOL,
    RK3576_KIND_COUNT
};

/* The addresses that a task may hold. */
enum rk3576_stream {
    RK3576_STREAM_INPUT,
    RK3576_STREAM_WEIGHTS,
    RK3576_STREAM_RECORDS, /* For each 8 channels: addends, weight offsets (not depthwise) and multipliers. */
    RK3576_STREAM_SHIFTS,  /* A shift for products from 0 up, one for negative ones, and zeros. */
    RK3576_STREAM_UNUSED,  /* The DPU alone fetches a cube of the output's size here, and ignores it. */
    RK3576_STREAM_OUTPUT,
    RK3576_STREAM_COUNT
};

enum {
    RK3576_CBUF_WINDOWS = 2,
    RK3576_BANK_BYTES = 65536,
    RK3576_FEATURE_BANKS = 4,
    RK3576_WEIGHT_BANKS = 3,
    RK3576_CBUF_WINDOW_BANKS = RK3576_FEATURE_BANKS + RK3576_WEIGHT_BANKS,
    RK3576_ENTRY_BYTES = 64,

    RK3576_CHANNELS_IN_RECORD = 8,
    RK3576_RECORD_BYTES = 64,
    RK3576_DEPTHWISE_RECORD_BYTES = 48,
    RK3576_SHIFT_BYTES = 64,
    /* The programs that show float and w4 keep this much mapped after the records. */
    RK3576_BYTES_AFTER_FLOAT_RECORDS = 256 << 10,
};

struct rk3576_cube {
    int64_t width, height, channels;
};

/* A window along one axis. `pad_after` counts only the places that some tap reaches. */
struct rk3576_axis {
    int64_t size, stride, pad_before, pad_after;
};

static inline bool rk3576_convolves(enum rk3576_kind kind) {
    return kind < RK3576_COPY;
}

static inline bool rk3576_pools(enum rk3576_kind kind) {
    return kind == RK3576_MAX_POOL || kind == RK3576_AVG_POOL;
}

static inline bool rk3576_is_float_product(enum rk3576_kind kind) {
    return kind == RK3576_FLOAT || kind == RK3576_W4;
}

static inline bool rk3576_reads_floats(enum rk3576_kind kind) {
    return kind == RK3576_FLOATCONV || rk3576_is_float_product(kind);
}

/* Such results have 32 bits, and no bias, scale or activation. */
static inline bool rk3576_writes_sums(enum rk3576_kind kind) {
    return kind == RK3576_INT32 || rk3576_reads_floats(kind);
}

/* In names.c, which the runtime leaves out. */
const char *rk3576_kind_name(enum rk3576_kind kind);

#endif
