/* A task's words as text. */
#include "npu/rk3588/print.h"

#include "base/half.h"
#include "npu/rk3588/geometry.h"

#include <inttypes.h>

_Static_assert((int)RK3588_REGISTER_COUNT <= NPU_MOST_REGISTERS, "raise NPU_MOST_REGISTERS");

static const struct npu_field_place places[RK3588_FIELD_COUNT] = {RK3588_FIELDS(NPU_FIELD_PLACE)};

static const uint8_t styles[RK3588_FIELD_COUNT] = {
    [CNA_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [CNA_IN_PRECISION] = NPU_STYLE_PRECISION,
    [CORE_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [DPU_OUT_PRECISION] = NPU_STYLE_PRECISION,
    [DPU_IN_PRECISION] = NPU_STYLE_PRECISION,
    [DPU_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [RDMA_IN_PRECISION] = NPU_STYLE_PRECISION,
    [RDMA_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [PPU_PROC_PRECISION] = NPU_STYLE_PRECISION,
    [CNA_SURF_STRIDE] = NPU_STYLE_SIGNED,
    [CNA_PAD_VALUE] = NPU_STYLE_SIGNED,
    [DPU_OW_OP] = NPU_STYLE_SIGNED,
    [DPU_EW_OP_CVT_OFFSET] = NPU_STYLE_SIGNED,
    [DPU_EW_OP_CVT_SCALE] = NPU_STYLE_SIGNED,
    [DPU_OUT_CVT_OFFSET] = NPU_STYLE_SIGNED,
    [DPU_OUT_CVT_SCALE] = NPU_STYLE_SIGNED,
    [DPU_LUT_ACCESS_DATA] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_START] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_END] = NPU_STYLE_SIGNED,
    [DPU_LUT_LO_START] = NPU_STYLE_SIGNED,
    [DPU_LUT_LO_END] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_SLOPE_UFLOW_SCALE] = NPU_STYLE_SIGNED,
    [DPU_LUT_LE_SLOPE_OFLOW_SCALE] = NPU_STYLE_SIGNED,
    [DPU_LUT_LO_SLOPE_UFLOW_SCALE] = NPU_STYLE_SIGNED,
    [DPU_LUT_LO_SLOPE_OFLOW_SCALE] = NPU_STYLE_SIGNED,
    [DPU_BS_ALU_OPERAND] = NPU_STYLE_OPERAND,
    [DPU_BN_ALU_OPERAND] = NPU_STYLE_OPERAND,
    [DPU_BS_RELUX_CMP_DAT] = NPU_STYLE_OPERAND,
    [DPU_BN_RELUX_CMP_DAT] = NPU_STYLE_OPERAND,
    [DPU_EW_RELUX_CMP_DAT] = NPU_STYLE_OPERAND,
    [DPU_BS_MUL_OPERAND] = NPU_STYLE_OPERAND,
    [DPU_BN_MUL_OPERAND] = NPU_STYLE_OPERAND,
    [CNA_FEATURE_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [CNA_DECOMPRESS_ADDR0] = NPU_STYLE_ADDRESS,
    [DPU_DST_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_SRC_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_BS_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_BN_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [RDMA_EW_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [PPU_DST_BASE_ADDR] = NPU_STYLE_ADDRESS,
    [PPU_RDMA_SRC_BASE_ADDR] = NPU_STYLE_ADDRESS,
};

/* A stage's operand is a number of the type that the DPU works in: an addend has 32 bits, a multiplier 16. */
static const char *own_text(const uint32_t *values, int field, char text[NPU_FIELD_TEXT_SIZE]) {
    uint32_t value = npu_field_value(places[field], values);
    if (styles[field] == NPU_STYLE_PRECISION) return rk3588_precision_name(value);
    if (rk3588_is_float(npu_field_value(places[DPU_PROC_PRECISION], values)))
        snprintf(text, NPU_FIELD_TEXT_SIZE, "%.9g",
                 places[field].width == 32 ? float_from_bits(value) : f16_to_float(value));
    else
        snprintf(text, NPU_FIELD_TEXT_SIZE, "%" PRId32, npu_signed_field_value(places[field], values));
    return text;
}

static int word_register(uint64_t word) {
    return rk3588_word_register(word);
}

static bool is_enabled(uint32_t enable, int reg) {
    return rk3588_block_enabled(enable, rk3588_registers[reg].block);
}

static const char *block_name(int reg) {
    return rk3588_block_name(rk3588_registers[reg].block);
}

static const char *register_name(int reg) {
    return rk3588_register_name(reg);
}

static const char *field_name(int field) {
    return rk3588_field_name(field);
}

const struct npu_register_map rk3588_register_map = {
    .register_count = RK3588_REGISTER_COUNT,
    .field_count = RK3588_FIELD_COUNT,
    .fields = places,
    .styles = styles,
    .table_data = REG_DPU_LUT_ACCESS_DATA,
    .table_write = DPU_LUT_ACCESS_TYPE,
    .table_half = DPU_LUT_TABLE_ID,
    .word_register = word_register,
    .is_enabled = is_enabled,
    .block_name = block_name,
    .register_name = register_name,
    .field_name = field_name,
    .own_text = own_text,
};

void rk3588_print_words(FILE *stream, const uint64_t *words, size_t count, const char *indent,
                        const char *(*symbol)(void *user, size_t word_index), void *user) {
    npu_print_words(&rk3588_register_map, stream, words, count, indent, symbol, user);
}
