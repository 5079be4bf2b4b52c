/* What each chip's emitter needs to check a task against its rules, as a board would get the task. */
#ifndef ORK_BACKEND_COMMON_TASK_CHECK_H
#define ORK_BACKEND_COMMON_TASK_CHECK_H

#include "ir/chip.h"
#include "npu/finding.h"
#include "npu/isa.h"

struct task_check {
    const struct lane_emission *emission;
    /* The task at hand, and the buffer behind each of its addresses. */
    const struct task *task;
    const struct buffer *buffers[NPU_MAX_STREAMS];
    size_t buffer_count;
    bool failed; /* The first broken rule has been reported as an error. */
};

/* Stricter than the chip: a stream must stay inside one of the task's own buffers. */
struct npu_rule_context task_check_context(struct task_check *check);

/* Copies the task's words, with each arena at the emission's address for it. */
void load_task_on_trial(const struct lane_emission *emission, const struct emitted_task *emitted,
                        uint64_t *words);

#endif
