/* ROUTINE_ATTENTION. A "row" is one head of one query. The rows that share a key head go through its keys
 * together, a block at a time, each keeping a running softmax, so keys and values are fetched once for many
 * rows and no scratch grows with their number. A row's arithmetic does not depend on which rows it is with.
 */
#include "base/half.h"
#include "runtime/host/call.h"
#include "runtime/host/vector_math.h"

/* Many minutes of work, so that a damaged size cannot make a step run for days. */
#define MAX_PRODUCTS ((size_t)1 << 44)

/* A loop of a constant length that the compiler must unroll, or arrays of vectors would not be registers. */
#define EACH(index, end, step) \
    _Pragma("GCC unroll 16") for (size_t index = 0; (index) < (end); (index) += (step))

enum { QUERIES, KEYS, VALUES, RESULT };
enum { MASK_BATCH, MASK_HEAD, MASK_QUERY, MASK_KEY, MASK_AXES };
enum {
    KEY_BLOCK = 32,       /* As floats, 32 keys of 128 columns take 16 KB, and stay in a first-level cache. */
    MAX_ROWS = 64,        /* Enough that converting a block of keys costs little beside using it. */
    PREFETCH_TO_L2 = 2,   /* A locality for __builtin_prefetch: the block in use fills the first level. */
    BAND = 4,             /* Rows that are multiplied at once. */
    NARROW_BAND = 2,      /* The same when there are so few that keys are read in place. */
    ACCUMULATORS = 16,    /* Vectors; half of NEON's registers. */
    ITEMS_PER_THREAD = 4, /* Causal rows differ in cost, so one item each would leave threads idle. */
    HEAD_MULTIPLE = ACCUMULATORS / BAND * SLOTS,
    IN_PLACE_MULTIPLE = ACCUMULATORS / NARROW_BAND * SLOTS,
};

struct resolved_attention {
    const struct host_attention *stored;
    const struct resolved_view *views, *mask;
    size_t batches, queries, keys, head, padded_head, key_heads, group;
    size_t mask_stride[MASK_AXES];
    size_t item_rows, row_blocks;
    size_t positions; /* How many keys there are. A ring has rows for only the latest `keys` of them. */
    int64_t position;
    bool causal;
    uint32_t window;
    float scale, softcap;
    /* One query, few rows, and dense f16 keys and values: converting them first would not pay. */
    bool in_place;
};

struct row_state {
    size_t query, head;       /* The query is counted through all batches. */
    struct key_range visible; /* Neither end falls from one row to the next. */
    size_t mask_start;
    float peak, total;
};

/* One thread's share. */
struct attention_item {
    const struct resolved_attention *attention;
    size_t rows, first_key_row, column;
    struct block queries, sums, weights;
    slot *converted;
    struct row_state state[MAX_ROWS];
};

/* Keys that are used together. Its rows start at a multiple of KEY_BLOCK, and do not go round a ring. */
struct key_block {
    size_t first, count;
    size_t row; /* Of the first, within its batch. */
};

/* A block of keys or values, as f16 where they lie or as converted floats. */
struct attention_source {
    const uint8_t *first;
    size_t stride; /* In bytes. */
};

