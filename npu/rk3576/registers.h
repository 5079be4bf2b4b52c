/* Registers and fields by name, and the command words that write them. */
#ifndef ORK_NPU_RK3576_REGISTERS_H
#define ORK_NPU_RK3576_REGISTERS_H

#include "npu/npu.h"
#include "npu/rk3576/register_table.h"
#include "npu/words.h"

enum rk3576_block {
    RK3576_CNA,
    RK3576_CBUF,
    RK3576_CORE,
    RK3576_DPU,
    RK3576_RDMA,
    RK3576_PPU,
    RK3576_PPU_RDMA,
    RK3576_BLOCK_COUNT
};

#define RK3576_REGISTER_ENUM(block, name, offset) REG_##block##_##name,
enum rk3576_register { RK3576_REGISTERS(RK3576_REGISTER_ENUM) RK3576_REGISTER_COUNT };

#define RK3576_FIELD_ENUM(block, reg, name, low, width) block##_##name,
enum rk3576_field { RK3576_FIELDS(RK3576_FIELD_ENUM) RK3576_FIELD_COUNT };

/* The codes of the element types that some form has. */
enum rk3576_precision { RK3576_INT8 = 0, RK3576_FP16 = 2, RK3576_BF16 = 3, RK3576_FP32 = 5 };

/* The values of CNA_CONV_MODE. */
enum rk3576_conv_mode { RK3576_MODE_DIRECT = 0, RK3576_MODE_DEPTHWISE = 1, RK3576_MODE_IMAGE = 6 };

enum { RK3576_ARGB_BASE = 7 }; /* CNA_ARGB_IN is this plus an image's channels. */

/* The values of a block's S_POINTER. */
enum { RK3576_ALTERNATE_GROUPS = 0xe, RK3576_FIRST_GROUP = 0x30 };

enum { RK3576_TABLE_ENTRIES = 513 }; /* In each half: LE, then LO. */

struct rk3576_field_info {
    uint8_t reg, low, width;
};

extern const uint16_t rk3576_register_offsets[RK3576_REGISTER_COUNT];
extern const struct rk3576_field_info rk3576_fields[RK3576_FIELD_COUNT];

/* One value for every register. */
struct rk3576_regs {
    uint32_t value[RK3576_REGISTER_COUNT];
};

/* Each block has 4 KiB of offsets, and they start at 0x1000. */
static inline enum rk3576_block rk3576_block_of(enum rk3576_register reg) {
    return (enum rk3576_block)((rk3576_register_offsets[reg] >> 12) - 1);
}

static inline uint32_t rk3576_field_max(enum rk3576_field field) {
    return UINT32_MAX >> (32 - rk3576_fields[field].width);
}

uint32_t rk3576_get(const struct rk3576_regs *regs, enum rk3576_field field);
int32_t rk3576_get_signed(const struct rk3576_regs *regs, enum rk3576_field field);
/* Returns false, and changes nothing, if the value does not fit the field. */
bool rk3576_set(struct rk3576_regs *regs, enum rk3576_field field, int64_t value);

uint64_t rk3576_word(enum rk3576_register reg, uint32_t value);
/* The register that a word writes, or RK3576_REGISTER_COUNT for a trailer's word or a stray one. */
enum rk3576_register rk3576_word_register(uint64_t word);

/* In names.c, which the runtime leaves out. Names carry no block prefix. */
const char *rk3576_block_name(enum rk3576_block block);
const char *rk3576_register_name(enum rk3576_register reg);
const char *rk3576_field_name(enum rk3576_field field);

#endif
