/* How far the outputs of a branch are from those of its base, once a walk has ended. */
#ifndef ORK_COMPILER_CALIBRATE_DIVERGENCE_H
#define ORK_COMPILER_CALIBRATE_DIVERGENCE_H

#include "compiler/calibrate/run.h"

/* For each of `count` branches of `base`, any of which may be NULL for one that is the same. For a language
 * model it is the KL divergence, to second order, and `base` must hold the logits. For any other graph it is
 * the sum of the float outputs' relative squared errors. */
const double *measure_divergences(struct pool *pool, const struct sample_run *base,
                                  struct sample_run *const *branches, size_t count);

#endif
