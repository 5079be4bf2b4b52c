/* The Hadamard transform of OP_HADAMARD, which the passes also apply to weights.
 *
 * A row is cut into runs of `block` channels. If that leaves a rest, one more run takes the row's last
 * `block` channels, and so overlaps the one before. Each run in turn is multiplied by its own factors, and
 * then by Sylvester's matrix of +1 and -1. The transposed transform takes the same steps backwards. */
#ifndef ORK_IR_GRAPH_HADAMARD_H
#define ORK_IR_GRAPH_HADAMARD_H

#include "base/numbers.h"

#include <stdint.h>

enum { HADAMARD_LEAST_BLOCK = 4 };

struct hadamard {
    int64_t channels;
    int64_t block;        /* A power of two, from HADAMARD_LEAST_BLOCK to `channels`. */
    const float *factors; /* `block` for each run. */
};

static inline int64_t hadamard_run_count(const struct hadamard *hadamard) {
    return (hadamard->channels + hadamard->block - 1) / hadamard->block;
}

static inline int64_t hadamard_run_start(const struct hadamard *hadamard, int64_t run) {
    return min_i64(run * hadamard->block, hadamard->channels - hadamard->block);
}

/* The smallest piece of a row that holds `channel` and mixes with nothing outside it: one run, or the two
 * that overlap. It is a transform of its own, which starts at channel `*first`. */
struct hadamard hadamard_piece(const struct hadamard *hadamard, int64_t channel, int64_t *first);

/* All three work in place. */
void hadamard_row(const struct hadamard *hadamard, float *row);
void hadamard_row_transposed(const struct hadamard *hadamard, float *row);
/* Transforms each column of a matrix that has a row for each channel. */
void hadamard_columns(const struct hadamard *hadamard, float *matrix, int64_t columns);

#endif
