/* Where the elements of a packed cache lie. struct cache_layout draws it. */
#ifndef ORK_RUNTIME_HOST_CACHE_H
#define ORK_RUNTIME_HOST_CACHE_H

#include "runtime/host/host.h"
#include "runtime/host/slots.h"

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

struct packed_cache {
    uint8_t *base; /* The start of its arena. */
    struct cache_layout layout;
    size_t heads;
    struct byte_range *unclean; /* Its arena's. */
};

/* Moves one head of a row, of which `dense` holds the f16 in order, at any alignment. */
void host_cache_move(const struct packed_cache *cache, size_t row, size_t head, uint8_t *dense,
                     bool to_cache);
/* Whatever writes rows calls this, so that the next submit that reads the cache finds them. */
void host_cache_note_write(const struct packed_cache *cache, size_t first_row, size_t last_row);

#endif
