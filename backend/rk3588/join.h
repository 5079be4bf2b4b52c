/* A join turns W4A8's int16 sums into one int32 for each result. It sees them as an image with a line for
 * each slice and a pixel for each int4 row, and convolves that with a filter as high as the image and two
 * pixels wide, in steps of two. Each filter takes 16 times its own channel of the first pixel, and the
 * second's once.
 */
#ifndef ORK_BACKEND_RK3588_JOIN_H
#define ORK_BACKEND_RK3588_JOIN_H

#include "ir/chip.h"

enum {
    JOIN_WIDTH = 2,
    /* The MACs for each result grow with this, and the tasks with its inverse. It is int4's filter group. */
    JOIN_COLUMNS = 64,
    JOIN_FILTER_GROUP = 16,
    JOIN_CHANNEL_GROUP = 32,
    MOST_JOINED_SLICES = 11, /* The highest filter that boards are reported to run in any type. */
};

bool rk3588_can_join(const struct target *target, int64_t slices, int64_t rows);
const void *rk3588_make_joiner(struct pool *pool, int64_t slices, int64_t *bytes);

#endif
