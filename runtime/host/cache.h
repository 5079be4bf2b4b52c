/* Where the elements of a packed cache lie. struct cache_layout draws it. */
#ifndef ORK_RUNTIME_HOST_CACHE_H
#define ORK_RUNTIME_HOST_CACHE_H

#include "runtime/host/call.h"

/* A filter group's share of a channel group. */
enum { CACHE_TILE = CACHE_FILTER_GROUP * PACKED_CHANNEL_GROUP };

/* These give indexes of elements. One key head's matrix for the block that holds `row` starts here. */
INLINE size_t cache_matrix_start(struct cache_layout layout, size_t heads, size_t row, size_t head) {
    return ((row >> layout.block_shift) * heads + head) * layout.head << layout.block_shift;
}

/* Within a matrix whose filters have so many channels. */
INLINE size_t cache_weight_index(size_t filter, size_t channel, size_t channels) {
    return (filter - filter % CACHE_FILTER_GROUP) * channels + channel / PACKED_CHANNEL_GROUP * CACHE_TILE +
           filter % CACHE_FILTER_GROUP * PACKED_CHANNEL_GROUP + channel % PACKED_CHANNEL_GROUP;
}

/* Of one channel of one head of a row. */
INLINE size_t cache_index(struct cache_layout layout, size_t heads, size_t row, size_t head, size_t channel) {
    size_t block = cache_block_rows(layout);
    size_t key = row & (block - 1);
    size_t start = cache_matrix_start(layout, heads, row, head);
    if (layout.role == CACHE_OF_KEYS) return start + cache_weight_index(key, channel, layout.head);
    return start + cache_weight_index(channel, key, block);
}

/* The view is a packed cache for `rows` rows of `columns`. `need` may be NEED_WRITTEN, or 0. */
ork_status host_need_cache(const struct resolved_call *call, unsigned index, struct cache_layout layout,
                           size_t rows, size_t columns, unsigned need);

#endif
