/* ROUTINE_ATTENTION: its check, and the cutting of its rows into items and bands. */
#include "runtime/host/attention.h"

#include "runtime/host/cache.h"

#include <float.h>

/* Many minutes of work, so that a damaged size cannot make a step run for days. */
#define MAX_PRODUCTS ((size_t)1 << 44)

enum { ITEMS_PER_THREAD = 4 }; /* Causal rows differ in cost, so one item each would leave threads idle. */

static ork_status check_packed_caches(const struct resolved_call *call, const struct host_attention *stored,
                                      size_t columns) {
    REQUIRE(size_of(call, stored->batches) == 1 && !stored->ring_positions && stored->head <= UINT16_MAX,
            "a packed cache has one batch, is no ring, and has heads of at most %d", UINT16_MAX);
    struct cache_layout keys = {stored->head, stored->block_shift, CACHE_OF_KEYS};
    struct cache_layout values = {stored->head, stored->block_shift, CACHE_OF_VALUES};
    TRY(host_need_cache(call, KEYS, keys, size_of(call, stored->keys), columns, 0));
    return host_need_cache(call, VALUES, values, size_of(call, stored->keys), columns, 0);
}

ork_status host_attention_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                                size_t *scratch) {
    (void)limit;
    struct host_attention arguments;
    host_copy_arguments(call, &arguments, sizeof arguments);
    const struct host_attention *stored = &arguments;
    REQUIRE(stored->key_heads && stored->query_heads % stored->key_heads == 0,
            "%u query heads cannot share %u key heads", stored->query_heads, stored->key_heads);
    size_t batches = size_of(call, stored->batches);
    size_t keys = size_of(call, stored->keys);
    size_t query_rows = times(batches, size_of(call, stored->queries));
    size_t key_rows = times(batches, keys);
    size_t query_columns = times(stored->query_heads, stored->head);
    size_t key_columns = times(stored->key_heads, stored->head);
    TRY(host_need_matrix(call, QUERIES, NEED_FLOAT, query_rows, query_columns));
    if (stored->block_shift) {
        TRY(check_packed_caches(call, stored, key_columns));
    } else {
        TRY(host_need_matrix(call, KEYS, NEED_FLOAT, key_rows, key_columns));
        TRY(host_need_matrix(call, VALUES, NEED_FLOAT, key_rows, key_columns));
    }
    TRY(host_need_matrix(call, RESULT, NEED_FLOAT | NEED_WRITTEN, query_rows, query_columns));
    TRY(host_need_view(call, stored->position_view, NEED_I32 | MAY_BE_ABSENT));
    TRY(host_need_view(call, stored->mask_view, NEED_FLOAT | MAY_BE_ABSENT));
    REQUIRE(stored->softcap == 0 || (stored->softcap > 0 && isnormal(stored->softcap)),
            "its softcap is not a positive number");
    if (stored->ring_positions) {
        REQUIRE(stored->position_view != NO_VIEW && stored->mask_view == NO_VIEW,
                "a ring needs a position, and takes no mask");
        REQUIRE(stored->window && stored->window + size_of(call, stored->queries) - 1 <= keys,
                "a ring of %zu rows does not hold its queries' windows of %u", keys, stored->window);
    }
    REQUIRE(times(call->views[QUERIES].elements, keys) <= MAX_PRODUCTS, "it has too much work for one step");
    size_t rows =
        round_up(smaller(MAX_ROWS, times(query_rows, stored->query_heads / stored->key_heads)), BAND);
    *scratch = (2 * rows + KEY_BLOCK) * round_up(stored->head, OCTET) + rows * KEY_BLOCK;
    return ORK_OK;
}

INLINE struct key_range visible_to(const struct resolved_attention *attention, size_t query) {
    return keys_seen(attention->position + (int64_t)query, attention->causal, attention->window,
                     attention->positions);
}

static void begin_band(struct attention_item *item, size_t first_row, struct attention_band *band) {
    const struct resolved_attention *attention = item->attention;
    const size_t *mask_stride = attention->mask_stride;
    size_t query = item->first_query + first_row / item->heads;
    size_t head = item->first_head + first_row % item->heads;
    band->rows = smaller(BAND, item->rows - first_row);
    for (size_t r = 0; r < BAND; r++) {
        if (r && r < band->rows && ++head == item->first_head + item->heads) {
            head = item->first_head;
            query++;
        }
        band->row[r] = item->batch * attention->queries + query;
        band->column[r] = head * attention->head;
        band->visible[r] = visible_to(attention, query);
        band->mask_start[r] = item->batch * mask_stride[MASK_BATCH] + head * mask_stride[MASK_HEAD] +
                              query * mask_stride[MASK_QUERY];
    }
    for (size_t v = 0; v < BAND_VECTORS; v++) {
        band->peak[v] =
            splat(-FLT_MAX); /* Finite, so that hidden keys weigh 0 even if there are no others. */
        band->total[v] = band->shrink[v] = splat(0);
    }
    host_attention_load_queries(item, band);
    band->has_sums = false;
}

