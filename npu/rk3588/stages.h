/* Which of the DPU's stages a task uses, and what feeds them. */
#ifndef ORK_NPU_RK3588_STAGES_H
#define ORK_NPU_RK3588_STAGES_H

#include "npu/rk3588/geometry.h"

/* The first five are values of ALU_ALGO. */
enum npu_operation {
    NPU_MAX,
    NPU_MIN,
    NPU_ADD,
    NPU_DIVIDE,
    NPU_SUBTRACT,
    NPU_MULTIPLY = 16,
    NPU_NO_OPERATION
};

/* BS and BN have the same fields. */
struct npu_affine_fields {
    enum npu_field bypass, alu_bypass, algorithm, addend_source, addend;
    enum npu_field multiplier_bypass, multiplier_source, multiplier, prelu, shift_source, shift,
        negative_shift;
    enum npu_field relu_bypass, relux, ceiling;
};

#define NPU_AFFINE_FIELDS(S)                                                                       \
    {                                                                                              \
        DPU_##S##_BYPASS, DPU_##S##_ALU_BYPASS, DPU_##S##_ALU_ALGO, DPU_##S##_ALU_SRC,             \
            DPU_##S##_ALU_OPERAND, DPU_##S##_MUL_BYPASS, DPU_##S##_MUL_SRC, DPU_##S##_MUL_OPERAND, \
            DPU_##S##_MUL_PRELU, DPU_##S##_TRUNCATE_SRC, DPU_##S##_MUL_SHIFT_VALUE,                \
            DPU_##S##_MUL_SHIFT_VALUE_NEG, DPU_##S##_RELU_BYPASS, DPU_##S##_RELUX_EN,              \
            DPU_##S##_RELUX_CMP_DAT                                                                \
    }

static const struct npu_affine_fields npu_bs_fields = NPU_AFFINE_FIELDS(BS),
                                      npu_bn_fields = NPU_AFFINE_FIELDS(BN);

static inline bool npu_stage_adds(const struct npu_regs *regs, const struct npu_affine_fields *stage) {
    return !npu_get(regs, stage->bypass) && !npu_get(regs, stage->alu_bypass);
}

static inline bool npu_stage_multiplies(const struct npu_regs *regs, const struct npu_affine_fields *stage) {
    return !npu_get(regs, stage->bypass) && !npu_get(regs, stage->multiplier_bypass);
}

static inline bool npu_uses_table(const struct npu_regs *regs) {
    return !npu_get(regs, DPU_EW_BYPASS) && !npu_get(regs, DPU_EW_LUT_BYPASS);
}

/* Working programs leave the operation on beside the table, with no operand, and it has no effect. */
static inline enum npu_operation npu_ew_operation(const struct npu_regs *regs) {
    if (npu_get(regs, DPU_EW_BYPASS) || npu_get(regs, DPU_EW_OP_BYPASS)) return NPU_NO_OPERATION;
    if (npu_uses_table(regs) && !npu_get(regs, DPU_EW_OP_SRC)) return NPU_NO_OPERATION;
    return npu_get(regs, DPU_EW_OP_TYPE) ? NPU_MULTIPLY : npu_get(regs, DPU_EW_ALU_ALGO);
}

/* Whether the converter narrows fp32 to the output's type. The divider does that itself. */
static inline bool npu_must_narrow(const struct npu_regs *regs) {
    enum npu_precision output = npu_get(regs, DPU_OUT_PRECISION);
    return (output == NPU_FP16 || output == NPU_BF16) && npu_ew_operation(regs) != NPU_DIVIDE;
}

/* Whether the DPU adds an offset to each weight of a convolution. */
static inline bool npu_offsets_weights(const struct npu_task *task) {
    const struct npu_regs *regs = &task->regs;
    return (task->enable & NPU_ENABLE_CNA) && npu_get(regs, CNA_IN_PRECISION) == NPU_INT8 &&
           npu_get(regs, CORE_QD_EN) && !npu_get(regs, DPU_OD_BYPASS);
}

static inline bool npu_is_depthwise(const struct npu_regs *regs) {
    return npu_get(regs, CNA_CONV_MODE) == NPU_MODE_DEPTHWISE;
}

/* The bytes of the kernels that stream through CBUF together. */
static inline int64_t npu_kernel_group_bytes(const struct npu_regs *regs) {
    if (npu_is_depthwise(regs))
        return (int64_t)npu_get(regs, CNA_WEIGHT_WIDTH) * npu_get(regs, CNA_WEIGHT_HEIGHT) * NPU_ENTRY_BYTES;
    return npu_kernel_bytes(regs) * npu_kernel_group(npu_get(regs, CNA_IN_PRECISION));
}

#endif
