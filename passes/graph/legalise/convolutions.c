/* Chooses the rewrite for a convolution. Those that need the host come first, so that they are done once, and
 * not for each slice of the channels. */
#include "passes/graph/legalise/legaliser.h"

struct conv_layer outline_of(const struct node *conv) {
    return (struct conv_layer){.input = conv->operands[CONV_INPUT],
                               .window = conv->spatial.window,
                               .groups = conv->spatial.groups,
                               .filters = map_channels(conv),
                               .transposed = conv->spatial.transposed};
}

static struct window_axis window_along(const struct conv_layer *layer, int axis) {
    return axis == MAP_HEIGHT ? layer->window.y : layer->window.x;
}

int64_t layer_outputs(const struct conv_layer *layer, int axis) {
    struct window_axis window = window_along(layer, axis);
    int64_t input = side_of(layer->input, axis);
    return layer->transposed ? window_transposed_output(window, input) : window_output(window, input);
}

/* A depthwise task has no wide sums. */
static bool runs_depthwise(const struct conv_layer *layer) {
    return layer->groups > 1 && layer_depth(layer) == 1 && layer->filters == layer->groups &&
           !layer->wide_sums && !layer->transposed;
}

struct spatial_shape shape_of_layer(const struct conv_layer *layer) {
    const struct node *x = layer->input;
    return (struct spatial_shape){
        .operation = runs_depthwise(layer) ? SPATIAL_DEPTHWISE : SPATIAL_CONVOLUTION,
        .type = x->type,
        .window = layer->window,
        .transposed = layer->transposed,
        .input = size_of_map(x),
        .output = {layer_outputs(layer, MAP_HEIGHT), layer_outputs(layer, MAP_WIDTH), layer->filters}};
}

/* A transposed task multiplies the zeros that it spreads its input with. */
static bool spreads_too_thinly(const struct legaliser *legaliser, const struct conv_layer *layer) {
    if (!layer->transposed || !legaliser->compiler->options->optimise) return false;
    int64_t phases = (int64_t)layer->window.y.stride * layer->window.x.stride;
    int64_t idle = layer_filter_length(layer) - layer_filter_length(layer) / phases;
    return host_is_quicker(idle, layer_outputs(layer, MAP_HEIGHT) * layer_outputs(layer, MAP_WIDTH) *
                                     layer->filters);
}

/* Filters near the deepest that a task takes leave room for so little input that tasks become tiny. In f16
 * the NPU adds shallower slices up itself. Gives their most channels, or 0 if the layer is better whole. */
static int64_t roomier_channels(const struct legaliser *legaliser, const struct conv_layer *layer) {
    enum { FEW_PIXELS = 64, FEW_CHANNELS = 128, ROOMY_EIGHTHS = 5 };
    struct spatial_shape shape = shape_of_layer(layer);
    if (!legaliser->compiler->options->optimise || shape.type != ORK_F16 || layer->groups != 1 ||
        layer->transposed)
        return 0;
    if (window_taps(&layer->window) == 1 || shape.input.channels <= FEW_CHANNELS ||
        shape.input.height * shape.input.width <= FEW_PIXELS)
        return 0;
    shape.input.width = min_i64(shape.input.width, window_reach(layer->window.x));
    shape.output.width = 1;
    int64_t roomy =
        legaliser->rules->most_channels(legaliser->compiler->target, &shape, false) * ROOMY_EIGHTHS / 8;
    return shape.input.channels > roomy ? roomy : 0;
}

bool is_legal_layer(const struct legaliser *legaliser, const struct conv_layer *layer) {
    struct spatial_shape shape = shape_of_layer(layer);
    if (spreads_too_thinly(legaliser, layer) || roomier_channels(legaliser, layer)) return false;
    if (!layer->transposed && (layer->window.y.pad_after < 0 || layer->window.x.pad_after < 0)) return false;
    return (layer->groups == 1 || runs_depthwise(layer)) &&
           legaliser->rules->takes_shape(legaliser->compiler->target, &shape);
}

/* Without the first and last taps that meet only padding, as those of a large dilation may. */
static struct axis_part taps_on_input(const struct conv_layer *layer, int axis) {
    struct window_axis window = window_along(layer, axis);
    int64_t short_of_input = window.pad_before - (layer_outputs(layer, axis) - 1) * window.stride;
    int64_t first =
        min_i64(short_of_input > 0 ? divide_up(short_of_input, window.dilation) : 0, window.size - 1);
    int64_t end = divide_up(max_i64(side_of(layer->input, axis) + window.pad_before, 0), window.dilation);
    return (struct axis_part){first, max_i64(min_i64(end, window.size) - first, 1)};
}

/* Returns whether there were any taps to drop. */
static bool trim_taps(struct legaliser *legaliser, struct conv_layer *layer, int axis) {
    struct axis_part taps = taps_on_input(layer, axis);
    if (taps.count == axis_of(&layer->window, axis)->size) return false;
    keep_taps(legaliser, layer, axis, (int)taps.first, (int)taps.count);
    return true;
}

