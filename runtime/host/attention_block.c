/* An attention's two products for one block of keys. Both have one form: for each of an octet of columns,
 *
 *     sums[column][row] += rows[i][row] * panel[i][column]
 *
 * For scores the columns are keys and i is a channel; for values it is the other way round. Many rows share
 * panels that are converted to floats once. A few, as in decode, read f16 keys and values where they lie.
 * The sums are f32: real models' keys have outliers that would swamp the other channels of a sum in f16. */
#include "runtime/host/attention.h"
#include "runtime/host/cache.h"

enum {
    PREFETCH_TO_L2 = 2, /* A locality for __builtin_prefetch. */
    SQUARES_A_LINE = CACHE_LINE / (OCTET * sizeof(uint16_t)),
};

/* A panel as it lies in an f16 view, in squares of eight vectors. */
struct half_panel {
    const uint8_t *first;
    size_t stride;      /* Bytes between a square's vectors. */
    size_t step;        /* Bytes for each i, within a run of PACKED_CHANNEL_GROUP. */
    size_t group_bytes; /* Between those runs. */
    bool transposed;    /* A vector holds eight i of one column, and not the eight columns of one i. */
};

/* The first vector of the square from `i` on, which is a multiple of OCTET. */
INLINE const uint8_t *square_at(const struct half_panel *panel, size_t i) {
    return panel->first + i / PACKED_CHANNEL_GROUP * panel->group_bytes +
           i % PACKED_CHANNEL_GROUP * panel->step;
}

/* `column` is a key of the block for KEYS, and a channel for VALUES. */
INLINE struct half_panel half_panel_of(const struct attention_item *item, int view_index,
                                       struct key_block block, size_t column) {
    const struct resolved_attention *attention = item->attention;
    const struct resolved_view *view = &attention->views[view_index];
    const size_t half = sizeof(uint16_t);
    size_t row = item->batch * attention->keys + block.row + (view_index == KEYS ? column : 0);
    size_t channel = view_index == KEYS ? 0 : column;
    if (attention->block_shift) {
        struct cache_layout layout = {attention->head, attention->block_shift,
                                      view_index == KEYS ? CACHE_OF_KEYS : CACHE_OF_VALUES};
        size_t index = cache_index(layout, attention->key_heads, row, item->key_head, channel);
        return (struct half_panel){view->base + index * half, PACKED_CHANNEL_GROUP * half, half,
                                   CACHE_TILE * half, true};
    }
    size_t stride = view->columns * half;
    size_t step = view_index == KEYS ? half : stride;
    const uint8_t *first = view->base + row * stride + (item->key_head * attention->head + channel) * half;
    return (struct half_panel){first, stride, step, PACKED_CHANNEL_GROUP * step, view_index == KEYS};
}

/* Whether the view has whole squares for a block's keys up to `end`. */
static bool has_squares(const struct resolved_attention *attention, int view_index, struct key_block block,
                        size_t end) {
    const struct resolved_view *view = &attention->views[view_index];
    return attention->block_shift || (view->type == ORK_F16 && !view->panel_rows &&
                                      attention->head % OCTET == 0 && round_up(end, OCTET) <= block.count);
}

INLINE size_t octet_start(size_t index) {
    return index - index % OCTET;
}

/* Converts the squares that hold i from `first` up to `end`. */
static void widen_panel(slot *panel, struct half_panel from, size_t first, size_t end) {
    for (size_t i = octet_start(first); i < end; i += OCTET) {
        const uint8_t *square = square_at(&from, i);
        i16x8 halves[OCTET];
        UNROLLED (k, OCTET) halves[k] = (i16x8)load_bits(square + k * from.stride);
        if (from.transposed) transpose_halves(halves);
        UNROLLED (k, OCTET) {
            f32x4 wide[2];
            widen_f16(halves[k], wide);
            store_two(panel + (i + k) * OCTET, wide[0], wide[1]);
        }
    }
}

/* A panel of `head` for each octet of keys. */
static void convert_keys(const struct attention_item *item, struct key_block block, struct key_range keys) {
    const struct resolved_attention *attention = item->attention;
    const struct resolved_view *view = &attention->views[KEYS];
    size_t head = attention->head;
    for (size_t key = octet_start(keys.first); key < keys.end; key += OCTET) {
        slot *panel = item->converted + key * head;
        if (has_squares(attention, KEYS, block, key + OCTET)) {
            widen_panel(panel, half_panel_of(item, KEYS, block, key), 0, head);
            continue;
        }
        size_t row = item->batch * attention->keys + block.row + key;
        host_view_move_grid(view,
                            (struct grid){row * view->columns + item->key_head * head, 1, view->columns},
                            (struct block){panel, head, smaller(OCTET, keys.end - key), OCTET}, TO_SLOTS);
    }
}

