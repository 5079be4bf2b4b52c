#include "passes/schedule/tile_options.h"

#include "ir/schedule/cbuf.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* All of an operation that its tilings depend on. The layers of a model repeat, so most look-ups hit. */
struct tiling_key {
    int64_t total_rows, batches, padded_kernels, host_row_bytes;
    int64_t precision, output, padded_channels, scale_group, max_slice, slice, part_kernels, has_bias;
    int64_t stages[MAX_STAGES];
};

struct tiling_options {
    struct tiling_key key;
    struct tiling_options *next;
    struct known_height {
        int64_t rows;
        struct priced_tiling *best[SPLIT_COUNT]; /* NULL until it is asked for. */
        struct known_height *next;
    } * heights;
};

struct tiling_memo {
    struct tiling_options *buckets[1 << 14];
};

static bool mode_is_allowed(const struct compiler *compiler, enum rk3588_precision precision,
                            enum npu_mode mode) {
    const struct compile_options *options = compiler->options;
    if (!compiler->target->types[rk3588_type_of(precision)].modes[mode].allowed) return false;
    if (options->mode != MODE_AUTO) return mode == options->mode;
    return options->optimise || mode == NPU_MODE_STREAM ||
           !compiler->target->types[rk3588_type_of(precision)].modes[NPU_MODE_STREAM].allowed;
}

static const char *sole_mode_reason(const struct compiler *compiler, enum rk3588_precision precision) {
    const struct target_mode *modes = compiler->target->types[rk3588_type_of(precision)].modes;
    if (compiler->options->mode != MODE_AUTO) return "forced by --mode";
    if (!modes[NPU_MODE_STREAM].allowed || !modes[NPU_MODE_BATCH].allowed)
        return "the target allows no other for this type";
    return compiler->options->optimise ? NULL : "-O0 does not search";
}

/* The most kernels that a task of this height and slice can take in the mode; 0 if it does not fit CBUF. */
static int64_t most_kernels(const struct target *target, const struct weights *weights, enum npu_mode mode,
                            int64_t rows, int64_t slice) {
    const struct target_type *type = &target->types[rk3588_type_of(weights->precision)];
    int64_t data_banks = cbuf_data_banks(target, weights->precision, 1, rows, slice),
            weight_banks = target->banks - data_banks;
    if (data_banks > type->modes[mode].data_banks ||
        weight_banks < cbuf_least_weight_banks(target, weights->precision, slice))
        return 0;
    int64_t kernels = type->max_filters, unit = max_i64(CHANNEL_GROUP, weights->kernel_group);
    if (mode == NPU_MODE_BATCH)
        kernels = min_i64(kernels, min_i64(weight_banks, type->modes[mode].weight_banks) *
                                       target->bank_bytes / channel_bytes(weights->precision, slice));
    return kernels / unit * unit;
}

static int64_t longest_slice_in(const struct target *target, const struct weights *weights,
                                enum npu_mode mode, int64_t rows) {
    int64_t slice = weights->max_slice;
    while (slice > 0 && !most_kernels(target, weights, mode, rows, slice)) slice -= CHANNEL_GROUP;
    return slice;
}

/* The longest slice that tiles of this height leave room for in either allowed mode; 0 if there is none. */
static int64_t longest_slice(const struct compiler *compiler, const struct weights *weights, int64_t rows) {
    if (rows > compiler->target->max_rows) return 0;
    int64_t slice = 0;
    for (enum npu_mode mode = 0; mode < NPU_MODE_COUNT; mode++)
        if (mode_is_allowed(compiler, weights->precision, mode))
            slice = max_i64(slice, longest_slice_in(compiler->target, weights, mode, rows));
    return slice;
}

/* The length of each of at least `count` slices, none of which crosses from one scale group to the next. */
static int64_t even_slice(const struct weights *weights, int64_t count) {
    int64_t slice = round_up(divide_up(weights->padded_channels, count), CHANNEL_GROUP);
    while (weights->scale_group < weights->padded_channels && weights->scale_group % slice)
        slice -= CHANNEL_GROUP;
    return slice;
}

bool fits_one_slice(const struct compiler *compiler, const struct weights *weights) {
    enum { SHORT_HEIGHT = 12 };
    return weights->padded_channels <= longest_slice(compiler, weights, SHORT_HEIGHT);
}

