/* The op table's evaluations in floats, with the costly ones done by the BLAS. */
#ifndef ORK_COMPILER_FAST_OPS_H
#define ORK_COMPILER_FAST_OPS_H

#include "compiler/blas.h"
#include "ir/graph/reference_ops.h"

/* Gives what the op's own evaluator does without `quantising`, but sums in f32. */
bool evaluate_fast(const struct blas *blas, const struct evaluation *evaluation);

#endif