/* A panel of KEY_BLOCK for each octet of channels. */
static void convert_values(const struct attention_item *item, struct key_block block, struct key_range keys) {
    const struct resolved_attention *attention = item->attention;
    bool squares = has_squares(attention, VALUES, block, keys.end);
    size_t row = item->batch * attention->keys + block.row + keys.first;
    for (size_t channel = 0; channel < attention->head; channel += OCTET) {
        slot *panel = item->converted + channel * KEY_BLOCK;
        struct block part = {panel + keys.first * OCTET, keys.end - keys.first,
                             smaller(OCTET, attention->head - channel), OCTET};
        if (squares)
            widen_panel(panel, half_panel_of(item, VALUES, block, channel), keys.first, keys.end);
        else
            host_view_move(&attention->views[VALUES], row, item->key_head * attention->head + channel, part,
                           TO_SLOTS);
    }
}

INLINE void add_outer_product(f32x4 sums[OCTET][BAND_VECTORS], const f32x4 *rows, const f32x4 *columns) {
    UNROLLED (c, OCTET) {
        UNROLLED (v, BAND_VECTORS)
            sums[c][v] = multiply_add_element(sums[c][v], rows[v], columns[c / SLOTS], c % SLOTS);
    }
}

/* `count` is an even constant: one load from each side serves two i. */
INLINE void add_outer_products(f32x4 sums[OCTET][BAND_VECTORS], const slot **rows, const slot **panel,
                               size_t count) {
    UNROLLED (pair, count / 2) {
        f32x4 some_rows[4], columns[4];
        load_four_and_advance(rows, some_rows);
        load_four_and_advance(panel, columns);
        add_outer_product(sums, some_rows, columns);
        add_outer_product(sums, some_rows + 2, columns + 2);
    }
}

/* A band's rows times `count` panels of `depth`. The sums start as zeros, or else as `kept` times themselves.
 */
static void multiply_panels(slot *totals, const f32x4 *kept, const slot *band_rows, const slot *panels,
                            size_t panel_stride, size_t count, size_t depth) {
    for (; count; count--, panels += panel_stride, totals += OCTET * BAND) {
        f32x4 sums[OCTET][BAND_VECTORS];
        UNROLLED (c, OCTET) {
            UNROLLED (v, BAND_VECTORS) sums[c][v] = splat(0);
        }
        if (kept) {
            UNROLLED (c, OCTET) {
                UNROLLED (v, BAND_VECTORS) sums[c][v] = load(totals + c * BAND + v * SLOTS) * kept[v];
            }
        }
        const slot *rows = band_rows;
        const slot *panel = panels;
        for (size_t left = depth / 16; left; left--) add_outer_products(sums, &rows, &panel, 16);
        if (depth & 8) add_outer_products(sums, &rows, &panel, 8);
        if (depth & 4) add_outer_products(sums, &rows, &panel, 4);
        if (depth & 2) add_outer_products(sums, &rows, &panel, 2);
        if (depth & 1)
            add_outer_product(sums, (f32x4[]){load(rows), load(rows + SLOTS)},
                              (f32x4[]){load(panel), load(panel + SLOTS)});
        UNROLLED (c, OCTET) store_two(totals + c * BAND, sums[c][0], sums[c][1]);
    }
}

static void score_converted(const struct attention_item *item, const struct attention_band *band) {
    size_t head = item->attention->head;
    size_t first = octet_start(band->seen.first);
    multiply_panels(band->weights + first * BAND, NULL, band->queries, item->converted + first * head,
                    OCTET * head, pieces(band->seen.end - first, OCTET), head);
}

static const f32x4 *kept_of(const struct attention_band *band) {
    return band->has_sums ? band->shrink : NULL;
}

static void weigh_converted(const struct attention_item *item, const struct attention_band *band,
                            struct key_range keys) {
    multiply_panels(band->sums, kept_of(band), band->weights + keys.first * BAND,
                    item->converted + keys.first * OCTET, OCTET * KEY_BLOCK,
                    item->attention->padded_head / OCTET, keys.end - keys.first);
}

INLINE void add_square(f32x4 sums[OCTET], const slot *rows, const uint8_t *square, size_t stride,
                       bool transposed) {
    f32x4 wide[OCTET][2];
    UNROLLED (k, OCTET) widen_f16((i16x8)load_bits(square + k * stride), wide[k]);
    UNROLLED (i, OCTET) {
        f32x4 some_rows = load(rows + i * BAND);
        UNROLLED (c, OCTET) {
            f32x4 source = transposed ? wide[c][i / SLOTS] : wide[i][c / SLOTS];
            sums[c] = multiply_add_element(sums[c], some_rows, source, transposed ? i % SLOTS : c % SLOTS);
        }
    }
}

