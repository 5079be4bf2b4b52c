/* Operators that shorten or lengthen axes: Slice, Split and Pad. */
#include "frontend/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

static struct onnx_value *slice_fixed_axis(struct onnx_call *call, struct onnx_value *x, int axis,
                                           int64_t start, int64_t end, int64_t step) {
    int64_t size = x->shape.axes[axis].factor;
    /* ONNX Runtime takes the largest end as "no end" in both directions. */
    if (step < 0 && end == INT32_MAX) end = -INT32_MAX;
    int64_t last = step > 0 ? size : size - 1;
    start = max_i64(0, min_i64(last, start < 0 ? start + size : start));
    end = max_i64(step > 0 ? 0 : -1, min_i64(last, end < 0 ? end + size : end));
    int64_t length =
        step > 0 ? divide_up(max_i64(0, end - start), step) : divide_up(max_i64(0, start - end), -step);
    return onnx_slice(call, x, axis, start, constant_extent(size ? length : 0), step);
}

static struct onnx_term on_sizes(struct onnx_call *call, const struct onnx_value *x, enum op_kind op,
                                 struct onnx_term a, struct onnx_term b) {
    if (onnx_fold_term(call, op, ONNX_I64, a, b, &a)) return a;
    onnx_refuse(call,
                "the slice is out of range of %s for some sizes of a free axis; lower that axis's bound with "
                "-D, or fix its size with --shape",
                onnx_describe(call, x));
}

/* A start or an end, counted from 0 and clamped to the axis. */
static struct onnx_term place_in(struct onnx_call *call, const struct onnx_value *x, struct onnx_term size,
                                 struct onnx_term place) {
    if (place.factor ? place.factor < 0 : place.number < 0) place = on_sizes(call, x, OP_ADD, place, size);
    return on_sizes(call, x, OP_MIN, on_sizes(call, x, OP_MAX, place, (struct onnx_term){0}), size);
}

static struct onnx_value *slice_axis(struct onnx_call *call, struct onnx_value *x, int axis,
                                     struct onnx_term start, struct onnx_term end, int64_t step) {
    if (step == 0) onnx_refuse(call, "its step is 0");
    struct onnx_term size = onnx_extent_term(call, x->shape.axes[axis]);
    if (!size.factor && !start.factor && !end.factor)
        return slice_fixed_axis(call, x, axis, onnx_whole(start.number), onnx_whole(end.number), step);
    if (step != 1)
        onnx_refuse(call, "a step along a free axis is not supported; give it one size with --shape");
    start = place_in(call, x, size, start);
    end = place_in(call, x, size, end);
    struct onnx_term length =
        on_sizes(call, x, OP_MAX, on_sizes(call, x, OP_SUBTRACT, end, start), (struct onnx_term){0});
    if (start.factor) start = on_sizes(call, x, OP_SUBTRACT, start, size);
    if (start.factor)
        onnx_refuse(call, "its start must not depend on a free axis; give that one size with --shape");
    return onnx_slice(call, x, axis, onnx_whole(start.number), onnx_term_extent(call, length), 1);
}

/* Unlike other lists, these may depend on dims. */
static const struct onnx_term *places_of(struct onnx_call *call, const char *name, size_t input,
                                         size_t *count) {
    if (!onnx_attribute(call, name)) {
        struct onnx_value *value = onnx_input(call, input);
        *count = onnx_count(call, &value->shape);
        return onnx_terms(call, value, name);
    }
    struct onnx_list list = onnx_list(call, name, ONNX_NO_INPUT);
    struct onnx_term *terms = onnx_new_terms(call, (int64_t)list.count);
    for (size_t i = 0; i < list.count; i++) terms[i].number = (double)list.items[i];
    *count = list.count;
    return terms;
}

struct onnx_value *onnx_slice_axes(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    size_t count, end_count;
    const struct onnx_term *starts = places_of(call, "starts", 1, &count);
    const struct onnx_term *ends = places_of(call, "ends", 2, &end_count);
    struct onnx_list axes = onnx_list(call, "axes", 3);
    struct onnx_list steps = onnx_list(call, "steps", 4);
    if (end_count != count || (axes.is_given && axes.count != count) ||
        (steps.is_given && steps.count != count) || count > ORK_MAX_RANK)
        onnx_refuse(call, "it needs one start, end, axis and step for each axis that it slices");
    for (size_t i = 0; i < count; i++) {
        int axis = onnx_axis(call, axes.is_given ? axes.items[i] : (int64_t)i, x->shape.rank);
        x = slice_axis(call, x, axis, starts[i], ends[i], steps.is_given ? steps.items[i] : 1);
    }
    return x;
}

struct onnx_value *onnx_split(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    int axis = onnx_axis(call, onnx_integer(call, "axis", 0), x->shape.rank);
    int64_t size = onnx_fixed_size(call, x, axis);
    int64_t count = (int64_t)call->node->n_outputs;
    struct onnx_list sizes = onnx_list(call, "split", 1);
    if (count == 0 || (sizes.count && sizes.count != (size_t)count) ||
        onnx_integer(call, "num_outputs", count) != count)
        onnx_refuse(call, "it needs an output for each part");
    int64_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t length = sizes.count ? sizes.items[i] : min_i64(divide_up(size, count), size - start);
        if (length < 0 || start + length > size || (i == count - 1 && start + length != size))
            onnx_refuse(call, "its parts do not add up to the axis's %" PRId64, size);
        call->outputs[i] = onnx_slice(call, x, axis, start, constant_extent(length), 1);
        start += length;
    }
    return call->outputs[0];
}

