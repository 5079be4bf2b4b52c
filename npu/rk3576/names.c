/* The names of blocks, registers, fields and forms. */
#include "npu/rk3576/form.h"

const char *rk3576_block_name(enum rk3576_block block) {
    static const char *const names[RK3576_BLOCK_COUNT] = {"CNA",      "CBUF", "CORE",    "DPU",
                                                          "DPU_RDMA", "PPU",  "PPU_RDMA"};
    return names[block];
}

#define REGISTER_NAME(block, name, offset) #name,
const char *rk3576_register_name(enum rk3576_register reg) {
    static const char *const names[RK3576_REGISTER_COUNT] = {RK3576_REGISTERS(REGISTER_NAME)};
    return names[reg];
}

#define FIELD_NAME(block, reg, name, low, width) #name,
const char *rk3576_field_name(enum rk3576_field field) {
    static const char *const names[RK3576_FIELD_COUNT] = {RK3576_FIELDS(FIELD_NAME)};
    return names[field];
}

const char *rk3576_kind_name(enum rk3576_kind kind) {
    static const char *const names[RK3576_KIND_COUNT] = {[RK3576_CONV] = "conv",
                                                         [RK3576_DEPTHWISE] = "depthwise",
                                                         [RK3576_IMAGE] = "image",
                                                         [RK3576_INT32] = "int32",
                                                         [RK3576_FLOATCONV] = "floatconv",
                                                         [RK3576_FLOAT] = "float",
                                                         [RK3576_W4] = "w4",
                                                         [RK3576_COPY] = "copy",
                                                         [RK3576_LOAD] = "load",
                                                         [RK3576_MAX_POOL] = "max pool",
                                                         [RK3576_AVG_POOL] = "average pool"};
    return names[kind];
}