/* The host computes a filter that reads one channel, unless so many read it that a product is quicker. */
static bool has_groups_to_split(const struct conv_layer *layer) {
    enum { FEW_FILTERS_IN_GROUP = 4 };
    return layer->groups > 1 &&
           (layer_depth(layer) > 1 || layer->filters > FEW_FILTERS_IN_GROUP * layer->groups);
}

/* Whether the host would write more zeros around the input than the windows read places. */
static bool is_padded_sparsely(const struct conv_layer *layer, int axis) {
    struct window_axis window = window_along(layer, axis);
    int64_t outputs = layer_outputs(layer, axis);
    int64_t after = padding_read_after(window, side_of(layer->input, axis), outputs);
    return max_i64(window.pad_before, 0) + max_i64(after, 0) > outputs * window.size;
}

bool is_ready_to_unfold(const struct conv_layer *layer) {
    if (layer->transposed || has_groups_to_split(layer)) return false;
    return taps_on_input(layer, MAP_HEIGHT).count * taps_on_input(layer, MAP_WIDTH).count ==
               window_taps(&layer->window) &&
           !is_padded_sparsely(layer, MAP_HEIGHT) && !is_padded_sparsely(layer, MAP_WIDTH);
}

static struct node *prepare_to_unfold(struct legaliser *legaliser, struct conv_job job) {
    struct conv_layer *layer = &job.layer;
    if (layer->transposed) return transpose_by_phases(legaliser, job);
    if (trim_taps(legaliser, layer, MAP_HEIGHT) || trim_taps(legaliser, layer, MAP_WIDTH))
        return legal_conv(legaliser, job);
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++)
        if (is_padded_sparsely(layer, axis)) return gather_taps(legaliser, job, axis);
    if (has_groups_to_split(layer)) return split_groups(legaliser, job);
    return add_tail(legaliser, job.tail, layer_add(&legaliser->rebuilder, layer));
}

/* Whether the layer could be a sum of parts. In int8 those have to stay exact. */
static bool can_add_parts(const struct legaliser *legaliser, const struct conv_layer *layer) {
    return layer->input->type != ORK_I8 || legaliser->rules->leaves_sums;
}

static struct node *leave_to_unfold(struct legaliser *legaliser, struct conv_job job) {
    legaliser->unfolds = true;
    struct node *result = legal_conv(legaliser, job);
    legaliser->unfolds = false;
    return result;
}

static bool has_legal_padding(struct window_axis window) {
    return window.pad_before >= 0 && window.pad_before < window.size && window.pad_after >= 0 &&
           window.pad_after < window.size;
}

static void pad_on_host(struct legaliser *legaliser, struct conv_layer *layer, int axis) {
    struct window_axis *window = axis_of(&layer->window, axis);
    int before = window->pad_before >= 0 && window->pad_before < window->size ? 0 : window->pad_before;
    int after = window->pad_after >= 0 && window->pad_after < window->size ? 0 : window->pad_after;
    /* What stays with the window needs some of the input beside it. */
    if (side_of(layer->input, axis) + before + after < window->dilation) {
        before = window->pad_before;
        after = window->pad_after;
    }
    layer->input = fit_axis(legaliser, layer->input, axis, before, after);
    window->pad_before -= before;
    window->pad_after -= after;
}

static bool is_one_line(const struct conv_layer *layer) {
    return map_height(layer->input) == 1 && map_width(layer->input) > 1 && layer->window.y.size == 1 &&
           layer->window.y.pad_before == 0 && layer_outputs(layer, MAP_HEIGHT) == 1;
}

/* A signal that lies across has the same elements as one that runs down, and bands have fewer limits than
 * column tiles. */
static struct node *run_down(struct legaliser *legaliser, struct conv_job job) {
    struct conv_layer *layer = &job.layer;
    int64_t outputs = layer_outputs(layer, MAP_WIDTH);
    layer->input = reshape_batches(legaliser, layer->input, 3,
                                   (int64_t[]){map_width(layer->input), 1, map_channels(layer->input)});
    layer->window = (struct window){layer->window.x, window_axis_of(1, 1)};
    return reshape_batches(legaliser, legal_conv(legaliser, job), 3, (int64_t[]){1, outputs, layer->filters});
}

