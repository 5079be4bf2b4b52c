/* ROUTINE_SHARES. A run is short enough to stay in the first-level cache through its three passes, and runs
 * are taken in the order in which they lie. Scores are scaled to powers of 2, which are cheaper than those of
 * e. */
#include "runtime/host/blocks.h"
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

/* 2^x for x <= 0, to 3e-6, which is a hundredth of what rounding a share to f16 costs. It stops at 2^-125. */
INLINE f32x4 share_of(f32x4 x) {
    const float to_whole = 0x1.8p23f;
    x = at_least(x, -125.0f);
    f32x4 shifted = x + to_whole;
    f32x4 r = x - (shifted - to_whole);
    f32x4 power = multiply_add(splat(0.0559064285f), r, splat(0.00958285343f));
    power = multiply_add(splat(0.240240986f), r, power);
    power = multiply_add(splat(0.693124193f), r, power);
    power = multiply_add(splat(1), r, power);
    return (f32x4)((u32x4)power + ((u32x4)shifted << 23));
}

struct extremes {
    float lowest, peak; /* Both are NaN if any score is. */
};

/* Scales `count` scores, which are whole eights, into `to`. */
INLINE struct extremes scale_scores(slot *to, const uint8_t *scores, size_t count, float scale, bool half) {
    f32x4 lowest = splat(INFINITY);
    f32x4 peak = splat(-INFINITY);
    for (size_t i = 0; i < count; i += EIGHT) {
        f32x4 wide[2];
        load_eight(scores, i, half, wide);
        wide[0] *= scale;
        wide[1] *= scale;
        store(to + i, wide[0]);
        store(to + i + SLOTS, wide[1]);
        if (half) lowest = minimum(lowest, minimum(wide[0], wide[1]));
        peak = maximum(peak, maximum(wide[0], wide[1]));
    }
    lowest = minimum(lowest, (f32x4){lowest[2], lowest[3], lowest[0], lowest[1]});
    peak = maximum(peak, (f32x4){peak[2], peak[3], peak[0], peak[1]});
    return (struct extremes){minimum(lowest, splat(lowest[1]))[0], maximum(peak, splat(peak[1]))[0]};
}

/* The same for scores that are slots already, and of any count. Returns their peak. */
static float scale_slots(slot *slots, size_t count, float scale) {
    for (size_t i = count; i % EIGHT; i++) slots[i] = slots[0];
    return scale_scores(slots, (const uint8_t *)slots, round_up(count, EIGHT), scale, false).peak;
}

/* Gives the scaled scores of the `count` keys that a run sees, and returns their peak. */
static float load_scores(const struct resolved_blocks *blocks, struct run run, size_t count, float scale,
                         slot *to) {
    uint8_t *scores = run_address(blocks, BLOCKS_SUMS, run);
    ork_type type = blocks->views[BLOCKS_SUMS].type;
    if (count % EIGHT) {
        /* The scores of the other keys may be anything. */
        host_elements_move(type, scores, 0, count, to, TO_SLOTS);
        if (type == ORK_F32 || isfinite(host_slots_max_magnitude(to, count)))
            return scale_slots(to, count, scale);
    } else if (type == ORK_F32) {
        return scale_scores(to, scores, count, scale, false).peak;
    } else {
        struct extremes extremes = scale_scores(to, scores, count, scale, true);
        if (isfinite(extremes.lowest) && isfinite(extremes.peak)) return extremes.peak;
    }

    /* One may just have been too large for f16. */
    const uint8_t *query =
        run_address(blocks, BLOCKS_QUERIES, (struct run){0, blocks->stored->first_head + run.head, run.row});
    for (size_t key = 0; key < count; key++)
        to[key].real = host_cache_product(blocks, run, query, blocks->stored->layout.head, key);
    return scale_slots(to, count, scale);
}

/* The same after the softcap, and in powers of 2. */
static float load_exponents(const struct resolved_blocks *blocks, struct run run, size_t count, float scale,
                            slot *to) {
    float cap = blocks->stored->softcap;
    if (cap == 0) return load_scores(blocks, run, count, scale * LOG2_E, to);
    load_scores(blocks, run, count, scale / cap, to);
    for (size_t i = 0; i < count; i += SLOTS) store(to + i, vector_tanh(load(to + i)));
    return scale_slots(to, count, cap * LOG2_E);
}

/* Of `count` exponents, which are whole eights. Returns the sum of their powers. */
static float store_shares(uint8_t *shares, slot *exponents, size_t count, float peak) {
    f32x4 totals = splat(0);
    for (slot *at = exponents; at < exponents + count; at += EIGHT) {
        f32x4 low = share_of(load(at) - peak);
        f32x4 high = share_of(load(at + SLOTS) - peak);
        store(at, low);
        store(at + SLOTS, high);
        totals += low + high;
    }
    float total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    float factor = 1 / total;
    for (size_t i = 0; i < count; i += EIGHT) {
        i16x8 halves = narrow_to_f16(load(exponents + i) * factor, load(exponents + i + SLOTS) * factor);
        store_bits(shares + i * sizeof(uint16_t), (i32x4)halves);
    }
    return total;
}

static void share_run(const struct resolved_blocks *blocks, struct run run, size_t count, float scale,
                      slot *scratch) {
    uint8_t *shares = run_address(blocks, BLOCKS_SHARES, run);
    struct run_weight weight = {.peak = load_exponents(blocks, run, count, scale, scratch)};
    size_t stored = 0;
    if (isfinite(weight.peak)) {
        stored = round_up(count, EIGHT);
        for (size_t i = count; i < stored; i++) scratch[i].real = -INFINITY;
        weight.total = store_shares(shares, scratch, stored, weight.peak);
    } else if (weight.peak != -INFINITY) {
        weight.total = NAN;
    }
    if (stored < blocks->block)
        memset(shares + stored * sizeof(uint16_t), 0, (blocks->block - stored) * sizeof(uint16_t));
    *weight_of_run(blocks, run) = weight;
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
