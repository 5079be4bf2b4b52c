/* What the rows on the left of a product say about the errors that its weight can afford. */
#ifndef ORK_COMPILER_CALIBRATE_HESSIAN_H
#define ORK_COMPILER_CALIBRATE_HESSIAN_H

#include "compiler/calibrate/run.h"

/* How much each row counts. A few rows of a real model, such as a text's first, are a thousand times the size
 * of the rest, and would otherwise decide everything. */
struct row_weights {
    const float *factors; /* One over the row's length, or over `usual_length` if that is more. */
    double usual_length;
};

/* False, with a message, if a row is not finite. */
bool weigh_rows(struct pool *pool, const struct sample_run *run, const struct node *linear,
                struct row_weights *weights);

/* The sum of each weighted row's transpose times itself, damped and factorised. It starts zeroed. */
struct hessian {
    struct pool pool;
    const struct node *left; /* Whose rows it is of. */
    const int32_t *order;    /* The channels, from the least active to the most. */
    struct matrix factor;    /* The lower Cholesky factor, with its rows and columns in that order. */
};

/* Makes it that of the product's left operand, unless it is already. False, with a message, as weigh_rows. */
bool hessian_update(struct hessian *hessian, const struct sample_run *run, const struct node *linear);

#endif