/* NULL if the chip takes the window as it is. */
static struct node *mend_window(struct legaliser *legaliser, struct conv_job job) {
    const struct spatial_rules *rules = legaliser->rules;
    struct conv_layer *layer = &job.layer;
    int largest_stride = runs_depthwise(layer) ? rules->largest_depthwise_stride : rules->largest_stride;
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++) {
        struct window_axis window = *axis_of(&layer->window, axis);
        bool is_refused = window.dilation > rules->largest_dilation || window.stride > largest_stride ||
                          max_i64(window.pad_before, window.pad_after) >= window.size ||
                          side_of(layer->input, axis) < window.dilation;
        if (window.dilation > 1 && is_refused) return remove_dilation(legaliser, job, axis);
        if (window.stride > largest_stride && window.stride > window.size)
            return gather_taps(legaliser, job, axis);
    }
    bool down = layer->window.y.stride > largest_stride;
    bool across = layer->window.x.stride > largest_stride;
    bool is_small = max_i64(layer->window.y.size, layer->window.x.size) <= rules->largest_window;
    if ((down || across) && runs_depthwise(layer) && is_small) return stride_in_two_steps(legaliser, job);
    if (down || across)
        return legal_conv(legaliser,
                          (struct conv_job){fold_strides(legaliser, *layer, down, across), job.tail});

    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++)
        if (axis_of(&layer->window, axis)->size > rules->largest_window)
            return can_add_parts(legaliser, layer) ? split_window(legaliser, job, axis)
                                                   : leave_to_unfold(legaliser, job);
    if (has_legal_padding(layer->window.y) && has_legal_padding(layer->window.x)) return NULL;
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH; axis++) pad_on_host(legaliser, layer, axis);
    return legal_conv(legaliser, job);
}

/* Whether a task would take the shape if its result were one column. */
static bool is_only_too_wide(const struct legaliser *legaliser, struct spatial_shape shape) {
    shape.input.width = min_i64(shape.input.width, window_reach(shape.window.x));
    shape.output.width = 1;
    return legaliser->rules->takes_shape(legaliser->compiler->target, &shape);
}

/* In f16 the NPU adds slices of K up itself, which beats a pass on the host while they are few. */
enum { MOST_SLICES_FOR_WIDTH = 4 };

/* Of a direct or depthwise convolution whose window the chip takes. */
static struct node *mend_size(struct legaliser *legaliser, struct conv_job job) {
    struct conv_layer *layer = &job.layer;
    struct spatial_shape shape = shape_of_layer(layer);
    if (!can_add_parts(legaliser, layer))
        return shape.output.width > 1 && is_only_too_wide(legaliser, shape)
                   ? split_results(legaliser, job, MAP_WIDTH)
                   : leave_to_unfold(legaliser, job);
    int64_t roomy = roomier_channels(legaliser, layer);
    if (roomy) return split_channels(legaliser, job, roomy);
    if (!runs_depthwise(layer)) {
        int64_t channels = shape.input.channels;
        int64_t most = legaliser->rules->most_channels(legaliser->compiler->target, &shape, false);
        struct window window = layer->window;
        bool can_fold =
            (window.y.stride > 1 || window.x.stride > 1) && window.y.dilation == 1 && window.x.dilation == 1;
        if (can_fold && is_only_too_wide(legaliser, shape) &&
            (shape.type == ORK_I8 || most * MOST_SLICES_FOR_WIDTH < channels))
            return legal_conv(legaliser,
                              (struct conv_job){fold_strides(legaliser, *layer, true, true), job.tail});
        if (most && most < channels) return split_channels(legaliser, job, most);
    }
    if (shape.output.width > 1) return split_results(legaliser, job, MAP_WIDTH);
    return stop(legaliser, "no task of this target has room for one pixel", layer->input);
}

static struct node *mend_transposed(struct legaliser *legaliser, struct conv_job job) {
    struct spatial_shape shape = shape_of_layer(&job.layer);
    if (!legaliser->rules->takes_window(&shape) || spreads_too_thinly(legaliser, &job.layer))
        return transpose_by_phases(legaliser, job);
    if (job.layer.groups > 1) return split_groups(legaliser, job);
    int64_t most = legaliser->rules->most_channels(legaliser->compiler->target, &shape, true);
    bool has_few_slices = shape.type == ORK_F16 && most < shape.input.channels &&
                          most * MOST_SLICES_FOR_WIDTH >= shape.input.channels;
    return has_few_slices ? split_channels(legaliser, job, most) : transpose_by_phases(legaliser, job);
}

struct node *legal_conv(struct legaliser *legaliser, struct conv_job job) {
    struct conv_layer *layer = &job.layer;
    if (has_stopped(legaliser)) return layer->input;
    for (int axis = MAP_HEIGHT; axis <= MAP_WIDTH && !layer->transposed; axis++)
        *axis_of(&layer->window, axis) =
            tighten_window(*axis_of(&layer->window, axis), side_of(layer->input, axis));
    if (legaliser->unfolds) return prepare_to_unfold(legaliser, job);
    if (is_legal_layer(legaliser, layer))
        return add_tail(legaliser, job.tail, layer_add(&legaliser->rebuilder, layer));
    if (is_one_line(layer)) return run_down(legaliser, job);
    if (layer->transposed) return mend_transposed(legaliser, job);
    if (trim_taps(legaliser, layer, MAP_HEIGHT) || trim_taps(legaliser, layer, MAP_WIDTH))
        return legal_conv(legaliser, job);

    struct node *mended = mend_window(legaliser, job);
    if (mended) return mended;
    return layer->groups > 1 && !runs_depthwise(layer) ? split_groups(legaliser, job)
                                                       : mend_size(legaliser, job);
}
