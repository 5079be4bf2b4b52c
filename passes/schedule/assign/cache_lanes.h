#ifndef ORK_PASSES_SCHEDULE_ASSIGN_CACHE_LANES_H
#define ORK_PASSES_SCHEDULE_ASSIGN_CACHE_LANES_H

#include "passes/compiler.h"

/* `lanes` has the tasks of one product with a packed cache, made as for any batched product. This points them
 * at the cache's blocks, and deals them out again so that any position needs only the start of each lane. */
void deal_cache_tasks(const struct compiler *compiler, const struct plan *plan, const struct kernel *kernel,
                      struct lane lanes[NPU_MAX_CORES]);

#endif
