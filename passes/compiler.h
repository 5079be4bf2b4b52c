/* What the passes share. */
#ifndef ORK_PASSES_COMPILER_H
#define ORK_PASSES_COMPILER_H

#include "ir/graph/range.h"
#include "passes/passes.h"

struct compiler {
    struct pool *pool;
    struct diag *diag;
    const struct compile_options *options;
    const struct target *target;
    const struct chip *chip;
    struct chip_context *chip_context;
    struct module *module;

    /* What the graph passes found, by node id. */
    const struct graph *graph;
    const int *uses;
    const struct range *ranges;
    const struct numerics *numerics;

    /* What one bucket leaves for the next. */
    const struct storage **leaf_storages; /* By node id. Each is made when a bucket first needs it... */
    const struct weights **ones;          /* ...as are the weights of a sum that is done as a product. */
    struct map tilings;                   /* All kernels that are alike share their search. */
    int64_t task_count;
    VEC(struct arena *) storage_arenas[ARENA_KIND_COUNT];
    struct arena *work_arenas[ARENA_KIND_COUNT];
};

/* The most tasks in a blob. Their words alone take 2 GB of the address window. */
enum { MAX_TASKS = 2000000 };

/* Checks that the NPU's arenas, of `bytes` in all, fit its address window. */
bool check_window(const struct compiler *compiler, const struct numerics *numerics, int64_t bytes);

#endif
