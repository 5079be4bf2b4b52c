/* Which windows one task has. */
#include "backend/rk3588/spatial/rules.h"

/* One axis of a shape. */
struct axis {
    struct window_axis window;
    int64_t input, output;
};

static bool is_spread(int factor) {
    return factor >= 1 && factor <= RK3588_MOST_SPREAD && !(factor & (factor - 1));
}

/* The CNA spreads the input, and pads it with size - 1 less what the graph's padding cuts away. */
static bool takes_transposed_axis(struct axis axis) {
    struct window_axis window = axis.window;
    if (!is_spread(window.stride) || window.stride > window.size || window.dilation != 1) return false;
    struct axis spread = {window_axis_of(window.size, 1), (axis.input - 1) * window.stride + 1, axis.output};
    spread.window.pad_before = window.size - 1 - window.pad_before;
    return has_small_padding(spread.window, spread.input, spread.output);
}

static bool takes_convolution_axis(const struct spatial_shape *shape, struct axis axis) {
    struct window_axis window = axis.window;
    if (window.size > RK3588_MOST_FILTER_SIDE) return false;
    if (shape->transposed) return takes_transposed_axis(axis);
    int largest_stride =
        shape->operation == SPATIAL_DEPTHWISE ? RK3588_MOST_DEPTHWISE_STRIDE : RK3588_MOST_STRIDE;
    int largest_dilation = shape->from_image ? 1 : RK3588_MOST_DILATION;
    /* Taps that are spread could all miss an input this short. */
    bool reads_input = window.dilation == 1 || window.size == 1 || axis.input >= window.dilation;
    return window.stride <= largest_stride && window.dilation <= largest_dilation && reads_input &&
           has_small_padding(window, axis.input, axis.output);
}

static bool takes_pool_axis(const struct spatial_shape *shape, struct axis axis) {
    struct window_axis window = axis.window;
    /* An average multiplies by 65536 / side, and fp16 does not reach 65536. */
    if (shape->operation == SPATIAL_AVG_POOL && shape->type == ORK_F16 && window.size == 1) return false;
    return window.size <= RK3588_MOST_POOL_SIDE && window.stride <= window.size && window.dilation == 1 &&
           has_small_padding(window, axis.input, axis.output);
}

static bool takes_axis(const struct spatial_shape *shape, struct axis axis) {
    if (axis.input < 1 || axis.output < 1) return false;
    if (spatial_has_weights(shape)) return takes_convolution_axis(shape, axis);
    if (spatial_pools(shape)) return takes_pool_axis(shape, axis);
    if (shape->operation == SPATIAL_ELEMENTWISE) return axis.output == axis.input;
    int factor = shape->window.y.stride;
    return factor > 1 && is_spread(factor) && axis.window.stride == factor &&
           axis.output == axis.input * factor;
}

bool rk3588_takes_window(const struct spatial_shape *shape) {
    if (shape->type != ORK_F16 && shape->type != ORK_I8) return false;
    if ((shape->transposed || shape->from_image) && !spatial_mixes_channels(shape)) return false;
    /* DECONV is shown only where it spreads, and a plain convolution does the rest. */
    if (shape->transposed && shape->window.y.stride == 1 && shape->window.x.stride == 1) return false;
    if (shape->from_image && (shape->transposed || shape->input.channels > RK3588_MOST_IMAGE_CHANNELS))
        return false;
    return takes_axis(shape, (struct axis){shape->window.y, shape->input.height, shape->output.height}) &&
           takes_axis(shape, (struct axis){shape->window.x, shape->input.width, shape->output.width});
}
