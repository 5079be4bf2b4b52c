/* The sizes that get a schedule of their own. A run takes the smallest that holds its dims. */
#include "passes/compiler.h"

#include <stdlib.h>

enum { MAX_RUNGS = 40 };

struct rungs {
    int64_t sizes[MAX_RUNGS];
    int count;
};

/* Below 16 rows a product waits for its weights whatever the rows, so few rungs are needed there. */
static struct rungs all_rungs(int64_t bound) {
    struct rungs rungs = {0};
    for (int64_t size = 1; size < bound; size *= size < 16 ? 4 : 2) rungs.sizes[rungs.count++] = size;
    rungs.sizes[rungs.count++] = bound;
    return rungs;
}

/* Drops every other rung, keeping the bound, and keeping 1 until last. */
static void thin(struct rungs *rungs) {
    struct rungs kept = {0};
    for (int i = 0; i < rungs->count; i++)
        if ((rungs->count - 1 - i) % 2 == 0 || (i == 0 && rungs->count > 2))
            kept.sizes[kept.count++] = rungs->sizes[i];
    *rungs = kept;
}

static int64_t combinations(const struct rungs rungs[MAX_DIMS]) {
    int64_t count = 1;
    for (int dim = 0; dim < MAX_DIMS; dim++) count *= rungs[dim].count;
    return count;
}

static double volume(const struct schedule *schedule) {
    double product = 1;
    for (int dim = 0; dim < MAX_DIMS; dim++) product *= (double)schedule->limit[dim];
    return product;
}

static int compare_schedules(const void *left, const void *right) {
    const struct schedule *a = *(struct schedule *const *)left, *b = *(struct schedule *const *)right;
    if (volume(a) != volume(b)) return volume(a) < volume(b) ? -1 : 1;
    for (int dim = 0; dim < MAX_DIMS; dim++)
        if (a->limit[dim] != b->limit[dim]) return a->limit[dim] < b->limit[dim] ? -1 : 1;
    return 0;
}

void build_ladder(struct compiler *compiler) {
    const struct graph *graph = &compiler->graph;
    struct rungs rungs[MAX_DIMS];
    for (int dim = 0; dim < MAX_DIMS; dim++)
        rungs[dim] = all_rungs(dim < graph->dim_count ? graph->dims[dim].bound : 1);
    while (combinations(rungs) > BLOB_MAX_SCHEDULES) {
        int longest = 0;
        for (int dim = 1; dim < MAX_DIMS; dim++)
            if (rungs[dim].count > rungs[longest].count) longest = dim;
        thin(&rungs[longest]);
    }
    for (int64_t index = 0; index < combinations(rungs); index++) {
        struct schedule *schedule = POOL_NEW(compiler->pool, struct schedule);
        int64_t rest = index;
        for (int dim = 0; dim < MAX_DIMS; rest /= rungs[dim++].count)
            schedule->limit[dim] = rungs[dim].sizes[rest % rungs[dim].count];
        VEC_PUSH(compiler->pool, &compiler->program->schedules, schedule);
    }
    qsort(compiler->program->schedules.items, compiler->program->schedules.count, sizeof(struct schedule *),
          compare_schedules);
}
