/* From a task to its register words. */
#ifndef ORK_BACKEND_RK3588_EMIT_H
#define ORK_BACKEND_RK3588_EMIT_H

#include "ir/schedule/steps.h"
#include "npu/rk3588/registers.h"

enum { MAX_TASK_WORDS = RK3588_REGISTER_COUNT + 2 * (RK3588_TABLE_ENTRIES + 1), MAX_TASK_ADDRESSES = 6 };

/* A word that holds a tile's offset, to which its buffer's address has yet to be added. */
struct address_word {
    size_t word;
    const struct buffer *buffer;
};

struct rk3588_task_words {
    uint64_t words[MAX_TASK_WORDS]; /* Without a trailer. */
    size_t word_count;
    uint32_t enable;
    struct address_word addresses[MAX_TASK_ADDRESSES];
    size_t address_count;
    int data_banks;
};

/* Fails, naming the field, if a value does not fit. */
bool rk3588_emit_task(const struct target *target, const struct task *task, struct rk3588_task_words *emitted,
                      struct diag *diag);

#endif
