/* Rounds a weight one channel after another, and has the later channels make up for the errors of the earlier
 * ones, as far as the product's rows allow. This is GPTQ, in the form that needs no inverse of the Hessian.
 */
#ifndef ORK_COMPILER_CALIBRATE_GPTQ_H
#define ORK_COMPILER_CALIBRATE_GPTQ_H

#include "compiler/calibrate/hessian.h"

struct rounding_request {
    const struct node *linear;
    ork_type type;                 /* ORK_I4 or ORK_I8. */
    const struct hessian *hessian; /* NULL rounds each value to its nearest level. */
    bool tries_scales;             /* Rounds an i4 filter with several scales, and keeps the best. */
};

/* A matrix of [N, K] that has `row_scales`, and lasts as long as the pool. NULL, with a message, if the
 * weight is not finite or the disk has no room. */
const struct tensor_data *round_weight(struct pool *pool, const struct run_context *context,
                                       const struct rounding_request *request);

/* Takes what round_weight gave out of memory, until it is next read. */
void put_away_levels(const struct tensor_data *rounded);

#endif
