/* The names of blocks, registers, fields and precisions. */
#include "npu/rk3588/registers.h"

const char *rk3588_block_name(enum rk3588_block block) {
    static const char *const names[RK3588_BLOCK_COUNT] = {"CNA",      "CORE", "DPU",
                                                          "DPU_RDMA", "PPU",  "PPU_RDMA"};
    return names[block];
}

#define REGISTER_NAME(block, name, offset) #name,
const char *rk3588_register_name(enum rk3588_register reg) {
    static const char *const names[RK3588_REGISTER_COUNT] = {RK3588_REGISTERS(REGISTER_NAME)};
    return names[reg];
}

#define FIELD_NAME(block, reg, name, low, width) #name,
const char *rk3588_field_name(enum rk3588_field field) {
    static const char *const names[RK3588_FIELD_COUNT] = {RK3588_FIELDS(FIELD_NAME)};
    return names[field];
}

const char *rk3588_precision_name(enum rk3588_precision precision) {
    static const char *const names[RK3588_PRECISION_COUNT] = {"i8",  "i16", "f16", "bf16",
                                                              "i32", "f32", "i4",  "tf32"};
    return names[precision];
}
