/* The loops over an operation's tiles, and the price of the tasks that they give. */
#include "ir/schedule/cbuf.h"
#include "passes/schedule/sweeps.h"

struct task_range {
    int64_t first, end;
};

struct walk {
    const struct sweeps *sweeps;
    struct task_range tiles, sweep_range, kernels; /* Row tiles are counted through all batches. */
    int64_t tiles_in_batch;
    void (*visit)(void *user, const struct tile_visit *tile);
    void *user;
};

int64_t kernel_unit(const struct npu_operation *npu) {
    return max_i64(CHANNEL_GROUP, npu->weights ? npu->weights->kernel_group : 0);
}

static int64_t tiles_in_batch(const struct schedule *schedule, const struct npu_operation *npu,
                              const struct tiling *tiling) {
    return divide_up(size_at(npu->output->rows, schedule->limit), tiling->rows);
}

int64_t split_pieces(const struct schedule *schedule, const struct npu_operation *npu,
                     const struct tiling *tiling) {
    switch (tiling->split) {
    case SPLIT_ROWS:
        return size_at(npu->output->batches, schedule->limit) * tiles_in_batch(schedule, npu, tiling);
    case SPLIT_COLUMNS: return npu->output->padded_columns / kernel_unit(npu);
    case SPLIT_SLICES: return output_planes(npu, tiling);
    default: return 1;
    }
}

int64_t lane_kernels(const struct npu_operation *npu, const struct tiling *tiling) {
    return round_up(
        divide_up(npu->output->padded_columns, tiling->split == SPLIT_COLUMNS ? tiling->lanes : 1),
        kernel_unit(npu));
}

static struct task_range share(struct task_range whole, int64_t part, int64_t parts) {
    int64_t length = whole.end - whole.first;
    return (struct task_range){whole.first + length * part / parts,
                               whole.first + length * (part + 1) / parts};
}

static void visit_tile(const struct walk *walk, const struct sweep *sweep, int64_t row_tile, int64_t strip) {
    const struct tiling *tiling = walk->sweeps->tiling;
    int64_t first_kernel = walk->kernels.first + strip * tiling->kernels;
    struct tile_visit tile = {.sweep = sweep,
                              .batch = row_tile / walk->tiles_in_batch,
                              .first_row = row_tile % walk->tiles_in_batch * tiling->rows,
                              .first_kernel = first_kernel,
                              .kernels = min_i64(tiling->kernels, walk->kernels.end - first_kernel)};
    if (!sweep->form.is_product) {
        walk->visit(walk->user, &tile);
        return;
    }
    const struct weights *weights = walk->sweeps->operation->npu.weights;
    tile.first_channel = sweep->slice * tiling->slice;
    tile.channels = min_i64(tiling->slice, weights->padded_channels - tile.first_channel);
    /* A task reads its weights from one buffer, so a tile is cut where a part of the weights ends. */
    for (int64_t end = first_kernel + tile.kernels; tile.first_kernel < end;
         tile.first_kernel += tile.kernels) {
        int64_t end_of_part = round_up(tile.first_kernel + 1, weights->part_kernels);
        tile.kernels = min_i64(end, end_of_part) - tile.first_kernel;
        walk->visit(walk->user, &tile);
    }
}

static struct walk start_walk(const struct schedule *schedule, const struct sweeps *sweeps, int lane) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    const struct tiling *tiling = sweeps->tiling;
    struct walk walk = {.sweeps = sweeps, .tiles_in_batch = tiles_in_batch(schedule, npu, tiling)};
    walk.tiles.end = size_at(npu->output->batches, schedule->limit) * walk.tiles_in_batch;
    walk.sweep_range.end = sweeps->count;
    int64_t width = lane_kernels(npu, tiling);
    walk.kernels.first = tiling->split == SPLIT_COLUMNS ? lane * width : 0;
    walk.kernels.end = min_i64(walk.kernels.first + width, npu->output->padded_columns);
    if (tiling->split == SPLIT_ROWS) walk.tiles = share(walk.tiles, lane, tiling->lanes);
    if (tiling->split == SPLIT_SLICES) walk.sweep_range = share(walk.sweep_range, lane, tiling->lanes);
    return walk;
}

static void finish_walk(struct walk walk, void (*visit)(void *user, const struct tile_visit *tile),
                        void *user) {
    const struct sweeps *sweeps = walk.sweeps;
    const struct tiling *tiling = sweeps->tiling;
    walk.visit = visit;
    walk.user = user;
    /* What a mode holds in CBUF changes in the outer loops: a stream's rows, or a batch's strip of weights.
     */
    bool streams = tiling->mode == NPU_MODE_STREAM;
    struct task_range strips = {0, divide_up(walk.kernels.end - walk.kernels.first, tiling->kernels)},
                      outer = streams ? walk.tiles : strips, inner = streams ? strips : walk.tiles;
    for (int64_t held = outer.first; held < outer.end; held++) {
        for (int64_t index = walk.sweep_range.first; index < walk.sweep_range.end; index++) {
            struct sweep sweep = sweep_at(sweeps, index);
            for (int64_t passing = inner.first; passing < inner.end; passing++)
                visit_tile(&walk, &sweep, streams ? held : passing, streams ? passing : held);
        }
    }
}

