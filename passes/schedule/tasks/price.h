/* What the cost model expects of a kernel's tasks. */
#ifndef ORK_PASSES_SCHEDULE_TASKS_PRICE_H
#define ORK_PASSES_SCHEDULE_TASKS_PRICE_H

#include "passes/schedule/tasks/sweeps.h"

struct kernel_price {
    struct lane_cost lanes[NPU_MAX_CORES]; /* Counted from the kernel's first core. */
    int64_t weight_reuses;                 /* The tasks that keep the weights of the one before. */
    double submit_us;                      /* In a submit of its own. */
};

struct kernel_price price_sweeps(const struct sweeps *sweeps);

#endif
