/* The running softmax of an attention, for a band of rows at a time. */
#include "runtime/host/attention.h"
#include "runtime/host/vector_math.h"

enum { RUN = 2 }; /* The keys that a loop takes at a time. More would not fit the registers. */

static void cap_scores(slot *scores, struct key_range keys, float cap) {
    for (size_t key = keys.first; key < keys.end; key++)
        store(scores + key * BAND, vector_tanh(load(scores + key * BAND) / cap) * cap);
}

static void add_mask(const struct resolved_attention *attention, const size_t starts[SLOTS], slot *scores,
                     struct key_range keys, size_t first_key) {
    slot mask[SLOTS][KEY_BLOCK] = {0};
    size_t step = attention->mask_stride[MASK_KEY];
    for (size_t row = 0; row < SLOTS; row++)
        host_view_move_grid(attention->mask, (struct grid){starts[row] + first_key * step, 0, step},
                            one_row(mask[row], keys.end), TO_SLOTS);
    for (size_t key = keys.first - keys.first % SLOTS; key < keys.end; key += SLOTS) {
        f32x4 square[SLOTS];
        UNROLLED (row, SLOTS) square[row] = load(&mask[row][key]);
        transpose_square(square);
        UNROLLED (k, SLOTS) store(scores + (key + k) * BAND, load(scores + (key + k) * BAND) + square[k]);
    }
}

/* Of `keys`, those that a row does not see get minus infinity. */
static void hide(const struct attention_band *band, struct key_range keys, struct key_block block) {
    for (size_t row = 0; row < band->rows; row++) {
        struct key_range seen = keys_among(band->visible[row], block.first, block.count);
        slot *scores = band->weights + row;
        for (size_t key = keys.first; key < seen.first; key++) scores[key * BAND].real = -INFINITY;
        for (size_t key = seen.end; key < keys.end; key++) scores[key * BAND].real = -INFINITY;
    }
}

/* `vectors` is a constant, and `keys` are whole runs. */
INLINE void weigh_scores(struct attention_band *band, size_t vectors, struct key_range keys) {
    slot *first = band->weights + keys.first * BAND;
    slot *end = band->weights + keys.end * BAND;
    f32x4 peak[BAND_VECTORS];
    f32x4 total[BAND_VECTORS] = {0};
    UNROLLED (v, vectors) peak[v] = band->peak[v];
    for (const slot *at = first; at != end;) {
        f32x4 scores[RUN * BAND_VECTORS];
        load_four_and_advance(&at, scores);
        UNROLLED (v, vectors) peak[v] = maximum(peak[v], maximum(scores[v], scores[BAND_VECTORS + v]));
    }
    for (slot *at = first; at != end; at += RUN * BAND) {
        f32x4 weights[RUN][BAND_VECTORS];
        UNROLLED (k, RUN) {
            UNROLLED (v, vectors) weights[k][v] = vector_decay(load(at + k * BAND + v * SLOTS) - peak[v]);
        }
        UNROLLED (k, RUN) {
            UNROLLED (v, vectors) store(at + k * BAND + v * SLOTS, weights[k][v]);
        }
        UNROLLED (v, vectors) total[v] += weights[0][v] + weights[1][v];
    }
    UNROLLED (v, vectors) {
        band->shrink[v] = vector_decay(band->peak[v] - peak[v]);
        band->total[v] = band->total[v] * band->shrink[v] + total[v];
        band->peak[v] = peak[v];
    }
}

void host_attention_softmax(const struct resolved_attention *attention, struct attention_band *band,
                            struct key_block block) {
    struct key_range keys = band->seen;
    for (size_t row = 0; row < band->rows; row += SLOTS) {
        if (attention->softcap != 0) cap_scores(band->weights + row, keys, attention->softcap);
        if (attention->mask)
            add_mask(attention, &band->mask_start[row], band->weights + row, keys, block.first);
    }

    /* The keys that fill the first run and the last are hidden too. */
    keys = (struct key_range){keys.first - keys.first % RUN, round_up(keys.end, RUN)};
    if (band->visible[BAND - 1].first > block.first + keys.first ||
        smaller(band->visible[0].end, block.first + block.count) < block.first + keys.end)
        hide(band, keys, block);
    if (band->rows <= SLOTS)
        weigh_scores(band, 1, keys);
    else
        weigh_scores(band, BAND_VECTORS, keys);
}
