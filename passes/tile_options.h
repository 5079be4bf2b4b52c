/* The best way to do one NPU operation, given the height of its tiles and how they are dealt to the cores. */
#ifndef ORK_PASSES_TILE_OPTIONS_H
#define ORK_PASSES_TILE_OPTIONS_H

#include "passes/sweeps.h"

/* The most tasks in a blob. */
enum { MAX_TASKS = 2000000 };

struct priced_tiling {
    bool feasible;
    struct tiling tiling;
    struct lane_cost lanes[NPU_MAX_CORES];
    double extra_us; /* Beside its tasks: the host's reading of its result, and any penalty. */
    double alone_us; /* All of it, in a submit of its own. */
};

const struct priced_tiling *best_tiling(struct compiler *compiler, const struct schedule *schedule,
                                        const struct operation *operation, int64_t rows, enum split split);

/* The longest slice that tiles of this height leave room for in either allowed mode; 0 if there is none. */
int64_t longest_slice(const struct compiler *compiler, const struct weights *weights, int64_t rows);
/* The length of each of at least `count` slices, none of which crosses from one scale group to the next. */
int64_t even_slice(const struct weights *weights, int64_t count);

#endif
