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
    *scratch = (2 * rows + larger(rows, KEY_BLOCK)) * round_up(stored->head, OCTET) + rows * KEY_BLOCK;
    return ORK_OK;
}

/* Between the item's part of a view and `converted`, which then holds one row after another. */
static void move_rows(const struct attention_item *item, int view_index, enum direction direction) {
    const struct resolved_attention *attention = item->attention;
    size_t columns = item->heads * attention->head;
    host_view_move(&attention->views[view_index], item->batch * attention->queries + item->first_query,
                   item->first_head * attention->head,
                   (struct block){item->converted, item->queries, columns, columns}, direction);
}

/* From a band's rows, one after another, to its queries. */
static void gather_queries(slot *queries, const slot *rows, size_t head, float scale) {
    size_t i = 0;
    for (; i + OCTET <= head; i += OCTET) {
        f32x4 squares[2][BAND];
        EACH (r, BAND) {
            EACH (half, 2) squares[half][r] = load(rows + r * head + i + half * SLOTS) * scale;
        }
        EACH (half, 2) {
            EACH (v, BAND_VECTORS) transpose_square(&squares[half][v * SLOTS]);
            EACH (k, SLOTS)
                store_two(queries + (i + half * SLOTS + k) * BAND, squares[half][k],
                          squares[half][SLOTS + k]);
        }
    }
    for (; i < head; i++)
        for (size_t r = 0; r < BAND; r++) queries[i * BAND + r].real = rows[r * head + i].real * scale;
}

/* The other way, from its sums. Says whether the first row is finite. It has taken each value
 * that any row of the band sees, so it shows if one of them is not finite. */
static bool scatter_results(slot *rows, const struct attention_band *band, size_t head) {
    const slot *sums = band->sums;
    f32x4 factors[BAND_VECTORS];
    EACH (v, BAND_VECTORS) factors[v] = 1.0f / at_least(band->total[v], 1); /* A row's peak weighs 1. */
    f32x4 zeros = splat(0);
    /* Adding 0 gives every zero one sign, whatever hidden keys were added to it. */
    size_t i = 0;
    for (; i + OCTET <= head; i += OCTET) {
        f32x4 squares[BAND_VECTORS][OCTET];
        EACH (k, OCTET) {
            EACH (v, BAND_VECTORS)
                squares[v][k] = load(sums + (i + k) * BAND + v * SLOTS) * factors[v] + 0.0f;
        }
        EACH (v, BAND_VECTORS) {
            EACH (half, 2) transpose_square(&squares[v][half * SLOTS]);
            EACH (r, SLOTS)
                store_two(rows + (v * SLOTS + r) * head + i, squares[v][r], squares[v][SLOTS + r]);
        }
        zeros += (squares[0][0] + squares[0][SLOTS]) * 0.0f;
    }
    for (; i < head; i++) {
        for (size_t r = 0; r < BAND; r++)
            rows[r * head + i].real = sums[i * BAND + r].real * factors[r / SLOTS][r % SLOTS] + 0.0f;
        zeros += rows[i].real * 0.0f;
    }
    for (size_t r = 0; r < BAND; r++)
        if (band->total[r / SLOTS][r % SLOTS] == 0) memset(rows + r * head, 0, head * sizeof *rows);
    return !isnan(zeros[0] + zeros[1] + zeros[2] + zeros[3]);
}

static void begin_band(struct attention_item *item, size_t first_row, struct attention_band *band) {
    const struct resolved_attention *attention = item->attention;
    const size_t *mask_stride = attention->mask_stride;
    for (size_t r = 0; r < BAND; r++) {
        size_t row = smaller(first_row + r, item->rows - 1);
        size_t query = item->first_query + row / item->heads;
        size_t head = item->first_head + row % item->heads;
        band->visible[r] = keys_seen(attention->position + (int64_t)query, attention->causal,
                                     attention->window, attention->positions);
        band->mask_start[r] = item->batch * mask_stride[MASK_BATCH] + head * mask_stride[MASK_HEAD] +
                              query * mask_stride[MASK_QUERY];
    }
    for (size_t v = 0; v < BAND_VECTORS; v++) {
        band->peak[v] =
            splat(-FLT_MAX); /* Finite, so that hidden keys weigh 0 even if there are no others. */
        band->total[v] = band->shrink[v] = splat(0);
    }
    gather_queries(band->queries, item->converted + first_row * attention->head, attention->head,
                   attention->scale);
    memset(band->sums, 0, attention->padded_head * BAND * sizeof(slot));
}

static void begin_rows(struct attention_item *item, slot *scratch) {
    size_t head_slots = item->attention->padded_head * BAND;
    size_t band_slots = 2 * head_slots + (size_t)KEY_BLOCK * BAND;
    item->rows = item->queries * item->heads;
    item->band_count = pieces(item->rows, BAND);
    item->converted = scratch + item->band_count * band_slots;
    move_rows(item, QUERIES, TO_SLOTS);
    size_t head = item->attention->head;
    memset(item->converted + item->rows * head, 0,
           (item->band_count * BAND - item->rows) * head * sizeof(slot));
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
    size_t end = item->bands[item->band_count - 1].visible[BAND - 1].end;
    for (size_t key = item->bands[0].visible[0].first; key < end;) {
        struct key_block block = key_block_around(item->attention, key);
        host_attend_to_block(item, block);
        key = block.first + block.count;
    }
    size_t head = item->attention->head;
    bool finite = true;
    for (size_t b = 0; b < item->band_count; b++)
        finite &= scatter_results(item->converted + b * BAND * head, &item->bands[b], head);
    move_rows(item, RESULT, FROM_SLOTS);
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
    struct key_range last = keys_seen(attention.position + (int64_t)attention.queries - 1, attention.causal,
                                      attention.window, attention.positions);
    host_pool_run(pool, attend, &attention, item_count(&attention),
                  call->views[QUERIES].elements * (last.end - last.first));
    return ORK_OK;
}
