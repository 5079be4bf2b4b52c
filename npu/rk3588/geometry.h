/* Where a task's streams lie in memory, read from its registers. Every function is safe for any values. */
#ifndef ORK_NPU_RK3588_GEOMETRY_H
#define ORK_NPU_RK3588_GEOMETRY_H

#include "npu/region.h"
#include "npu/rk3588/task.h"

enum {
    RK3588_BANKS = 12,
    RK3588_BANK_BYTES = 32768,
    RK3588_ENTRY_BYTES = 64,
    RK3588_MODE_DEPTHWISE = 3,   /* CONV_MODE */
    RK3588_SHARED_OPERAND = 5,   /* COMB_USE: MRDMA brings an operand's even surfaces and ERDMA the odd. */
    RK3588_BIAS_ADDENDS = 1,     /* BRDMA_DATA_USE and NRDMA_DATA_USE: a dense vector of 32 bits each. */
    RK3588_BIAS_MULTIPLIERS = 4, /* The same two: a dense vector of 16 bits each. */
    RK3588_BIAS_RECORDS = 7,     /* BRDMA_DATA_USE: addends, weight offsets and multipliers of 8 channels. */
    RK3588_BIAS_RECORD_BYTES = 64,
    RK3588_ALTERNATE_GROUPS = 0xe, /* S_POINTER: the block takes its two register groups in turn. */
    RK3588_FIRST_GROUP = 0x30,     /* S_POINTER: it goes back to the first, as after a table's load. */
};

/* Atom s of pixel (y, x) lies at the offset of s in `surfaces`, plus that of y in `lines`, plus x. */
struct rk3588_walk {
    enum rk3588_register base;
    struct npu_axis surfaces, lines;
    int64_t width;
};

/* The walk from the atom `origin` on. */
static inline struct npu_region rk3588_walk_region(const struct rk3588_walk *walk, int64_t origin) {
    return (struct npu_region){origin, walk->surfaces, walk->lines, walk->width};
}

static inline int64_t rk3588_divide_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit;
}

/* The surfaces that `channels` elements of `bits` fill. */
static inline int64_t rk3588_surfaces(int64_t channels, int bits) {
    return rk3588_divide_up(channels * bits, 8 * NPU_ATOM_BYTES);
}

/* For the fields that hold a size minus one. */
static inline int64_t rk3588_get_size(const struct rk3588_regs *regs, enum rk3588_field field) {
    return (int64_t)rk3588_get(regs, field) + 1;
}

static inline int rk3588_get_bits(const struct rk3588_regs *regs, enum rk3588_field precision) {
    return rk3588_precision_bits(rk3588_get(regs, precision));
}

static inline bool rk3588_is_float(enum rk3588_precision precision) {
    return precision == RK3588_FP16 || precision == RK3588_BF16 || precision == RK3588_FP32 ||
           precision == RK3588_TF32;
}

/* Weights lie as [N / filter group][K / channel group][height][width][filter group][channel group]. */
static inline int rk3588_filter_group(enum rk3588_precision input) {
    if (input == RK3588_INT4) return 64;
    return input == RK3588_INT8 ? 32 : 16;
}

static inline int rk3588_channel_group(enum rk3588_precision input) {
    return input == RK3588_TF32 ? 16 : 32;
}

/* Depthwise weights lie as [C / group][height][width][group], with the channels of one entry in a group. */
static inline int rk3588_depthwise_group(enum rk3588_precision input) {
    return 8 * RK3588_ENTRY_BYTES / rk3588_precision_bits(input);
}

static inline int64_t rk3588_dpu_pixels(const struct rk3588_regs *regs) {
    return rk3588_get_size(regs, DPU_WIDTH) * rk3588_get_size(regs, DPU_HEIGHT);
}

/* The atoms from one surface of the feature to the next. */
static inline int64_t rk3588_feature_surface_step(const struct rk3588_regs *regs) {
    int64_t lines = rk3588_get(regs, CNA_GROUP_LINE_OFF) ? 1 : 4;
    return rk3588_get_signed(regs, CNA_SURF_STRIDE) + lines * rk3588_get(regs, CNA_DATAIN_WIDTH);
}

/* How far apart DECONV sets the input's pixels, by one of its stride fields. The chip spreads them only by a
 * power of two. */
static inline int64_t rk3588_spread(const struct rk3588_regs *regs, enum rk3588_field stride) {
    int64_t spread = rk3588_get_size(regs, stride);
    return rk3588_get(regs, CNA_DECONV) && (spread & (spread - 1)) == 0 ? spread : 1;
}

/* Whether the DPU alone repeats each atom of one surface across and down. It writes the copies of a line as
 * the surfaces of one group. */
static inline bool rk3588_upsamples(const struct rk3588_task *task) {
    return task->enable == NPU_ENABLE_DPU_ALONE && rk3588_get(&task->regs, RDMA_UNPOOLING_EN);
}

static inline int64_t rk3588_upsampling_factor(const struct rk3588_regs *regs) {
    return rk3588_get_size(regs, RDMA_KERNEL_WIDTH);
}

/* In image mode the feature is packed pixels of 1 to 4 channels, and its strides count pixels. */
static inline bool rk3588_reads_image(const struct rk3588_regs *regs) {
    return rk3588_get(regs, CNA_NONALIGN_DMA);
}

/* The bytes of an image's pixel in memory. */
int64_t rk3588_image_pixel_bytes(const struct rk3588_regs *regs);

/* An image's line in CBUF: its pixels, with those that pad it, and their bytes. */
int64_t rk3588_image_line_pixels(const struct rk3588_regs *regs);
int64_t rk3588_image_line_bytes(const struct rk3588_regs *regs);

/* The channels that a filter stores for each tap: those of the feature, but three spare fp16 atoms take four.
 */
int64_t rk3588_stored_channels(const struct rk3588_regs *regs);

/* The bytes of one filter, by its shape. */
int64_t rk3588_filter_bytes(const struct rk3588_regs *regs);

/* False if the task does not use the stream. Where the writer's shape holds another number of pixels than the
 * DPU's cube, its walk has a group of surfaces for each time that the shape is filled. */
bool rk3588_stream_walk(const struct rk3588_task *task, enum rk3588_stream stream, struct rk3588_walk *walk);

/* The bytes that a walk spans, from its base address: `begin` is 0 or less. */
void rk3588_walk_span(const struct rk3588_walk *walk, int64_t *begin, int64_t *end);

/* A field of an enabled block that turns on something of unknown effect, or RK3588_FIELD_COUNT. */
enum rk3588_field rk3588_unknown_feature(const struct rk3588_task *task);

/* A size that contradicts another statement of the same size, or RK3588_FIELD_COUNT. */
enum rk3588_field rk3588_contradicting_size(const struct rk3588_task *task, int64_t *expected);

static inline bool rk3588_block_enabled(uint32_t enable, enum rk3588_block block) {
    return enable & (block == RK3588_CNA ? NPU_ENABLE_CNA : 2U << block);
}

static inline bool rk3588_enable_is_known(uint32_t enable) {
    return (enable | NPU_ENABLE_RDMA) == NPU_ENABLE_CONVOLUTION || enable == NPU_ENABLE_DPU_ALONE ||
           enable == NPU_ENABLE_POOLING;
}

#endif
