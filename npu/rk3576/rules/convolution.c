/* The rules for tasks that go through CNA: their windows, CBUF, and each form's own limits. */
#include "npu/rk3576/rules/checks.h"

struct rk3576_axis_fields {
    enum rk3576_field stride, pad_after, outputs;
};

static void check_axis(struct rk3576_checker *checker, struct rk3576_axis axis, int64_t inputs,
                       int64_t outputs, struct rk3576_axis_fields fields) {
    if (axis.stride == 0) {
        rk3576_report(checker, RK3576_RULE_FIELD_LIMITS, NPU_UNKNOWN, fields.stride,
                      "a stride must be from 1 to %d", RK3576_MOST_STRIDE);
        return;
    }
    int64_t beyond = rk3576_window_reach(axis, outputs) - inputs;
    if (beyond + axis.stride <= 0)
        rk3576_report(checker, RK3576_RULE_SIZES_AGREE, NPU_RISKY, fields.outputs,
                      "an input of %" PRId64 " has room for more than %" PRId64 " windows", inputs, outputs);
    else if (axis.pad_after != max_i64(beyond, 0))
        rk3576_report(checker, RK3576_RULE_PAD_AFTER, NPU_RISKY, fields.pad_after,
                      "is %" PRId64 ", but the last window reads %" PRId64 " of padding", axis.pad_after,
                      max_i64(beyond, 0));
}

static void check_banks(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    int64_t entries = rk3576_feature_entries(shape);
    if (entries > shape->feature_banks * RK3576_BANK_ENTRIES)
        rk3576_report(checker, RK3576_RULE_FEATURE_BANKS, NPU_UNKNOWN, CNA_TOTAL_ENTRIES,
                      "the feature takes %" PRId64 " entries, and its banks hold %" PRId64, entries,
                      shape->feature_banks * RK3576_BANK_ENTRIES);

    /* A depthwise task's weights are held whole, as a single group. */
    bool is_depthwise = shape->kind == RK3576_DEPTHWISE;
    int64_t group_filters = is_depthwise ? 1 : rk3576_filter_group(shape->kind);
    int64_t groups = is_depthwise ? 1 : divide_up(shape->output.channels, group_filters);
    int64_t group_bytes = group_filters * rk3576_bytes_of_filter(shape);
    int64_t completed = rk3576_completed_groups(groups, group_bytes, shape->weight_banks);
    if (completed < groups)
        rk3576_report(checker, RK3576_RULE_WEIGHT_BANKS, NPU_HANGS, CNA_WEIGHT_BYTES_PER_KERNEL,
                      "group %" PRId64 " of the weights, with %" PRId64
                      " bytes, runs past the end of their %" PRId64 " banks, and stalls",
                      completed, group_bytes, shape->weight_banks);
}

static void check_conv(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    int64_t filters = shape->output.channels;
    rk3576_check_range(checker, RK3576_RULE_CONV_SIZE, CNA_WEIGHT_KERNELS, "N", filters, 0,
                       RK3576_MOST_CONV_FILTERS);
    rk3576_check_range(checker, RK3576_RULE_CONV_SIZE, CNA_WEIGHT_BYTES, "the size of the weights",
                       filters * rk3576_bytes_of_filter(shape), 0, RK3576_MOST_CONV_WEIGHT_BYTES);
}

static bool keeps_each_pixel(struct rk3576_axis axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.pad_after == 0;
}

static void check_int32(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    if (!keeps_each_pixel(shape->y) || !keeps_each_pixel(shape->x))
        rk3576_report(checker, RK3576_RULE_INT32_SHAPE, NPU_RISKY, RK3576_FIELD_COUNT,
                      "int32 results are known only of a product: a 1x1 filter, with no stride or padding");
}

