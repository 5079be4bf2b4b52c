/* Shares a routine's work among threads. */
#ifndef ORK_RUNTIME_HOST_POOL_H
#define ORK_RUNTIME_HOST_POOL_H

#include "runtime/host/host.h"
#include "runtime/host/vector.h"

/* The cost at which a further thread pays for waking it. The unit is a simple operation on one element. */
enum { COST_PER_THREAD = 1 << 15 };

typedef void item_function(const void *context, size_t item, slot *scratch);

/* Calls `function` once for each item, in any order, and returns when all are done. The caller takes part,
 * and with a low `cost` works alone. */
void host_pool_run(struct host_pool *pool, item_function *function, const void *context, size_t items,
                   size_t cost);

size_t host_pool_threads(const struct host_pool *pool);

/* The calling thread's scratch. */
slot *host_pool_scratch(struct host_pool *pool);

/* The fastest of the `allowed` CPUs, going by `folder`/cpuN; all of them if that says nothing. */
uint64_t host_big_cpus(const char *folder, uint64_t allowed);

#endif
