/* Convolutions and pools. */
#include "frontend/onnx/operators.h"
#include "ir/graph/spatial_builder.h"

#include <inttypes.h>

enum { FIRST_WINDOW_AXIS = 2 };

/* Far past any real window's sizes, steps and padding, and small enough that sums of them fit an int. */
enum { LARGEST_WINDOW_NUMBER = 1 << 24 };

enum automatic_padding { PADS_AS_GIVEN, NO_PADS, MORE_AFTER, MORE_BEFORE };

static int window_number(struct onnx_call *call, const char *name, int64_t number, int64_t least) {
    if (number < least || number > LARGEST_WINDOW_NUMBER)
        onnx_refuse(call, "%" PRId64 " is out of range for its %s", number, name);
    return (int)number;
}

/* Item `index` of an attribute that has `count`. */
static int listed_number(struct onnx_call *call, const char *name, int index, int count, int by_default) {
    struct onnx_list list = onnx_list(call, name, ONNX_NO_INPUT);
    if (!list.count) return by_default;
    if (list.count != (size_t)count) onnx_refuse(call, "its %s must be %d numbers", name, count);
    return window_number(call, name, list.items[index], by_default);
}

static int count_window_axes(struct onnx_call *call, const struct onnx_value *x, int most) {
    int count = x->shape.rank - FIRST_WINDOW_AXIS;
    if (count < 1 || count > most)
        onnx_refuse(call, "only 1 to %d spatial axes are supported, but %s has %d", most,
                    onnx_describe(call, x), count);
    for (int axis = 1; axis < x->shape.rank; axis++) onnx_fixed_size(call, x, axis);
    return count;
}