static bool can_add_slices(const struct compiler *compiler, const struct weights *weights) {
    return weights->precision == RK3588_FP16 &&
           longest_slice(compiler, weights, operand_height(compiler->target));
}

bool can_finish_sums(struct compiler *compiler, enum rk3588_precision precision, struct blob_size channels) {
    const struct weights *weights = new_weights(compiler, precision, 1, channels.factor, NO_SPAN);
    return can_add_slices(compiler, weights) ||
           (size_is_constant(channels) && fits_one_slice(compiler, weights));
}

int64_t shared_slice(const struct compiler *compiler, const struct weights *weights) {
    enum { MIDDLING_HEIGHT = 64 };
    bool adds_slices = can_add_slices(compiler, weights);
    if (!adds_slices && fits_one_slice(compiler, weights)) return weights->padded_channels;
    int64_t rows = min_i64(MIDDLING_HEIGHT, compiler->target->max_rows);
    if (adds_slices) rows = max_i64(rows, operand_height(compiler->target));
    int64_t longest = longest_slice(compiler, weights, rows);
    return longest ? even_slice(weights, weights_slice_count(weights, longest)) : 0;
}

/* The host reads every plane, and padding rows cost it their cache maintenance. */
static double host_reading_us(const struct compiler *compiler, const struct schedule *schedule,
                              const struct npu_operation *npu, const struct tiling *tiling) {
    if (!npu->keeps_partials) return 0;
    const struct buffer *output = npu->output;
    int64_t rows = size_at(output->rows, schedule->limit),
            batches = size_at(output->batches, schedule->limit);
    int64_t in_row = output_planes(npu, tiling) * output->padded_columns,
            row_bytes = in_row * type_bits(output->type) / 8;
    struct host_work work = {.simple_ops = batches * rows * (in_row - output->padded_columns),
                             .pieces = batches * rows};
    /* The layout pass can turn these sums into rows, unless the DPU adds them or they come from int4. */
    bool stays_cube = tiling->dpu_adds_partials || output->type == ORK_I16;
    work.bytes[stays_cube ? NPU_LAYOUT_CUBE : NPU_LAYOUT_ROWS] = batches * rows * row_bytes;
    return cost_host_us(compiler->target, &work) +
           cost_sync_us(compiler->target, batches * round_up(rows, tiling->rows) * row_bytes);
}

/* Whether the host is at one end of it, and one NPU operation at the other. */
static bool passes_to_or_from_host(const struct buffer *buffer) {
    size_t on_npu = buffer->npu_readers;
    VEC_EACH (writer, &buffer->writers) on_npu += writer->on_npu;
    return on_npu == 1;
}

/* The bytes that the layout pass could give the host as rows, if the product has only one slice. */
static int64_t host_row_bytes(const struct schedule *schedule, const struct npu_operation *npu) {
    if (!npu->weights || npu->keeps_partials) return 0;
    for (int i = 0; i < npu->stage_count; i++)
        if (npu->stages[i].operand || npu->stages[i].kind == STAGE_GATE) return 0;
    const struct buffer *ends[] = {npu->input, npu->output};
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (passes_to_or_from_host(ends[i]))
            bytes += size_at(ends[i]->batches, schedule->limit) * size_at(ends[i]->rows, schedule->limit) *
                     ends[i]->padded_columns * type_bits(ends[i]->type) / 8;
    return bytes;
}

/* Slices are added only in cubes, which the host moves more slowly than rows. */
static double lost_rows_us(const struct compiler *compiler, const struct schedule *schedule,
                           const struct sweeps *sweeps) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    if (sweeps->slices < 2 || sweeps->tiling->rows == 1) return 0;
    struct host_work in_rows = {.pieces = size_at(npu->output->rows, schedule->limit)}, in_cubes = in_rows;
    in_rows.bytes[NPU_LAYOUT_ROWS] = in_cubes.bytes[NPU_LAYOUT_CUBE] = host_row_bytes(schedule, npu);
    return cost_host_us(compiler->target, &in_cubes) - cost_host_us(compiler->target, &in_rows);
}

