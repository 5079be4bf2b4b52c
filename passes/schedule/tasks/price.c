#include "passes/schedule/tasks/price.h"

#include "passes/schedule/tasks/walk.h"

struct lane_pricing {
    const struct tiled_kernel *tiled;
    struct lane_cost cost;
    int64_t weight_reuses;
    bool table_loaded, last_joined;
    struct tile_visit last; /* Only its place is used. */
};

static void add_convolution_work(struct lane_pricing *pricing, const struct tile_visit *tile,
                                 struct task_work *work) {
    const struct compiler *compiler = pricing->tiled->compiler;
    const struct form *form = &tile->sweep->form;
    const struct tile_visit *last = &pricing->last;
    int64_t rows = pricing->tiled->tiling->rows;
    int64_t line_bytes = packed_bytes(pricing->tiled->kernel->npu.input->type, tile->channels);

    bool same_slice = last->channels && !pricing->last_joined && last->batch == tile->batch &&
                      last->first_channel == tile->first_channel;
    bool holds_weights =
        same_slice && last->first_filter == tile->first_filter && form->mode == NPU_MODE_BATCH;
    bool holds_rows = same_slice && last->first_row == tile->first_row &&
                      compiler->chip->may_reuse_input(compiler->chip_context, *form, rows * line_bytes);
    work->macs = rows * tile->channels * tile->filters;
    work->feature_bytes = holds_rows ? 0 : rows * line_bytes;
    work->weight_bytes = holds_weights ? 0 : tile->filters * packed_bytes(form->input, tile->channels);
    work->operand_bytes += tile->filters * compiler->chip->bytes_for_each_filter(form);
    pricing->weight_reuses += holds_weights;
}

/* All of a lane's joins have the same weights. */
static void add_join_work(const struct lane_pricing *pricing, const struct tile_visit *tile,
                          struct task_work *work) {
    const struct tiled_kernel *tiled = pricing->tiled;
    const struct weights *weights = tiled->kernel->npu.convolution.weights;
    int64_t sums = tiled->tiling->rows * weights->joined_slices * tile->channels;
    work->macs = sums * tile->filters;
    work->feature_bytes = packed_bytes(tile->sweep->form.input, sums);
    work->weight_bytes = pricing->last_joined ? 0 : weights->joiner->bytes;
}

static void price_tile(void *user, const struct tile_visit *tile) {
    struct lane_pricing *pricing = user;
    const struct tiled_kernel *tiled = pricing->tiled;
    const struct form *form = &tile->sweep->form;
    bool joins = form_joins(form);
    int64_t rows = joins ? output_rows_of(&tiled->kernel->npu, tiled->tiling->rows) : tiled->tiling->rows;
    int64_t bytes = rows * packed_bytes(form->output, tile->filters);

    struct task_work work = {.type = form->input,
                             .written_bytes = bytes,
                             .loads_table = tile->sweep->table && !pricing->table_loaded};
    if (form->operation != FORM_NO_OPERAND) work.operand_bytes += bytes;
    if (joins)
        add_join_work(pricing, tile, &work);
    else if (form->convolves)
        add_convolution_work(pricing, tile, &work);
    else
        work.operand_bytes += bytes;
    if (form->output_layout == NPU_LAYOUT_ROWS && rows > 1) {
        int64_t pitch = strip_width_at(tiled->kernel->npu.output->padded_channels, tiled->strip_columns,
                                       tile->first_filter);
        work.row_pitch_bytes = (uint32_t)packed_bytes(form->output, pitch);
    }

    pricing->table_loaded |= work.loads_table;
    pricing->last = *tile;
    pricing->last_joined = joins;
    cost_add_task(tiled->compiler->target, &work, &pricing->cost);
}

static struct lane_pricing price_walk(const struct lane_walk *walk) {
    struct lane_pricing pricing = {.tiled = &walk->sweeps->tiled};
    walk_tiles(walk, price_tile, &pricing);
    return pricing;
}

/* Each further batch adds the same tasks. So a long lane is walked with one batch and with two, and the
 * difference stands for each of the others. */
static struct lane_pricing price_lane(struct lane_walk walk) {
    /* Those two walks cover three batches. */
    enum { WORTH_SKIPPING = 3 };
    int64_t further = (walk.row_tiles.end - walk.row_tiles.first) / walk.tiles_in_batch - 1;
    if (further < WORTH_SKIPPING) return price_walk(&walk);

    walk.row_tiles.end -= further * walk.tiles_in_batch;
    struct lane_pricing one = price_walk(&walk);
    walk.row_tiles.end += walk.tiles_in_batch;
    struct lane_pricing two = price_walk(&walk);

    struct lane_pricing all = one;
    cost_add_lane(&all.cost, &two.cost, further);
    cost_add_lane(&all.cost, &one.cost, -further);
    all.weight_reuses += further * (two.weight_reuses - one.weight_reuses);
    return all;
}

struct kernel_price price_sweeps(const struct sweeps *sweeps) {
    int cores = sweeps->tiled.tiling->cores;
    struct kernel_price price = {0};
    for (int lane = 0; lane < cores; lane++) {
        struct lane_pricing pricing = price_lane(walk_of_lane(sweeps, lane));
        price.lanes[lane] = pricing.cost;
        price.weight_reuses += pricing.weight_reuses;
    }
    const struct target *target = sweeps->tiled.compiler->target;
    price.submit_us = cost_submit_us(target, target->driver, price.lanes, cores);
    return price;
}
