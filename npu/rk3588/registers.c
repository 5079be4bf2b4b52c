#include "npu/rk3588/registers.h"

#define REGISTER_INFO(block, name, offset) {offset, NPU_##block},
const struct npu_register_info npu_registers[NPU_REGISTER_COUNT] = {NPU_REGISTERS(REGISTER_INFO)};

#define FIELD_INFO(block, reg, name, low, width) {REG_##block##_##reg, low, width},
const struct npu_field_info npu_fields[NPU_FIELD_COUNT] = {NPU_FIELDS(FIELD_INFO)};

bool npu_set(struct npu_regs *regs, enum npu_field field, int64_t value) {
    const struct npu_field_info *info = &npu_fields[field];
    uint32_t max = npu_field_max(field);
    if (value < 0 || value > max) return false;
    regs->value[info->reg] = (regs->value[info->reg] & ~(max << info->low)) | (uint32_t)value << info->low;
    return true;
}

bool npu_set_signed(struct npu_regs *regs, enum npu_field field, int64_t value) {
    int64_t max = npu_field_max(field) >> 1;
    if (value < -max - 1 || value > max) return false;
    return npu_set(regs, field, value & npu_field_max(field));
}

enum npu_register npu_register_at(uint32_t offset) {
    int low = 0, high = NPU_REGISTER_COUNT;
    while (low < high) {
        int middle = (low + high) / 2;
        if (npu_registers[middle].offset == offset) return middle;
        if (npu_registers[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return NPU_REGISTER_COUNT;
}

int npu_precision_bits(enum npu_precision precision) {
    static const uint8_t bits[NPU_PRECISION_COUNT] = {
        [NPU_INT8] = 8,   [NPU_INT16] = 16, [NPU_FP16] = 16, [NPU_BF16] = 16,
        [NPU_INT32] = 32, [NPU_FP32] = 32,  [NPU_INT4] = 4,  [NPU_TF32] = 32};
    return bits[precision];
}

static uint64_t make_word(uint64_t target, uint64_t offset, uint64_t value) {
    return target << 48 | value << 16 | offset;
}

uint64_t npu_word(enum npu_register reg, uint32_t value) {
    static const uint16_t targets[NPU_BLOCK_COUNT] = {
        [NPU_CNA] = 0x0201,  [NPU_CORE] = 0x0801, [NPU_DPU] = 0x1001,
        [NPU_RDMA] = 0x2001, [NPU_PPU] = 0x4001,  [NPU_PPU_RDMA] = 0x8001};
    return make_word(targets[npu_registers[reg].block], npu_registers[reg].offset, value);
}

void npu_write_trailer(uint64_t trailer[NPU_TRAILER_WORDS], uint32_t enable, uint32_t next_address,
                       uint32_t next_words) {
    trailer[0] = next_words ? make_word(NPU_TARGET_PC, NPU_PC_BASE_ADDRESS, next_address) : 0;
    trailer[1] = make_word(NPU_TARGET_PC, NPU_PC_REGISTER_AMOUNTS, next_words ? (next_words + 1) / 2 - 1 : 0);
    trailer[2] = make_word(NPU_TARGET_SYNC, 0, 0);
    trailer[3] = make_word(NPU_TARGET_ENABLE, NPU_PC_OPERATION_ENABLE, enable);
}
