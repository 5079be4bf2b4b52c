#include "passes/schedule/tasks/spatial_tasks.h"

#include "ir/chip_spatial.h"
#include "ir/schedule/map_touches.h"

static int64_t tiles_along(struct axis_part whole, int64_t tile) {
    return divide_up(whole.count, tile);
}

static struct axis_part tile_along(struct axis_part whole, int64_t tile, int64_t index) {
    return (struct axis_part){whole.first + index * tile, min_i64(tile, whole.count - index * tile)};
}

/* A last band that is too short reaches back into the one before, and writes some rows again. */
static struct axis_part band_along(const struct spatial_work *work, struct axis_part band,
                                   struct axis_part whole) {
    int64_t lacking = min_i64(work->least_rows, whole.count) - band.count;
    int64_t added = min_i64(round_up(max_i64(lacking, 0), work->shape.from_image ? work->row_unit : 1),
                            band.first - whole.first);
    return (struct axis_part){band.first - added, band.count + added};
}

static struct tile map_tile(const struct spatial_work *work, struct channel_range range, int64_t batch,
                            struct map_part part, int64_t width) {
    if (!range.tensor) return (struct tile){0};
    int64_t pixel = part.rows.first * width + part.columns.first;
    int64_t surface = surface_pixels(range.tensor) / max_i64(work->stacked_bands, 1);
    int64_t surfaces_before = part.channels.first / channels_in_atom(range.tensor->type);
    return (struct tile){.offset = map_offset(range.tensor, batch, surfaces_before * surface + pixel,
                                              range.first + work->unstacked_channels),
                         .panel_rows = surface};
}

/* Without its buffers. */
static struct task task_for(const struct kernel *kernel, const struct spatial_work *work, int64_t batch,
                            struct map_part part) {
    const struct spatial_kernel *spatial = &kernel->spatial;
    struct spatial_tile tile = spatial_tile_of(work, part);
    return (struct task){.form = work->form,
                         .batch = batch,
                         .input = map_tile(work, spatial->input, batch, tile.input, work->shape.input.width),
                         .weights = {.offset = spatial_weights_offset(&tile)},
                         .bias = {.offset = spatial_records_offset(&tile)},
                         .operand = map_tile(work, spatial->operand, batch, part, work->shape.output.width),
                         .output = map_tile(work, spatial->output, batch, part, work->shape.output.width),
                         .spatial = tile,
                         .table = work->table,
                         .kernel = kernel,
                         .span = kernel->span};
}

static void give_buffers(const struct plan *plan, struct task *task) {
    const struct spatial_kernel *spatial = &task->kernel->spatial;
    bool is_stacked = task->spatial.work->stacked_bands;
    const struct tensor *weights = is_stacked ? spatial->stacked.weights : spatial->weights;
    const struct tensor *records = is_stacked ? spatial->stacked.records : spatial->records;
    task->input.buffer = buffer_of(plan, spatial->input.tensor);
    task->output.buffer = buffer_of(plan, spatial->output.tensor);
    if (weights) task->weights.buffer = buffer_of(plan, weights);
    if (records) task->bias.buffer = buffer_of(plan, records);
    if (spatial->operand.tensor) task->operand.buffer = buffer_of(plan, spatial->operand.tensor);
}

struct task_adder {
    struct pool *pool;
    const struct plan *plan;
    const struct kernel *kernel;
    struct lane *lane;
};

static void add_tasks(const struct task_adder *adder, const struct spatial_work *work,
                      const struct map_share *share) {
    struct map_part whole = share->part;
    int64_t across = tiles_along(whole.columns, share->tile.width);
    int64_t in_batch = across * tiles_along(whole.rows, share->tile.height);
    for (int64_t run = 0; run < tiles_along(whole.channels, share->tile.channels); run++) {
        for (int64_t i = 0; i < share->batches.count * in_batch; i++) {
            struct axis_part band = tile_along(whole.rows, share->tile.height, i % in_batch / across);
            struct map_part part = {band_along(work, band, whole.rows),
                                    tile_along(whole.columns, share->tile.width, i % across),
                                    tile_along(whole.channels, share->tile.channels, run)};
            struct task task = task_for(adder->kernel, work, share->batches.first + i / in_batch, part);
            give_buffers(adder->plan, &task);
            VEC_PUSH(adder->pool, &adder->lane->tasks, task);
        }
    }
}

struct map_part seam_part(const struct spatial_work *plain, const struct spatial_work *stacked, int edge) {
    struct window_axis y = stacked->shape.window.y;
    int64_t height = stacked->shape.output.height;
    int64_t below = divide_up(y.pad_before, y.stride);
    y.pad_after = 0;
    int64_t above = max_i64(height - window_output(y, stacked->shape.input.height), 0);

