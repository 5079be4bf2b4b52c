/* How every chip's CNA wants a product's weights. Each slice of K is a block of its own, laid out as
 * [filter groups][channel groups][filter][channel]. Only the groups' sizes differ between chips. */
#ifndef ORK_BACKEND_COMMON_PACKED_WEIGHTS_H
#define ORK_BACKEND_COMMON_PACKED_WEIGHTS_H

#include "ir/schedule/globals.h"

/* These fill `weights_offset` and `pack` of a `struct chip`. */
int64_t packed_weights_offset(const struct weights *weights, int64_t first_filter, int64_t first_channel,
                              int64_t channels);
void pack_weight_groups(const struct weights *weights, const uint8_t *filters, int64_t count,
                        int64_t first_channel, int64_t channels, uint8_t *packed);

#endif
