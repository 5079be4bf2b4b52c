/* From a task to its register words. */
#ifndef ORK_BACKEND_RK3588_EMIT_H
#define ORK_BACKEND_RK3588_EMIT_H

#include "ir/schedule/task.h"

enum { MAX_TASK_WORDS = RK3588_REGISTER_COUNT + 2 * (RK3588_TABLE_ENTRIES + 1), MAX_TASK_ADDRESSES = 6 };

struct emitted_task {
    uint64_t words[MAX_TASK_WORDS]; /* Without a trailer. */
    size_t word_count;
    uint32_t enable;
    /* The words that hold a tile's offset, to which its buffer's address has yet to be added. */
    struct {
        size_t word;
        const struct buffer *buffer;
    } addresses[MAX_TASK_ADDRESSES];
    size_t address_count;
    int data_banks;
};

/* Fails, naming the field, if a value does not fit. */
bool emit_task(const struct target *target, const struct task *task, struct emitted_task *emitted,
               struct diag *diag);

#endif
