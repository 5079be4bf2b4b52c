#include "backend/rk3576/spatial/stages.h"

#include "backend/common/curves.h"
#include "backend/rk3576/spatial/sizes.h"
#include "ir/schedule/host_reasons.h"

static struct rk3576_converter converter_of(struct fixed_point scale, int offset) {
    return (struct rk3576_converter){.offset = offset, .scale = scale.multiplier, .shift = scale.shift};
}

/* The table has an entry for each count of `input`, less its zero point. */
static const char *use_step_table(struct chip_context *context, const struct spatial_request *request,
                                  struct spatial_number input, struct rk3576_stages *stages) {
    if (context->avoids_tables) return DRIVER_LACKS_TABLES;
    stages->table = step_curve(context, &request->activation, input, request->output, TABLE_STEP);
    const struct dpu_table *encoding = stages->table->encoding;
    stages->arithmetic.converter = converter_of((struct fixed_point){1, encoding->shift}, INT8_MIN);
    return NULL;
}

static const char *use_smooth_table(struct chip_context *context, const struct spatial_request *request,
                                    struct rk3576_stages *stages) {
    if (context->avoids_tables) return DRIVER_LACKS_TABLES;
    struct curve_fit fit = smooth_curve(context, &request->activation, request->output);
    if (!fit.table) return NO_CLOSE_TABLE;
    stages->table = fit.table;
    stages->arithmetic.converter = converter_of(fit.converter, fit.offset);
    stages->limits = fit.limits;
    return NULL;
}

static const char *choose_for_convolution(struct chip_context *context, const struct spatial_request *request,
                                          struct rk3576_stages *stages) {
    const struct activation *activation = &request->activation;
    if (request->combination != FORM_NO_OPERAND) return "no convolution takes a second tensor";
    bool rounds = request->rounded.scale != 0;
    double count = rounds ? request->rounded.scale : request->output.scale;
    stages->limits = (struct result_limits){INT8_COUNTS * count, ALL_ERRORS * count};
    if (rounds) {
        if (activation->kind != ACTIVATION_CURVE)
            return "a second task rounds again sooner than a table would";
        /* BS does the first rounding, so each of its results is an entry. */
        stages->arithmetic.step_shift = 0;
        return use_step_table(context, request, request->rounded, stages);
    }
    if (has_no_effect(activation, request->output)) return NULL;
    if (!acts_as_relu(activation, request->output)) return use_smooth_table(context, request, stages);
    stages->form.features |= FORM_EARLY_RELU;
    return NULL;
}

static const char *choose_for_one_map(struct chip_context *context, const struct spatial_request *request,
                                      struct rk3576_stages *stages) {
    struct spatial_number input = request->input, output = request->output;
    bool is_idle = has_no_effect(&request->activation, output);
    bool is_relu = !is_idle && acts_as_relu(&request->activation, output);
    int level = is_idle || is_relu ? 1 : TABLE_STEP;
    stages->form.spatial = FORM_DEPTHWISE;
    stages->diagonal = (struct rk3576_diagonal){.input_level = level, .addend = -level * input.zero_point};
    if (!is_idle && !is_relu) return use_step_table(context, request, input, stages);

    if (is_relu) stages->form.features |= FORM_EARLY_RELU;
    stages->arithmetic.converter =
        converter_of(fixed_point_of(input.scale / output.scale), output.zero_point);
    return NULL;
}

static const char *choose_for_two_maps(const struct spatial_request *request, struct rk3576_stages *stages) {
    struct spatial_number output = request->output;
    if (request->combination != FORM_ADD && request->combination != FORM_SUBTRACT)
        return "the NPU only adds and subtracts two maps";
    if (request->activation.kind != ACTIVATION_NONE) return "a task has an activation or a second tensor";
    double unit = rk3576_choose_diagonals(request, &stages->diagonal);
    if (unit == 0) return SCALES_TOO_FAR_APART;
    stages->form.spatial = FORM_DIRECT;
    stages->arithmetic.converter = converter_of(fixed_point_of(unit / output.scale), output.zero_point);
    if (has_no_effect(&request->after, output)) return NULL;

    if (!acts_as_relu(&request->after, output)) return "only a ReLU can follow a second tensor";
    stages->form.features |= FORM_LATE_RELU;
    return NULL;
}

