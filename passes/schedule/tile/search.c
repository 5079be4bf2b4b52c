/* Tries the modes and some slices for one kernel, with every buffer as cubes, and keeps the cheapest. */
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

/* The host reads every plane of wide sums, and padding rows cost it their cache maintenance. */
static double host_reading_us(const struct sweeps *sweeps) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    const struct npu_kernel *npu = &tiled->kernel->npu;
    if (!npu->convolution.wide_sums) return 0;
    const struct target *target = tiled->compiler->target;
    const struct tensor *output = npu->output;
    int64_t rows = size_at(tensor_rows(output), tiled->limit);
    int64_t batches = size_at(output->batches, tiled->limit);
    int64_t planes = output_planes(npu, tiled->tiling);
    int64_t row_bytes = planes * tensor_row_bytes(output);

    struct host_work work = {.pieces = batches * rows};
    /* A plane of nibbles has two rows for each of the result's, and takes about as long as two of these. */
    enum host_unit unit = type_bits(output->type) == 16 ? UNIT_PLANE_SHORTS : UNIT_PLANE_WORDS;
    work.units[unit] = (double)(batches * rows * (planes - 1) * output->padded_channels);
    /* The layout pass can turn these sums into rows, unless the NPU adds them or lacks the form. */
    struct form in_rows = sweeps->first_slice.form;
    in_rows.input_layout = in_rows.input == ORK_I4 ? NPU_LAYOUT_CUBE : NPU_LAYOUT_ROWS;
    in_rows.output_layout = NPU_LAYOUT_ROWS;
    bool stays_cube = tiled->tiling->npu_adds_wide_sums ||
                      !tiled->compiler->chip->has_form(tiled->compiler->chip_context, &in_rows);
    work.bytes[stays_cube ? NPU_LAYOUT_CUBE : NPU_LAYOUT_ROWS] = batches * rows * row_bytes;
    return cost_host_us(target, &work) +
           cost_sync_us(target,
                        batches * round_up(rows, output_rows_of(npu, tiled->tiling->rows)) * row_bytes);
}

/* Whether the host is at one end of it, and one kernel on the NPU at the other. */
static bool passes_to_or_from_host(const struct tensor *tensor) {
    size_t on_npu = tensor->npu_readers;
    VEC_EACH (writer, &tensor->writers) on_npu += kernel_on_npu(writer);
    return on_npu == 1;
}

int64_t host_row_bytes(const int64_t limit[MAX_DIMS], const struct kernel *kernel) {
    const struct npu_kernel *npu = &kernel->npu;
    if (kernel->kind != KERNEL_CONVOLUTION || npu->convolution.wide_sums) return 0;
    for (int i = 0; i < npu->epilogue.count; i++)
        if (npu->epilogue.stages[i].operand || npu->epilogue.stages[i].kind == STAGE_GATE) return 0;

    const struct tensor *ends[] = {npu->input, npu->output};
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (passes_to_or_from_host(ends[i]))
            bytes += size_at(whole_view(ends[i]).rows, limit) * tensor_row_bytes(ends[i]);
    return bytes;
}

/* Slices are added only in cubes, which the host moves more slowly than rows. */
static double lost_rows_us(const struct sweeps *sweeps) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    if (sweeps->slices < 2 || tiled->tiling->rows == 1) return 0;
    int64_t rows = size_at(tensor_rows(tiled->kernel->npu.output), tiled->limit);
    int64_t bytes = host_row_bytes(tiled->limit, tiled->kernel);
    struct host_work in_rows = {.bytes[NPU_LAYOUT_ROWS] = bytes, .pieces = rows};
    struct host_work in_cubes = {.bytes[NPU_LAYOUT_CUBE] = bytes, .pieces = rows};
    return cost_host_us(tiled->compiler->target, &in_cubes) - cost_host_us(tiled->compiler->target, &in_rows);
}

/* In a pipelined schedule the host works meanwhile, and the NPU's traffic lengthens its waits for memory. */
static double slowed_host_us(const struct target *target, const struct kernel_price *price, int cores) {
    const double waiting_share = 0.5; /* Of the host's time, in the passes around a product. */
    double dram_us = cost_tasks_demand(target, target->driver, price->lanes, cores).dram_us;
    return target->costs.contention * waiting_share * dram_us;
}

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

/* Each core then fetches only its own part of the input. But no task may need another, and the pricing counts
 * on all batches being dealt alike. */
static bool may_split_all(const struct tiled_kernel *tiled) {
    const struct convolution *convolution = &tiled->kernel->npu.convolution;
    bool npu_adds_slices = tiled->tiling->npu_adds_wide_sums || convolution->joiner;
    return convolution->wide_sums && convolution->weights->data && !npu_adds_slices &&
           tiled->tiling->mode == NPU_MODE_STREAM && size_is_one(tiled->kernel->npu.output->batches);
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

    int64_t width = lane_columns(tiled);
    if (tiling->split == SPLIT_COLUMNS)
        tiling->cores = (int)divide_up(tiled->kernel->npu.output->padded_channels, width);
    /* As few tiles across a lane as fit, and those about equal. */
    int64_t tiles = divide_up(width, tiling->filters);
    tiling->filters = round_up(divide_up(width, tiles), unit);
    return true;
}

static void consider(const struct tiling_query *query, struct tiling tiling, struct priced_tiling *best) {
    struct tiled_kernel tiled = {.compiler = query->compiler,
                                 .limit = query->limit,
                                 .kernel = query->kernel,
                                 .tiling = &tiling,
                                 .input_layout = NPU_LAYOUT_CUBE,
                                 .output_layout = NPU_LAYOUT_CUBE};
    struct sweeps sweeps;
    if (divides_padding(&tiled) || !plan_sweeps(tiled, &sweeps) || !deal_to_cores(&sweeps, &tiling)) return;

    struct kernel_price price = price_sweeps(&sweeps);
    double extra_us = host_reading_us(&sweeps) + lost_rows_us(&sweeps);
    if (query->pipelined) extra_us += slowed_host_us(query->compiler->target, &price, tiling.cores);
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
    if (split == SPLIT_ALL && !npu->convolution.wide_sums) return best;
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
