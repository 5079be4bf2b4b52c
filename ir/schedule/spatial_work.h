/* What a chip is asked about work on feature maps, what it answers, and the part of that work that one task
 * takes. ir/chip_spatial.h has the questions. */
#ifndef ORK_IR_SCHEDULE_SPATIAL_WORK_H
#define ORK_IR_SCHEDULE_SPATIAL_WORK_H

#include "ir/graph/window.h"
#include "ir/schedule/form.h"

#include <math.h>

struct table;
struct tensor_data;

enum spatial_operation {
    SPATIAL_CONVOLUTION,
    SPATIAL_DEPTHWISE,
    SPATIAL_MAX_POOL,
    SPATIAL_AVG_POOL,
    SPATIAL_UPSAMPLE,
    SPATIAL_ELEMENTWISE
};

struct map_size {
    int64_t height, width, channels;
};

/* One batch of an operation, without its numbers. */
struct spatial_shape {
    enum spatial_operation operation;
    ork_type type; /* Of the input: ORK_F16 or ORK_I8. */
    /* As the graph has it, but the output's size decides the padding after. Element-wise work has a window of
     * one pixel. So has upsampling, with its factors as the strides. */
    struct window window;
    bool transposed;
    bool from_image; /* The input is a packed image. */
    struct map_size input, output;
};

/* An int8 element stands for (element - zero_point) * scale. Other types have neither. */
struct spatial_number {
    ork_type type;
    double scale;
    int zero_point;
};

/* The least and the greatest real value that an int8 has. */
static inline double lowest_value(struct spatial_number number) {
    return (INT8_MIN - number.zero_point) * number.scale;
}

static inline double highest_value(struct spatial_number number) {
    return (INT8_MAX - number.zero_point) * number.scale;
}

static inline bool spatial_numbers_equal(struct spatial_number a, struct spatial_number b) {
    return a.type == b.type && (a.type != ORK_I8 || (a.scale == b.scale && a.zero_point == b.zero_point));
}

enum activation_kind { ACTIVATION_NONE, ACTIVATION_CLAMP, ACTIVATION_CURVE };

/* A function of one real value. */
struct activation {
    enum activation_kind kind;
    double low, high; /* Of a clamp; either may be infinite. ReLU is from 0 to infinity. */
    /* The rest is a curve's. The chip calls it only while it answers. */
    double (*value)(const void *user, double x);
    const void *user;
    const char *name;
    double bound, typical; /* Of an f16 input, as in `struct range`. */
};

static inline double activation_value(const struct activation *activation, double x) {
    if (activation->kind == ACTIVATION_CURVE) return activation->value(activation->user, x);
    return activation->kind == ACTIVATION_CLAMP ? fmin(fmax(x, activation->low), activation->high) : x;
}

/* output = after(activation(operation(input) + bias) `combination` operand) */
struct spatial_request {
    struct spatial_shape shape;
    /* An int8 convolution's output may be ORK_I32: sums for the host to finish, with nothing fused. */
    struct spatial_number input, operand, output;

    const struct tensor_data *weights; /* Real values, [F, kh, kw, C]; depthwise [C, kh, kw, 1]. */
    /* Of weights that were quantised before; otherwise NULL, and the chip chooses. Each filter is its scale
     * times whole levels, which with 0 span at most 256 values. So a zero point need not be named. */
    const float *filter_scales;
    const float *biases; /* Or NULL. */

    /* If its scale is not 0, an int8 convolution's results are quantised to this before the activation, as in
     * a QDQ model. The activation may then have steps of its own. */
    struct spatial_number rounded;
    struct activation activation;
    enum form_operation combination;
    struct activation after; /* Nothing, or a clamp; only with a combination. */
};

static inline bool request_has_stages(const struct spatial_request *request) {
    return request->activation.kind != ACTIVATION_NONE || request->combination != FORM_NO_OPERAND ||
           request->rounded.scale != 0;
}

/* All of a spatial kernel that does not depend on its tiles or addresses. */
struct spatial_work {
    struct spatial_shape shape;
    struct form form;
    const struct table *table; /* Or NULL. */
    const void *arithmetic;    /* Only the chip that made it reads this. */

