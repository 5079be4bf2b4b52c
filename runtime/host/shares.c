/* ROUTINE_SHARES. A run is short enough to stay in the first-level cache through its passes, and runs
 * are taken in the order in which they lie. Scores are scaled to powers of 2, which are cheaper than those of
 * e. */
#include "runtime/host/blocks.h"
#include "runtime/host/lines.h"
#include "runtime/host/vector_math.h"

enum { EIGHT = 2 * SLOTS, SCORE_COST = 4 };

#define LOG2_E 0x1.715476p0f

ork_status host_shares_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                             size_t *scratch) {
    (void)limit;
    const struct host_blocks *stored = call->arguments;
    TRY(host_blocks_check(call, CACHE_OF_KEYS, NEED_WRITTEN));
    size_t block = cache_block_rows(stored->layout);
    TRY(host_need_runs(call, BLOCKS_SUMS, 1u << ORK_F16 | NEED_F32, batch_count(stored), block));
    TRY(host_need_runs(call, BLOCKS_QUERIES, 1u << ORK_F16, stored->all_heads, stored->layout.head));
    if (call->header->view_count > BLOCKS_SCALES)
        TRY(host_need_elements(call, BLOCKS_SCALES, NEED_F32, size_of(call, stored->queries)));
    REQUIRE(stored->softcap == 0 || (stored->softcap > 0 && isnormal(stored->softcap)),
            "its softcap is not a positive number");
    *scratch = block;
    return ORK_OK;
}

/* Added to a float below 2^22, this leaves the nearest whole number in its low bits. */
static const float to_whole = 0x1.8p23f;

INLINE f32x4 times_power_of_two(f32x4 x, f32x4 shifted_exponent) {
    return (f32x4)((u32x4)x + ((u32x4)shifted_exponent << 23));
}

/* A run's shares are at most 2 to minus this, so that they add up to 32 or less. Its sums then fit f16 unless
 * a value passes 2047. */
static float headroom_of(const struct resolved_blocks *blocks) {
    return (float)(blocks->stored->layout.block_shift - MIN_BLOCK_SHIFT);
}

static float sum_of_vector(f32x4 x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}

/* Any scores. */

/* 2^(x - headroom) for x <= 0, to 3e-6, and exact for 0. Far below what f16 holds, it stops falling. */
INLINE f32x4 exact_share(f32x4 x, float headroom) {
    x = at_least(x, -100.0f);
    f32x4 shifted = x + (to_whole - headroom);
    f32x4 r = x - (shifted - (to_whole - headroom));
    f32x4 power = multiply_add(splat(0.0559064285f), r, splat(0.00958285343f));
    power = multiply_add(splat(0.240240986f), r, power);
    power = multiply_add(splat(0.693124193f), r, power);
    return times_power_of_two(multiply_add(splat(1), r, power), shifted);
}

/* Gives the scores of the `count` keys that a run sees. Those of the others may be anything. */
static void load_scores(const struct resolved_blocks *blocks, struct run run, size_t count, slot *to) {
    ork_type type = blocks->views[BLOCKS_SUMS].type;
    host_elements_move(type, run_address(blocks, BLOCKS_SUMS, run), 0, count, to, TO_SLOTS);
    if (type == ORK_F32 || isfinite(host_slots_max_magnitude(to, count))) return;

    /* One may just have been too large for f16. */
    struct run queries = {0, blocks->stored->first_head + run.head, run.row};
    for (size_t key = 0; key < count; key++)
        to[key].real = host_cache_product(blocks, run, run_address(blocks, BLOCKS_QUERIES, queries),
                                          blocks->stored->layout.head, key);
}

