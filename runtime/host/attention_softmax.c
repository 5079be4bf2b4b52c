/* The running softmax of an attention, for four rows at a time. */
#include "runtime/host/attention.h"
#include "runtime/host/vector_math.h"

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
        EACH (row, SLOTS) square[row] = load(&mask[row][key]);
        transpose_square(square);
        EACH (k, SLOTS) store(scores + (key + k) * BAND, load(scores + (key + k) * BAND) + square[k]);
    }
}

/* Of `keys`, those that a row does not see get minus infinity. */
static void hide(const struct key_range visible[SLOTS], slot *scores, struct key_range keys,
                 struct key_block block) {
    for (size_t row = 0; row < SLOTS; row++) {
        struct key_range seen = keys_among(visible[row], block.first, block.count);
        for (size_t key = keys.first; key < seen.first; key++) scores[key * BAND + row].real = -INFINITY;
        for (size_t key = seen.end; key < keys.end; key++) scores[key * BAND + row].real = -INFINITY;
    }
}

void host_attention_softmax(const struct resolved_attention *attention, struct attention_band *band,
                            size_t vector, struct key_block block) {
    struct key_range keys = band->seen;
    const struct key_range *visible = &band->visible[vector * SLOTS];
    slot *scores = band->weights + vector * SLOTS;
    if (attention->softcap != 0) cap_scores(scores, keys, attention->softcap);
    if (attention->mask) add_mask(attention, &band->mask_start[vector * SLOTS], scores, keys, block.first);

    /* The loops take whole vectors' worth of keys. Those that they add are hidden. */
    keys = (struct key_range){keys.first - keys.first % SLOTS, round_up(keys.end, SLOTS)};
    if (visible[SLOTS - 1].first > block.first + keys.first ||
        smaller(visible[0].end, block.first + block.count) < block.first + keys.end)
        hide(visible, scores, keys, block);
    slot *first = scores + keys.first * BAND;
    slot *end = scores + keys.end * BAND;

    f32x4 peak = band->peak[vector];
    for (const slot *at = first; at < end; at += SLOTS * BAND) {
        f32x4 low = maximum(load(at), load(at + BAND));
        peak = maximum(peak, maximum(low, maximum(load(at + 2 * BAND), load(at + 3 * BAND))));
    }
    f32x4 total = splat(0);
    for (slot *at = first; at < end; at += SLOTS * BAND) {
        f32x4 weights[SLOTS];
        EACH (k, SLOTS) weights[k] = vector_decay(load(at + k * BAND) - peak);
        EACH (k, SLOTS) store(at + k * BAND, weights[k]);
        total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
    band->shrink[vector] = vector_decay(band->peak[vector] - peak);
    band->total[vector] = band->total[vector] * band->shrink[vector] + total;
    band->peak[vector] = peak;
}
