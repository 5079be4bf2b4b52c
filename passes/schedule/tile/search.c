/* Tries the modes and some slices for one kernel, in its first layouts, and keeps the cheapest. */
#include "passes/schedule/tasks/walk.h"
#include "passes/schedule/tile/options.h"
#include "passes/slices.h"

/* One batch reuses nothing, and is a stream in all but name. It is charged this many times its own time on
 * top, which makes it a last resort for --mode=batch. */
enum { IDLE_BATCH_PENALTY = 4 };
/* Sums of more int8 channels than this could pass int32, which only the host would notice. */
enum { MOST_INT32_CHANNELS = INT32_MAX / (128 * 128) };
/* Three copies of smaller weights than this cost too little memory to give up a choice for. */
enum { LEAST_PINNED_BYTES = 1 << 19 };

static bool has_too_many_tasks(const struct sweeps *sweeps) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    double column_tiles =
        (double)divide_up(tiled->kernel->npu.output->padded_channels, tiled->tiling->filters);
    return (double)split_pieces(tiled, SPLIT_ROWS) * (double)sweeps->count * column_tiles > MAX_TASKS;
}

/* A quotient's padding rows would hold 0 / 0. */
static bool divides_padding(const struct tiled_kernel *tiled) {
    const struct npu_kernel *npu = &tiled->kernel->npu;
    for (int i = 0; i < npu->epilogue.count; i++)
        if (npu->epilogue.stages[i].operation == FORM_DIVIDE)
            return size_at(tensor_rows(npu->output), tiled->limit) % tiled->tiling->rows != 0;
    return false;
}

/* On rocket each core has memory of its own, which holds a copy of all the weights that it ever reads. */
bool pins_weights_to_cores(const struct compiler *compiler, const struct kernel *kernel) {
    if (compiler->target->driver != NPU_DRIVER_ROCKET || kernel->kind != KERNEL_CONVOLUTION) return false;
    const struct weights *weights = kernel->npu.convolution.weights;
    return compiler->options->cores > 1 && weights->data && weights_bytes(weights) >= LEAST_PINNED_BYTES;
}

/* It follows from the slice, which all buckets share. Whole slices make the fewest tasks. */
static enum split pinned_split(const struct sweeps *sweeps) {
    const struct compile_options *options = sweeps->tiled.compiler->options;
    const struct convolution *convolution = &sweeps->tiled.kernel->npu.convolution;
    bool may_deal_slices = options->optimise && convolution->wide_sums && !convolution->weights->shared;
    return may_deal_slices && sweeps->slices % options->cores == 0 ? SPLIT_SLICES : SPLIT_COLUMNS;
}

/* The pricing counts on all batches being dealt alike, and a batch of rows has no input to hold. */
static bool may_split_all(const struct tiled_kernel *tiled) {
    const struct npu_kernel *npu = &tiled->kernel->npu;
    return npu->convolution.weights->data && tiled->tiling->mode == NPU_MODE_STREAM &&
           size_is_one(npu->output->batches) && !tiled->tiling->in_strips;
}

/* The width of the result's strips, or 0 if none will do. All have that width, so no lane and no part of the
 * weights may end inside one. */
static int64_t strip_filters(const struct tiled_kernel *tiled) {
    const struct npu_kernel *npu = &tiled->kernel->npu;
    const struct tiling *tiling = tiled->tiling;
    int64_t columns = npu->output->padded_channels;
    /* The host's routines for a cache take only whole rows. */
    if (npu->convolution.cache.block_rows)
        return tiling->split != SPLIT_COLUMNS && tiling->filters >= columns ? columns : 0;

    int64_t unit = column_unit(tiled);
    int64_t free_columns =
        (int64_t)tiled->compiler->target->costs.free_row_bytes / type_bytes(npu->output->type);
    int64_t most = max_i64(unit, min_i64(tiling->filters, free_columns) / unit * unit);
    int64_t tiles = round_up(divide_up(columns, most), tiling->split == SPLIT_COLUMNS ? tiling->cores : 1);
    int64_t width = round_up(divide_up(columns, tiles), unit);
    int64_t part = npu->convolution.weights->part_filters;
    while (part < columns && part % width) width -= unit;
    return width;
}