static void check_w4(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    int64_t rows = rk3576_plane(shape->output);
    rk3576_check_range(checker, RK3576_RULE_W4_SHAPE, CNA_DATAIN_CHANNEL, "K", shape->input.channels, 0,
                       RK3576_MOST_W4_CHANNELS);
    if (!rk3576_w4_takes_rows(rows))
        rk3576_report(checker, RK3576_RULE_W4_SHAPE, NPU_RISKY, CNA_DATAIN_WIDTH,
                      "M is %" PRId64 ", but must be 1, or even and at most %d", rows, RK3576_MOST_W4_ROWS);
}

static void check_floatconv(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    rk3576_check_range(checker, RK3576_RULE_FLOATCONV_SHAPE, CNA_DATAIN_CHANNEL, "K", shape->input.channels,
                       RK3576_FLOATCONV_CHANNELS, RK3576_FLOATCONV_CHANNELS);
    rk3576_check_range(checker, RK3576_RULE_FLOATCONV_SHAPE, CNA_WEIGHT_KERNELS, "N", shape->output.channels,
                       0, RK3576_MOST_FLOATCONV_FILTERS);
}

static void check_image(struct rk3576_checker *checker, const struct rk3576_shape *shape) {
    const enum rk3576_rule rule = RK3576_RULE_IMAGE_SHAPE;
    int64_t width = shape->output.width;
    int64_t read_width = width * shape->x.stride;
    if (shape->input.width * shape->input.channels % NPU_ATOM_BYTES)
        rk3576_report(checker, rule, NPU_UNKNOWN, CNA_DATAIN_WIDTH,
                      "a line of the image does not fill whole atoms");
    rk3576_check_range(checker, rule, CNA_PAD_LEFT, "the padding", shape->x.pad_before, 1, INT64_MAX);
    rk3576_check_range(checker, rule, CNA_DATAIN_WIDTH, "the image's width", shape->input.width, read_width,
                       read_width);
    if (width % RK3576_IMAGE_WIDTH_MULTIPLE)
        rk3576_report(checker, rule, NPU_RISKY, CORE_DATAOUT_WIDTH,
                      "the output's width of %" PRId64 " must be a multiple of %d", width,
                      RK3576_IMAGE_WIDTH_MULTIPLE);
    rk3576_check_range(checker, rule, CNA_WEIGHT_KERNELS, "N", shape->output.channels, 0,
                       RK3576_MOST_IMAGE_FILTERS);
}

void rk3576_check_convolution(struct rk3576_checker *checker, const struct rk3576_task *task) {
    const struct rk3576_shape *shape = &task->shape;
    check_axis(checker, shape->y, shape->input.height, shape->output.height,
               (struct rk3576_axis_fields){CNA_CONV_Y_STRIDE, CNA_PAD_BOTTOM, CORE_DATAOUT_HEIGHT});
    check_axis(checker, shape->x, shape->input.width, shape->output.width,
               (struct rk3576_axis_fields){CNA_CONV_X_STRIDE, CNA_PAD_RIGHT, CORE_DATAOUT_WIDTH});
    rk3576_check_range(checker, RK3576_RULE_PAD_VALUE, CNA_PAD_VALUE, "the value",
                       rk3576_get_signed(&task->regs, CNA_PAD_VALUE), INT8_MIN, INT8_MAX);
    check_banks(checker, shape);
    switch (shape->kind) {
    case RK3576_CONV: check_conv(checker, shape); break;
    case RK3576_IMAGE: check_image(checker, shape); break;
    case RK3576_INT32: check_int32(checker, shape); break;
    case RK3576_FLOATCONV: check_floatconv(checker, shape); break;
    case RK3576_W4: check_w4(checker, shape); break;
    case RK3576_FLOAT:
        rk3576_check_range(checker, RK3576_RULE_FLOAT_SHAPE, CNA_WEIGHT_KERNELS, "N", shape->output.channels,
                           RK3576_LEAST_FLOAT_FILTERS, INT64_MAX);
        break;
    default: break;
    }
}