static struct cache_layout layout_of(const struct host_attention *stored, unsigned view) {
    return (struct cache_layout){stored->head, stored->block_shift,
                                 view == KEYS ? CACHE_OF_KEYS : CACHE_OF_VALUES};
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
    for (unsigned view = KEYS; view <= VALUES; view++) {
        if (stored->block_shift) {
            REQUIRE(batches == 1 && stored->head <= UINT16_MAX, "its keys cannot be a packed cache");
            TRY(host_need_cache(call, view, layout_of(stored, view), keys, key_columns, 0));
        } else {
            TRY(host_need_matrix(call, view, NEED_FLOAT, key_rows, key_columns));
        }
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
    *scratch = (2 * MAX_ROWS + KEY_BLOCK) * round_up(stored->head, HEAD_MULTIPLE) + MAX_ROWS * KEY_BLOCK;
    return ORK_OK;
}

/* Eight elements from `column` on. */
INLINE void load_source(const uint8_t *row, size_t column, bool half, f32x4 slots[2]) {
    if (half) {
        widen_f16((i16x8)load_bits(row + column * sizeof(uint16_t)), slots);
        return;
    }
    slots[0] = load((const slot *)row + column);
    slots[1] = load((const slot *)row + column + SLOTS);
}

/* The dot products of `band` rows with `count` keys, four keys at a time. `band` and `half` are constants, so
 * that the sums stay in registers. */
INLINE void score_band(const struct attention_item *item, size_t row, size_t band,
                       struct attention_source keys, size_t count, bool half) {
    const slot *queries = block_row(item->queries, row);
    size_t stride = item->queries.stride;
    size_t head = item->queries.columns;
    size_t vectors = half ? 2 : 1; /* What one load gives. */
    for (size_t key = 0; key < count; key += SLOTS) {
        f32x4 sums[BAND][SLOTS] = {0};
        const uint8_t *key_rows[SLOTS];
        EACH (k, SLOTS, 1) key_rows[k] = keys.first + smaller(key + k, count - 1) * keys.stride;
        for (size_t i = 0; i < head; i += vectors * SLOTS) {
            f32x4 slots[SLOTS][2];
            EACH (k, SLOTS, 1) {
                if (half)
                    load_source(key_rows[k], i, true, slots[k]);
                else
                    slots[k][0] = load((const slot *)key_rows[k] + i);
            }
            EACH (v, vectors, 1) {
                EACH (r, band, 1) {
                    f32x4 query = load(queries + r * stride + i + v * SLOTS);
                    EACH (k, SLOTS, 1) sums[r][k] = multiply_add(sums[r][k], slots[k][v], query);
                }
            }
        }
        EACH (r, band, 1) {
            f32x4 scores = sum_each(sums[r][0], sums[r][1], sums[r][2], sums[r][3]);
            store(block_row(item->weights, row + r) + key, scores * item->attention->scale);
        }
    }
}

/* Adds values `first` to `end`, by their weights, to the sums of `band` rows, `vectors` of columns at a time.
 */
INLINE void weigh_band(const struct attention_item *item, size_t row, size_t band, size_t vectors,
                       struct attention_source values, size_t first, size_t end, bool half) {
    const slot *weights = block_row(item->weights, row);
    size_t stride = item->sums.stride;
    for (size_t i = 0; i < item->sums.columns; i += vectors * SLOTS) {
        slot *totals = block_row(item->sums, row) + i;
        f32x4 sums[ACCUMULATORS] = {0};
        EACH (s, band * vectors, 1) sums[s] = load(totals + s / vectors * stride + s % vectors * SLOTS);
        for (size_t key = first; key < end; key++)
            EACH (v, vectors, 2) {
                f32x4 slots[2];
                load_source(values.first + key * values.stride, i + v * SLOTS, half, slots);
                EACH (r, band, 1) {
                    f32x4 weight = splat(weights[r * KEY_BLOCK + key].real);
                    f32x4 *sum = &sums[r * vectors + v];
                    sum[0] = multiply_add(sum[0], slots[0], weight);
                    sum[1] = multiply_add(sum[1], slots[1], weight);
                }
            }
        EACH (s, band * vectors, 1) store(totals + s / vectors * stride + s % vectors * SLOTS, sums[s]);
    }
}

/* The block that holds `key`. */
static struct key_block block_around(const struct resolved_attention *attention, size_t key) {
    size_t before = key % attention->keys % KEY_BLOCK;
    size_t row = key % attention->keys - before;
    return (struct key_block){key - before, smaller(KEY_BLOCK, attention->keys - row), row};
}

/* Which of a block's keys a row sees. Rows past the last only fill a band. */
static struct key_range seen_by(const struct attention_item *item, size_t row, struct key_block block) {
    return keys_among(item->state[smaller(row, item->rows - 1)].visible, block.first, block.count);
}

static void cap_scores(slot *scores, size_t count, float cap) {
    for (size_t i = 0; i < count; i += SLOTS) store(scores + i, vector_tanh(load(scores + i) / cap) * cap);
}

/* Turns a row's scores into weights, and brings what it has summed so far to their scale. */
static void update_softmax(struct attention_item *item, size_t row, struct key_block block) {
    const struct resolved_attention *attention = item->attention;
    struct row_state *state = &item->state[row];
    slot *scores = block_row(item->weights, row);
    slot *sums = block_row(item->sums, row);
    struct key_range seen = seen_by(item, row, block);
    size_t count = seen.end;
    if (seen.first == seen.end) return;
    if (attention->softcap != 0) cap_scores(scores, count, attention->softcap);
    if (attention->mask) {
        slot mask[KEY_BLOCK] = {0};
        size_t step = attention->mask_stride[MASK_KEY];
        host_view_move_grid(attention->mask, (struct grid){state->mask_start + block.first * step, 0, step},
                            one_row(mask, count), TO_SLOTS);
        for (size_t i = 0; i < count; i += SLOTS) store(scores + i, load(scores + i) + load(mask + i));
    }
    for (size_t i = 0; i < seen.first; i++) scores[i].real = -INFINITY;
    float peak = host_slots_max(scores, count);
    if (peak > state->peak) {
        float shrink = vector_decay(splat(state->peak - peak))[0];
        host_slots_scale(sums, sums, item->sums.columns, shrink);
        state->total *= shrink;
        state->peak = peak;
    }
    host_slots_decay(scores, scores, count, state->peak == -INFINITY ? 0 : state->peak);
    state->total += (float)host_slots_sum(scores, count, 0);
}

static struct attention_source source_in_place(const struct attention_item *item, int view_index,
                                               struct key_block block) {
    const struct resolved_view *view = &item->attention->views[view_index];
    size_t stride = view->columns * sizeof(uint16_t);
    return (struct attention_source){
        view->base + (item->first_key_row + block.row) * stride + item->column * sizeof(uint16_t), stride};
}

/* One head's keys are short pieces far apart, which a processor's own prefetcher follows badly. */
static void prefetch(const struct attention_item *item, int view_index, struct key_block block) {
    size_t count = seen_by(item, 0, block).end;
    size_t bytes = item->attention->head * sizeof(uint16_t);
    struct attention_source source = source_in_place(item, view_index, block);
    for (size_t k = 0; k < count; k++)
        for (size_t byte = 0; byte < bytes; byte += CACHE_LINE)
            __builtin_prefetch(source.first + k * source.stride + byte, 0, PREFETCH_TO_L2);
}

static void attend_in_place(struct attention_item *item, struct key_block block) {
    struct key_range seen = seen_by(item, 0, block);
    prefetch(item, VALUES, block);
    for (size_t row = 0; row < item->rows; row += NARROW_BAND)
        score_band(item, row, NARROW_BAND, source_in_place(item, KEYS, block), seen.end, true);
    for (size_t row = 0; row < item->rows; row++) update_softmax(item, row, block);
    prefetch(item, KEYS, block_around(item->attention, block.first + block.count));
    for (size_t row = 0; row < item->rows; row += NARROW_BAND)
        weigh_band(item, row, NARROW_BAND, ACCUMULATORS / NARROW_BAND, source_in_place(item, VALUES, block),
                   seen.first, seen.end, true);
}

static void read_cache(const struct attention_item *item, int view_index, size_t first_row, struct block to) {
    const struct resolved_attention *attention = item->attention;
    struct cache_layout layout = layout_of(attention->stored, view_index);
    const uint16_t *cache = (const uint16_t *)attention->views[view_index].base;
    for (size_t row = 0; row < to.rows; row++)
        for (size_t i = 0; i < to.columns; i++)
            block_row(to, row)[i].real = f16_to_float(cache[cache_index(
                layout, attention->key_heads, first_row + row, item->column / attention->head, i)]);
}

static struct attention_source convert(const struct attention_item *item, int view_index,
                                       struct key_block keys) {
    const struct resolved_attention *attention = item->attention;
    struct block block = {item->converted, seen_by(item, item->rows - 1, keys).end, attention->head,
                          attention->padded_head};
    if (attention->stored->block_shift)
        read_cache(item, view_index, keys.row, block);
    else
        host_view_move(&attention->views[view_index], item->first_key_row + keys.row, item->column, block,
                       TO_SLOTS);
    return (struct attention_source){(const uint8_t *)block.slots, block.stride * sizeof(slot)};
}

/* Each row of a band by itself, for those of the keys `among` that it sees. */
static void weigh_rows(const struct attention_item *item, size_t band_row, struct attention_source values,
                       struct key_block block, struct key_range among) {
    for (size_t row = band_row; row < smaller(band_row + BAND, item->rows); row++) {
        struct key_range seen = seen_by(item, row, block);
        size_t first = larger(seen.first, among.first);
        size_t end = smaller(seen.end, among.end);
        if (first < end) weigh_band(item, row, 1, ACCUMULATORS / BAND, values, first, end, false);
    }
}

static void attend_converted(struct attention_item *item, struct key_block block) {
    struct attention_source keys = convert(item, KEYS, block);
    for (size_t row = 0; row < item->rows; row += BAND)
        if (seen_by(item, row, block).first < block.count)
            score_band(item, row, BAND, keys, seen_by(item, row + BAND - 1, block).end, false);
    for (size_t row = 0; row < item->rows; row++) update_softmax(item, row, block);
    struct attention_source values = convert(item, VALUES, block);
    for (size_t row = 0; row < item->rows; row += BAND) {
        /* A value that a row does not see may be NaN, so a weight of 0 would not do to leave it out. */
        size_t first = seen_by(item, row + BAND - 1, block).first;
        size_t end = larger(first, seen_by(item, row, block).end);
        if (first) weigh_rows(item, row, values, block, (struct key_range){0, first});
        if (first < end) weigh_band(item, row, BAND, ACCUMULATORS / BAND, values, first, end, false);
        if (end < block.count) weigh_rows(item, row, values, block, (struct key_range){end, block.count});
    }
}

static void begin_item(struct attention_item *item, size_t index, slot *scratch) {
    const struct resolved_attention *attention = item->attention;
    const size_t *mask_stride = attention->mask_stride;
    /* The last rows see the most keys, so they go first. */
    size_t first = (attention->row_blocks - 1 - index % attention->row_blocks) * attention->item_rows;
    index /= attention->row_blocks;
    size_t key_head = index % attention->key_heads;
    size_t batch = index / attention->key_heads;
    item->rows = smaller(attention->item_rows, attention->queries * attention->group - first);
    item->first_key_row = batch * attention->keys;
    item->column = key_head * attention->head;

    size_t rows = round_up(item->rows, BAND);
    size_t stride = attention->padded_head;
    item->queries = (struct block){scratch, rows, attention->head, stride};
    item->sums = (struct block){scratch + rows * stride, rows, attention->head, stride};
    item->weights = (struct block){scratch + 2 * rows * stride, rows, KEY_BLOCK, KEY_BLOCK};
    item->converted = block_row(item->weights, rows);
    /* Zeros past a head's end keep out of the dot products. */
    slot *end = item->converted + (stride > attention->head ? KEY_BLOCK * stride : 0);
    memset(scratch, 0, (size_t)(end - scratch) * sizeof *scratch);

    for (size_t row = 0; row < item->rows; row++) {
        size_t query = (first + row) / attention->group;
        size_t head = key_head * attention->group + (first + row) % attention->group;
        item->state[row] = (struct row_state){
            .query = batch * attention->queries + query,
            .head = head,
            .visible = keys_seen(attention->position + (int64_t)query, attention->causal, attention->window,
                                 attention->positions),
            .mask_start = batch * mask_stride[MASK_BATCH] + head * mask_stride[MASK_HEAD] +
                          query * mask_stride[MASK_QUERY],
            .peak = -INFINITY,
        };
        host_view_move(&attention->views[QUERIES], item->state[row].query, head * attention->head,
                       one_row(block_row(item->queries, row), attention->head), TO_SLOTS);
    }
}

static void attend(const void *context, size_t index, slot *scratch) {
    const struct resolved_attention *attention = context;
    struct attention_item item = {.attention = attention};
    begin_item(&item, index, scratch);
    for (size_t key = item.state[0].visible.first; key < item.state[item.rows - 1].visible.end;) {
        struct key_block block = block_around(attention, key);
        if (attention->in_place)
            attend_in_place(&item, block);
        else
            attend_converted(&item, block);
        key = block.first + block.count;
    }
    for (size_t row = 0; row < item.rows; row++) {
        const struct row_state *state = &item.state[row];
        slot *sums = block_row(item.sums, row);
        if (state->total == 0)
            host_slots_fill(sums, attention->head, (slot){.real = 0});
        else
            host_slots_scale(sums, sums, attention->head, 1 / state->total);
        host_view_move(&attention->views[RESULT], state->query, state->head * attention->head,
                       one_row(sums, attention->head), FROM_SLOTS);
    }
}

static bool is_dense_f16(const struct resolved_view *view) {
    return view->type == ORK_F16 && !view->panel_rows;
}

/* As many rows in an item as leaves work for every thread. */
static void choose_items(struct resolved_attention *attention, size_t threads) {
    size_t rows = attention->queries * attention->group;
    size_t heads = attention->batches * attention->key_heads;
    size_t wanted = attention->queries > 1 ? ITEMS_PER_THREAD * threads : threads;
    attention->item_rows = MAX_ROWS;
    while (threads > 1 && attention->item_rows > NARROW_BAND &&
           heads * pieces(rows, attention->item_rows) < wanted)
        attention->item_rows /= 2;
    attention->in_place = !attention->stored->block_shift && attention->queries == 1 &&
                          smaller(rows, attention->item_rows) <= BAND &&
                          attention->head % IN_PLACE_MULTIPLE == 0 && is_dense_f16(&attention->views[KEYS]) &&
                          is_dense_f16(&attention->views[VALUES]);
    if (!attention->in_place) attention->item_rows = larger(attention->item_rows, BAND);
    attention->row_blocks = pieces(rows, attention->item_rows);
}

ork_status host_attention_run(const struct resolved_call *call, struct host_pool *pool) {
    struct host_attention arguments;
    host_copy_arguments(call, &arguments, sizeof arguments);
    const struct host_attention *stored = &arguments;
    struct resolved_attention attention = {.stored = stored,
                                           .views = call->views,
                                           .batches = size_of(call, stored->batches),
                                           .queries = size_of(call, stored->queries),
                                           .keys = size_of(call, stored->keys),
                                           .head = stored->head,
                                           .padded_head = round_up(stored->head, HEAD_MULTIPLE),
                                           .key_heads = stored->key_heads,
                                           .group = stored->query_heads / stored->key_heads,
                                           .causal = stored->position_view != NO_VIEW,
                                           .window = stored->window,
                                           .scale = stored->scale,
                                           .softcap = stored->softcap};
    attention.positions = stored->ring_positions ? stored->ring_positions : attention.keys;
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
    host_pool_run(pool, attend, &attention, attention.batches * attention.key_heads * attention.row_blocks,
                  call->views[QUERIES].elements * (last.end - last.first));
    return ORK_OK;
}