/* It moves bytes, so it has no use for their zero point. */
static void choose_for_upsampling(struct rk3576_stages *stages) {
    stages->form.convolves = true;
    stages->diagonal.input_level = 1;
    stages->arithmetic = (struct rk3576_arithmetic){.converter.scale = 1};
}

static const char *choose_for_operation(struct chip_context *context, const struct spatial_request *request,
                                        struct rk3576_stages *stages) {
    bool upsamples = request->shape.operation == SPATIAL_UPSAMPLE;
    if (upsamples) choose_for_upsampling(stages);
    if (upsamples || spatial_pools(&request->shape)) {
        if (request_has_stages(request)) return "nothing fuses with pooling or upsampling";
        return spatial_numbers_equal(request->input, request->output)
                   ? NULL
                   : "pooling and upsampling keep the scale";
    }
    bool has_operand = request->combination != FORM_NO_OPERAND;
    if (!(request->input.scale > 0 && request->output.scale > 0 &&
          (!has_operand || request->operand.scale > 0)))
        return "an int8 map has no scale";
    stages->form.convolves = true;
    stages->form.features = FORM_REQUANTISE;
    if (spatial_has_weights(&request->shape)) return choose_for_convolution(context, request, stages);
    if (request->rounded.scale != 0) return "only a convolution rounds twice";
    return has_operand ? choose_for_two_maps(request, stages) : choose_for_one_map(context, request, stages);
}

static const char *refusal_of_types(const struct spatial_request *request) {
    if (request->output.type == ORK_I32) return "the NPU leaves int32 sums only of matrix products";
    bool has_operand = request->combination != FORM_NO_OPERAND;
    bool is_int8 = request->shape.type == ORK_I8 && request->output.type == ORK_I8 &&
                   (!has_operand || request->operand.type == ORK_I8);
    return is_int8 ? NULL : "this NPU's feature maps are int8";
}

const char *rk3576_choose_stages(struct chip_context *context, const struct spatial_request *request,
                                 struct rk3576_stages *stages) {
    const char *refusal = refusal_of_types(request);
    if (refusal) return refusal;
    if (!rk3576_takes_window(&request->shape)) return "no task has this window";

    *stages = (struct rk3576_stages){
        .shape = request->shape,
        .form = {.input = ORK_I8,
                 .output = ORK_I8,
                 .input_layout = NPU_LAYOUT_CUBE,
                 .output_layout = NPU_LAYOUT_CUBE,
                 .operation = request->combination,
                 .spatial = spatial_kind(&request->shape)},
        .arithmetic = {.pad_value = request->input.zero_point, .step_shift = TABLE_STEP_BITS}};
    refusal = choose_for_operation(context, request, stages);
    if (refusal) return refusal;
    if (stages->table) stages->form.features |= stages->table->features;

    /* The form for an image pads with zeros, and has no table. */
    if (stages->shape.from_image && (request->input.zero_point != 0 || stages->table)) {
        stages->shape.from_image = false;
        stages->form.spatial = FORM_DIRECT;
    }
    return rk3576_takes_shape(context->target, &stages->shape) ? NULL
                                                               : "its smallest tile does not fit a task";
}

double rk3576_scale_sums(const struct spatial_request *request, double largest_scale,
                         struct rk3576_stages *stages) {
    double least_step = least_step_for(largest_scale, stages->limits);
    struct sum_scaling scaling;
    if (stages->table) {
        /* Nothing scales BS's result on its way to the table. */
        const struct dpu_table *table = stages->table->encoding;
        bool rounds = request->rounded.scale != 0;
        scaling = scale_in_one_stage(least_step, rounds ? request->rounded.scale : 1.0 / table->gain);
    } else {
        scaling = scale_in_two_stages(least_step, request->output.scale, 0);
        stages->arithmetic.converter = converter_of(scaling.next, request->output.zero_point);
    }
    stages->shift = scaling.shift;
    return scaling.shift <= LARGEST_SHIFT ? scaling.step : 0;
}
