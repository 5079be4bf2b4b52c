/* What the DPU does to int8 sums, in products and on feature maps alike. */
#ifndef ORK_BACKEND_RK3576_REQUANTISE_H
#define ORK_BACKEND_RK3576_REQUANTISE_H

#include "backend/common/scaling.h"
#include "npu/rk3576/form.h"

/* One filter's share of a record. */
enum { FILTER_RECORD_BYTES = RK3576_RECORD_BYTES / RK3576_CHANNELS_IN_RECORD };

/* The records are followed by the shifts. */
bool rk3576_plan_requantisation(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer);

/* The shift for negative products that makes a ReLU. It takes every result to 0, down to `lowest` counts. */
int rk3576_relu_shift(int shift, double lowest);

/* `shifts` has RK3576_SHIFT_BYTES zeros. */
void rk3576_write_shifts(uint8_t *shifts, int shift, int negative_shift);

/* `table` may be NULL. */
struct rk3576_lookup rk3576_lookup_in(const struct table *table, int step_shift);

#endif
