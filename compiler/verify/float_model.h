/* Runs a graph in floats many times over, on the BLAS. States carry over from run to run, and a value is held
 * only until its last use. */
#ifndef ORK_COMPILER_VERIFY_FLOAT_MODEL_H
#define ORK_COMPILER_VERIFY_FLOAT_MODEL_H

#include "compiler/blas.h"
#include "ir/graph/reference.h"

/* It starts with only `graph` set. Call float_model_reset before it goes out of use. */
struct float_model {
    const struct graph *graph;
    const struct blas *blas;
    struct reference_run run; /* Before each run, the caller sets the dims and the inputs' values here. */
    /* By node id. */
    struct pool *pools;
    size_t *last_uses; /* SIZE_MAX for a value that outlasts the run, and 0 for one that is not computed. */
    const struct node **states; /* Of a STATE or a STORE: the STATE whose memory it is. */
};

/* False, with a message, if the system has no BLAS. */
bool float_model_start(struct float_model *model, struct diag *diag);
/* The outputs' values are then in `run`, until the next call. */
bool float_model_run(struct float_model *model, struct diag *diag);
/* Frees every value, so the states are zeros again. */
void float_model_reset(struct float_model *model);

#endif