/* Pad. */

enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

static int64_t padded_source(enum pad_mode mode, int64_t place, int64_t size) {
    if (mode == PAD_EDGE || size == 1) return max_i64(0, min_i64(size - 1, place));
    int64_t period = mode == PAD_WRAP ? size : 2 * (size - 1);
    place = (place % period + period) % period;
    return place < size ? place : period - place;
}

static struct onnx_value *pad_with_copies(struct onnx_call *call, struct onnx_value *x, int axis,
                                          enum pad_mode mode, int64_t before, int64_t after) {
    int64_t size = onnx_fixed_size(call, x, axis);
    if (size == 0) onnx_refuse(call, "its input, %s, is empty", onnx_describe(call, x));
    int64_t count = before + size + after;
    struct onnx_term *sources = onnx_new_terms(call, count);
    for (int64_t i = 0; i < count; i++) sources[i].number = (double)padded_source(mode, i - before, size);
    struct shape shape = {1, {constant_extent(count)}};
    return onnx_gather(call, x, onnx_from_terms(call, ONNX_I64, shape, sources), axis);
}

/* For what is known now. */
static struct onnx_value *pad_by_joining(struct onnx_call *call, struct onnx_value *x,
                                         struct onnx_value *fill, const struct node *request) {
    for (int axis = 0; axis < x->shape.rank; axis++) {
        struct shape shape = x->shape;
        shape.axes[axis] = constant_extent(request->pad.before[axis]);
        x = onnx_concat_two(call, onnx_expand(call, fill, shape), x, axis);
        shape.axes[axis] = constant_extent(request->pad.after[axis]);
        x = onnx_concat_two(call, x, onnx_expand(call, fill, shape), axis);
    }
    return x;
}

static struct onnx_value *pad_with_constant(struct onnx_call *call, struct onnx_value *x,
                                            struct node request) {
    struct onnx_value *fill = onnx_optional_input(call, 2);
    if (!fill || onnx_count(call, &fill->shape) == 0)
        fill = onnx_scalar(call, x->type, onnx_real(call, "value", 0));
    fill = onnx_reshape(call, fill, (struct shape){0});
    if (onnx_can_fold(call, x)) return pad_by_joining(call, x, fill, &request);

    double number;
    bool is_number = onnx_is_number(call, fill, &number);
    bool is_float = onnx_is_float(x->type);
    bool stays_narrow =
        x->is_feature_map && is_float && is_number && (isinf(number) || onnx_suits_f16(call, fill));
    ork_type type = stays_narrow ? ORK_F16 : onnx_held_as(x->type);
    if (is_float && is_number && number == 0) {
        request.operands[OPERAND_X] = onnx_node(call, x);
    } else {
        request.operands[OPERAND_X] = onnx_node_as(call, x, type);
        request.operands[PAD_VALUE] =
            is_float && is_number ? onnx_add_node(call, (struct node){.op = OP_NUMBER, .number = number})
                                  : onnx_node_as(call, fill, type);
    }
    struct onnx_value *result = onnx_from_node(call, x->type, onnx_add_node(call, request));
    result->is_feature_map = stays_narrow;
    return result;
}

struct onnx_value *onnx_pad(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    enum pad_mode mode =
        onnx_choice(call, "mode", (const char *const[]){"constant", "reflect", "edge", "wrap", NULL});
    struct onnx_list pads = onnx_list(call, "pads", 1);
    struct onnx_list axes = onnx_list(call, "axes", 3);
    size_t count = axes.is_given ? axes.count : (size_t)x->shape.rank;
    if (pads.count != 2 * count || count > ORK_MAX_RANK)
        onnx_refuse(call, "it needs two widths for each axis");
    struct node request = {.op = OP_PAD};
    bool grows = false;
    for (size_t i = 0; i < count; i++) {
        int axis = onnx_axis(call, axes.is_given ? axes.items[i] : (int64_t)i, x->shape.rank);
        int64_t before = max_i64(0, pads.items[i]);
        int64_t after = max_i64(0, pads.items[count + i]);
        int64_t cut_before = before - pads.items[i];
        int64_t cut = cut_before + after - pads.items[count + i];
        if (cut && cut > onnx_fixed_size(call, x, axis)) onnx_refuse(call, "it cuts off more than there is");
        if (cut)
            x = onnx_slice(call, x, axis, cut_before, constant_extent(x->shape.axes[axis].factor - cut), 1);
        if (before + after == 0) continue;
        if (mode != PAD_CONSTANT) x = pad_with_copies(call, x, axis, mode, before, after);
        request.pad.before[axis] = (int32_t)before;
        request.pad.after[axis] = (int32_t)after;
        grows = true;
    }
    return mode == PAD_CONSTANT && grows ? pad_with_constant(call, x, request) : x;
}
