/* An fp16 product of ones, [4, 64] x [64, 32], in the shape and with the registers that others report from
 * boards under rocket. */
#include "npu/rk3588/sentinel.h"

#include "npu/rk3588/geometry.h"

enum { ROWS = 4, CHANNELS = 64, FILTERS = 32, HALF_BYTES = 2, ATOMS_IN_GROUP = 2 };
enum { HALF_ONE = 0x3c00, HALF_SIXTY_FOUR = 0x5400 };
enum { LONGEST_BURST = 15, WRITE_TO_MEMORY = 2, BANKS = 12, ENTRY_BYTES = 64 };

static const struct {
    uint16_t field, value;
} settings[] = {
    {CNA_IN_PRECISION, RK3588_FP16},
    {CNA_PROC_PRECISION, RK3588_FP16},
    {CNA_FEATURE_GRAINS, ROWS + 1},
    {CNA_CONV_X_STRIDE, 1},
    {CNA_CONV_Y_STRIDE, 1},
    {CNA_DATAIN_WIDTH, 1},
    {CNA_DATAIN_HEIGHT, ROWS},
    {CNA_DATAIN_CHANNEL_REAL, CHANNELS - 1},
    {CNA_DATAIN_CHANNEL, CHANNELS},
    {CNA_DATAOUT_WIDTH, 1},
    {CNA_DATAOUT_ATOMICS, ROWS},
    {CNA_WEIGHT_BYTES, RK3588_SENTINEL_OPERAND_BYTES},
    {CNA_WEIGHT_BYTES_PER_KERNEL, RK3588_SENTINEL_OPERAND_BYTES / FILTERS},
    {CNA_WEIGHT_WIDTH, 1},
    {CNA_WEIGHT_HEIGHT, 1},
    {CNA_WEIGHT_KERNELS, FILTERS},
    {CNA_WEIGHT_BANK, BANKS - 1},
    {CNA_DATA_BANK, 1},
    {CNA_DATA_ENTRIES, (CHANNELS * HALF_BYTES) / ENTRY_BYTES},
    {CNA_DATA_SIGN, 1},
    {CNA_CVT_TYPE, 1},
    {CNA_CVT_BYPASS, 1},
    {CNA_CVT_SCALE0, 1},
    {CNA_CVT_SCALE1, 1},
    {CNA_CVT_SCALE2, 1},
    {CNA_CVT_SCALE3, 1},
    {CNA_WEIGHT_BURST_LEN, LONGEST_BURST},
    {CNA_DATA_BURST_LEN, LONGEST_BURST},
    {CNA_LINE_STRIDE, 4},
    {CNA_DMA_WIDTH, 1},
    {CNA_DMA_HEIGHT, ROWS},
    {CNA_DMA_CHANNEL, CHANNELS},
    {CORE_PROC_PRECISION, RK3588_FP16},
    {CORE_QD_EN, 1},
    {CORE_DATAOUT_HEIGHT, ROWS - 1},
    {CORE_DATAOUT_CHANNEL, FILTERS - 1},
    {DPU_BURST_LEN, LONGEST_BURST},
    {DPU_OUTPUT_MODE, WRITE_TO_MEMORY},
    {DPU_IN_PRECISION, RK3588_FP16},
    {DPU_PROC_PRECISION, RK3588_FP16},
    {DPU_OUT_PRECISION, RK3588_FP16},
    {DPU_DST_SURF_STRIDE, ROWS},
    {DPU_HEIGHT, ROWS - 1},
    {DPU_ORIG_CHANNEL, FILTERS - 1},
    {DPU_CHANNEL, FILTERS - 1},
    {DPU_BS_RELU_BYPASS, 1},
    {DPU_BS_MUL_BYPASS, 1},
    {DPU_BS_ALU_BYPASS, 1},
    {DPU_BS_BYPASS, 1},
    {DPU_SIZE_E_0, ATOMS_IN_GROUP - 1},
    {DPU_SIZE_E_1, ATOMS_IN_GROUP - 1},
    {DPU_SIZE_E_2, ATOMS_IN_GROUP - 1},
    {DPU_OD_BYPASS, 1},
    {DPU_CHANNEL_WDMA, FILTERS - 1},
    {DPU_HEIGHT_WDMA, ROWS - 1},
    {DPU_BN_RELU_BYPASS, 1},
    {DPU_BN_MUL_BYPASS, 1},
    {DPU_BN_ALU_BYPASS, 1},
    {DPU_BN_BYPASS, 1},
    {DPU_EW_RELU_BYPASS, 1},
    {DPU_EW_OP_CVT_BYPASS, 1},
    {DPU_EW_LUT_BYPASS, 1},
    {DPU_EW_OP_BYPASS, 1},
    {DPU_EW_BYPASS, 1},
    {DPU_EW_OP_CVT_SCALE, 1},
    {DPU_FP32TOFP16_EN, 1},
    {DPU_OUT_CVT_SCALE, 1},
    {DPU_SURF_ADD, (ATOMS_IN_GROUP * ROWS)},
    {RDMA_HEIGHT, ROWS - 1},
    {RDMA_CHANNEL, FILTERS - 1},
    {RDMA_ERDMA_DISABLE, 1},
    {RDMA_BURST_LEN, LONGEST_BURST},
    {RDMA_MRDMA_DISABLE, 1},
    {RDMA_MRDMA_FP16TOFP32_EN, 1},
    {RDMA_E_WEIGHT, 1},
    {RDMA_N_WEIGHT, 1},
    {RDMA_B_WEIGHT, 1},
    {RDMA_M_WEIGHT, 1},
};

