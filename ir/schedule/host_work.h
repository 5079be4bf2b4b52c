/* What the host does for a schedule, in the cost model's terms. */
#ifndef ORK_IR_SCHEDULE_HOST_WORK_H
#define ORK_IR_SCHEDULE_HOST_WORK_H

#include "ir/schedule/program.h"

/* Of a kernel on the host, at the bucket's largest sizes, with the keys of an attention up to `position`. */
struct host_work host_work_of(const struct plan *plan, const struct kernel *kernel, int64_t position);
uint64_t host_work_bytes(const struct host_work *work);

#endif
