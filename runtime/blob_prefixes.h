/* For the check of a blob's tasks, which calls these in their order. */
#ifndef ORK_RUNTIME_BLOB_PREFIXES_H
#define ORK_RUNTIME_BLOB_PREFIXES_H

#include "runtime/blob_check.h"

/* Before the first submit. */
ork_status blob_reserve_prefixes(struct blob *blob);

/* For each task. The message lacks the step and the task. */
ork_status blob_check_least_position(const struct blob_step *step, const struct blob_task *task,
                                     bool starts_lane);
/* `arenas` has the arena of each of its streams. */
void blob_note_prefix_task(struct blob *blob, const struct blob_task *task, uint32_t lane, bool starts_lane,
                           const struct npu_task_bounds *bounds, const uint32_t *arenas);

/* After each submit, whose `first_prefix` is the blob's `prefix_count` from before it. */
void blob_finish_prefixes(struct blob *blob, struct blob_footprint *footprint);

#endif
