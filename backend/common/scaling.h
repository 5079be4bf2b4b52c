/* How the DPU takes int8 sums to counts. BS computes (sum + addend) * multiplier >> shift for each filter,
 * where the multipliers have 15 bits and share one shift. A converter then scales the result again. */
#ifndef ORK_BACKEND_COMMON_SCALING_H
#define ORK_BACKEND_COMMON_SCALING_H

#include "ir/chip_spatial.h"

#include <math.h>

enum { FILTERS_IN_RECORD = 8 };

/* What BS reads. */
struct filter_record {
    int32_t addends[FILTERS_IN_RECORD];
    int16_t weight_offsets[FILTERS_IN_RECORD];
    int16_t multipliers[FILTERS_IN_RECORD];
};

enum { INT8_COUNTS = 256 };
/* A sum of 32 bits times a multiplier of 16 has no bit beyond this. */
enum { LARGEST_SHIFT = 47 };
/* Half of int32, which leaves the other half for a sum and its zero point's share. */
enum { LARGEST_BIAS_ADDEND = 1 << 30 };

/* In counts. A value that is off by less than one rounds to within a count of the exact result. */
#define ALL_ERRORS 0.9

#define SCALES_TOO_FAR_APART "its scales are too far apart"
#define FILTERS_TOO_FAR_APART "its filters' scales are too far apart to keep every result within a count"

/* multiplier / 2^shift */
struct fixed_point {
    int multiplier, shift;
};

/* The nearest that has all the bits of a multiplier. */
struct fixed_point fixed_point_of(double ratio);

static inline double fixed_point_value(struct fixed_point number) {
    return ldexp(number.multiplier, -number.shift);
}

/* Of a filter's levels. */
struct moments {
    double sum, magnitudes, squares;
};

static inline void add_to_moments(struct moments *moments, double level) {
    moments->sum += level;
    moments->magnitudes += fabs(level);
    moments->squares += level * level;
}

/* The largest sum that a filter gives of inputs up to `input_span`, unless they match its signs. */
double likely_sum(double input_span, struct moments moments);

/* What an int8 convolution asks of its filters, in real values. */
struct result_limits {
    double reach;     /* Beyond this, a result is saturated or flat. */
    double tolerance; /* The most that the multipliers may change a result. */
};

/* The real value of one unit of BS's product, and of one of its result. Both are 0 if none will do. */
struct sum_scaling {
    double step, unit;
    int shift;
    struct fixed_point next; /* From BS's result to the unit of the stage after it. */
};

/* The finest step for filters whose sums have counts of up to `largest_scale`. */
double least_step_for(double largest_scale, struct result_limits limits);
/* BS itself rounds to `unit`, so the largest multiplier has 15 bits only just. */
struct sum_scaling scale_in_one_stage(double least_step, double unit);
/* BS's result is much finer than `next_unit`. It also suits an operand of that scale, unless that is 0. */
struct sum_scaling scale_in_two_stages(double least_step, double next_unit, double operand_scale);

static inline bool is_clamp_from_zero(const struct activation *activation) {
    return activation->kind == ACTIVATION_CLAMP && activation->low == 0 && activation->high > 0;
}

/* Whether rounding to int8 does all of an activation's work, or all but a ReLU's. */
bool has_no_effect(const struct activation *activation, struct spatial_number output);
bool acts_as_relu(const struct activation *activation, struct spatial_number output);

#endif
