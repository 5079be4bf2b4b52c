/* A task's words, decoded. */
#ifndef ORK_NPU_RK3576_TASK_H
#define ORK_NPU_RK3576_TASK_H

#include "npu/rk3576/geometry.h"

#include <stddef.h>

enum rk3576_task_ending {
    RK3576_NO_ENDING,
    RK3576_TRAILER,
    RK3576_BLOCK_STARTS, /* A word to the enable register of each of a convolution's four blocks. */
};

struct rk3576_task {
    const uint64_t *words; /* The caller's. */
    uint32_t list_words;   /* Through the last that writes a setting. */
    uint32_t word_count;   /* Through the ending. */
    enum rk3576_task_ending ending;
    uint32_t enable;                   /* 0 without an ending. */
    uint32_t started_blocks;           /* The bits of an enable mask whose blocks got a word of their own. */
    uint32_t next_address, next_words; /* The trailer's link; both 0 without one. */
    uint32_t stray_words;              /* Words that name no register, or the wrong block for theirs. */

    struct rk3576_regs regs; /* 0 where it writes nothing. No task is known to inherit a value. */
    bool written[RK3576_REGISTER_COUNT];
    struct rk3576_shape shape;

    uint32_t table_writes;
    uint32_t table_filled[2]; /* The entries that it stores in each half, from the first on. */
    int16_t table[2][RK3576_TABLE_ENTRIES];
};

/* Decodes up to the ending, or all `count` words if there is none. Any words are safe. */
void rk3576_decode(const uint64_t *words, size_t count, struct rk3576_task *task);

#endif
