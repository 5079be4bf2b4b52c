#include "passes/slices.h"

/* A slice that leaves room only for shorter tiles than this is too slow to count as fitting. */
enum { SHORT_HEIGHT = 12 };
/* Between a decode's one row and a prefill's hundreds, so a slice for it is poor for neither. */
enum { MIDDLING_HEIGHT = 64 };

bool mode_is_allowed(const struct compiler *compiler, ork_type type, enum npu_mode mode) {
    const struct compile_options *options = compiler->options;
    const struct target_mode *modes = compiler->target->types[type].modes;
    if (!modes[mode].allowed) return false;
    if (options->mode != MODE_AUTO) return mode == options->mode;
    return options->optimise || mode == NPU_MODE_STREAM || !modes[NPU_MODE_STREAM].allowed;
}

int64_t longest_slice_in_mode(const struct compiler *compiler, const struct weights *weights,
                              enum npu_mode mode, int64_t rows) {
    int64_t slice = weights->max_slice;
    while (slice > 0 && !compiler->chip->most_filters(compiler->target, weights, mode, rows, slice))
        slice -= weights->channel_group;
    return slice;
}

static int64_t longest_slice(const struct compiler *compiler, const struct weights *weights, int64_t rows) {
    if (rows > compiler->target->max_rows) return 0;
    int64_t slice = 0;
    for (enum npu_mode mode = 0; mode < NPU_MODE_COUNT; mode++)
        if (mode_is_allowed(compiler, weights->type, mode))
            slice = max_i64(slice, longest_slice_in_mode(compiler, weights, mode, rows));
    return slice;
}

int64_t even_slice(const struct weights *weights, int64_t count) {
    int64_t slice = round_up(divide_up(weights->padded_channels, count), weights->channel_group);
    while (weights->scale_group < weights->padded_channels && weights->scale_group % slice)
        slice -= weights->channel_group;
    return slice;
}

int64_t operand_height(const struct compiler *compiler) {
    return round_up(compiler->target->min_operand_rows, compiler->chip->row_multiple);
}

bool fits_one_slice(const struct compiler *compiler, const struct weights *weights) {
    return weights->padded_channels <= longest_slice(compiler, weights, SHORT_HEIGHT);
}

static bool can_accumulate(const struct compiler *compiler, const struct weights *weights) {
    int64_t rows = operand_height(compiler);
    return compiler->chip->accumulates(compiler->target, weights->type, rows) &&
           longest_slice(compiler, weights, rows);
}

bool can_finish_sums(const struct compiler *compiler, ork_type type, struct blob_size channels) {
    struct weights weights = weights_shaped(compiler->target, type, 1, channels.factor);
    return can_accumulate(compiler, &weights) ||
           (size_is_constant(channels) && fits_one_slice(compiler, &weights));
}

int64_t shared_slice(const struct compiler *compiler, const struct weights *weights) {
    bool accumulates = can_accumulate(compiler, weights);
    /* With strips the host adds up the slices anyway, so a second one costs less than short tiles do. */
    bool prefers_one = !accumulates && !needs_strips(compiler, weights);
    if (prefers_one && fits_one_slice(compiler, weights)) return weights->padded_channels;

    int64_t rows = min_i64(MIDDLING_HEIGHT, compiler->target->max_rows);
    if (accumulates) rows = max_i64(rows, operand_height(compiler));
    int64_t longest = longest_slice(compiler, weights, rows);
    return longest ? even_slice(weights, weights_slice_count(weights, longest)) : 0;
}
