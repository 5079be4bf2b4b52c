/* Registers and fields by name, and the command words that write them. */
#ifndef ORK_NPU_RK3588_REGISTERS_H
#define ORK_NPU_RK3588_REGISTERS_H

#include "npu/rk3588/register_table.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum npu_block { NPU_CNA, NPU_CORE, NPU_DPU, NPU_RDMA, NPU_PPU, NPU_PPU_RDMA, NPU_BLOCK_COUNT };

#define NPU_REGISTER_ENUM(block, name, offset) REG_##block##_##name,
enum npu_register { NPU_REGISTERS(NPU_REGISTER_ENUM) NPU_REGISTER_COUNT };

#define NPU_FIELD_ENUM(block, reg, name, low, width) block##_##name,
enum npu_field { NPU_FIELDS(NPU_FIELD_ENUM) NPU_FIELD_COUNT };

enum npu_precision {
    NPU_INT8 = 0,
    NPU_INT16 = 1,
    NPU_FP16 = 2,
    NPU_BF16 = 3,
    NPU_INT32 = 4,
    NPU_FP32 = 5,
    NPU_INT4 = 6,
    NPU_TF32 = 7,
    NPU_PRECISION_COUNT
};

enum npu_enable_mask {
    NPU_ENABLE_CNA = 0x01,
    NPU_ENABLE_CORE = 0x04,
    NPU_ENABLE_DPU = 0x08,
    NPU_ENABLE_RDMA = 0x10,
    NPU_ENABLE_PPU = 0x20,
    NPU_ENABLE_PPU_RDMA = 0x40,
    NPU_ENABLE_CONVOLUTION = NPU_ENABLE_CNA | NPU_ENABLE_CORE | NPU_ENABLE_DPU | NPU_ENABLE_RDMA,
    NPU_ENABLE_DPU_ALONE = NPU_ENABLE_DPU | NPU_ENABLE_RDMA,
    NPU_ENABLE_POOLING = NPU_ENABLE_PPU | NPU_ENABLE_PPU_RDMA,
};

enum {
    NPU_MAX_CORES = 3,
    NPU_ATOM_BYTES = 16,
    NPU_TRAILER_WORDS = 4,
    NPU_TABLE_ENTRIES = 513, /* In each half: LE, then LO. */
};

struct npu_register_info {
    uint16_t offset;
    uint8_t block;
};

struct npu_field_info {
    uint16_t reg;
    uint8_t low, width;
};

extern const struct npu_register_info npu_registers[NPU_REGISTER_COUNT];
extern const struct npu_field_info npu_fields[NPU_FIELD_COUNT];

/* One value for every register. */
struct npu_regs {
    uint32_t value[NPU_REGISTER_COUNT];
};

static inline uint32_t npu_field_max(enum npu_field field) {
    return UINT32_MAX >> (32 - npu_fields[field].width);
}

static inline uint32_t npu_get(const struct npu_regs *regs, enum npu_field field) {
    return (regs->value[npu_fields[field].reg] >> npu_fields[field].low) & npu_field_max(field);
}

static inline int32_t npu_get_signed(const struct npu_regs *regs, enum npu_field field) {
    int unused = 32 - npu_fields[field].width;
    return (int32_t)(npu_get(regs, field) << unused) >> unused;
}

/* Both return false, and change nothing, if the value does not fit the field. */
bool npu_set(struct npu_regs *regs, enum npu_field field, int64_t value);
bool npu_set_signed(struct npu_regs *regs, enum npu_field field, int64_t value);

/* The register at an offset, or NPU_REGISTER_COUNT. */
enum npu_register npu_register_at(uint32_t offset);

int npu_precision_bits(enum npu_precision precision);

/* A word is target << 48 | value << 16 | offset. */
uint64_t npu_word(enum npu_register reg, uint32_t value);

static inline uint16_t npu_word_target(uint64_t word) {
    return (uint16_t)(word >> 48);
}

static inline uint32_t npu_word_value(uint64_t word) {
    return (uint32_t)(word >> 16);
}

static inline uint16_t npu_word_offset(uint64_t word) {
    return (uint16_t)word;
}

/* The trailer's words. */
enum { NPU_TARGET_PC = 0x0101, NPU_TARGET_SYNC = 0x0041, NPU_TARGET_ENABLE = 0x0081 };
enum { NPU_PC_OPERATION_ENABLE = 0x0008, NPU_PC_BASE_ADDRESS = 0x0010, NPU_PC_REGISTER_AMOUNTS = 0x0014 };

static inline bool npu_word_is_enable(uint64_t word) {
    return npu_word_target(word) == NPU_TARGET_ENABLE && npu_word_offset(word) == NPU_PC_OPERATION_ENABLE;
}

/* The words that working programs put in a trailer to no known effect. */
static inline bool npu_word_is_padding(uint64_t word) {
    return word << 16 == 0 && (npu_word_target(word) <= 1 || npu_word_target(word) == NPU_TARGET_SYNC);
}

/* Ends a task. `next_words` counts the next task with its trailer; 0 leaves the task unlinked. */
void npu_write_trailer(uint64_t trailer[NPU_TRAILER_WORDS], uint32_t enable, uint32_t next_address,
                       uint32_t next_words);

/* In names.c, which the runtime leaves out. Names carry no block prefix. */
const char *npu_block_name(enum npu_block block);
const char *npu_register_name(enum npu_register reg);
const char *npu_field_name(enum npu_field field);
const char *npu_precision_name(enum npu_precision precision);

#endif