static void begin_rows(struct attention_item *item, slot *scratch) {
    size_t head_slots = item->attention->padded_head * BAND;
    size_t band_slots = 2 * head_slots + (size_t)KEY_BLOCK * BAND;
    item->rows = item->queries * item->heads;
    item->band_count = pieces(item->rows, BAND);
    item->converted = scratch + item->band_count * band_slots;
    for (size_t b = 0; b < item->band_count; b++) {
        struct attention_band *band = &item->bands[b];
        band->queries = scratch + b * band_slots;
        band->sums = band->queries + head_slots;
        band->weights = band->sums + head_slots;
        begin_band(item, b * BAND, band);
    }
}

/* Says whether all the values that it took were finite. */
static bool attend_rows(struct attention_item *item, slot *scratch) {
    begin_rows(item, scratch);
    size_t end = visible_to(item->attention, item->first_query + item->queries - 1).end;
    for (size_t key = visible_to(item->attention, item->first_query).first; key < end;) {
        struct key_block block = key_block_around(item->attention, key);
        host_attend_to_block(item, block);
        key = block.first + block.count;
    }
    bool finite = true;
    for (size_t b = 0; b < item->band_count; b++)
        finite &= host_attention_store_results(item, &item->bands[b]);
    return finite;
}

static void attend(const void *context, size_t index, slot *scratch) {
    const struct resolved_attention *attention = context;
    size_t query_parts = pieces(attention->queries, attention->item_queries);
    size_t head_parts = pieces(attention->group, attention->item_heads);
    struct attention_item item; /* Its bands are many, and set as they are needed. */
    item.attention = attention;
    /* The last queries see the most keys, so they go first. */
    item.first_query = (query_parts - 1 - index % query_parts) * attention->item_queries;
    item.queries = smaller(attention->item_queries, attention->queries - item.first_query);
    index /= query_parts;
    size_t heads_before = index % head_parts * attention->item_heads;
    index /= head_parts;
    item.key_head = index % attention->key_heads;
    item.batch = index / attention->key_heads;
    item.first_head = item.key_head * attention->group + heads_before;
    item.heads = smaller(attention->item_heads, attention->group - heads_before);
    if (attend_rows(&item, scratch) || item.queries == 1) return;

    /* 0 times such a value is NaN, which must not reach a query that does not see it. */
    size_t end = item.first_query + item.queries;
    for (item.queries = 1; item.first_query < end; item.first_query++) attend_rows(&item, scratch);
}

static size_t item_count(const struct resolved_attention *attention) {
    return attention->batches * attention->key_heads * pieces(attention->group, attention->item_heads) *
           pieces(attention->queries, attention->item_queries);
}

/* As many rows in an item as leaves work for every thread. */
static void choose_items(struct resolved_attention *attention, size_t threads) {
    bool many_rows = attention->queries * attention->group > MAX_ROWS / 2;
    size_t wanted = many_rows && threads > 1 ? ITEMS_PER_THREAD * threads : threads;
    for (size_t rows = MAX_ROWS; rows >= SLOTS; rows /= 2) {
        attention->item_heads = smaller(attention->group, rows);
        attention->item_queries = rows / attention->item_heads;
        if (item_count(attention) >= wanted) return;
    }
}

ork_status host_attention_run(const struct resolved_call *call, struct host_pool *pool) {
    struct host_attention arguments;
    host_copy_arguments(call, &arguments, sizeof arguments);
    const struct host_attention *stored = &arguments;
    struct resolved_attention attention = {.views = call->views,
                                           .batches = size_of(call, stored->batches),
                                           .queries = size_of(call, stored->queries),
                                           .keys = size_of(call, stored->keys),
                                           .head = stored->head,
                                           .padded_head = round_up(stored->head, OCTET),
                                           .key_heads = stored->key_heads,
                                           .group = stored->query_heads / stored->key_heads,
                                           .causal = stored->position_view != NO_VIEW,
                                           .block_shift = stored->block_shift,
                                           .window = stored->window,
                                           .scale = stored->scale,
                                           .softcap = stored->softcap};
    attention.positions = stored->ring_positions ? stored->ring_positions : attention.keys;
    attention.block_keys =
        stored->block_shift ? smaller(KEY_BLOCK, (size_t)1 << stored->block_shift) : KEY_BLOCK;
    if (attention.causal) attention.position = host_view_integer(&call->views[stored->position_view], 0);
    if (stored->mask_view != NO_VIEW) {
        size_t sizes[MASK_AXES] = {attention.batches, stored->query_heads, attention.queries, attention.keys};
        size_t span = 0;
        for (int axis = 0; axis < MASK_AXES; axis++) {
            attention.mask_stride[axis] = size_of(call, stored->mask_stride[axis]);
            span += reach(sizes[axis], attention.mask_stride[axis]);
        }
        TRY(host_need_range(call, stored->mask_view, 0, span));
        attention.mask = &call->views[stored->mask_view];
    }
    choose_items(&attention, host_pool_threads(pool));
    host_begin_writing(call);
    struct key_range last = visible_to(&attention, attention.queries - 1);
    host_pool_run(pool, attend, &attention, item_count(&attention),
                  call->views[QUERIES].elements * (last.end - last.first));
    return ORK_OK;
}
