/* Which of the DPU's stages do a request's work, and with what constants. */
#ifndef ORK_BACKEND_RK3588_SPATIAL_STAGES_H
#define ORK_BACKEND_RK3588_SPATIAL_STAGES_H

#include "backend/rk3588/arithmetic.h"
#include "ir/chip_spatial.h"

struct spatial_stages {
    struct form form;
    const struct table *table;
    struct rk3588_arithmetic arithmetic;
    struct result_limits limits; /* Of an int8 convolution. */
};

/* Returns why the chip cannot do it, or NULL. An int8 convolution's arithmetic is not yet complete. */
const char *rk3588_choose_stages(struct chip_context *context, const struct spatial_request *request,
                                 struct spatial_stages *stages);

/* float_curves.c. From fp16 to fp16. NULL if no table is within 0.003 of a typical result for every input. */
const struct table *rk3588_float_curve(struct chip_context *context, const struct activation *curve);

/* These two are in int8_stages.c. The first is the int8 half of the function above. */
const char *rk3588_choose_int8_stages(struct chip_context *context, const struct spatial_request *request,
                                      struct spatial_stages *stages);
/* Completes the arithmetic for filters whose sums have counts of up to `largest_scale`. Returns the real
 * value that a multiplier of 1 gives to a count of a sum, or 0 if the scales are too far apart. */
double rk3588_scale_sums(const struct spatial_request *request, double largest_scale,
                         struct spatial_stages *stages);

#endif