/* Each block's registers but for its status, pointer, enable and clock gates. */
static const struct {
    uint8_t first, last;
} written_ranges[] = {
    {REG_DPU_S_POINTER, REG_DPU_S_POINTER},
    {REG_RDMA_S_POINTER, REG_RDMA_S_POINTER},
    {REG_CNA_CONV_CON1, REG_CNA_FC_DATA_SIZE1},
    {REG_CNA_DCOMP_CTRL, REG_CNA_PAD_CON1},
    {REG_CORE_MISC_CFG, REG_CORE_UNNAMED_3030},
    {REG_DPU_FEATURE_MODE_CFG, REG_DPU_LUT_LO_SLOPE_SHIFT},
    {REG_RDMA_DATA_CUBE_WIDTH, REG_RDMA_EW_SURF_NOTCH},
};

void rk3588_sentinel_write_operands(uint8_t operands[RK3588_SENTINEL_OPERAND_BYTES]) {
    for (int i = 0; i < RK3588_SENTINEL_OPERAND_BYTES / HALF_BYTES; i++) ((uint16_t *)operands)[i] = HALF_ONE;
}

void rk3588_sentinel_write_task(uint64_t words[RK3588_SENTINEL_WORDS], uint32_t operands, uint32_t result,
                                const struct rk3588_task *before) {
    struct rk3588_regs regs = {.value = {[REG_DPU_S_POINTER] = RK3588_ALTERNATE_GROUPS,
                                         [REG_RDMA_S_POINTER] = RK3588_ALTERNATE_GROUPS,
                                         [REG_CNA_FEATURE_DATA_ADDR] = operands,
                                         [REG_CNA_DCOMP_ADDR0] = operands,
                                         [REG_DPU_DST_BASE_ADDR] = result}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        rk3588_set(&regs, settings[i].field, settings[i].value);
    for (int reg = REG_DPU_LUT_CFG; reg <= REG_DPU_LUT_LO_SLOPE_SHIFT; reg++)
        regs.value[reg] = before->regs.value[reg];
    for (size_t i = 0; i < sizeof written_ranges / sizeof *written_ranges; i++)
        for (int reg = written_ranges[i].first; reg <= written_ranges[i].last; reg++)
            *words++ = rk3588_word(reg, regs.value[reg]);
    npu_write_trailer(words, NPU_ENABLE_CONVOLUTION, 0, 0);
}

bool rk3588_sentinel_has_run(const uint8_t result[RK3588_SENTINEL_RESULT_BYTES]) {
    for (int i = 0; i < ROWS * FILTERS; i++)
        if (((const uint16_t *)result)[i] != HALF_SIXTY_FOUR) return false;
    return true;
}
