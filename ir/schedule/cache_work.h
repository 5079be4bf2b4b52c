/* The host's work around a packed cache, for the cost model. */
#ifndef ORK_IR_SCHEDULE_CACHE_WORK_H
#define ORK_IR_SCHEDULE_CACHE_WORK_H

#include "ir/schedule/plan.h"

/* An attention over a packed cache, at one position. */
struct blocks_size {
    int64_t heads, group, queries; /* Key heads, and the query heads on each. */
    int64_t head, block, keys;
    int64_t position;
    ork_type sums, result;
    bool softcap;
};

/* The runs of which their query sees a key. */
int64_t blocks_runs(const struct blocks_size *size);
struct host_work shares_work(const struct blocks_size *size);
struct host_work merge_work(const struct blocks_size *size);

/* Of a ROUTINE_APPEND, a ROUTINE_SHARES or a ROUTINE_MERGE. */
struct host_work cache_work_of(const struct plan *plan, const struct host_kernel *host, int64_t position);

#endif
