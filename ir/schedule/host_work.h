/* What the host does for a schedule, in the cost model's terms. */
#ifndef ORK_IR_SCHEDULE_HOST_WORK_H
#define ORK_IR_SCHEDULE_HOST_WORK_H

#include "ir/schedule/program.h"

/* A ROUTINE_ATTENTION. */
struct attention_size {
    int64_t matrices;       /* One for each key head of each batch. */
    int64_t queries, group; /* A matrix has `group` heads of each query. */
    int64_t head;
    int64_t mean_visible, used_keys; /* The keys that a query sees, and that any does. */
    bool softcap, masked;
};

/* All of its work but the bytes. */
struct host_work attention_work_of(const struct attention_size *size);

/* Of a kernel on the host, at the bucket's largest sizes, with the keys of an attention up to `position`. */
struct host_work host_work_of(const struct plan *plan, const struct kernel *kernel, int64_t position);
uint64_t host_work_bytes(const struct host_work *work);

#endif