void walk_lane(const struct schedule *schedule, const struct sweeps *sweeps, int lane,
               void (*visit)(void *user, const struct tile_visit *tile), void *user) {
    finish_walk(start_walk(schedule, sweeps, lane), visit, user);
}

struct pricing {
    const struct compiler *compiler;
    const struct sweeps *sweeps;
    struct lane_cost cost;
    struct tile_visit last;
    bool table_loaded;
    int64_t weight_reuses;
};

static void price_product(struct pricing *pricing, const struct tile_visit *tile, struct task_work *work) {
    const struct form *form = &tile->sweep->form;
    const struct tile_visit *last = &pricing->last;
    int64_t rows = pricing->sweeps->tiling->rows, line_bytes = channel_bytes(form->input, tile->channels);
    bool same_slice =
        last->channels && last->batch == tile->batch && last->first_channel == tile->first_channel;
    bool holds_weights =
        same_slice && last->first_kernel == tile->first_kernel && form->mode == NPU_MODE_BATCH;
    bool holds_rows = same_slice && last->first_row == tile->first_row &&
                      may_reuse_data(pricing->compiler, *form, rows * line_bytes);
    work->macs = rows * tile->channels * tile->kernels;
    work->feature_bytes = holds_rows ? 0 : rows * line_bytes;
    work->weight_bytes = holds_weights ? 0 : tile->kernels * line_bytes;
    work->operand_bytes += tile->kernels * (form->features & FORM_BIAS         ? 4
                                            : form->features & FORM_REQUANTISE ? 8
                                                                               : 0);
    pricing->weight_reuses += holds_weights;
}

static void price_tile(void *user, const struct tile_visit *tile) {
    struct pricing *pricing = user;
    const struct form *form = &tile->sweep->form;
    int64_t rows = pricing->sweeps->tiling->rows, bytes = rows * channel_bytes(form->output, tile->kernels);
    struct task_work work = {.type = rk3588_type_of(form->input),
                             .written_bytes = bytes,
                             .loads_table = tile->sweep->table && !pricing->table_loaded};
    work.operand_bytes = bytes * (!form->is_product + (form->operation != FORM_NO_OPERAND));
    if (form->output_layout == NPU_LAYOUT_ROWS && rows > 1)
        work.row_pitch_bytes = (uint32_t)channel_bytes(
            form->output, buffer_row_columns(pricing->sweeps->operation->npu.output, tile->first_kernel));
    if (form->is_product) price_product(pricing, tile, &work);
    pricing->table_loaded |= work.loads_table;
    pricing->last = *tile;
    cost_add_task(pricing->compiler->target, &work, &pricing->cost);
}

static struct pricing price_walk(const struct compiler *compiler, struct walk walk) {
    struct pricing pricing = {.compiler = compiler, .sweeps = walk.sweeps};
    finish_walk(walk, price_tile, &pricing);
    return pricing;
}

/* Each further batch adds the same tasks. So a long lane is walked with one batch and with two, and the
 * difference stands for each of the others. */
static struct pricing price_lane(const struct compiler *compiler, struct walk walk) {
    enum { WORTH_SKIPPING = 3 };
    int64_t further = (walk.tiles.end - walk.tiles.first) / walk.tiles_in_batch - 1;
    if (further < WORTH_SKIPPING) return price_walk(compiler, walk);
    walk.tiles.end -= further * walk.tiles_in_batch;
    struct pricing one = price_walk(compiler, walk);
    walk.tiles.end += walk.tiles_in_batch;
    struct pricing two = price_walk(compiler, walk), all = one;
    cost_add_lane(&all.cost, &two.cost, further);
    cost_add_lane(&all.cost, &one.cost, -further);
    all.weight_reuses += further * (two.weight_reuses - one.weight_reuses);
    return all;
}

int64_t price_sweeps(const struct compiler *compiler, const struct schedule *schedule,
                     const struct sweeps *sweeps, struct lane_cost lanes[NPU_MAX_CORES]) {
    int64_t weight_reuses = 0;
    for (int lane = 0; lane < sweeps->tiling->lanes; lane++) {
        struct pricing pricing = price_lane(compiler, start_walk(schedule, sweeps, lane));
        cost_add_lane(&lanes[lane], &pricing.cost, 1);
        weight_reuses += pricing.weight_reuses;
    }
    return weight_reuses;
}