static bool has_too_many_tasks(const struct schedule *schedule, const struct sweeps *sweeps) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    struct tiling by_rows = *sweeps->tiling;
    by_rows.split = SPLIT_ROWS;
    double strips = (double)divide_up(npu->output->padded_columns, by_rows.kernels);
    return (double)split_pieces(schedule, npu, &by_rows) * (double)sweeps->count * strips > MAX_TASKS;
}

static bool divides_padding(const struct schedule *schedule, const struct npu_operation *npu, int64_t rows) {
    for (int i = 0; i < npu->stage_count; i++)
        if (npu->stages[i].operation == FORM_DIVIDE)
            return size_at(npu->output->rows, schedule->limit) % rows != 0;
    return false;
}

static void consider(const struct compiler *compiler, const struct schedule *schedule,
                     const struct operation *operation, struct tiling tiling, struct priced_tiling *best) {
    const struct npu_operation *npu = &operation->npu;
    struct sweeps sweeps;
    if (divides_padding(schedule, npu, tiling.rows) || !plan_sweeps(compiler, operation, &tiling, &sweeps))
        return;
    if (sweeps.tail_count || tiling.dpu_adds_partials)
        tiling.kernels =
            min_i64(tiling.kernels, compiler->target->max_dpu_channels / kernel_unit(npu) * kernel_unit(npu));
    tiling.lanes = (int)min_i64(compiler->options->cores, split_pieces(schedule, npu, &tiling));
    if (!tiling.kernels || (tiling.split == SPLIT_SLICES && tiling.lanes < 2) ||
        has_too_many_tasks(schedule, &sweeps))
        return;
    int64_t width = lane_kernels(npu, &tiling);
    if (tiling.split == SPLIT_COLUMNS) tiling.lanes = (int)divide_up(npu->output->padded_columns, width);
    /* As few tiles across a lane as fit, and those about equal. */
    tiling.kernels = round_up(divide_up(width, divide_up(width, tiling.kernels)), kernel_unit(npu));

    struct priced_tiling priced = {.feasible = true,
                                   .tiling = tiling,
                                   .extra_us = host_reading_us(compiler, schedule, npu, &tiling) +
                                               lost_rows_us(compiler, schedule, &sweeps)};
    int64_t weight_reuses = price_sweeps(compiler, schedule, &sweeps, priced.lanes);
    double submit_us = cost_submit_us(compiler->target, NPU_DRIVER_RKNPU, priced.lanes, tiling.lanes),
           us = submit_us + priced.extra_us;
    double *mode_us = &best->tiling.mode_us[tiling.mode];
    /* One batch reuses nothing, and is a stream in all but name: a last resort for --mode=batch. */
    if (tiling.mode == NPU_MODE_BATCH && !weight_reuses)
        priced.extra_us += 4 * submit_us;
    else if (*mode_us == 0 || us < *mode_us)
        *mode_us = us;
    /* A task is never free, even where DRAM hides its time: on rocket each costs an interrupt. */
    for (int lane = 0; lane < tiling.lanes; lane++)
        priced.extra_us += (double)priced.lanes[lane].tasks * compiler->target->costs.task_us / NPU_MAX_CORES;
    priced.alone_us = submit_us + priced.extra_us;
    if (best->feasible && priced.alone_us >= best->alone_us) return;
    memcpy(priced.tiling.mode_us, best->tiling.mode_us, sizeof priced.tiling.mode_us);
    *best = priced;
}

static void consider_slice(const struct compiler *compiler, const struct schedule *schedule,
                           const struct operation *operation, struct tiling tiling,
                           struct priced_tiling *best) {
    /* Sums of more channels than this could pass int32, which only the host would notice. */
    enum { MOST_INT32_CHANNELS = INT32_MAX / (128 * 128) };
    const struct weights *weights = operation->npu.weights;
    tiling.kernels = most_kernels(compiler->target, weights, tiling.mode, tiling.rows, tiling.slice);
    if (!tiling.kernels) return;
    consider(compiler, schedule, operation, tiling, best);
    tiling.dpu_adds_partials = operation->npu.output->type == ORK_I32 && compiler->options->optimise &&
                               tiling.slice < weights->padded_channels &&
                               weights->scale_group == weights->padded_channels &&
                               weights->padded_channels <= MOST_INT32_CHANNELS;
    if (tiling.dpu_adds_partials) consider(compiler, schedule, operation, tiling, best);
}

