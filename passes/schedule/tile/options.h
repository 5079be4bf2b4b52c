/* The best way to do one kernel, given the height of its tiles and how they are dealt to the cores. */
#ifndef ORK_PASSES_SCHEDULE_TILE_OPTIONS_H
#define ORK_PASSES_SCHEDULE_TILE_OPTIONS_H

#include "passes/schedule/tasks/price.h"

struct priced_tiling {
    bool feasible;
    struct tiling tiling;
    struct mode_choice mode_choice;
    struct lane_cost lanes[NPU_MAX_CORES];
    double extra_us; /* Beside its tasks: the host's reading of its result, and any penalty. */
    double alone_us; /* All of it, in a submit of its own. */
};

struct tiling_query {
    const struct compiler *compiler;
    const int64_t *limit;
    const struct kernel *kernel;
    bool pipelined;
    const int64_t *fixed_slice;  /* NULL if the search may choose. */
    struct known_tilings *known; /* All kernels that are alike share these. */
};

struct tiling_query tiling_query_for(struct compiler *compiler, const struct kernels *kernels,
                                     const struct kernel *kernel);
/* Searches only the first time that it is asked. */
const struct priced_tiling *best_tiling(const struct tiling_query *query, int64_t rows, enum split split);

/* search.c */

struct priced_tiling search_tilings(const struct tiling_query *query, int64_t rows, enum split split);
/* Of the kernel's input and output, until the layout pass finds a better one. */
enum npu_layout first_layout(const struct compiler *compiler, const struct kernel *kernel);
/* Whether each core must read the same share of the kernel's weights in every bucket. */
bool pins_weights_to_cores(const struct compiler *compiler, const struct kernel *kernel);

/* even_lanes.c */

/* Gives `tiling`, which is the one that `tiled` points to, its `lane_ends`. It may leave it fewer cores. */
void even_out_lanes(const struct tiled_kernel *tiled, struct tiling *tiling);
/* How many products take turns on each tile of the kernel's input, once it has been fetched. */
int64_t products_that_share_fetches(const struct kernel *kernel);

/* host_price.c */

double host_price_us(const struct tiling_query *query, const struct sweeps *sweeps,
                     const struct kernel_price *price);
/* The bytes that the layout pass could give the host as rows, if the kernel has only one slice. */
int64_t host_row_bytes(const int64_t limit[MAX_DIMS], const struct kernel *kernel);

#endif