static struct run_weight share_any_scores(const struct resolved_blocks *blocks, struct run run, size_t count,
                                          float scale, slot *scores) {
    load_scores(blocks, run, count, scores);
    float cap = blocks->stored->softcap;
    if (cap != 0)
        for (size_t i = 0; i < count; i += SLOTS)
            store(scores + i, vector_tanh(load(scores + i) * (scale / cap)));
    host_slots_scale(scores, scores, count, (cap != 0 ? cap : scale) * LOG2_E);

    uint8_t *shares = run_address(blocks, BLOCKS_SHARES, run);
    float peak = host_slots_max(scores, count);
    if (!isfinite(peak)) {
        memset(shares, 0, round_up(count, EIGHT) * sizeof(uint16_t));
        return (struct run_weight){peak, peak == -INFINITY ? 0 : NAN};
    }
    for (size_t i = count; i % EIGHT; i++) scores[i].real = -INFINITY;
    float headroom = headroom_of(blocks);
    f32x4 totals = splat(0);
    for (size_t i = 0; i < count; i += EIGHT) {
        f32x4 low = exact_share(load(scores + i) - peak, headroom);
        f32x4 high = exact_share(load(scores + i + SLOTS) - peak, headroom);
        store_bits(shares + i * sizeof(uint16_t), (i32x4)narrow_to_f16(low, high));
        totals += low + high;
    }
    return (struct run_weight){peak, sum_of_vector(totals)};
}

/* Moderate scores in f16, which are nearly all. Their extremes are found from their bits, and their peak is
 * rounded up to a whole number, which then costs nothing to subtract. */

/* All ones for the first `count` of eight. */
INLINE i16x8 first_of_eight(size_t count) {
    return (i16x8){0, 1, 2, 3, 4, 5, 6, 7} < (int16_t)count;
}

/* The last of a run's scores, those after its whole eights, with its first in the other places. */
INLINE i16x8 load_last(const uint8_t *scores, size_t count) {
    int16_t first;
    memcpy(&first, scores, sizeof first);
    i16x8 seen = first_of_eight(count % EIGHT);
    size_t start = count % EIGHT ? count - count % EIGHT : 0;
    return ((i16x8)load_bits(scores + start * sizeof first) & seen) | (first & ~seen);
}

struct extremes {
    float lowest, highest;
};

/* False if one is not finite. */
static bool find_extremes(const uint8_t *scores, size_t count, struct extremes *extremes) {
    enum { SIGN = 0x8000, F16_INFINITY_BITS = 0x7c00 };
    i16x8 least = load_last(scores, count);
    i16x8 most = least;
    u16x8 most_unsigned = (u16x8)least;
#pragma GCC unroll 2
    for (size_t i = 0; i < count / EIGHT; i++) {
        i16x8 bits = (i16x8)load_bits(scores + i * sizeof bits);
        least = minimum_i16(least, bits);
        most = maximum_i16(most, bits);
        most_unsigned = maximum_u16(most_unsigned, (u16x8)bits);
    }

    /* As integers, the bits of the values of one sign rise with their magnitudes. */
    int16_t low = least_of_i16(least);
    int16_t high = most_of_i16(most);
    uint16_t highest = (uint16_t)(high >= 0 ? high : low);
    uint16_t lowest = low < 0 ? (uint16_t)(most_of_i16((i16x8)(most_unsigned ^ SIGN)) ^ SIGN) : (uint16_t)low;
    f32x4 wide[2];
    widen_f16((i16x8)(u16x8){lowest, highest}, wide);
    *extremes = (struct extremes){wide[0][0], wide[0][1]};
    return (highest & ~SIGN) < F16_INFINITY_BITS && (lowest & ~SIGN) < F16_INFINITY_BITS;
}

/* Each is 2^(score * scale - exponent), to 8e-5, which is less than half of what rounding it to f16 costs.
 * `shift` is to_whole - exponent. */
INLINE void quick_shares(i16x8 scores, float scale, float shift, f32x4 shares[2]) {
    widen_f16(scores, shares);
    UNROLLED (v, 2) {
        f32x4 shifted = multiply_add(splat(shift), shares[v], splat(scale));
        f32x4 r = multiply_add(shift - shifted, shares[v], splat(scale));
        f32x4 power = multiply_add(splat(0.242611143f), r, splat(0.0551716704f));
        power = multiply_add(splat(0.693260987f), r, power);
        shares[v] = times_power_of_two(multiply_add(splat(0.999928072f), r, power), shifted);
    }
}

