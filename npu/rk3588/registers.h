/* Registers and fields by name, and the command words that write them. */
#ifndef ORK_NPU_RK3588_REGISTERS_H
#define ORK_NPU_RK3588_REGISTERS_H

#include "base/type.h"
#include "npu/npu.h"
#include "npu/rk3588/register_table.h"
#include "npu/words.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum rk3588_block {
    RK3588_CNA,
    RK3588_CORE,
    RK3588_DPU,
    RK3588_RDMA,
    RK3588_PPU,
    RK3588_PPU_RDMA,
    RK3588_BLOCK_COUNT
};

#define RK3588_REGISTER_ENUM(block, name, offset) REG_##block##_##name,
enum rk3588_register { RK3588_REGISTERS(RK3588_REGISTER_ENUM) RK3588_REGISTER_COUNT };

#define RK3588_FIELD_ENUM(block, reg, name, low, width) block##_##name,
enum rk3588_field { RK3588_FIELDS(RK3588_FIELD_ENUM) RK3588_FIELD_COUNT };

/* The code of an element type in a register field. */
enum rk3588_precision {
    RK3588_INT8 = 0,
    RK3588_INT16 = 1,
    RK3588_FP16 = 2,
    RK3588_BF16 = 3,
    RK3588_INT32 = 4,
    RK3588_FP32 = 5,
    RK3588_INT4 = 6,
    RK3588_TF32 = 7,
    RK3588_PRECISION_COUNT
};

enum { RK3588_TABLE_ENTRIES = 513 }; /* In each half: LE, then LO. */

struct rk3588_register_info {
    uint16_t offset;
    uint8_t block;
};

struct rk3588_field_info {
    uint16_t reg;
    uint8_t low, width;
};

extern const struct rk3588_register_info rk3588_registers[RK3588_REGISTER_COUNT];
extern const struct rk3588_field_info rk3588_fields[RK3588_FIELD_COUNT];

/* One value for every register. */
struct rk3588_regs {
    uint32_t value[RK3588_REGISTER_COUNT];
};

static inline uint32_t rk3588_field_max(enum rk3588_field field) {
    return UINT32_MAX >> (32 - rk3588_fields[field].width);
}

static inline uint32_t rk3588_get(const struct rk3588_regs *regs, enum rk3588_field field) {
    return (regs->value[rk3588_fields[field].reg] >> rk3588_fields[field].low) & rk3588_field_max(field);
}

static inline int32_t rk3588_get_signed(const struct rk3588_regs *regs, enum rk3588_field field) {
    int unused = 32 - rk3588_fields[field].width;
    return (int32_t)(rk3588_get(regs, field) << unused) >> unused;
}

/* Both return false, and change nothing, if the value does not fit the field. */
bool rk3588_set(struct rk3588_regs *regs, enum rk3588_field field, int64_t value);
bool rk3588_set_signed(struct rk3588_regs *regs, enum rk3588_field field, int64_t value);

/* The register at an offset, or RK3588_REGISTER_COUNT. */
enum rk3588_register rk3588_register_at(uint32_t offset);

int rk3588_precision_bits(enum rk3588_precision precision);

/* Both int4 types give RK3588_INT4. */
static inline enum rk3588_precision rk3588_precision_of(ork_type type) {
    static const uint8_t codes[TYPE_COUNT] = {
        [ORK_F32] = RK3588_FP32,  [ORK_F16] = RK3588_FP16,      [ORK_BF16] = RK3588_BF16,
        [ORK_I32] = RK3588_INT32, [ORK_I16] = RK3588_INT16,     [ORK_I8] = RK3588_INT8,
        [ORK_I4] = RK3588_INT4,   [ORK_I4_PACKED] = RK3588_INT4};
    return (enum rk3588_precision)codes[type];
}

/* The inverse. int4 gives ORK_I4, and tf32 gives ORK_F32, which is how it lies in memory. */
static inline ork_type rk3588_type_of(enum rk3588_precision precision) {
    static const uint8_t types[RK3588_PRECISION_COUNT] = {
        [RK3588_INT8] = ORK_I8,   [RK3588_INT16] = ORK_I16, [RK3588_FP16] = ORK_F16, [RK3588_BF16] = ORK_BF16,
        [RK3588_INT32] = ORK_I32, [RK3588_FP32] = ORK_F32,  [RK3588_INT4] = ORK_I4,  [RK3588_TF32] = ORK_F32};
    return (ork_type)types[precision];
}

uint64_t rk3588_word(enum rk3588_register reg, uint32_t value);

/* In names.c, which the runtime leaves out. Names carry no block prefix. */
const char *rk3588_block_name(enum rk3588_block block);
const char *rk3588_register_name(enum rk3588_register reg);
const char *rk3588_field_name(enum rk3588_field field);
const char *rk3588_precision_name(enum rk3588_precision precision);

#endif