/* Settles the cores and the width of `tiling`, which is the one that `sweeps` points to. False if it is of no
 * use. */
static bool deal_to_cores(const struct sweeps *sweeps, struct tiling *tiling) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    const struct compiler *compiler = tiled->compiler;
    if (pins_weights_to_cores(compiler, tiled->kernel) && tiling->split != pinned_split(sweeps)) return false;
    if (tiling->split == SPLIT_ALL && !may_split_all(tiled)) return false;

    int64_t unit = column_unit(tiled);
    bool has_elementwise_tasks = sweeps->stage_count || tiling->npu_adds_wide_sums;
    if (has_elementwise_tasks)
        tiling->filters = min_i64(tiling->filters, compiler->target->max_dpu_channels / unit * unit);
    tiling->cores = (int)min_i64(compiler->options->cores, split_pieces(tiled, tiling->split));
    if (!tiling->filters || (tiling->split == SPLIT_SLICES && tiling->cores < 2) ||
        has_too_many_tasks(sweeps))
        return false;

    if (tiling->split == SPLIT_ALL) even_out_lanes(tiled, tiling);
    if (tiling->in_strips) tiling->filters = strip_filters(tiled);
    if (!tiling->filters) return false;
    int64_t width = lane_columns(tiled);
    if (tiling->split == SPLIT_COLUMNS)
        tiling->cores = (int)divide_up(tiled->kernel->npu.output->padded_channels, width);
    if (tiling->in_strips) return true;
    /* As few tiles across a lane as fit, and those about equal. */
    int64_t tiles = divide_up(width, tiling->filters);
    tiling->filters = round_up(divide_up(width, tiles), unit);
    return true;
}

enum npu_layout first_layout(const struct compiler *compiler, const struct kernel *kernel) {
    bool takes_rows =
        kernel->kind == KERNEL_CONVOLUTION && needs_strips(compiler, kernel->npu.convolution.weights);
    return takes_rows ? NPU_LAYOUT_ROWS : NPU_LAYOUT_CUBE;
}

static void consider(const struct tiling_query *query, struct tiling tiling, struct priced_tiling *best) {
    enum npu_layout layout = first_layout(query->compiler, query->kernel);
    /* A lone row has no gaps wherever it lies. */
    tiling.in_strips = layout == NPU_LAYOUT_ROWS && tiling.rows > 1;
    struct tiled_kernel tiled = {.compiler = query->compiler,
                                 .limit = query->limit,
                                 .kernel = query->kernel,
                                 .tiling = &tiling,
                                 .input_layout = layout,
                                 .output_layout = layout};
    struct sweeps sweeps;
    if (divides_padding(&tiled) || !plan_sweeps(tiled, &sweeps) || !deal_to_cores(&sweeps, &tiling)) return;
    if (tiling.in_strips) sweeps.tiled.strip_columns = tiling.filters;

    struct kernel_price price = price_sweeps(&sweeps);
    double extra_us = host_price_us(query, &sweeps, &price);
    double *mode_us = &best->mode_choice.us[tiling.mode];
    if (tiling.mode == NPU_MODE_BATCH && !price.weight_reuses)
        extra_us += IDLE_BATCH_PENALTY * price.submit_us;
    else if (*mode_us == 0 || price.submit_us + extra_us < *mode_us)
        *mode_us = price.submit_us + extra_us;
    /* A task is never free, even where DRAM hides its time: on rocket each costs an interrupt. */
    for (int lane = 0; lane < tiling.cores; lane++)
        extra_us += (double)price.lanes[lane].tasks * query->compiler->target->costs.task_us / NPU_MAX_CORES;

    double alone_us = price.submit_us + extra_us;
    if (best->feasible && alone_us >= best->alone_us) return;
    best->feasible = true;
    best->tiling = tiling;
    memcpy(best->lanes, price.lanes, sizeof best->lanes);
    best->extra_us = extra_us;
    best->alone_us = alone_us;
}

