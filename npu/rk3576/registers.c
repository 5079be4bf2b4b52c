#include "npu/rk3576/registers.h"

#include <stdlib.h>

_Static_assert(RK3576_REGISTER_COUNT <= UINT8_MAX, "a register's number fits a byte");

#define REGISTER_OFFSET(block, name, offset) offset,
const uint16_t rk3576_register_offsets[RK3576_REGISTER_COUNT] = {RK3576_REGISTERS(REGISTER_OFFSET)};

#define FIELD_INFO(block, reg, name, low, width) {REG_##block##_##reg, low, width},
const struct rk3576_field_info rk3576_fields[RK3576_FIELD_COUNT] = {RK3576_FIELDS(FIELD_INFO)};

uint32_t rk3576_get(const struct rk3576_regs *regs, enum rk3576_field field) {
    return regs->value[rk3576_fields[field].reg] >> rk3576_fields[field].low & rk3576_field_max(field);
}

int32_t rk3576_get_signed(const struct rk3576_regs *regs, enum rk3576_field field) {
    int unused = 32 - rk3576_fields[field].width;
    return (int32_t)(rk3576_get(regs, field) << unused) >> unused;
}

bool rk3576_set(struct rk3576_regs *regs, enum rk3576_field field, int64_t value) {
    if (value < 0 || value > rk3576_field_max(field)) return false;
    uint32_t change = rk3576_get(regs, field) ^ (uint32_t)value;
    regs->value[rk3576_fields[field].reg] ^= change << rk3576_fields[field].low;
    return true;
}

uint64_t rk3576_word(enum rk3576_register reg, uint32_t value) {
    static const uint16_t targets[RK3576_BLOCK_COUNT] = {
        [RK3576_CNA] = NPU_TARGET_CNA,          [RK3576_CBUF] = NPU_TARGET_CBUF,
        [RK3576_CORE] = NPU_TARGET_CORE,        [RK3576_DPU] = NPU_TARGET_DPU,
        [RK3576_RDMA] = NPU_TARGET_RDMA,        [RK3576_PPU] = NPU_TARGET_PPU,
        [RK3576_PPU_RDMA] = NPU_TARGET_PPU_RDMA};
    return npu_word(targets[rk3576_block_of(reg)], rk3576_register_offsets[reg], value);
}

static int compare_offsets(const void *left, const void *right) {
    return *(const uint16_t *)left - *(const uint16_t *)right;
}

enum rk3576_register rk3576_word_register(uint64_t word) {
    uint16_t offset = npu_word_offset(word);
    const uint16_t *found =
        bsearch(&offset, rk3576_register_offsets, RK3576_REGISTER_COUNT, sizeof offset, compare_offsets);
    if (!found) return RK3576_REGISTER_COUNT;
    enum rk3576_register reg = (enum rk3576_register)(found - rk3576_register_offsets);
    return rk3576_word(reg, npu_word_value(word)) == word ? reg : RK3576_REGISTER_COUNT;
}
