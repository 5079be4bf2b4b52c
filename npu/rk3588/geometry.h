/* Where a task's streams lie in memory, read from its registers. Every function is safe for any values. */
#ifndef ORK_NPU_RK3588_GEOMETRY_H
#define ORK_NPU_RK3588_GEOMETRY_H

#include "npu/rk3588/task.h"

enum {
    NPU_BANKS = 12,
    NPU_BANK_BYTES = 32768,
    NPU_ENTRY_BYTES = 64,
    NPU_MODE_DEPTHWISE = 3, /* CONV_MODE */
    NPU_SHARED_OPERAND = 5, /* COMB_USE: MRDMA brings an operand's even surfaces and ERDMA the odd. */
    NPU_BIAS_ADDENDS = 1,   /* BRDMA_DATA_USE: a dense vector. */
    NPU_BIAS_RECORDS = 7,   /* BRDMA_DATA_USE: addends, weight offsets and multipliers of 8 channels. */
    NPU_BIAS_RECORD_BYTES = 64,
};

/* `count` positions in groups of `group`. Strides count atoms. */
struct npu_axis {
    int64_t count, group, group_stride, stride;
};

/* Atom s of pixel (y, x) lies at the offset of s in `surfaces`, plus that of y in `lines`, plus x. */
struct npu_walk {
    enum npu_register base;
    struct npu_axis surfaces, lines;
    int64_t width;
};

static inline int64_t npu_axis_offset(const struct npu_axis *axis, int64_t index) {
    return index / axis->group * axis->group_stride + index % axis->group * axis->stride;
}

/* Adds the axis's least offset to `low`, and its greatest to `high`. */
void npu_widen_by_axis(const struct npu_axis *axis, int64_t *low, int64_t *high);

static inline int64_t npu_divide_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit;
}

/* The surfaces that `channels` elements of `bits` fill. */
static inline int64_t npu_surfaces(int64_t channels, int bits) {
    return npu_divide_up(channels * bits, 8 * NPU_ATOM_BYTES);
}

/* For the fields that hold a size minus one. */
static inline int64_t npu_get_size(const struct npu_regs *regs, enum npu_field field) {
    return (int64_t)npu_get(regs, field) + 1;
}

static inline int npu_get_bits(const struct npu_regs *regs, enum npu_field precision) {
    return npu_precision_bits(npu_get(regs, precision));
}

static inline bool npu_is_float(enum npu_precision precision) {
    return precision == NPU_FP16 || precision == NPU_BF16 || precision == NPU_FP32 || precision == NPU_TF32;
}

/* Weights lie as [N / kernel group][K / channel group][height][width][kernel group][channel group]. */
static inline int npu_kernel_group(enum npu_precision input) {
    return input == NPU_INT4 ? 64 : input == NPU_INT8 ? 32 : 16;
}

static inline int npu_channel_group(enum npu_precision input) {
    return input == NPU_TF32 ? 16 : 32;
}

static inline int64_t npu_dpu_pixels(const struct npu_regs *regs) {
    return npu_get_size(regs, DPU_WIDTH) * npu_get_size(regs, DPU_HEIGHT);
}

/* In image mode the feature is packed pixels of 1 to 4 channels, and its strides count pixels. */
static inline bool npu_reads_image(const struct npu_regs *regs) {
    return npu_get(regs, CNA_NONALIGN_DMA);
}

/* The bytes of an image's pixel in memory. */
int64_t npu_image_pixel_bytes(const struct npu_regs *regs);

/* An image's line in CBUF: its pixels, with those that pad it, and their bytes. */
int64_t npu_image_line_pixels(const struct npu_regs *regs);
int64_t npu_image_line_bytes(const struct npu_regs *regs);

/* The channels that a kernel stores for each tap: those of the feature, but three spare fp16 atoms take four.
 */
int64_t npu_stored_channels(const struct npu_regs *regs);

/* The bytes of one kernel, by its shape. */
int64_t npu_kernel_bytes(const struct npu_regs *regs);

/* False if the task does not use the stream. Where the writer's shape holds another number of pixels than the
 * DPU's cube, its walk has a group of surfaces for each time that the shape is filled. */
bool npu_stream_walk(const struct npu_task *task, enum npu_stream stream, struct npu_walk *walk);

/* The bytes that a walk spans, from its base address: `begin` is 0 or less. */
void npu_walk_span(const struct npu_walk *walk, int64_t *begin, int64_t *end);

/* A field of an enabled block that turns on something of unknown effect, or NPU_FIELD_COUNT. */
enum npu_field npu_unknown_feature(const struct npu_task *task);

/* A size that contradicts another statement of the same size, or NPU_FIELD_COUNT. */
enum npu_field npu_contradicting_size(const struct npu_task *task, int64_t *expected);

static inline bool npu_block_enabled(uint32_t enable, enum npu_block block) {
    return enable & (block == NPU_CNA ? NPU_ENABLE_CNA : 2U << block);
}

static inline bool npu_enable_is_known(uint32_t enable) {
    return (enable | NPU_ENABLE_RDMA) == NPU_ENABLE_CONVOLUTION || enable == NPU_ENABLE_DPU_ALONE ||
           enable == NPU_ENABLE_POOLING;
}

#endif
