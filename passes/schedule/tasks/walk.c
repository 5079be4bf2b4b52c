#include "passes/schedule/tasks/walk.h"

int64_t column_unit(const struct tiled_kernel *tiled) {
    const struct npu_kernel *npu = &tiled->kernel->npu;
    if (tiled->kernel->kind == KERNEL_CONVOLUTION) return weights_filter_unit(npu->convolution.weights);
    return tiled->compiler->target->types[npu->output->type].channel_group;
}

static int64_t tiles_in_batch(const struct tiled_kernel *tiled) {
    return divide_up(size_at(tensor_rows(tiled->kernel->npu.input), tiled->limit), tiled->tiling->rows);
}

static int64_t units_in_row(const struct tiled_kernel *tiled) {
    return tiled->kernel->npu.output->padded_channels / column_unit(tiled);
}

int64_t split_pieces(const struct tiled_kernel *tiled, enum split split) {
    const struct npu_kernel *npu = &tiled->kernel->npu;
    switch (split) {
    case SPLIT_ROWS: return size_at(npu->output->batches, tiled->limit) * tiles_in_batch(tiled);
    case SPLIT_COLUMNS: return units_in_row(tiled);
    case SPLIT_SLICES: return output_planes(npu, tiled->tiling);
    case SPLIT_ALL:
        return size_at(npu->output->batches, tiled->limit) * tiles_in_batch(tiled) *
               output_planes(npu, tiled->tiling) * units_in_row(tiled);
    case SPLIT_NONE:
    case SPLIT_COUNT: break;
    }
    return 1;
}

int64_t lane_columns(const struct tiled_kernel *tiled) {
    int shares = tiled->tiling->split == SPLIT_COLUMNS ? tiled->tiling->cores : 1;
    int64_t unit = tiled->tiling->in_strips ? tiled->tiling->filters : column_unit(tiled);
    return round_up(divide_up(tiled->kernel->npu.output->padded_channels, shares), unit);
}

static struct index_range share_of(int64_t count, int64_t part, int64_t parts) {
    return (struct index_range){count * part / parts, count * (part + 1) / parts};
}

struct lane_walk walk_of_lane(const struct sweeps *sweeps, int lane) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    const struct tiling *tiling = tiled->tiling;
    int64_t columns = tiled->kernel->npu.output->padded_channels;
    struct lane_walk walk = {.sweeps = sweeps,
                             .tiles_in_batch = tiles_in_batch(tiled),
                             .row_tiles = {0, split_pieces(tiled, SPLIT_ROWS)},
                             .sweep_indexes = {0, sweeps->count},
                             .filters = {0, columns}};
    if (tiling->split == SPLIT_ROWS) walk.row_tiles = share_of(walk.row_tiles.end, lane, tiling->cores);
    if (tiling->split == SPLIT_SLICES) walk.sweep_indexes = share_of(sweeps->count, lane, tiling->cores);
    if (tiling->split == SPLIT_ALL)
        walk.line = (struct index_range){lane ? tiling->lane_ends[lane - 1] : 0, tiling->lane_ends[lane]};
    if (tiling->split == SPLIT_COLUMNS) {
        int64_t width = lane_columns(tiled);
        walk.filters = (struct index_range){lane * width, min_i64((lane + 1) * width, columns)};
    }
    return walk;
}

/* The filters of one tile that are the lane's to compute. There may be none. */
static struct index_range filters_of_tile(const struct lane_walk *walk, int64_t row_tile, int64_t plane,
                                          int64_t column_tile) {
    const struct tiled_kernel *tiled = &walk->sweeps->tiled;
    int64_t first = walk->filters.first + column_tile * tiled->tiling->filters;
    int64_t end = min_i64(first + tiled->tiling->filters, walk->filters.end);
    if (tiled->tiling->split != SPLIT_ALL) return (struct index_range){first, end};

    const struct npu_kernel *npu = &tiled->kernel->npu;
    int64_t before = (row_tile * output_planes(npu, tiled->tiling) + plane) * npu->output->padded_channels;
    return (struct index_range){max_i64(first, walk->line.first - before),
                                min_i64(end, walk->line.end - before)};
}

static void visit_tile(const struct lane_walk *walk, const struct sweep *sweep, int64_t row_tile,
                       struct index_range filters, tile_visitor *visit, void *user) {
    const struct tiled_kernel *tiled = &walk->sweeps->tiled;
    const struct tiling *tiling = tiled->tiling;
    struct tile_visit tile = {.sweep = sweep,
                              .batch = row_tile / walk->tiles_in_batch,
                              .first_row = row_tile % walk->tiles_in_batch * tiling->rows,
                              .first_filter = filters.first,
                              .filters = filters.end - filters.first};
    if (!sweep->form.convolves) {
        visit(user, &tile);
        return;
    }

    if (form_joins(&sweep->form)) {
        tile.channels = tile.filters = tiled->compiler->chip->join_columns;
        for (; tile.first_filter < filters.end; tile.first_filter += tile.filters) {
            tile.first_channel = tile.first_filter;
            visit(user, &tile);
        }
        return;
    }

    const struct weights *weights = tiled->kernel->npu.convolution.weights;
    tile.first_channel = sweep->slice * tiling->slice;
    tile.channels = min_i64(tiling->slice, weights->padded_channels - tile.first_channel);
    /* A task reads its weights from one buffer, so a tile is cut where a part of the weights ends. */
    while (tile.first_filter < filters.end) {
        int64_t end_of_part = round_up(tile.first_filter + 1, weights->part_filters);
        tile.filters = min_i64(filters.end, end_of_part) - tile.first_filter;
        visit(user, &tile);
        tile.first_filter += tile.filters;
    }
}

void walk_tiles(const struct lane_walk *walk, tile_visitor *visit, void *user) {
    const struct tiling *tiling = walk->sweeps->tiled.tiling;
    struct index_range column_tiles = {0,
                                       divide_up(walk->filters.end - walk->filters.first, tiling->filters)};
    /* What a mode holds in the chip changes in the outer loop: a stream's rows, or a batch's weights. */
    bool streams = tiling->mode == NPU_MODE_STREAM;
    struct index_range outer = streams ? walk->row_tiles : column_tiles;
    struct index_range inner = streams ? column_tiles : walk->row_tiles;
    for (int64_t held = outer.first; held < outer.end; held++) {
        for (int64_t index = walk->sweep_indexes.first; index < walk->sweep_indexes.end; index++) {
            struct sweep sweep = sweep_at(walk->sweeps, index);
            for (int64_t passing = inner.first; passing < inner.end; passing++) {
                int64_t row_tile = streams ? held : passing;
                struct index_range filters =
                    filters_of_tile(walk, row_tile, sweep.plane, streams ? passing : held);
                if (filters.first < filters.end) visit_tile(walk, &sweep, row_tile, filters, visit, user);
            }
        }
    }
}
