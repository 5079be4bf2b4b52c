#include "backend/rk3576/spatial/sizes.h"

#include "ir/schedule/tensor.h"
#include "npu/rk3576/limits.h"

/* A depthwise task's weights lie in groups of so many channels. */
enum { DEPTHWISE_GROUP = 64 };

/* Each keeps a task to about 10 ms at 594 MHz, since rocket drops a job after 125 ms. */
static const int64_t most_task_macs = INT64_C(6) << 30, most_pooled_atoms = INT64_C(1) << 22;

static enum rk3576_kind kind_of(const struct spatial_shape *shape) {
    if (spatial_pools(shape)) return shape->operation == SPATIAL_MAX_POOL ? RK3576_MAX_POOL : RK3576_AVG_POOL;
    if (!spatial_mixes_channels(shape)) return RK3576_DEPTHWISE;
    return shape->from_image ? RK3576_IMAGE : RK3576_CONV;
}

/* A pool with one result along an axis never takes a step there. The longest leaves it the most room. */
static struct rk3576_axis axis_for(const struct spatial_shape *shape, struct window_axis window,
                                   int64_t outputs) {
    bool is_free = spatial_pools(shape) && outputs == 1;
    return (struct rk3576_axis){.size = window.size,
                                .stride = is_free ? min_i64(window.size, RK3576_MOST_STRIDE) : window.stride};
}

/* An upsampling's task writes one line. It sees the input's line as a column, and pads each pixel so that
 * every place of a window of ones sees it once. */
static void repeat_along_line(struct rk3576_form *form, int64_t factor) {
    form->input.height = form->output.height = form->input.width;
    form->input.width = 1;
    form->output.width = factor;
    form->y = (struct rk3576_axis){.size = 1, .stride = 1};
    form->x =
        (struct rk3576_axis){.size = factor, .stride = 1, .pad_before = factor - 1, .pad_after = factor - 1};
}

struct rk3576_form rk3576_form_of_sizes(const struct spatial_shape *shape, struct map_size input,
                                        struct map_size output) {
    enum rk3576_kind kind = kind_of(shape);
    struct rk3576_form form = {
        .kind = kind,
        .input = {input.width, input.height, round_up(input.channels, rk3576_channel_multiple(kind))},
        .output = {output.width, output.height, round_up(output.channels, rk3576_filter_multiple(kind))},
        .y = axis_for(shape, shape->window.y, output.height),
        .x = axis_for(shape, shape->window.x, output.width)};
    if (shape->operation == SPATIAL_UPSAMPLE) repeat_along_line(&form, shape->window.x.stride);
    return form;
}

struct rk3576_form rk3576_form_of_sum(int64_t height, int64_t width) {
    const struct spatial_shape shape = {.operation = SPATIAL_CONVOLUTION, .window = window_of_one_pixel()};
    return rk3576_form_of_sizes(&shape, (struct map_size){height, width, INT64_C(2) * RK3576_SUM_CHANNELS},
                                (struct map_size){height, width, RK3576_SUM_CHANNELS});
}

static int64_t channel_unit(const struct spatial_shape *shape) {
    enum rk3576_kind kind = kind_of(shape);
    return kind == RK3576_DEPTHWISE ? DEPTHWISE_GROUP : rk3576_filter_multiple(kind);
}

void rk3576_size_work(struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    work->row_unit = work->least_rows = 1;
    if (work->reads_pair) {
        work->channel_unit = RK3576_SUM_CHANNELS;
        work->output_reach = round_up(shape->output.channels, RK3576_SUM_CHANNELS);
        work->input_reach = work->operand_reach = work->output_reach;
        return;
    }
    struct rk3576_form whole = rk3576_form_of_sizes(shape, shape->input, shape->output);
    work->channel_unit = channel_unit(shape);
    work->input_reach = whole.input.channels;
    work->output_reach = whole.output.channels;
}

/* Windows. */

static bool takes_axis(const struct spatial_shape *shape, struct window_axis window, int64_t input,
                       int64_t output) {
    if (input < 1 || output < 1) return false;
    if (shape->operation == SPATIAL_ELEMENTWISE) return output == input;
    if (window.dilation != 1 || !has_small_padding(window, input, output)) return false;
    if (spatial_pools(shape))
        return window.size >= RK3576_LEAST_POOL_SIDE && window.size <= RK3576_MOST_POOL_SIDE &&
               window.stride <= window.size;
    return window.size <= RK3576_MOST_FILTER_SIDE && window.stride <= RK3576_MOST_STRIDE;
}

static bool takes_image(const struct spatial_shape *shape) {
    struct window_axis across = shape->window.x;
    return spatial_mixes_channels(shape) && shape->input.channels >= RK3576_LEAST_IMAGE_CHANNELS &&
           shape->input.channels <= RK3576_MOST_IMAGE_CHANNELS && across.pad_before != 0 &&
           shape->input.width == shape->output.width * across.stride &&
           shape->output.width % RK3576_IMAGE_WIDTH_MULTIPLE == 0;
}

/* Where each line would take a task, another way is quicker with many short ones. */
static bool has_many_short_lines(struct map_size output) {
    enum { FEW_LINES = 64, LONG_LINE_BYTES = 2048 };
    return output.height > FEW_LINES && output.width * output.channels < LONG_LINE_BYTES;
}