/* False, with nothing written, if the scores are not moderate. */
static bool share_moderate_scores(const struct resolved_blocks *blocks, struct run run, size_t count,
                                  float scale, struct run_weight *weight) {
    const float largest = 1024;   /* Scaling such a score loses no more than the polynomial does. */
    const float widest_gap = 110; /* So that the least share is a normal float. */
    const uint8_t *scores = run_address(blocks, BLOCKS_SUMS, run);
    struct extremes extremes;
    scale *= LOG2_E;
    if (!(scale > 0) || !find_extremes(scores, count, &extremes)) return false;
    float peak = ceilf(extremes.highest * scale);
    if (!(fabsf(peak) < largest && peak - extremes.lowest * scale < widest_gap)) return false;

    uint8_t *shares = run_address(blocks, BLOCKS_SHARES, run);
    float shift = to_whole - peak - headroom_of(blocks);
    size_t whole_bytes = (count - count % EIGHT) * sizeof(uint16_t);
    f32x4 totals[2] = {0};
    f32x4 wide[2];
    for (size_t at = 0; at < whole_bytes; at += sizeof(i16x8)) {
        quick_shares((i16x8)load_bits(scores + at), scale, shift, wide);
        store_bits(shares + at, (i32x4)narrow_to_f16(wide[0], wide[1]));
        UNROLLED (v, 2) totals[v] += wide[v];
    }
    if (count % EIGHT) {
        i32x4 seen[2];
        widen_i16(first_of_eight(count % EIGHT), seen);
        quick_shares(load_last(scores, count), scale, shift, wide);
        UNROLLED (v, 2) wide[v] = (f32x4)((i32x4)wide[v] & seen[v]);
        store_bits(shares + whole_bytes, (i32x4)narrow_to_f16(wide[0], wide[1]));
        UNROLLED (v, 2) totals[v] += wide[v];
    }
    *weight = (struct run_weight){peak, sum_of_vector(totals[0] + totals[1])};
    return true;
}

static void share_run(const struct resolved_blocks *blocks, struct run run, size_t count, float scale,
                      slot *scratch) {
    struct run_weight *weight = weight_of_run(blocks, run);
    bool may_be_quick = blocks->views[BLOCKS_SUMS].type == ORK_F16 && blocks->stored->softcap == 0;
    if (!may_be_quick || !share_moderate_scores(blocks, run, count, scale, weight))
        *weight = share_any_scores(blocks, run, count, scale, scratch);

    size_t stored = round_up(count, EIGHT);
    if (stored < blocks->block)
        memset(run_address(blocks, BLOCKS_SHARES, run) + stored * sizeof(uint16_t), 0,
               (blocks->block - stored) * sizeof(uint16_t));
}

struct resolved_shares {
    struct resolved_blocks blocks;
    const struct resolved_view *scales; /* Or NULL. */
};

static void share_item(const void *context, size_t item, slot *scratch) {
    const struct resolved_shares *shares = context;
    const struct resolved_blocks *blocks = &shares->blocks;
    size_t batch = item / blocks->items;
    struct run run = {batch / blocks->stored->heads, batch % blocks->stored->heads,
                      item % blocks->items * ITEM_ROWS};
    for (size_t end = smaller(run.row + ITEM_ROWS, blocks->rows); run.row < end; run.row++) {
        size_t count = keys_of_run(blocks, run);
        if (!count) continue;
        slot scale = {.real = blocks->stored->scale};
        if (shares->scales) host_view_move_flat(shares->scales, run.row / blocks->group, 1, &scale, TO_SLOTS);
        share_run(blocks, run, count, scale.real, scratch);
    }
}

ork_status host_shares_run(const struct resolved_call *call, struct host_pool *pool) {
    struct resolved_shares shares = {.blocks = host_blocks_resolve(call)};
    if (call->header->view_count > BLOCKS_SCALES) shares.scales = &call->views[BLOCKS_SCALES];
    const struct resolved_blocks *blocks = &shares.blocks;
    size_t batches = pieces(keys_of_row(blocks, blocks->rows - 1), blocks->block) * blocks->stored->heads;
    if (batches)
        host_pool_run(pool, share_item, &shares, batches * blocks->items,
                      SCORE_COST * batches * blocks->rows * blocks->block);
    return ORK_OK;
}