    /* How many channels its tasks may touch, with those that the chip adds. A writer fills the rest of its
     * last atom with finite values. */
    int64_t input_reach, operand_reach, output_reach;
    int64_t image_overread_bytes; /* So many bytes after a packed image must be mapped. */

    /* Its tasks read the input and the operand as one *pair*: a tensor in which the operand starts
     * `input_reach` channels after the input. A tile's channels then only count units, which the chip may
     * take from anywhere among the channels. */
    bool reads_pair;

    /* A tile starts at a multiple of each. Columns have no unit. */
    int64_t row_unit, channel_unit;
    int64_t least_rows; /* Of a tile that is not the whole map. At most `row_unit`. */

    /* If not 0, the shape is that of one of so many equal bands of the maps. Its channels are, for each atom
     * of the maps', that atom in each band in turn. */
    int stacked_bands;
    int64_t
        unstacked_channels; /* It leaves out so many of the maps' first channels, which fill whole units. */

    /* Either may be NULL. A tile's part of each starts so many bytes on for each unit of channels before it.
     */
    const void *weights, *records;
    int64_t weight_bytes, record_bytes;
    int64_t weight_bytes_of_unit, record_bytes_of_unit;

    /* With an output of ORK_I32, filter f's result is sum * sum_scales[f] + sum_offsets[f], bias included. */
    const float *sum_scales, *sum_offsets;
};

/* `count` rows, columns or channels from `first` on. */
struct axis_part {
    int64_t first, count;
};

/* Channels count from the start of the kernel's range. */
struct map_part {
    struct axis_part rows, columns, channels;
};

static inline struct map_part whole_part(struct map_size size) {
    return (struct map_part){{0, size.height}, {0, size.width}, {0, size.channels}};
}

static inline struct map_size size_of_part(struct map_part part) {
    return (struct map_size){part.rows.count, part.columns.count, part.channels.count};
}

/* What one task takes. Its `struct tile`s hold the offset of each part's first atom, and in `panel_rows` the
 * atoms from one surface of the whole map to the next. An operand's part is the output's. */
struct spatial_tile {
    const struct spatial_work *work; /* NULL in a task that is not spatial. */
    struct map_part input, output;
    int pad_top, pad_left, pad_bottom, pad_right;
    /* The task's weights stay in the chip for the next task, or have stayed from the last. */
    bool holds_weights;
};

/* The tile that writes that part of the output, with the input that it needs. */
struct spatial_tile spatial_tile_of(const struct spatial_work *work, struct map_part output);

/* The most input that a tile of a convolution or a pool can need, wherever it lies. */
struct map_size most_input(const struct spatial_shape *shape, struct map_size output);
/* Whether every window along an axis of these sizes has some of the input in it, if it is not dilated. */
bool has_small_padding(struct window_axis window, int64_t input, int64_t output);
enum form_spatial spatial_kind(const struct spatial_shape *shape);

/* Whether each output channel is computed from all of the input's. */
static inline bool spatial_mixes_channels(const struct spatial_shape *shape) {
    return shape->operation == SPATIAL_CONVOLUTION;
}

static inline bool spatial_has_weights(const struct spatial_shape *shape) {
    return shape->operation == SPATIAL_CONVOLUTION || shape->operation == SPATIAL_DEPTHWISE;
}

static inline bool spatial_pools(const struct spatial_shape *shape) {
    return shape->operation == SPATIAL_MAX_POOL || shape->operation == SPATIAL_AVG_POOL;
}

static inline int64_t filter_elements(const struct spatial_shape *shape) {
    return window_taps(&shape->window) * (spatial_mixes_channels(shape) ? shape->input.channels : 1);
}

static inline int64_t spatial_weights_offset(const struct spatial_tile *tile) {
    return tile->output.channels.first / tile->work->channel_unit * tile->work->weight_bytes_of_unit;
}

static inline int64_t spatial_records_offset(const struct spatial_tile *tile) {
    return tile->output.channels.first / tile->work->channel_unit * tile->work->record_bytes_of_unit;
}

#endif
