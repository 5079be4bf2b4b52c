/* Setting fields with a check of their range, and building command words. */
#include "npu/rk3588/registers.h"

#define REGISTER_INFO(block, name, offset) {offset, RK3588_##block},
const struct rk3588_register_info rk3588_registers[RK3588_REGISTER_COUNT] = {RK3588_REGISTERS(REGISTER_INFO)};

#define FIELD_INFO(block, reg, name, low, width) {REG_##block##_##reg, low, width},
const struct rk3588_field_info rk3588_fields[RK3588_FIELD_COUNT] = {RK3588_FIELDS(FIELD_INFO)};

bool rk3588_set(struct rk3588_regs *regs, enum rk3588_field field, int64_t value) {
    const struct rk3588_field_info *info = &rk3588_fields[field];
    uint32_t max = rk3588_field_max(field);
    if (value < 0 || value > max) return false;
    regs->value[info->reg] = (regs->value[info->reg] & ~(max << info->low)) | (uint32_t)value << info->low;
    return true;
}

bool rk3588_set_signed(struct rk3588_regs *regs, enum rk3588_field field, int64_t value) {
    int64_t max = rk3588_field_max(field) >> 1;
    if (value < -max - 1 || value > max) return false;
    return rk3588_set(regs, field, value & rk3588_field_max(field));
}

enum rk3588_register rk3588_register_at(uint32_t offset) {
    int low = 0;
    int high = RK3588_REGISTER_COUNT;
    while (low < high) {
        int middle = (low + high) / 2;
        if (rk3588_registers[middle].offset == offset) return middle;
        if (rk3588_registers[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return RK3588_REGISTER_COUNT;
}

int rk3588_precision_bits(enum rk3588_precision precision) {
    static const uint8_t bits[RK3588_PRECISION_COUNT] = {
        [RK3588_INT8] = 8,   [RK3588_INT16] = 16, [RK3588_FP16] = 16, [RK3588_BF16] = 16,
        [RK3588_INT32] = 32, [RK3588_FP32] = 32,  [RK3588_INT4] = 4,  [RK3588_TF32] = 32};
    return bits[precision];
}

uint64_t rk3588_word(enum rk3588_register reg, uint32_t value) {
    static const uint16_t targets[RK3588_BLOCK_COUNT] = {
        [RK3588_CNA] = NPU_TARGET_CNA, [RK3588_CORE] = NPU_TARGET_CORE,
        [RK3588_DPU] = NPU_TARGET_DPU, [RK3588_RDMA] = NPU_TARGET_RDMA,
        [RK3588_PPU] = NPU_TARGET_PPU, [RK3588_PPU_RDMA] = NPU_TARGET_PPU_RDMA};
    return npu_word(targets[rk3588_registers[reg].block], rk3588_registers[reg].offset, value);
}
