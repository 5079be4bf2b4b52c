#include "ir/schedule/spatial_work.h"

#include "base/numbers.h"

/* The input places that some outputs read, and the padding on each side of those. */
struct axis_input {
    struct axis_part part;
    int before, after;
};

static struct axis_input plain_input(struct window_axis axis, int64_t size, struct axis_part output) {
    int64_t begin = output.first * axis.stride - axis.pad_before;
    int64_t end = begin + (output.count - 1) * axis.stride + window_reach(axis);
    int64_t first = max_i64(begin, 0);
    int64_t last = min_i64(end, size) - 1;
    return (struct axis_input){{first, last - first + 1}, (int)(first - begin), (int)(end - 1 - last)};
}

/* A transposed convolution is a plain one, at stride 1, of an input whose places are spread a stride apart.
 */
static struct axis_input spread_input(struct window_axis axis, int64_t size, struct axis_part output) {
    int64_t begin = output.first - (window_reach(axis) - 1 - axis.pad_before);
    int64_t end = begin + output.count - 1 + window_reach(axis);
    int64_t first = divide_up(max_i64(begin, 0), axis.stride);
    int64_t last = min_i64((end - 1) / axis.stride, size - 1);
    return (struct axis_input){
        {first, last - first + 1}, (int)(first * axis.stride - begin), (int)(end - 1 - last * axis.stride)};
}

static struct axis_input input_of(const struct spatial_shape *shape, struct window_axis axis, int64_t size,
                                  struct axis_part output) {
    if (shape->operation == SPATIAL_UPSAMPLE)
        return (struct axis_input){
            .part = {output.first / axis.stride, divide_up(output.count, axis.stride)}};
    return shape->transposed ? spread_input(axis, size, output) : plain_input(axis, size, output);
}

struct spatial_tile spatial_tile_of(const struct spatial_work *work, struct map_part output) {
    const struct spatial_shape *shape = &work->shape;
    struct axis_input rows = input_of(shape, shape->window.y, shape->input.height, output.rows);
    struct axis_input columns = input_of(shape, shape->window.x, shape->input.width, output.columns);
    /* A feature map's lines are fetched whole, even where a stride leaves their last pixels unread. */
    if (spatial_has_weights(shape) && !shape->from_image && output.columns.count == shape->output.width)
        columns.part = (struct axis_part){0, shape->input.width};

    struct axis_part channels = output.channels;
    if (spatial_mixes_channels(shape)) channels = (struct axis_part){0, shape->input.channels};
    return (struct spatial_tile){.work = work,
                                 .input = {rows.part, columns.part, channels},
                                 .output = output,
                                 .pad_top = rows.before,
                                 .pad_left = columns.before,
                                 .pad_bottom = rows.after,
                                 .pad_right = columns.after};
}

static int64_t most_input_places(const struct spatial_shape *shape, struct window_axis axis, int64_t input,
                                 int64_t output) {
    if (shape->transposed) return min_i64(input, divide_up(output - 1 + window_reach(axis), axis.stride));
    return min_i64(input, (output - 1) * axis.stride + window_reach(axis));
}

struct map_size most_input(const struct spatial_shape *shape, struct map_size output) {
    struct map_size input = shape->input;
    input.height = most_input_places(shape, shape->window.y, input.height, output.height);
    if (output.width < shape->output.width)
        input.width = most_input_places(shape, shape->window.x, input.width, output.width);
    if (!spatial_mixes_channels(shape)) input.channels = output.channels;
    return input;
}

bool has_small_padding(struct window_axis window, int64_t input, int64_t output) {
    return window.pad_before >= 0 && window.pad_before < window.size &&
           padding_read_after(window, input, output) < window.size;
}

enum form_spatial spatial_kind(const struct spatial_shape *shape) {
    static const enum form_spatial kinds[] = {
        [SPATIAL_CONVOLUTION] = FORM_DIRECT, [SPATIAL_DEPTHWISE] = FORM_DEPTHWISE,
        [SPATIAL_MAX_POOL] = FORM_MAX_POOL,  [SPATIAL_AVG_POOL] = FORM_AVG_POOL,
        [SPATIAL_UPSAMPLE] = FORM_UPSAMPLE,  [SPATIAL_ELEMENTWISE] = FORM_MAP_PASS};
    if (shape->from_image) return FORM_IMAGE;
    return shape->transposed ? FORM_TRANSPOSED : kinds[shape->operation];
}