    struct map_part part = whole_part(plain->shape.output);
    part.rows = (struct axis_part){edge * height - above, above + below};
    part.channels =
        (struct axis_part){stacked->unstacked_channels, part.channels.count - stacked->unstacked_channels};
    return part;
}

void add_share_tasks(const struct compiler *compiler, const struct plan *plan, const struct kernel *kernel,
                     int index, struct lane *lane) {
    const struct spatial_plan *own = plan->of_kernel[kernel->id]->spatial;
    struct task_adder adder = {compiler->pool, plan, kernel, lane};
    const struct spatial_work *plain = kernel->spatial.work;
    const struct spatial_work *stacked = kernel->spatial.stacked.work;
    struct map_share share = own->shares[index];
    if (own->stacked.batches.count) share.part.channels.count = stacked->unstacked_channels;
    add_tasks(&adder, plain, &share);
    if (!own->stacked.batches.count) return;

    add_tasks(&adder, stacked, &own->stacked);
    share.tile = own->seam_tile;
    for (int edge = 1; edge < stacked->stacked_bands; edge++) {
        share.part = seam_part(plain, stacked, edge);
        add_tasks(&adder, plain, &share);
    }
}

/* Along one axis: the first tile, those between, and the last. The outer two have the padding. */
struct tile_kinds {
    struct axis_part parts[3];
    int64_t counts[3];
    int count;
};

static void add_kind(struct tile_kinds *kinds, struct axis_part part, int64_t count) {
    kinds->parts[kinds->count] = part;
    kinds->counts[kinds->count++] = count;
}

static struct tile_kinds kinds_along(struct axis_part whole, int64_t tile) {
    int64_t tiles = tiles_along(whole, tile);
    struct tile_kinds kinds = {0};
    add_kind(&kinds, tile_along(whole, tile, 0), 1);
    if (tiles > 2) add_kind(&kinds, tile_along(whole, tile, tiles / 2), tiles - 2);
    if (tiles > 1) add_kind(&kinds, tile_along(whole, tile, tiles - 1), 1);
    return kinds;
}

static void add_tasks_cost(const struct compiler *compiler, const struct task *task, int64_t count,
                           struct lane_cost *cost) {
    if (!count) return;
    struct task_work work = compiler->chip->task_work(compiler->target, task);
    struct lane_cost one = {0};
    cost_add_task(compiler->target, &work, &one);
    cost_add_lane(cost, &one, count);
}

/* Of the tasks that have these channels, and so the same weights. */
static bool price_channels(const struct compiler *compiler, const struct kernel *kernel,
                           const struct spatial_work *work, const struct map_share *share,
                           struct axis_part channels, struct lane_cost *cost) {
    struct tile_kinds bands = kinds_along(share->part.rows, share->tile.height);
    struct tile_kinds columns = kinds_along(share->part.columns, share->tile.width);
    struct map_size size = {share->tile.height, share->tile.width, channels.count};
    bool repeats = share->batches.count * bands.count * columns.count > 1;
    const struct spatial_rules *rules = compiler->chip->spatial;
    bool holds = repeats && work->weights && rules->holds_weights &&
                 rules->holds_weights(compiler->target, work, size);

    for (int band = 0; band < bands.count; band++) {
        for (int column = 0; column < columns.count; column++) {
            struct axis_part rows = band_along(work, bands.parts[band], share->part.rows);
            struct task task =
                task_for(kernel, work, 0, (struct map_part){rows, columns.parts[column], channels});
            if (task.spatial.input.rows.count < 1 || task.spatial.input.columns.count < 1) return false;
            int64_t count = share->batches.count * bands.counts[band] * columns.counts[column];
            int64_t fetching = band == 0 && column == 0 ? 1 : 0;
            task.spatial.holds_weights = holds;
            add_tasks_cost(compiler, &task, fetching, cost);
            task.reuses_weights = holds;
            add_tasks_cost(compiler, &task, count - fetching, cost);
        }
    }
    return true;
}

bool price_share(const struct compiler *compiler, const struct kernel *kernel,
                 const struct spatial_work *work, const struct map_share *share, struct lane_cost *cost) {
    *cost = (struct lane_cost){0};
    struct tile_kinds runs = kinds_along(share->part.channels, share->tile.channels);
    for (int i = 0; i < runs.count; i++) {
        struct lane_cost one = {0};
        if (!price_channels(compiler, kernel, work, share, runs.parts[i], &one)) return false;
        cost_add_lane(cost, &one, runs.counts[i]);
    }
    return true;
}
