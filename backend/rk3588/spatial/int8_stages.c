/* The DPU's stages on int8 maps. Every stage but the last works in units much finer than a count. */
#include "backend/common/curves.h"
#include "backend/rk3588/spatial/stages.h"

#include <math.h>

enum { MULTIPLIER_BITS = 15 };
/* A table of steps has so many indexes to a count of its input. */
enum { STEP_INDEXES = 64 };

static const char *choose_after(const struct spatial_request *request, struct form *form) {
    if (has_no_effect(&request->after, request->output)) return NULL;
    if (request->combination != FORM_ADD || !acts_as_relu(&request->after, request->output))
        return "only a ReLU can follow a second tensor, and only an added one";
    form->features |= FORM_LATE_RELU;
    return NULL;
}

/* BS gives whole counts of `input`, less its zero point. */
static void use_step_table(struct chip_context *context, const struct spatial_request *request,
                           struct spatial_number input, struct spatial_stages *stages) {
    stages->table = step_curve(context, &request->activation, input, request->output, STEP_INDEXES);
    const struct dpu_table *encoding = stages->table->encoding;
    stages->arithmetic.index = fixed_point_of(STEP_INDEXES);
    stages->arithmetic.output = fixed_point_of(ldexp(1, -encoding->shift));
    stages->arithmetic.output_zero = INT8_MIN;
}

/* Both sides become multiples of a small part of the larger scale. A difference is -(-x + operand), since
 * only the addition is recorded. */
static const char *choose_sum(const struct spatial_request *request, struct spatial_stages *stages) {
    double unit = ldexp(fmax(request->input.scale, request->operand.scale), 1 - MULTIPLIER_BITS);
    struct rk3588_arithmetic *arithmetic = &stages->arithmetic;
    arithmetic->input = fixed_point_of(request->input.scale / unit);
    arithmetic->operand = fixed_point_of(request->operand.scale / unit);
    arithmetic->output = fixed_point_of(unit / request->output.scale);

    double off = fabs(fixed_point_value(arithmetic->input) * unit - request->input.scale) +
                 fabs(fixed_point_value(arithmetic->operand) * unit - request->operand.scale);
    if (INT8_COUNTS * off + unit / 2 > ALL_ERRORS * request->output.scale) return SCALES_TOO_FAR_APART;
    if (request->combination == FORM_SUBTRACT) {
        arithmetic->input.multiplier *= -1;
        arithmetic->output.multiplier *= -1;
        stages->form.operation = FORM_ADD;
    }
    return NULL;
}

static const char *choose_for_pass(struct chip_context *context, const struct spatial_request *request,
                                   struct spatial_stages *stages) {
    const struct activation *activation = &request->activation;
    struct spatial_number input = request->input, output = request->output;
    if (request->rounded.scale != 0) return "only a convolution rounds twice";
    if (request->combination == FORM_NO_OPERAND) {
        stages->arithmetic.output = fixed_point_of(input.scale / output.scale);
        if (has_no_effect(activation, output)) return NULL;
        if (acts_as_relu(activation, output))
            stages->form.features |= FORM_EARLY_RELU;
        else
            use_step_table(context, request, input, stages);
        return NULL;
    }
    if (activation->kind != ACTIVATION_NONE) return "an int8 pass has an activation or a second tensor";
    if (request->combination == FORM_ADD || request->combination == FORM_SUBTRACT)
        return choose_sum(request, stages);
    if (request->combination != FORM_MULTIPLY) return "int8 maps are only added, subtracted or multiplied";
    stages->arithmetic.output = fixed_point_of(input.scale * request->operand.scale / output.scale);
    return NULL;
}

static const char *use_smooth_table(struct chip_context *context, const struct spatial_request *request,
                                    struct spatial_stages *stages) {
    struct curve_fit fit = smooth_curve(context, &request->activation, request->output);
    if (!fit.table) return NO_CLOSE_TABLE;
    stages->table = fit.table;
    stages->arithmetic.output = fit.converter;
    stages->arithmetic.output_zero = fit.offset;
    stages->limits = fit.limits;
    return NULL;
}

static const char *choose_for_convolution(struct chip_context *context, const struct spatial_request *request,
                                          struct spatial_stages *stages) {
    const struct activation *activation = &request->activation;
    bool adds = request->combination != FORM_NO_OPERAND, rounds = request->rounded.scale != 0;
    double count = rounds ? request->rounded.scale : request->output.scale;
    stages->limits.reach = INT8_COUNTS * (count + (adds ? request->operand.scale : 0));
    stages->limits.tolerance = ALL_ERRORS * count;
    if (adds) {
        /* Of the operand's multiplier, and of rounding each side to BS's units. */
        stages->limits.tolerance -= ldexp(INT8_COUNTS + 1, -MULTIPLIER_BITS) * request->operand.scale;
        if (stages->limits.tolerance < count / 2) return SCALES_TOO_FAR_APART;
    }

    if (!rounds && is_clamp_from_zero(activation)) {
        stages->form.features |= FORM_EARLY_RELU | (isfinite(activation->high) ? FORM_CAP : 0);
        return NULL;
    }
    if (adds && (rounds || activation->kind != ACTIVATION_NONE))
        return "a task has a table or a second tensor, not both";
    if (rounds) {
        use_step_table(context, request, request->rounded, stages);
        return NULL;
    }
    return has_no_effect(activation, request->output) ? NULL : use_smooth_table(context, request, stages);
}

const char *rk3588_choose_int8_stages(struct chip_context *context, const struct spatial_request *request,
                                      struct spatial_stages *stages) {
    bool has_operand = request->combination != FORM_NO_OPERAND;
    if (!(request->input.scale > 0 && request->output.scale > 0 &&
          (!has_operand || request->operand.scale > 0)))
        return "an int8 map has no scale";
    stages->form.features |= FORM_REQUANTISE;
    stages->arithmetic.output_zero = request->output.zero_point;
    if (has_operand) stages->arithmetic.operand_zero = request->operand.zero_point;
    const char *refusal = choose_after(request, &stages->form);
    if (refusal) return refusal;
    return stages->form.convolves ? choose_for_convolution(context, request, stages)
                                  : choose_for_pass(context, request, stages);
}

double rk3588_scale_sums(const struct spatial_request *request, double largest_scale,
                         struct spatial_stages *stages) {
    struct rk3588_arithmetic *arithmetic = &stages->arithmetic;
    double least_step = least_step_for(largest_scale, stages->limits);
    if (request->rounded.scale != 0) {
        struct sum_scaling scaling = scale_in_one_stage(least_step, request->rounded.scale);
        arithmetic->input.shift = scaling.shift;
        return scaling.step;
    }

    /* The stage after BS makes its units into counts, or into a table's indexes. */
    const struct dpu_table *table = stages->table ? stages->table->encoding : NULL;
    double next_unit = table ? 1.0 / table->gain : request->output.scale;
    double operand_scale = request->combination != FORM_NO_OPERAND ? request->operand.scale : 0;
    struct sum_scaling scaling = scale_in_two_stages(least_step, next_unit, operand_scale);
    if (scaling.step == 0) return 0;

    *(table ? &arithmetic->index : &arithmetic->output) = scaling.next;
    arithmetic->input.shift = scaling.shift;
    if (operand_scale > 0) arithmetic->operand = fixed_point_of(operand_scale / scaling.unit);
    if (stages->form.features & FORM_CAP)
        arithmetic->cap = (uint32_t)fmin(rint(request->activation.high / scaling.unit), INT32_MAX);
    return scaling.step;
}
