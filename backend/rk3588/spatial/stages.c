#include "backend/rk3588/spatial/stages.h"

#include "backend/rk3588/forms.h"
#include "backend/rk3588/spatial/rules.h"
#include "backend/rk3588/spatial/sizes.h"
#include "base/half.h"

#include <math.h>

static const char *refusal_of_types(const struct spatial_request *request) {
    const struct spatial_shape *shape = &request->shape;
    if (shape->type == ORK_I8 && request->output.type == ORK_I32) {
        if (!spatial_mixes_channels(shape)) return "only a direct convolution leaves int32 sums";
        return request_has_stages(request) ? "nothing fuses with int32 sums" : NULL;
    }
    bool has_operand = request->combination != FORM_NO_OPERAND;
    if (request->output.type != shape->type || (has_operand && request->operand.type != shape->type))
        return "the NPU does not convert between int8 and floats";
    return NULL;
}

static const char *refusal_of_fused_operand(const struct target *target,
                                            const struct spatial_request *request) {
    const struct spatial_shape *shape = &request->shape;
    if (request->combination != FORM_ADD) return "only an addition fuses with a convolution";
    if (spatial_kind(shape) != FORM_DIRECT) return "an addition fuses only with a direct convolution";
    if (shape->type == ORK_F16 && window_taps(&shape->window) > 1)
        return "an fp16 addition fuses only with a 1x1 convolution";
    struct map_size band = {divide_up(target->min_operand_rows, shape->output.width), shape->output.width,
                            group_channels(shape)};
    if (band.height > shape->output.height) return "the map has too few pixels for a fused addition";
    return rk3588_output_fits(target, shape, band) ? NULL : "an addition does not fuse with column tiles";
}

static const char *choose_float_activation(struct chip_context *context, const struct activation *activation,
                                           struct spatial_stages *stages) {
    if (activation->kind == ACTIVATION_NONE) return NULL;
    if (is_clamp_from_zero(activation)) {
        stages->form.features |= FORM_EARLY_RELU | (isfinite(activation->high) ? FORM_CAP : 0);
        stages->arithmetic.cap = float_bits((float)activation->high);
        return NULL;
    }
    if (stages->form.operation != FORM_NO_OPERAND) return "a task has a table or a second tensor, not both";
    stages->table = rk3588_float_curve(context, activation);
    return stages->table ? NULL : "no table is accurate for every input that it may get";
}

static const char *choose_float_stages(struct chip_context *context, const struct spatial_request *request,
                                       struct spatial_stages *stages) {
    struct form *form = &stages->form;
    /* Depthwise and image tasks are recorded only with a bias, so they get zeros if they have none. */
    bool needs_bias = form->spatial == FORM_DEPTHWISE || form->spatial == FORM_IMAGE;
    if (form->convolves && (request->biases || needs_bias)) form->features |= FORM_BIAS;

    if (form->operation == FORM_DIVIDE) return "dividing a map's added channels would give NaN";
    if (request->after.kind != ACTIVATION_NONE) {
        if (form->operation != FORM_ADD || !is_clamp_from_zero(&request->after) ||
            isfinite(request->after.high))
            return "only a ReLU can follow a second tensor, and only an added one";
        form->features |= FORM_LATE_RELU;
    }
    return choose_float_activation(context, &request->activation, stages);
}

static const char *choose_for_operation(struct chip_context *context, const struct spatial_request *request,
                                        struct spatial_stages *stages) {
    const struct spatial_shape *shape = &request->shape;
    if (request->output.type == ORK_I32) return NULL;
    if (spatial_pools(shape) || shape->operation == SPATIAL_UPSAMPLE) {
        if (request_has_stages(request)) return "nothing fuses with pooling or upsampling";
        return spatial_numbers_equal(request->input, request->output)
                   ? NULL
                   : "pooling and upsampling keep the scale";
    }
    if (stages->form.convolves && request->combination != FORM_NO_OPERAND) {
        const char *refusal = refusal_of_fused_operand(context->target, request);
        if (refusal) return refusal;
    }
    return shape->type == ORK_F16 ? choose_float_stages(context, request, stages)
                                  : rk3588_choose_int8_stages(context, request, stages);
}

const char *rk3588_choose_stages(struct chip_context *context, const struct spatial_request *request,
                                 struct spatial_stages *stages) {
    const struct spatial_shape *shape = &request->shape;
    if (!rk3588_takes_window(shape)) return "no task has this window";
    if (!rk3588_takes_shape(context->target, shape)) return "its smallest tile does not fit a task";
    const char *refusal = refusal_of_types(request);
    if (refusal) return refusal;

    *stages = (struct spatial_stages){.form = {.convolves = spatial_has_weights(shape),
                                               .input = shape->type,
                                               .output = request->output.type,
                                               .input_layout = NPU_LAYOUT_CUBE,
                                               .output_layout = NPU_LAYOUT_CUBE,
                                               .operation = request->combination,
                                               .spatial = spatial_kind(shape)},
                                      .arithmetic = identity_arithmetic()};
    if (shape->operation == SPATIAL_UPSAMPLE) stages->form.input = stages->form.output = ORK_I8;
    if (shape->type == ORK_I8) stages->arithmetic.input_zero = request->input.zero_point;
    refusal = choose_for_operation(context, request, stages);
    if (refusal) return refusal;
    if (stages->table) stages->form.features |= stages->table->features;
    return rk3588_has_form(context, &stages->form) ? NULL : "no trace records its form";
}
