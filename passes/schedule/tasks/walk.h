/* The loops over a kernel's tiles. A kernel's lanes count from 0 here, whichever core takes the first. */
#ifndef ORK_PASSES_SCHEDULE_TASKS_WALK_H
#define ORK_PASSES_SCHEDULE_TASKS_WALK_H

#include "passes/schedule/tasks/sweeps.h"

/* One task, before its buffers are known. */
struct tile_visit {
    const struct sweep *sweep;
    int64_t batch, first_row;
    int64_t first_channel, channels;
    int64_t first_filter, filters;
};

struct index_range {
    int64_t first, end;
};

/* One lane's share of a kernel. */
struct lane_walk {
    const struct sweeps *sweeps;
    int64_t tiles_in_batch;
    struct index_range row_tiles; /* Counted through all batches. */
    struct index_range sweep_indexes, filters;
    struct index_range line; /* With SPLIT_ALL: columns, counted through all row tiles and planes. */
};

typedef void tile_visitor(void *user, const struct tile_visit *tile);

struct lane_walk walk_of_lane(const struct sweeps *sweeps, int lane);
/* Visits the tasks in the order that the lane runs them. */
void walk_tiles(const struct lane_walk *walk, tile_visitor *visit, void *user);

/* The most cores that the kernel could keep busy with that split. */
int64_t split_pieces(const struct tiled_kernel *tiled, enum split split);
/* A tile's columns are a multiple of this. */
int64_t column_unit(const struct tiled_kernel *tiled);
/* The columns that a lane covers; the last lane of a split by columns may have fewer. */
int64_t lane_columns(const struct tiled_kernel *tiled);

static inline int core_of_lane(const struct compiler *compiler, const struct tiling *tiling, int lane) {
    return (tiling->first_core + lane) % compiler->options->cores;
}

#endif
