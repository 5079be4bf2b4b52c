/* What a task computes and where its streams lie, read from its fields and not from any form. Every function
 * is safe for any values. */
#ifndef ORK_NPU_RK3576_GEOMETRY_H
#define ORK_NPU_RK3576_GEOMETRY_H

#include "npu/extent.h"
#include "npu/rk3576/limits.h"
#include "npu/rk3576/registers.h"

/* The values of PPU_POOLING_METHOD. */
enum rk3576_pooling_method { RK3576_AVERAGE, RK3576_MAXIMUM, RK3576_MINIMUM };

/* A packed image's pixel takes this much in CBUF and in a filter, whatever its channels. */
enum { RK3576_IMAGE_PIXEL_BYTES = 4 };

struct rk3576_shape {
    enum rk3576_kind kind; /* A minimum counts as a max pool. */
    struct rk3576_cube input, output;
    struct rk3576_axis y, x;
    bool looks_up;
    int64_t first_bank, feature_banks, weight_banks; /* Its CBUF window. */
};

struct rk3576_shape rk3576_read_shape(const struct rk3576_regs *regs, uint32_t enable);

static inline bool rk3576_enable_is_known(uint32_t enable) {
    return enable == NPU_ENABLE_CONVOLUTION || enable == NPU_ENABLE_DPU_ALONE || enable == NPU_ENABLE_POOLING;
}

bool rk3576_register_is_enabled(uint32_t enable, enum rk3576_register reg);

/* For the fields that hold a size minus one. */
static inline int64_t rk3576_get_size(const struct rk3576_regs *regs, enum rk3576_field field) {
    return (int64_t)rk3576_get(regs, field) + 1;
}

static inline int64_t rk3576_plane(struct rk3576_cube cube) {
    return cube.width * cube.height;
}

static inline int64_t rk3576_taps(const struct rk3576_shape *shape) {
    return shape->y.size * shape->x.size;
}

/* Whether the DPU applies records, a converter and perhaps a table to its sums. */
static inline bool rk3576_requantises(enum rk3576_kind kind) {
    return rk3576_convolves(kind) && !rk3576_writes_sums(kind);
}

/* The table and a copy each turn on a reader whose address is 0. */
static inline bool rk3576_fetches_address_zero(const struct rk3576_shape *shape) {
    return shape->looks_up || shape->kind == RK3576_COPY;
}

/* These three are for convolutions. A run is the bytes of a filter that lie together: a channel group at one
 * tap, or an image filter's row. A depthwise task counts as one filter. */
int64_t rk3576_run_bytes(const struct rk3576_shape *shape);
int64_t rk3576_bytes_of_filter(const struct rk3576_shape *shape);
int64_t rk3576_feature_entries(const struct rk3576_shape *shape);

/* A bit for each bank of a convolution's CBUF window; otherwise 0. */
uint32_t rk3576_window_banks(const struct rk3576_shape *shape);

/* A channel's part of the records. Depthwise has no weight offset, and gives 0. */
struct rk3576_channel_record {
    int32_t addend;
    int16_t weight_offset, multiplier;
};

struct rk3576_channel_record rk3576_read_record(enum rk3576_kind kind, const uint8_t *records,
                                                int64_t channel);

struct rk3576_place {
    enum rk3576_register base;
    struct npu_extent extent;
    /* Programs that work keep this many bytes mapped from its address on. 0 if the extent is enough. */
    int64_t wanted_bytes;
};

/* False if the task has no such stream. A load's output is an atom that it does not write. */
bool rk3576_find_stream(const struct rk3576_regs *regs, const struct rk3576_shape *shape,
                        enum rk3576_stream stream, struct rk3576_place *place);

#endif