static bool takes_upsampling(const struct spatial_shape *shape) {
    struct map_size output = shape->output;
    return shape->window.x.stride <= RK3576_MOST_FILTER_SIDE &&
           output.height == shape->input.height * shape->window.y.stride &&
           output.width == shape->input.width * shape->window.x.stride && !has_many_short_lines(output);
}

bool rk3576_takes_window(const struct spatial_shape *shape) {
    if (shape->type != ORK_I8 || shape->transposed) return false;
    if (shape->from_image && !takes_image(shape)) return false;
    if (shape->operation == SPATIAL_UPSAMPLE) return takes_upsampling(shape);
    return takes_axis(shape, shape->window.y, shape->input.height, shape->output.height) &&
           takes_axis(shape, shape->window.x, shape->input.width, shape->output.width);
}

/* Tiles. */

static bool cubes_fit(const struct target *target, const struct rk3576_form *form) {
    return max_i64(form->input.width, form->output.width) <= RK3576_MOST_WIDTH &&
           max_i64(form->input.height, form->output.height) <= target->max_rows &&
           form->output.channels <= RK3576_MOST_FILTERS;
}

static bool pool_fits(const struct rk3576_form *form) {
    int64_t atoms = form->input.width * form->input.height * form->input.channels / NPU_ATOM_BYTES;
    return max_i64(form->y.stride, form->x.stride) <= RK3576_MOST_STRIDE &&
           form->output.width <= rk3576_most_pool_columns(form->y.size, form->y.stride) &&
           atoms * divide_up(form->y.size, form->y.stride) <= most_pooled_atoms;
}

static bool weights_fit(const struct rk3576_form *form) {
    int64_t bytes = rk3576_weight_bytes(form);
    if (form->kind == RK3576_DEPTHWISE) return bytes <= RK3576_MOST_DEPTHWISE_WEIGHT_BYTES;
    int64_t most_filters = form->kind == RK3576_IMAGE ? RK3576_MOST_IMAGE_FILTERS : RK3576_MOST_CONV_FILTERS;
    if (form->output.channels > most_filters || bytes > RK3576_MOST_CONV_WEIGHT_BYTES) return false;
    int64_t groups = form->output.channels / rk3576_filter_group(form->kind);
    return rk3576_completed_groups(groups, bytes / groups, RK3576_WEIGHT_BANKS) == groups;
}

static bool form_fits(const struct target *target, const struct rk3576_form *form) {
    if (!cubes_fit(target, form)) return false;
    if (rk3576_pools(form->kind)) return pool_fits(form);
    return rk3576_line_entries(form) * form->input.height <= RK3576_FEATURE_ENTRIES && weights_fit(form) &&
           form->output.width * form->output.height * rk3576_weight_bytes(form) <= most_task_macs;
}

/* No form skips the rest of a line when it writes, and only a pool does when it reads. */
static bool can_leave_columns(const struct spatial_shape *shape, struct map_size input,
                              struct map_size output) {
    return output.height == 1 && !shape->from_image && (input.height == 1 || spatial_pools(shape));
}

static bool output_fits(const struct target *target, const struct spatial_shape *shape,
                        struct map_size output) {
    struct map_size input = most_input(shape, output);
    if (shape->operation == SPATIAL_UPSAMPLE && (output.height > 1 || output.width < shape->output.width))
        return false;
    if (output.width < shape->output.width && !can_leave_columns(shape, input, output)) return false;
    struct rk3576_form form = rk3576_form_of_sizes(shape, input, output);
    return form_fits(target, &form);
}

bool rk3576_takes_shape(const struct target *target, const struct spatial_shape *shape) {
    if (!spatial_mixes_channels(shape) && shape->input.channels != shape->output.channels) return false;
    struct map_size line = {1, shape->output.width, min_i64(channel_unit(shape), shape->output.channels)};
    if (!rk3576_takes_window(shape)) return false;
    /* A tall pool is then cut into smaller ones, whose tasks take many lines. Wider lines would need too many
     * of those. */
    enum { NARROW_POOL = 16 };
    if (spatial_pools(shape) && line.width <= NARROW_POOL && has_many_short_lines(shape->output))
        return output_fits(target, shape, (struct map_size){2, line.width, line.channels});
    return output_fits(target, shape, line) ||
           output_fits(target, shape, (struct map_size){1, 1, line.channels});
}

/* A task with several units of channels takes each unit's whole surfaces as one line. */
static bool sum_fits(const struct target *target, struct map_size whole, struct map_size output) {
    int64_t units = divide_up(output.channels, RK3576_SUM_CHANNELS);
    bool has_whole_lines = output.width == whole.width;
    if (units > 1 && !(has_whole_lines && output.height == whole.height)) return false;
    if (!has_whole_lines && output.height > 1) return false;
    struct rk3576_form form =
        units > 1 ? rk3576_form_of_sum(units, round_up(whole.height * whole.width, SURFACE_MULTIPLE))
                  : rk3576_form_of_sum(output.height, output.width);
    return form_fits(target, &form);
}

bool rk3576_tile_fits(const struct target *target, const struct spatial_work *work, struct map_size output) {
    return work->reads_pair ? sum_fits(target, work->shape.output, output)
                            : output_fits(target, &work->shape, output);
}
