#include "npu/rk3588/registers.h"

const char *npu_block_name(enum npu_block block) {
    static const char *const names[NPU_BLOCK_COUNT] = {"CNA", "CORE", "DPU", "DPU_RDMA", "PPU", "PPU_RDMA"};
    return names[block];
}

#define REGISTER_NAME(block, name, offset) #name,
const char *npu_register_name(enum npu_register reg) {
    static const char *const names[NPU_REGISTER_COUNT] = {NPU_REGISTERS(REGISTER_NAME)};
    return names[reg];
}

#define FIELD_NAME(block, reg, name, low, width) #name,
const char *npu_field_name(enum npu_field field) {
    static const char *const names[NPU_FIELD_COUNT] = {NPU_FIELDS(FIELD_NAME)};
    return names[field];
}

const char *npu_precision_name(enum npu_precision precision) {
    static const char *const names[NPU_PRECISION_COUNT] = {"i8",  "i16", "f16", "bf16",
                                                           "i32", "f32", "i4",  "tf32"};
    return names[precision];
}
