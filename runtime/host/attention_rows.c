/* Turns an attention's queries into bands, which have a place in a vector for each row, and its results back.
 * Rows of f16 or f32 go a square at a time, straight from or to their view. */
#include "runtime/host/attention.h"

/* Where the rows of a band start in a view. */
struct band_rows {
    uint8_t *first[BAND];
    size_t atom_bytes;
};

/* Fails unless they are f16 or f32, in whole atoms that lie evenly spaced. */
static bool find_rows(const struct resolved_attention *attention, const struct resolved_view *view,
                      const struct attention_band *band, struct band_rows *rows) {
    if (view->type == ORK_BF16 || attention->head % OCTET || (view->panel_rows && view->strip_atoms))
        return false;
    size_t shift = atom_shift(view->type);
    struct view_band query = host_view_band(view, band->row[0], 0);
    for (size_t r = 0; r < BAND; r++) {
        if (r && band->row[r] != band->row[r - 1]) query = host_view_band(view, band->row[r], 0);
        rows->first[r] = query.memory + (band->column[r] >> shift) * query.atom_bytes;
    }
    rows->atom_bytes = query.atom_bytes;
    return true;
}

INLINE void load_half_rows(slot *to, struct band_rows rows, size_t head, float scale) {
    for (size_t at = 0; head; head -= OCTET, at += rows.atom_bytes, to += OCTET * BAND) {
        i16x8 square[BAND];
        UNROLLED (r, BAND) square[r] = (i16x8)load_bits(rows.first[r] + at);
        transpose_halves(square);
        UNROLLED (i, OCTET) {
            f32x4 wide[2];
            widen_f16(square[i], wide);
            store_two(to + i * BAND, wide[0] * scale, wide[1] * scale);
        }
    }
}

INLINE void load_float_rows(slot *to, struct band_rows rows, size_t head, float scale) {
    for (size_t at = 0; head; head -= SLOTS, at += rows.atom_bytes, to += SLOTS * BAND) {
        f32x4 squares[BAND];
        UNROLLED (r, BAND) squares[r] = (f32x4)load_bits(rows.first[r] + at) * scale;
        UNROLLED (v, BAND_VECTORS) transpose_square(&squares[v * SLOTS]);
        UNROLLED (i, SLOTS) store_two(to + i * BAND, squares[i], squares[SLOTS + i]);
    }
}

void host_attention_load_queries(const struct attention_item *item, const struct attention_band *band) {
    const struct resolved_view *view = &item->attention->views[QUERIES];
    size_t head = item->attention->head;
    float scale = item->attention->scale;
    slot *to = band->queries;
    struct band_rows rows;
    if (!find_rows(item->attention, view, band, &rows)) {
        for (size_t r = 0; r < BAND; r++) {
            host_view_move(view, band->row[r], band->column[r], one_row(item->converted, head), TO_SLOTS);
            for (size_t i = 0; i < head; i++) to[i * BAND + r].real = item->converted[i].real * scale;
        }
        return;
    }
    if (view->type == ORK_F16)
        load_half_rows(to, rows, head, scale);
    else
        load_float_rows(to, rows, head, scale);
}

/* Adding 0 gives every zero one sign, whatever hidden keys were added to it. */
INLINE f32x4 result_of(f32x4 sums, f32x4 factors) {
    return sums * factors + 0.0f;
}

/* These two say whether the first row is finite. They go backwards, so that the last row is written after
 * the places that it stands in for. */
static bool store_half_rows(const struct band_rows *found, const slot *sums, size_t head, f32x4 low_factors,
                            f32x4 high_factors) {
    struct band_rows rows = *found;
    const int16_t exponent = 0x7c00;
    i16x8 not_finite = {0};
    for (size_t at = 0; head; head -= OCTET, at += rows.atom_bytes, sums += OCTET * BAND) {
        i16x8 square[OCTET];
        UNROLLED (i, OCTET) {
            f32x4 low = load(sums + i * BAND);
            f32x4 high = load(sums + i * BAND + SLOTS);
            square[i] = narrow_to_f16(result_of(low, low_factors), result_of(high, high_factors));
        }
        transpose_halves(square);
        not_finite |= (square[0] & exponent) == exponent;
        UNROLLED (r, BAND) store_bits(rows.first[BAND - 1 - r] + at, (i32x4)square[BAND - 1 - r]);
    }
    return !any_sign((i32x4)not_finite | (i32x4)((u32x4)not_finite << 16));
}

static bool store_float_rows(const struct band_rows *found, const slot *sums, size_t head, f32x4 low_factors,
                             f32x4 high_factors) {
    struct band_rows rows = *found;
    f32x4 zeros = splat(0);
    for (size_t at = 0; head; head -= SLOTS, at += rows.atom_bytes, sums += SLOTS * BAND) {
        f32x4 squares[BAND];
        UNROLLED (i, SLOTS) {
            squares[i] = result_of(load(sums + i * BAND), low_factors);
            squares[SLOTS + i] = result_of(load(sums + i * BAND + SLOTS), high_factors);
        }
        UNROLLED (v, BAND_VECTORS) transpose_square(&squares[v * SLOTS]);
        zeros = multiply_add(zeros, squares[0], splat(0));
        UNROLLED (r, BAND) store_bits(rows.first[BAND - 1 - r] + at, (i32x4)squares[BAND - 1 - r]);
    }
    return !any_sign(zeros != 0);
}

bool host_attention_store_results(const struct attention_item *item, const struct attention_band *band) {
    const struct resolved_view *view = &item->attention->views[RESULT];
    size_t head = item->attention->head;
    f32x4 factors[BAND_VECTORS];
    UNROLLED (v, BAND_VECTORS) factors[v] = 1.0f / at_least(band->total[v], 1); /* A row's peak weighs 1. */
    bool all_have_keys = true;
    for (size_t r = 0; r < band->rows; r++) all_have_keys &= band->total[r / SLOTS][r % SLOTS] != 0;
    struct band_rows rows;
    if (all_have_keys && find_rows(item->attention, view, band, &rows))
        return (view->type == ORK_F16 ? store_half_rows : store_float_rows)(&rows, band->sums, head,
                                                                            factors[0], factors[1]);

    bool finite = true;
    for (size_t i = 0; band->has_sums && i < head; i++) finite &= isfinite(band->sums[i * BAND].real) != 0;
    for (size_t r = 0; r < band->rows; r++) {
        f32x4 factor = splat(factors[r / SLOTS][r % SLOTS]);
        for (size_t i = 0; i < head; i++)
            item->converted[i].real = result_of(splat(band->sums[i * BAND + r].real), factor)[0];
        if (band->total[r / SLOTS][r % SLOTS] == 0) memset(item->converted, 0, head * sizeof(slot));
        host_view_move(view, band->row[r], band->column[r], one_row(item->converted, head), FROM_SLOTS);
    }
    return finite;
}
