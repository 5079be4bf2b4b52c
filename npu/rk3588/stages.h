/* Which of the DPU's stages a task uses, and what feeds them. */
#ifndef ORK_NPU_RK3588_STAGES_H
#define ORK_NPU_RK3588_STAGES_H

#include "npu/rk3588/geometry.h"

/* The first five are values of ALU_ALGO. */
enum rk3588_operation {
    RK3588_MAX,
    RK3588_MIN,
    RK3588_ADD,
    RK3588_DIVIDE,
    RK3588_SUBTRACT,
    RK3588_MULTIPLY = 16,
    RK3588_NO_OPERATION
};

/* BS and BN have the same fields. */
struct rk3588_affine_fields {
    enum rk3588_field bypass, alu_bypass, algorithm, addend_source, addend;
    enum rk3588_field multiplier_bypass, multiplier_source, multiplier, prelu, shift_source, shift,
        negative_shift;
    enum rk3588_field relu_bypass, relux, ceiling;
};

#define RK3588_AFFINE_FIELDS(S)                                                                    \
    {                                                                                              \
        DPU_##S##_BYPASS, DPU_##S##_ALU_BYPASS, DPU_##S##_ALU_ALGO, DPU_##S##_ALU_SRC,             \
            DPU_##S##_ALU_OPERAND, DPU_##S##_MUL_BYPASS, DPU_##S##_MUL_SRC, DPU_##S##_MUL_OPERAND, \
            DPU_##S##_MUL_PRELU, DPU_##S##_TRUNCATE_SRC, DPU_##S##_MUL_SHIFT_VALUE,                \
            DPU_##S##_MUL_SHIFT_VALUE_NEG, DPU_##S##_RELU_BYPASS, DPU_##S##_RELUX_EN,              \
            DPU_##S##_RELUX_CMP_DAT                                                                \
    }

static const struct rk3588_affine_fields rk3588_bs_fields = RK3588_AFFINE_FIELDS(BS);
static const struct rk3588_affine_fields rk3588_bn_fields = RK3588_AFFINE_FIELDS(BN);

/* A convolution's rows and its columns have the same fields. */
struct rk3588_axis_fields {
    enum rk3588_field input, output, size, stride, dilation, padding, spread;
};

static const struct rk3588_axis_fields rk3588_row_fields = {
    CNA_DATAIN_HEIGHT,     CORE_DATAOUT_HEIGHT, CNA_WEIGHT_HEIGHT,  CNA_CONV_Y_STRIDE,
    CNA_ATROUS_Y_DILATION, CNA_PAD_TOP,         CNA_DECONV_Y_STRIDE};
static const struct rk3588_axis_fields rk3588_column_fields = {
    CNA_DATAIN_WIDTH,      CORE_DATAOUT_WIDTH, CNA_WEIGHT_WIDTH,   CNA_CONV_X_STRIDE,
    CNA_ATROUS_X_DILATION, CNA_PAD_LEFT,       CNA_DECONV_X_STRIDE};

/* The input's pixels along an axis, with the gaps that DECONV leaves between them. */
static inline int64_t rk3588_spread_input(const struct rk3588_regs *regs,
                                          const struct rk3588_axis_fields *axis) {
    return ((int64_t)rk3588_get(regs, axis->input) - 1) * rk3588_spread(regs, axis->spread) + 1;
}

/* The pixels from a filter's first tap through its last. */
static inline int64_t rk3588_filter_reach(const struct rk3588_regs *regs,
                                          const struct rk3588_axis_fields *axis) {
    return ((int64_t)rk3588_get(regs, axis->size) - 1) * rk3588_get_size(regs, axis->dilation) + 1;
}

/* Where in that input the last result's first tap lies. */
static inline int64_t rk3588_last_window(const struct rk3588_regs *regs,
                                         const struct rk3588_axis_fields *axis) {
    return (int64_t)rk3588_get(regs, axis->output) * rk3588_get(regs, axis->stride) -
           rk3588_get(regs, axis->padding);
}

static inline bool rk3588_stage_adds(const struct rk3588_regs *regs,
                                     const struct rk3588_affine_fields *stage) {
    return !rk3588_get(regs, stage->bypass) && !rk3588_get(regs, stage->alu_bypass);
}

