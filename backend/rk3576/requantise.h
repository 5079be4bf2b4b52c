/* What the DPU does to int8 sums, in products and on feature maps alike. */
#ifndef ORK_BACKEND_RK3576_REQUANTISE_H
#define ORK_BACKEND_RK3576_REQUANTISE_H

#include "backend/common/scaling.h"
#include "npu/rk3576/form.h"

/* A ReLU is so much more shift for negative products. */
enum { RK3576_RELU_SHIFT = 12 };

/* Whether a ReLU leaves no more than a count of a result that is so many counts from 0. */
static inline bool rk3576_relu_reaches(double counts) {
    return counts >= -(1 << RK3576_RELU_SHIFT);
}

/* The records are followed by the shifts. */
bool rk3576_plan_requantisation(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer);

/* `shifts` has RK3576_SHIFT_BYTES zeros. */
void rk3576_write_shifts(uint8_t *shifts, int shift, bool relu);

/* `table` may be NULL. */
struct rk3576_lookup rk3576_lookup_in(const struct table *table, int step_shift);

#endif
