/* A weight's kernels (its output channels), read and quantised one at a time. The passes and the packer share
 * this, so that what a pass proves of a weight holds for the bytes in the blob. */
#ifndef ORK_PASSES_GRAPH_KERNEL_ROWS_H
#define ORK_PASSES_GRAPH_KERNEL_ROWS_H

#include "ir/schedule/schedule.h"

/* Kernels `first` to `first + count - 1`, `channels` values each. Safe from several threads. */
void read_kernels(const struct weights *weights, int64_t first, int64_t count, float *values);

/* Symmetric quantisation of one kernel, a scale for each group. Integer data is taken as it is, with scales
 * of 1. */
void quantise_kernel(const struct weights *weights, int64_t kernel, const float *values, int8_t *levels,
                     float *scales);

static inline int64_t weights_group_count(const struct weights *weights) {
    return divide_up(weights->padded_channels, weights->scale_group);
}

/* Calls `visit` for each kernel in turn, until it returns false. Returns whether it never did. */
bool each_kernel(const struct weights *weights,
                 bool (*visit)(void *user, int64_t kernel, const float *values), void *user);

/* All of a tensor's values. */
float *read_floats(struct pool *pool, const struct tensor_data *data);

#endif
