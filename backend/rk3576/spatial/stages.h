/* Which form does a request's work, and with what constants. */
#ifndef ORK_BACKEND_RK3576_SPATIAL_STAGES_H
#define ORK_BACKEND_RK3576_SPATIAL_STAGES_H

#include "backend/rk3576/requantise.h"

/* What a `struct spatial_work` has as its arithmetic. */
struct rk3576_arithmetic {
    int pad_value;
    int step_shift; /* Of its table. */
    struct rk3576_converter converter;
};

/* Element-wise work or an upsampling is a convolution with these, for every channel. */
struct rk3576_diagonal {
    int input_level, operand_level;
    int32_t addend;
};

struct rk3576_stages {
    struct spatial_shape shape; /* The request's, but it may read a feature map in place of a packed image. */
    struct form form;
    const struct table *table;
    struct rk3576_arithmetic arithmetic;
    int shift;                       /* Of BS. */
    struct rk3576_diagonal diagonal; /* Of work without weights. */
    struct result_limits limits;     /* Of a convolution. */
};

/* Returns why the chip cannot do it, or NULL. A convolution's shift and converter are not yet complete. */
const char *rk3576_choose_stages(struct chip_context *context, const struct spatial_request *request,
                                 struct rk3576_stages *stages);
/* Completes them for filters whose sums have counts of up to `largest_scale`. Returns the real value that a
 * multiplier of 1 gives to a count of a sum, or 0 if the scales are too far apart. */
double rk3576_scale_sums(const struct spatial_request *request, double largest_scale,
                         struct rk3576_stages *stages);

/* sums.c: the diagonals of a sum or a difference of two maps. Returns the real value of a count of their sum,
 * or 0 if no levels give every result to within a count. */
double rk3576_choose_diagonals(const struct spatial_request *request, struct rk3576_diagonal *diagonal);

#endif