/* The fewest slices that fit, and a few more: they can balance the cores, or let a batch hold more kernels.
 */
static void consider_mode(const struct compiler *compiler, const struct schedule *schedule,
                          const struct operation *operation, struct tiling tiling,
                          struct priced_tiling *best) {
    const struct weights *weights = operation->npu.weights;
    int64_t longest = weights->slice ? weights->slice
                                     : longest_slice_in(compiler->target, weights, tiling.mode, tiling.rows);
    if (!longest) return;
    int64_t fewest = weights_slice_count(weights, longest), tried = 0;
    int64_t counts[] = {fewest, fewest + 1, round_up(fewest + 1, compiler->options->cores), 2 * fewest + 2,
                        4 * fewest + 4};
    size_t choices = weights->slice || !compiler->options->optimise ? 1 : COUNT_OF(counts);
    for (size_t i = 0; i < choices; i++) {
        tiling.slice = weights->slice ? weights->slice : even_slice(weights, counts[i]);
        if (tiling.slice != tried) consider_slice(compiler, schedule, operation, tiling, best);
        tried = tiling.slice;
    }
}

static struct tiling_key key_of(const struct schedule *schedule, const struct npu_operation *npu) {
    struct tiling_key key = {.total_rows = size_at(npu->output->rows, schedule->limit),
                             .batches = size_at(npu->output->batches, schedule->limit),
                             .padded_kernels = npu->output->padded_columns,
                             .host_row_bytes = host_row_bytes(schedule, npu),
                             .output = npu->output->type,
                             .has_bias = npu->bias != NULL};
    const struct weights *weights = npu->weights;
    if (weights) {
        key.precision = weights->precision;
        key.padded_channels = weights->padded_channels;
        key.scale_group = weights->scale_group;
        key.max_slice = weights->max_slice;
        key.slice = weights->slice;
        key.part_kernels = weights->part_kernels;
    }
    for (int i = 0; i < npu->stage_count; i++)
        key.stages[i] = 1 + npu->stages[i].kind + 8 * npu->stages[i].operation;
    return key;
}

struct tiling_options *tiling_options_of(struct compiler *compiler, const struct schedule *schedule,
                                         const struct operation *operation) {
    if (!compiler->memo) compiler->memo = POOL_NEW(compiler->pool, struct tiling_memo);
    struct tiling_key key = key_of(schedule, &operation->npu);
    struct tiling_options **bucket =
        &compiler->memo->buckets[XXH64(&key, sizeof key, 0) % COUNT_OF(compiler->memo->buckets)];
    for (struct tiling_options *known = *bucket; known; known = known->next)
        if (memcmp(&known->key, &key, sizeof key) == 0) return known;
    struct tiling_options *options = POOL_NEW(compiler->pool, struct tiling_options);
    *options = (struct tiling_options){.key = key, .next = *bucket};
    return *bucket = options;
}

static struct known_height *find_height(struct pool *pool, struct tiling_options *options, int64_t rows) {
    for (struct known_height *known = options->heights; known; known = known->next)
        if (known->rows == rows) return known;
    struct known_height *height = POOL_NEW(pool, struct known_height);
    *height = (struct known_height){.rows = rows, .next = options->heights};
    return options->heights = height;
}

const struct priced_tiling *best_tiling(struct compiler *compiler, const struct schedule *schedule,
                                        const struct operation *operation, struct tiling_options *options,
                                        int64_t rows, enum split split) {
    struct known_height *height = find_height(compiler->pool, options, rows);
    if (height->best[split]) return height->best[split];
    struct priced_tiling *best = height->best[split] = POOL_NEW(compiler->pool, struct priced_tiling);
    const struct npu_operation *npu = &operation->npu;
    struct tiling tiling = {.rows = rows, .split = split, .kernels = npu->output->padded_columns};
    if (npu->weights)
        tiling.sole_mode_reason = sole_mode_reason(compiler, npu->weights->precision);
    else
        consider(compiler, schedule, operation, tiling, best);
    for (tiling.mode = 0; npu->weights && tiling.mode < NPU_MODE_COUNT; tiling.mode++)
        if (mode_is_allowed(compiler, npu->weights->precision, tiling.mode))
            consider_mode(compiler, schedule, operation, tiling, best);
    return best;
}