/* A band's first vector of rows times the whole squares of a panel from i = `first` up to `end`. One head's
 * keys are short pieces far apart, which a processor's own prefetcher follows badly. So this fetches what
 * lies `ahead` bytes on, bit by bit: each of the squares that share cache lines takes its share of them. */
static void multiply_in_place(slot *totals, const f32x4 *kept, const slot *rows, struct half_panel panel,
                              struct key_range range, size_t column, uintptr_t ahead) {
    f32x4 sums[OCTET];
    UNROLLED (c, OCTET) sums[c] = kept ? load(totals + c * BAND) * *kept : splat(0);
    for (size_t i = range.first; i < range.end; i += OCTET) {
        const uint8_t *square = square_at(&panel, i);
        size_t turn = (panel.transposed ? i : column) / OCTET % SQUARES_A_LINE;
        UNROLLED (k, OCTET / SQUARES_A_LINE) {
            uintptr_t line = (uintptr_t)square + ahead + (turn + k * SQUARES_A_LINE) * panel.stride;
            __builtin_prefetch((const void *)line, 0, PREFETCH_TO_L2); /* NOLINT(performance-no-int-to-ptr) */
        }
        if (panel.transposed)
            add_square(sums, rows + i * BAND, square, panel.stride, true);
        else
            add_square(sums, rows + i * BAND, square, panel.stride, false);
    }
    UNROLLED (c, OCTET) store(totals + c * BAND, sums[c]);
}

/* From a block's keys or values to those of the next. */
static uintptr_t distance_ahead(const struct attention_item *item, int view_index, struct key_block block) {
    struct key_block next = key_block_around(item->attention, block.first + block.count);
    return (uintptr_t)half_panel_of(item, view_index, next, 0).first -
           (uintptr_t)half_panel_of(item, view_index, block, 0).first;
}

static void weigh_in_place(const struct attention_item *item, const struct attention_band *band,
                           struct key_block block, struct key_range keys) {
    uintptr_t ahead = distance_ahead(item, VALUES, block);
    for (size_t channel = 0; channel < item->attention->head; channel += OCTET)
        multiply_in_place(band->sums + channel * BAND, kept_of(band), band->weights,
                          half_panel_of(item, VALUES, block, channel), keys, channel, ahead);
}

static void attend_in_place(struct attention_item *item, struct key_block block) {
    const struct resolved_attention *attention = item->attention;
    struct attention_band *band = item->bands;
    struct key_range seen = band->seen;
    uintptr_t ahead = distance_ahead(item, KEYS, block);
    for (size_t key = octet_start(seen.first); key < seen.end; key += OCTET)
        multiply_in_place(band->weights + key * BAND, NULL, band->queries,
                          half_panel_of(item, KEYS, block, key), (struct key_range){0, attention->head}, key,
                          ahead);
    host_attention_softmax(attention, band, block);

    /* A value that no row sees may be NaN, so a square that holds one is converted, and used in part. */
    size_t first_whole = smaller(round_up(seen.first, OCTET), seen.end);
    size_t cuts[] = {seen.first, first_whole, larger(first_whole, octet_start(seen.end)), seen.end};
    for (size_t part = 0; part < 3; part++) {
        struct key_range keys = {cuts[part], cuts[part + 1]};
        if (keys.first == keys.end) continue;
        if (part == 1) {
            weigh_in_place(item, band, block, keys);
        } else {
            convert_values(item, block, keys);
            weigh_converted(item, band, keys);
        }
        band->has_sums = true;
        band->shrink[0] = splat(1);
    }
}

static void attend_converted(struct attention_item *item, struct key_block block, struct key_range seen) {
    struct attention_band *end = item->bands + item->band_count;
    convert_keys(item, block, seen);
    for (struct attention_band *band = item->bands; band < end; band++) {
        if (band->seen.first == band->seen.end) continue;
        score_converted(item, band);
        host_attention_softmax(item->attention, band, block);
    }
    convert_values(item, block, seen);
    for (struct attention_band *band = item->bands; band < end; band++) {
        if (band->seen.first == band->seen.end) continue;
        weigh_converted(item, band, band->seen);
        band->has_sums = true;
    }
}

void host_attend_to_block(struct attention_item *item, struct key_block block) {
    for (struct attention_band *band = item->bands; band < item->bands + item->band_count; band++)
        band->seen = keys_among((struct key_range){band->visible[0].first, band->visible[BAND - 1].end},
                                block.first, block.count);
    struct key_range seen = {item->bands[0].seen.first, item->bands[item->band_count - 1].seen.end};
    if (item->rows <= SLOTS && has_squares(item->attention, KEYS, block, seen.end) &&
        has_squares(item->attention, VALUES, block, seen.end))
        attend_in_place(item, block);
    else
        attend_converted(item, block, seen);
}