static enum automatic_padding automatic_padding(struct onnx_call *call) {
    return onnx_choice(call, "auto_pad",
                       (const char *const[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL});
}

/* With the padding as given. */
static struct window_axis read_axis(struct onnx_call *call, int index, int count, int64_t size) {
    struct window_axis axis = {.size = window_number(call, "kernel_shape", size, 1)};
    axis.stride = listed_number(call, "strides", index, count, 1);
    axis.dilation = listed_number(call, "dilations", index, count, 1);
    window_number(call, "window's reach", window_reach(axis), 1);
    if (automatic_padding(call) != PADS_AS_GIVEN) return axis;
    axis.pad_before = listed_number(call, "pads", index, 2 * count, 0);
    axis.pad_after = listed_number(call, "pads", count + index, 2 * count, 0);
    return axis;
}

static void share_padding(struct window_axis *axis, int total, bool more_after) {
    axis->pad_before = more_after ? total / 2 : total - total / 2;
    axis->pad_after = total - axis->pad_before;
}

static struct window_axis sliding_axis(struct onnx_call *call, const struct onnx_value *x, int index,
                                       int64_t size) {
    struct window_axis axis = read_axis(call, index, x->shape.rank - FIRST_WINDOW_AXIS, size);
    enum automatic_padding padding = automatic_padding(call);
    if (padding != MORE_AFTER && padding != MORE_BEFORE) return axis;
    int64_t input = x->shape.axes[FIRST_WINDOW_AXIS + index].factor;
    int64_t total = (divide_up(input, axis.stride) - 1) * axis.stride + window_reach(axis) - input;
    share_padding(&axis, (int)max_i64(0, total), padding == MORE_AFTER);
    return axis;
}

static struct window_axis spreading_axis(struct onnx_call *call, const struct onnx_value *x, int index,
                                         int64_t size) {
    int count = x->shape.rank - FIRST_WINDOW_AXIS;
    struct window_axis axis = read_axis(call, index, count, size);
    int extra = listed_number(call, "output_padding", index, count, 0);
    int64_t input = x->shape.axes[FIRST_WINDOW_AXIS + index].factor;
    enum automatic_padding padding = automatic_padding(call);
    struct onnx_list sizes = onnx_list(call, "output_shape", ONNX_NO_INPUT);
    if (sizes.count && sizes.count != (size_t)count && sizes.count != (size_t)x->shape.rank)
        onnx_refuse(call, "its output_shape must be %d numbers", count);
    if (sizes.count || padding == MORE_AFTER || padding == MORE_BEFORE) {
        int64_t wanted = sizes.count ? sizes.items[sizes.count - count + index] : input * axis.stride;
        int64_t whole = (input - 1) * axis.stride + window_reach(axis) + extra;
        int total = window_number(call, "padding", whole - wanted, -LARGEST_WINDOW_NUMBER);
        /* A result that is larger than the windows reach grows at its end. */
        share_padding(&axis, total > 0 ? total : 0, padding == MORE_AFTER);
        if (total < 0) axis.pad_after = total;
    }
    axis.pad_after -= extra;
    return axis;
}

static struct onnx_value *feature_map(struct onnx_call *call, enum onnx_type type, struct node *node) {
    bool is_feature_map = node->type == ORK_F16 || node->quantisation.scale != 0;
    /* The builder leaves its nodes without names, and --verify shows those of layers. */
    for (struct node *added = node; added && !added->name; added = added->operands[OPERAND_X])
        added->name = call->name;
    struct onnx_value *result = onnx_from_node(call, type, node);
    result->is_feature_map = is_feature_map;
    return result;
}

/* A model that is quantised already gets an int8 convolution with its own levels. */
static void choose_operands(struct onnx_call *call, struct onnx_value *x, struct onnx_value *weights,
                            struct conv_request *request) {
    const struct onnx_importer *importer = call->importer;
    bool has_levels = x->node && x->node->quantisation.scale != 0;
    request->weights = has_levels ? onnx_levels(call, weights, request->transposed ? 2 : 1, false) : NULL;
    bool is_i8 = importer->weight_type == ORK_I8 && !importer->weight_group;
    if (!request->weights && onnx_is_constant(call, weights))
        request->weights = onnx_weight(call, weights, is_i8 ? ORK_I8 : ORK_F16, 0);
    if (!request->weights) request->weights = onnx_node_as(call, weights, ORK_F16);
    request->x = has_levels && request->weights->type == ORK_I8 ? x->node : onnx_node_as(call, x, ORK_F16);
}

static struct onnx_value *convolve(struct onnx_call *call, struct onnx_value *x, struct onnx_value *weights,
                                   struct onnx_value *bias, bool transposed) {
    struct conv_request request = {
        .groups = onnx_integer(call, "group", 1), .transposed = transposed, .span = call->span};
    int count = count_window_axes(call, x, COUNT_OF(request.axes));
    if (!onnx_is_float(x->type) || !onnx_is_float(weights->type) || weights->shape.rank != x->shape.rank)
        onnx_refuse(call, "%s are no weights for %s", onnx_describe(call, weights), onnx_describe(call, x));
    choose_operands(call, x, weights, &request);
    for (int i = 0; i < count; i++) {
        int64_t size = onnx_fixed_size(call, weights, FIRST_WINDOW_AXIS + i);
        request.axes[i] = transposed ? spreading_axis(call, x, i, size) : sliding_axis(call, x, i, size);
    }
    if (bias) request.bias = onnx_node_as(call, bias, ORK_F32);
    struct node *node;
    onnx_check(call, builder_add_conv(&call->importer->builder, &request, &node));
    return feature_map(call, x->type, node);
}

struct onnx_value *onnx_convolve(struct onnx_call *call, struct onnx_value *x, struct onnx_value *weights,
                                 struct onnx_value *bias) {
    return convolve(call, x, weights, bias, false);
}

struct onnx_value *onnx_conv(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    return convolve(call, x, onnx_input(call, 1), onnx_optional_input(call, 2), false);
}

struct onnx_value *onnx_conv_transpose(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    return convolve(call, x, onnx_input(call, 1), onnx_optional_input(call, 2), true);
}

struct onnx_value *onnx_pool_of(struct onnx_call *call, struct onnx_value *x) {
    if (onnx_wants_output(call, 1)) onnx_refuse(call, "the indexes of a pool's maxima are not supported");
    int count = count_window_axes(call, x, MAX_POOL_AXES);
    if (call->variant == OP_AVG_POOL && !onnx_is_float(x->type))
        onnx_refuse(call, "it takes floats, not %s", onnx_describe(call, x));
    struct pool_request request = {.op = call->variant, .x = onnx_node(call, x), .span = call->span};
    request.rounds_up = onnx_integer(call, "ceil_mode", 0) && automatic_padding(call) <= NO_PADS;
    request.skips_padding = !onnx_integer(call, "count_include_pad", 0);
    if (!onnx_attribute(call, "kernel_shape")) onnx_refuse(call, "it has no kernel_shape");
    for (int i = 0; i < count; i++)
        request.axes[i] = sliding_axis(call, x, i, listed_number(call, "kernel_shape", i, count, 1));
    struct node *node;
    onnx_check(call, builder_add_pool(&call->importer->builder, &request, &node));
    return feature_map(call, x->type, node);
}

struct onnx_value *onnx_pool(struct onnx_call *call) {
    return onnx_pool_of(call, onnx_input(call, 0));
}