static inline bool rk3588_stage_multiplies(const struct rk3588_regs *regs,
                                           const struct rk3588_affine_fields *stage) {
    return !rk3588_get(regs, stage->bypass) && !rk3588_get(regs, stage->multiplier_bypass);
}

static inline bool rk3588_uses_table(const struct rk3588_regs *regs) {
    return !rk3588_get(regs, DPU_EW_BYPASS) && !rk3588_get(regs, DPU_EW_LUT_BYPASS);
}

/* The vendor's tasks do so while they use the table, whose settings the next task must not replace early. */
static inline bool rk3588_stays_in_first_group(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    return (task->enable & NPU_ENABLE_DPU) && rk3588_uses_table(regs) &&
           regs->value[REG_DPU_S_POINTER] == RK3588_FIRST_GROUP &&
           regs->value[REG_RDMA_S_POINTER] == RK3588_FIRST_GROUP;
}

/* Working programs leave the operation on beside the table, with no operand, and it has no effect. */
static inline enum rk3588_operation rk3588_ew_operation(const struct rk3588_regs *regs) {
    if (rk3588_get(regs, DPU_EW_BYPASS) || rk3588_get(regs, DPU_EW_OP_BYPASS)) return RK3588_NO_OPERATION;
    if (rk3588_uses_table(regs) && !rk3588_get(regs, DPU_EW_OP_SRC)) return RK3588_NO_OPERATION;
    return rk3588_get(regs, DPU_EW_OP_TYPE) ? RK3588_MULTIPLY : rk3588_get(regs, DPU_EW_ALU_ALGO);
}

/* Whether the converter narrows fp32 to the output's type. The divider does that itself. */
static inline bool rk3588_must_narrow(const struct rk3588_regs *regs) {
    enum rk3588_precision output = rk3588_get(regs, DPU_OUT_PRECISION);
    return (output == RK3588_FP16 || output == RK3588_BF16) && rk3588_ew_operation(regs) != RK3588_DIVIDE;
}

/* Whether the DPU adds an offset to each weight of a convolution. */
static inline bool rk3588_offsets_weights(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    return (task->enable & NPU_ENABLE_CNA) && rk3588_get(regs, CNA_IN_PRECISION) == RK3588_INT8 &&
           rk3588_get(regs, CORE_QD_EN) && !rk3588_get(regs, DPU_OD_BYPASS);
}

static inline bool rk3588_is_depthwise(const struct rk3588_regs *regs) {
    return rk3588_get(regs, CNA_CONV_MODE) == RK3588_MODE_DEPTHWISE;
}

static inline int64_t rk3588_taps(const struct rk3588_regs *regs) {
    return (int64_t)rk3588_get(regs, CNA_WEIGHT_WIDTH) * rk3588_get(regs, CNA_WEIGHT_HEIGHT);
}

/* Whether a task works on feature maps rather than on matrices. A 1 x 1 convolution or an element-wise task
 * has a matrix's registers if it is one pixel wide, or if each of its surfaces is a single line. */
static inline bool rk3588_is_spatial(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (task->enable & NPU_ENABLE_PPU) return true;
    if (!(task->enable & NPU_ENABLE_CNA)) {
        int64_t width = rk3588_get_size(regs, DPU_WIDTH);
        return rk3588_upsamples(task) || (width > 1 && rk3588_get(regs, DPU_DST_SURF_STRIDE) > width);
    }
    enum rk3588_precision type = rk3588_get(regs, CNA_IN_PRECISION);
    if (type != RK3588_INT8 && type != RK3588_FP16) return false;
    if (rk3588_taps(regs) > 1 || rk3588_is_depthwise(regs) || rk3588_reads_image(regs) ||
        rk3588_get(regs, CNA_DECONV) || rk3588_get(regs, CNA_CONV_X_STRIDE) > 1 ||
        rk3588_get(regs, CNA_CONV_Y_STRIDE) > 1)
        return true;
    int64_t width = rk3588_get(regs, CNA_DATAIN_WIDTH);
    return width > 1 && rk3588_feature_surface_step(regs) > width;
}

/* The bytes of the filters that stream through CBUF together. */
static inline int64_t rk3588_filter_group_bytes(const struct rk3588_regs *regs) {
    if (rk3588_is_depthwise(regs)) return rk3588_taps(regs) * RK3588_ENTRY_BYTES;
    return rk3588_filter_bytes(regs) * rk3588_filter_group(rk3588_get(regs, CNA_IN_PRECISION));
}

#endif
