#include "backend/common/scaling.h"

/* The vendor's programs have this shift in BS. */
enum { USUAL_SHIFT = 14 };

/* BS's result has at least so many units in a count, and at most so many, where the scales allow. */
static const double fewest_units = 64, most_units = 1 << 20;
/* How many standard deviations a sum may stray, if each input takes either end of its range at random. */
static const double most_deviations = 6;

/* With all the bits that a multiplier has. `round` is rint or ceil. The ratio must be at most INT16_MAX. */
static struct fixed_point fixed_point_by(double ratio, double (*round)(double)) {
    int shift = 0;
    while (shift < LARGEST_SHIFT && round(ldexp(ratio, shift + 1)) <= INT16_MAX) shift++;
    return (struct fixed_point){(int)round(ldexp(ratio, shift)), shift};
}

struct fixed_point fixed_point_of(double ratio) {
    return fixed_point_by(fmin(ratio, INT16_MAX), rint);
}

double likely_sum(double input_span, struct moments moments) {
    double likely = fabs(moments.sum) + most_deviations / 2 * sqrt(moments.squares);
    return input_span * fmin(likely, moments.magnitudes);
}

/* The largest multiplier must also be able to bring any bias that matters. */
double least_step_for(double largest_scale, struct result_limits limits) {
    return fmax(largest_scale, 2 * limits.reach / LARGEST_BIAS_ADDEND) / INT16_MAX;
}

struct sum_scaling scale_in_one_stage(double least_step, double unit) {
    if (unit < least_step) return (struct sum_scaling){0};
    int shift = 0;
    while (ldexp(unit, -(shift + 1)) >= least_step) shift++;
    return (struct sum_scaling){ldexp(unit, -shift), unit, shift, {1, 0}};
}

struct sum_scaling scale_in_two_stages(double least_step, double next_unit, double operand_scale) {
    double least_unit = fmax(next_unit / most_units, operand_scale / INT16_MAX);
    int shift = USUAL_SHIFT;
    while (shift > 0 && ldexp(least_step, shift) > next_unit / fewest_units) shift--;
    while (ldexp(least_step, shift) < least_unit) shift++;
    double ratio = ldexp(least_step, shift) / next_unit;
    if (!(ratio <= (operand_scale > 0 ? 1 / fewest_units : INT16_MAX))) return (struct sum_scaling){0};

    /* Rounded up, the next stage's multiplier is exact, and the filters' still fit. */
    struct fixed_point next = fixed_point_by(ratio, ceil);
    double unit = fixed_point_value(next) * next_unit;
    return (struct sum_scaling){ldexp(unit, -shift), unit, shift, next};
}

/* Whether rounding to int8 does a clamp's work at each end. */
static bool saturates_below(const struct activation *clamp, struct spatial_number output) {
    return clamp->low < lowest_value(output) + output.scale / 2;
}

static bool saturates_above(const struct activation *clamp, struct spatial_number output) {
    return clamp->high > highest_value(output) - output.scale / 2;
}

bool has_no_effect(const struct activation *activation, struct spatial_number output) {
    if (activation->kind != ACTIVATION_CLAMP) return activation->kind == ACTIVATION_NONE;
    return saturates_below(activation, output) && saturates_above(activation, output);
}

bool acts_as_relu(const struct activation *activation, struct spatial_number output) {
    return is_clamp_from_zero(activation) && saturates_above(activation, output);
}