static bool npu_could_add_sums(const struct tiling_query *query, int64_t slice) {
    const struct compiler *compiler = query->compiler;
    const struct npu_kernel *npu = &query->kernel->npu;
    const struct weights *weights = npu->convolution.weights;
    if (!compiler->options->optimise || npu->output->type != compiler->chip->addable_sum_type) return false;
    if (npu->convolution.joiner) return false;
    return slice < weights->padded_channels && weights_group_count(weights) == 1 &&
           weights->padded_channels <= MOST_INT32_CHANNELS;
}

static void consider_slice(const struct tiling_query *query, struct tiling tiling,
                           struct priced_tiling *best) {
    const struct compiler *compiler = query->compiler;
    tiling.filters = compiler->chip->most_filters(compiler->target, query->kernel->npu.convolution.weights,
                                                  tiling.mode, tiling.rows, tiling.slice);
    if (!tiling.filters) return;
    consider(query, tiling, best);
    tiling.npu_adds_wide_sums = npu_could_add_sums(query, tiling.slice);
    if (tiling.npu_adds_wide_sums) consider(query, tiling, best);
}

/* The fewest slices that fit, and a few more: they can balance the cores, or let a batch hold more filters.
 */
static void consider_mode(const struct tiling_query *query, struct tiling tiling,
                          struct priced_tiling *best) {
    if (query->fixed_slice) {
        tiling.slice = *query->fixed_slice;
        consider_slice(query, tiling, best);
        return;
    }
    const struct compile_options *options = query->compiler->options;
    const struct weights *weights = query->kernel->npu.convolution.weights;
    int64_t longest = longest_slice_in_mode(query->compiler, weights, tiling.mode, tiling.rows);
    if (!longest) return;

    int64_t fewest = weights_slice_count(weights, longest);
    int64_t counts[] = {fewest, fewest + 1, round_up(fewest + 1, options->cores), 2 * (fewest + 1),
                        4 * (fewest + 1)};
    size_t choices = options->optimise ? COUNT_OF(counts) : 1;
    for (size_t i = 0; i < choices; i++) {
        int64_t slice = even_slice(weights, counts[i]);
        if (slice == tiling.slice) continue;
        tiling.slice = slice;
        consider_slice(query, tiling, best);
    }
}

static const char *sole_mode_reason(const struct compiler *compiler, ork_type type) {
    const struct target_mode *modes = compiler->target->types[type].modes;
    if (compiler->options->mode != MODE_AUTO) return "forced by --mode";
    if (!modes[NPU_MODE_STREAM].allowed || !modes[NPU_MODE_BATCH].allowed)
        return "the target allows no other for this type";
    return compiler->options->optimise ? NULL : "-O0 does not search";
}

struct priced_tiling search_tilings(const struct tiling_query *query, int64_t rows, enum split split) {
    const struct npu_kernel *npu = &query->kernel->npu;
    struct priced_tiling best = {0};
    struct tiling tiling = {.rows = rows, .split = split, .filters = npu->output->padded_channels};
    if (split == SPLIT_ALL && query->kernel->kind != KERNEL_CONVOLUTION) return best;
    if (query->kernel->kind == KERNEL_ELEMENTWISE) {
        consider(query, tiling, &best);
        return best;
    }

    ork_type type = npu->convolution.weights->type;
    best.mode_choice.sole_reason = sole_mode_reason(query->compiler, type);
    bool reads_cache = npu->convolution.cache.block_rows != 0;
    if (reads_cache)
        best.mode_choice.sole_reason = "the tasks over a cache are dealt to the cores one by one";
    for (enum npu_mode mode = 0; mode < NPU_MODE_COUNT; mode++) {
        if (reads_cache && mode != NPU_MODE_STREAM) continue;
        tiling.mode = mode;
        if (mode_is_allowed(query->compiler, type, mode)) consider_mode(query, tiling, &best);
    }
    return best;
}
