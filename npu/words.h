/* The command words that all of these NPUs fetch, and the trailer that ends a task and may link the next. */
#ifndef ORK_NPU_WORDS_H
#define ORK_NPU_WORDS_H

#include <stdbool.h>
#include <stdint.h>

/* The block that a word goes to. */
enum npu_word_target {
    NPU_TARGET_SYNC = 0x0041,
    NPU_TARGET_ENABLE = 0x0081,
    NPU_TARGET_PC = 0x0101,
    NPU_TARGET_CNA = 0x0201,
    NPU_TARGET_CBUF = 0x0401,
    NPU_TARGET_CORE = 0x0801,
    NPU_TARGET_DPU = 0x1001,
    NPU_TARGET_RDMA = 0x2001,
    NPU_TARGET_PPU = 0x4001,
    NPU_TARGET_PPU_RDMA = 0x8001,
};

/* The blocks that a task starts. */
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

enum { NPU_TRAILER_WORDS = 4 };

/* The registers that a trailer writes. */
enum { NPU_PC_OPERATION_ENABLE = 0x0008, NPU_PC_BASE_ADDRESS = 0x0010, NPU_PC_REGISTER_AMOUNTS = 0x0014 };

static inline uint64_t npu_word(uint16_t target, uint16_t offset, uint32_t value) {
    return (uint64_t)target << 48 | (uint64_t)value << 16 | offset;
}

static inline uint16_t npu_word_target(uint64_t word) {
    return (uint16_t)(word >> 48);
}

static inline uint32_t npu_word_value(uint64_t word) {
    return (uint32_t)(word >> 16);
}

static inline uint16_t npu_word_offset(uint64_t word) {
    return (uint16_t)word;
}

static inline uint64_t npu_word_plus(uint64_t word, uint32_t addend) {
    return npu_word(npu_word_target(word), npu_word_offset(word), npu_word_value(word) + addend);
}

static inline bool npu_word_is_enable(uint64_t word) {
    return npu_word_target(word) == NPU_TARGET_ENABLE && npu_word_offset(word) == NPU_PC_OPERATION_ENABLE;
}

/* The words that working programs put in a trailer to no known effect. */
static inline bool npu_word_is_padding(uint64_t word) {
    return word << 16 == 0 && (npu_word_target(word) <= 1 || npu_word_target(word) == NPU_TARGET_SYNC);
}

/* Takes a word that writes a part of the link to the next task. Returns false for any other word. */
static inline bool npu_read_link(uint64_t word, uint32_t *next_address, uint32_t *next_words) {
    if (npu_word_target(word) != NPU_TARGET_PC) return false;
    /* The vendor keeps a count of cores in the upper half. */
    uint32_t amount = npu_word_value(word) & 0xffff;
    if (npu_word_offset(word) == NPU_PC_BASE_ADDRESS)
        *next_address = npu_word_value(word);
    else if (npu_word_offset(word) == NPU_PC_REGISTER_AMOUNTS)
        *next_words = amount ? 2 * (amount + 1) : 0;
    else
        return false;
    return true;
}

/* Ends a task. `next_words` counts the next task with its trailer; 0 leaves the task unlinked. */
void npu_write_trailer(uint64_t trailer[NPU_TRAILER_WORDS], uint32_t enable, uint32_t next_address,
                       uint32_t next_words);

#endif
