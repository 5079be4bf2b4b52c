/* A task's words, decoded, and the memory that the task touches. */
#ifndef ORK_NPU_RK3588_TASK_H
#define ORK_NPU_RK3588_TASK_H

#include "npu/rk3588/registers.h"

struct rk3588_task {
    struct rk3588_regs regs;
    bool written[RK3588_REGISTER_COUNT]; /* By this task, rather than inherited. */
    uint32_t enable;                     /* 0 if no enable word was met. */
    uint32_t next_address, next_words;   /* The trailer's link; both 0 without one. */
    uint32_t word_count;                 /* Through the enable word. */
    uint32_t table_writes;               /* Entries stored in the look-up table. */
    uint64_t table_hash;                 /* Of those entries. */
    uint32_t stray_words;                /* Words that name no register, or the wrong block for theirs. */
};

/* Decodes up to the enable word, or all `count` words if there is none. Registers that the words do not write
 * take their values from `inherited`, or 0 if that is NULL. */
void rk3588_decode(const uint64_t *words, size_t count, const struct rk3588_regs *inherited,
                   struct rk3588_task *task);

/* The register that a word writes, or RK3588_REGISTER_COUNT for a trailer word or a stray one. */
enum rk3588_register rk3588_word_register(uint64_t word);

enum rk3588_stream {
    RK3588_STREAM_FEATURE,
    RK3588_STREAM_WEIGHTS,
    RK3588_STREAM_MAIN,    /* MRDMA, or the PPU's input. */
    RK3588_STREAM_BIAS,    /* BRDMA */
    RK3588_STREAM_NORM,    /* NRDMA */
    RK3588_STREAM_OPERAND, /* ERDMA */
    RK3588_STREAM_OUTPUT,  /* The only one that writes. */
    RK3588_STREAM_COUNT
};

/* Everything that a stream touches lies in [begin, end), which may reach outside 32 bits if the task is
 * wrong. `bytes` is what it really moves, whatever the reuse bits say: less than the span if it strides. */
struct rk3588_access {
    enum rk3588_stream stream;
    enum rk3588_register base; /* The register that holds its address. */
    int64_t begin, end;
    uint64_t bytes;
};

#define RK3588_UNBOUNDED_BEGIN (-(INT64_C(1) << 40))
#define RK3588_UNBOUNDED_END (INT64_C(1) << 40)

/* Lists the task's active streams and returns how many there are. Safe for any register values: if the task
 * turns on a feature of unknown effect, or gives one size in two ways, every stream is unbounded. */
int rk3588_task_accesses(const struct rk3588_task *task, struct rk3588_access accesses[RK3588_STREAM_COUNT]);

#endif
