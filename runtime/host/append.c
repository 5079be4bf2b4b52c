/* ROUTINE_APPEND, and the moves between dense rows and a packed cache that the state's interface shares. */
#include "runtime/host/call.h"

enum { ELEMENT_BYTES = sizeof(uint16_t), GROUP_BYTES = PACKED_CHANNEL_GROUP * ELEMENT_BYTES };

INLINE void move_bytes(uint8_t *packed, uint8_t *dense, size_t bytes, bool to_cache) {
    if (to_cache)
        memcpy(packed, dense, bytes);
    else
        memcpy(dense, packed, bytes);
}

/* `packed` is the row's first element of this head, in a matrix of so many rows. */
INLINE void move_values(uint8_t *packed, uint8_t *dense, size_t head, size_t block, bool to_cache) {
    for (size_t channel = 0; channel < head; channel += CACHE_FILTER_GROUP) {
        uint8_t *group = packed + channel * block * ELEMENT_BYTES;
#pragma GCC unroll 16
        for (size_t i = 0; i < CACHE_FILTER_GROUP; i++)
            move_bytes(group + i * GROUP_BYTES, dense + (channel + i) * ELEMENT_BYTES, ELEMENT_BYTES,
                       to_cache);
    }
}

void host_cache_move(const struct packed_cache *cache, size_t row, size_t head, uint8_t *dense,
                     bool to_cache) {
    struct cache_layout layout = cache->layout;
    uint8_t *packed = cache->base + cache_index(layout, cache->heads, row, head, 0) * ELEMENT_BYTES;
    if (layout.role == CACHE_OF_KEYS)
        for (size_t group = 0; group < layout.head / PACKED_CHANNEL_GROUP; group++)
            move_bytes(packed + group * CACHE_TILE * ELEMENT_BYTES, dense + group * GROUP_BYTES, GROUP_BYTES,
                       to_cache);
    else if (to_cache)
        move_values(packed, dense, layout.head, cache_block_rows(layout), true);
    else
        move_values(packed, dense, layout.head, cache_block_rows(layout), false);
}

/* An index grows with the row, the head and the channel, whichever others stay the same. */
void host_cache_note_write(const struct packed_cache *cache, size_t first_row, size_t last_row) {
    struct cache_layout layout = cache->layout;
    size_t first = cache_index(layout, cache->heads, first_row, 0, 0);
    size_t last = cache_index(layout, cache->heads, last_row, cache->heads - 1, layout.head - 1u);
    byte_range_widen(cache->unclean, first * ELEMENT_BYTES, (last + 1) * ELEMENT_BYTES);
}

ork_status host_append_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                             size_t *scratch) {
    (void)limit;
    const struct host_append *stored = call->arguments;
    *scratch = 0;
    TRY(host_need_view(call, APPEND_POSITION, NEED_I32));
    TRY(host_need_view(call, APPEND_ROWS, 1u << ORK_F16 | NEED_DENSE));
    REQUIRE(call->header->view_count == APPEND_VIEWS, "it has views that it does not use");
    REQUIRE(call->stored_views[APPEND_CACHE].offset == 0, "its cache does not start an arena");
    return host_need_cache(call, APPEND_CACHE, stored->layout, stored->positions,
                           call->views[APPEND_ROWS].columns, NEED_WRITTEN);
}

struct resolved_append {
    struct packed_cache cache;
    const struct resolved_view *rows;
    size_t position;
};

/* A thread takes whole heads, since the rows of one share cache lines. */
static void append_head(const void *context, size_t head, slot *scratch) {
    (void)scratch;
    const struct resolved_append *append = context;
    const struct resolved_view *rows = append->rows;
    for (size_t row = 0; row < rows->height; row++) {
        uint8_t *dense =
            rows->base + (row * rows->columns + head * append->cache.layout.head) * ELEMENT_BYTES;
        host_cache_move(&append->cache, append->position + row, head, dense, true);
    }
}

ork_status host_append_run(const struct resolved_call *call, struct host_pool *pool) {
    const struct host_append *stored = call->arguments;
    const struct resolved_view *rows = &call->views[APPEND_ROWS];
    int32_t position = host_view_integer(&call->views[APPEND_POSITION], 0);
    TRY(host_need_index(CHECK_POSITION, position, rows->height, stored->positions));
    struct resolved_append append = {
        .cache = {.base = call->views[APPEND_CACHE].base,
                  .layout = stored->layout,
                  .heads = rows->columns / stored->layout.head,
                  .unclean = call->arenas[call->stored_views[APPEND_CACHE].arena].unclean},
        .rows = rows,
        .position = (size_t)position};
    host_cache_note_write(&append.cache, append.position, append.position + rows->height - 1);
    host_pool_run(pool, append_head, &append, append.cache.heads, rows->elements);
    return ORK_OK;
}
