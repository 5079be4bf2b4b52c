/* A core's registers from task to task: what a task inherits where it writes nothing. */
#ifndef ORK_NPU_RK3588_REGISTER_FILE_H
#define ORK_NPU_RK3588_REGISTER_FILE_H

#include "npu/rk3588/task.h"

/* Each block has two groups, which the tasks that enable it use in turn. */
struct rk3588_register_file {
    struct rk3588_regs groups[2];
    uint8_t next[RK3588_BLOCK_COUNT];
    bool ever_written[2][RK3588_REGISTER_COUNT];
};

/* The state that programs which skip some registers rely on: every stage bypassed, a scale of 1, a converter
 * that narrows as the output's type needs, and a writer that follows the DPU's cube. */
void rk3588_register_file_reset(struct rk3588_register_file *file);

/* Decodes a task with what it inherits, and keeps its values for those that follow. */
void rk3588_register_file_run(struct rk3588_register_file *file, const uint64_t *words, size_t count,
                              struct rk3588_task *task);

#endif
