/* ROUTINE_SHARES. A run is short enough to stay in the first-level cache through its passes, and runs
 * are taken in the order in which they lie. Scores are scaled to powers of 2, which are cheaper than those of
 * e. */
#include "npu/npu.h"
#include "runtime/host/blocks.h"
#include "runtime/host/halves.h"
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
    const float to_whole = 0x1.8p23f; /* Adding it leaves the nearest whole number in the low bits. */
    x = at_least(x, -100.0f);
    f32x4 shifted = x + (to_whole - headroom);
    f32x4 r = x - (shifted - (to_whole - headroom));
    f32x4 power = multiply_add(splat(0.0559064285f), r, splat(0.00958285343f));
    power = multiply_add(splat(0.240240986f), r, power);
    power = multiply_add(splat(0.693124193f), r, power);
    return (f32x4)((u32x4)multiply_add(splat(1), r, power) + ((u32x4)shifted << 23));
}

/* Gives the scores of the `count` keys that a run sees, where they lie or in `to`. Those of the others may be
 * anything. */
static const slot *load_scores(const struct resolved_blocks *blocks, struct run run, size_t count, slot *to) {
    const uint8_t *scores = run_address(blocks, BLOCKS_SUMS, run);
    if (blocks->views[BLOCKS_SUMS].type == ORK_F32) return (const slot *)scores;
    for (size_t i = 0; i < count; i += EIGHT) {
        f32x4 wide[2];
        load_eight(scores, i, true, wide);
        store_two(to + i, wide[0], wide[1]);
    }
    if (isfinite(host_slots_max_magnitude(to, count))) return to;

    /* One may just have been too large for f16. */
    struct run queries = {0, blocks->stored->first_head + run.head, run.row};
    for (size_t key = 0; key < count; key++)
        to[key].real = host_cache_product(blocks, run, run_address(blocks, BLOCKS_QUERIES, queries),
                                          blocks->stored->layout.head, key);
    return to;
}

static struct run_weight share_any_scores(const struct resolved_blocks *blocks, struct run run, size_t count,
                                          float scale, slot *scores) {
    const slot *from = load_scores(blocks, run, count, scores);
    float cap = blocks->stored->softcap;
    if (cap != 0) {
        for (size_t i = 0; i < count; i += SLOTS)
            store(scores + i, vector_tanh(load(from + i) * (scale / cap)));
        from = scores;
    }
    host_slots_scale(scores, from, count, (cap != 0 ? cap : scale) * LOG2_E);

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

/* Moderate scores in f16, which are nearly all. They stay in f16, where a vector holds twice as many. That at
 * most doubles the error that rounding the shares would give anyway. */

/* Four vectors are taken at once. A block has whole steps. */
enum { STEP_VECTORS = 4, STEP_KEYS = STEP_VECTORS * EIGHT, STEP_BYTES = STEP_VECTORS * sizeof(i16x8) };
/* The polynomial gives 2^r over 2 to this power, so that a power of two in f16 can reach the least share. */
enum { POLYNOMIAL_SHIFT = 10, F16_BIAS = 15, F16_FRACTION_BITS = 10 };

/* What a routine's runs have in common while their scale is the same. */
struct half_constants {
    float scale;                 /* To powers of 2. 0 if the scores cannot be taken in f16. */
    i16x8 scale_high, scale_low; /* Their sum is the scale, so that its rounding tilts no run. */
    i16x8 farthest;              /* Below the peak. From there on, a share is 0. */
    i16x8 to_exponent; /* Added to a power, it leaves the bits of its share's exponent in the low ones. */
    i16x8 terms[4];
};

static struct half_constants half_constants_for(const struct resolved_blocks *blocks, float scale) {
    /* Below that, a score that overflowed could still have a share. */
    const float least_scale = 0x1p-9f, most_scale = 16;
    static const float terms[] = {1, 0.693359375f, 0.24206543f, 0.0544433594f};
    scale *= LOG2_E;
    if (!(blocks->views[BLOCKS_SUMS].type == ORK_F16 && blocks->stored->softcap == 0 &&
          scale >= least_scale && scale <= most_scale && has_half_arithmetic()))
        return (struct half_constants){0};

    float peak_exponent = F16_BIAS + POLYNOMIAL_SHIFT - headroom_of(blocks);
    struct half_constants constants = {.scale = scale,
                                       .scale_high = splat_half(scale),
                                       .farthest = splat_half(-peak_exponent / scale),
                                       .to_exponent = splat_half((1 << F16_FRACTION_BITS) + peak_exponent)};
    constants.scale_low = splat_half(scale - first_half(constants.scale_high));
    for (size_t i = 0; i < 4; i++) constants.terms[i] = splat_half(terms[i] / (1 << POLYNOMIAL_SHIFT));
    return constants;
}

INLINE USES_HALVES i16x8 half_shares(const struct half_constants *constants, i16x8 scores, i16x8 peak) {
    i16x8 below = maximum_of_halves(subtract_halves(scores, peak), constants->farthest);
    i16x8 shifted = multiply_add_halves(constants->to_exponent, below, constants->scale_high);
    i16x8 r =
        multiply_add_halves(subtract_halves(constants->to_exponent, shifted), below, constants->scale_high);
    r = multiply_add_halves(r, below, constants->scale_low);
    i16x8 power = multiply_add_halves(constants->terms[2], r, constants->terms[3]);
    power = multiply_add_halves(constants->terms[1], r, power);
    power = multiply_add_halves(constants->terms[0], r, power);
    return multiply_halves(power, (i16x8)((u16x8)shifted << F16_FRACTION_BITS));
}

/* A run's scores, a step at a time. The last is a copy if its row does not see all of it. */
struct score_steps {
    const uint8_t *scores, *last;
    size_t count;
};

INLINE void load_step(struct score_steps steps, size_t step, i16x8 vectors[STEP_VECTORS]) {
    const uint8_t *from = step + 1 < steps.count ? steps.scores + step * STEP_BYTES : steps.last;
    UNROLLED (v, STEP_VECTORS) vectors[v] = (i16x8)load_bits(from + v * sizeof(i16x8));
}

INLINE USES_HALVES float peak_of_steps(struct score_steps steps) {
    i16x8 peaks[STEP_VECTORS], scores[STEP_VECTORS];
    load_step(steps, 0, peaks);
    for (size_t step = 1; step < steps.count; step++) {
        load_step(steps, step, scores);
        UNROLLED (v, STEP_VECTORS) peaks[v] = maximum_of_halves(peaks[v], scores[v]);
    }
    f32x4 wide[2];
    widen_f16(maximum_of_halves(maximum_of_halves(peaks[0], peaks[1]), maximum_of_halves(peaks[2], peaks[3])),
              wide);
    f32x4 peak = maximum(wide[0], wide[1]);
    peak = maximum(peak, swap_halves(peak));
    return maximum(peak, swap_neighbours(peak))[0];
}

/* Returns how many shares it has stored, which is 0 if the scores are not moderate. */
static USES_HALVES size_t share_moderate_scores(const struct resolved_blocks *blocks, struct run run,
                                                size_t count, const struct half_constants *constants) {
    enum { LARGEST_PEAK = 1 << 14, F16_MINUS_INFINITY = 0xfc00 };
    struct score_steps steps = {.scores = run_address(blocks, BLOCKS_SUMS, run),
                                .count = pieces(count, STEP_KEYS)};
    steps.last = steps.scores + (steps.count - 1) * STEP_BYTES;
    u16x8 seen[STEP_VECTORS];
    if (count % STEP_KEYS) {
        UNROLLED (v, STEP_VECTORS) {
            u16x8 keys = (u16x8){0, 1, 2, 3, 4, 5, 6, 7} + (uint16_t)(v * EIGHT);
            u16x8 is_seen = (u16x8)(keys < (uint16_t)(count % STEP_KEYS));
            seen[v] = ((u16x8)load_bits(steps.last + v * sizeof(u16x8)) & is_seen) |
                      (F16_MINUS_INFINITY & ~is_seen);
        }
        steps.last = (const uint8_t *)seen;
    }
    float peak = peak_of_steps(steps);
    if (!(fabsf(peak) < LARGEST_PEAK)) return 0;

    uint8_t *shares = run_address(blocks, BLOCKS_SHARES, run);
    i16x8 half_peak = splat_half(peak);
    f32x4 totals = splat(0);
    for (size_t step = 0; step < steps.count; step++) {
        i16x8 vectors[STEP_VECTORS];
        load_step(steps, step, vectors);
        UNROLLED (v, STEP_VECTORS) {
            vectors[v] = half_shares(constants, vectors[v], half_peak);
            store_bits(shares + step * STEP_BYTES + v * sizeof(i16x8), (i32x4)vectors[v]);
        }
        f32x4 wide[2];
        widen_f16(add_halves(add_halves(vectors[0], vectors[1]), add_halves(vectors[2], vectors[3])), wide);
        totals += wide[0] + wide[1];
    }
    *weight_of_run(blocks, run) = (struct run_weight){peak * constants->scale, sum_of_vector(totals)};
    return steps.count * STEP_KEYS;
}

INLINE void share_run(const struct resolved_blocks *blocks, struct run run, size_t count, float scale,
                      const struct half_constants *constants, slot *scratch) {
    size_t stored = constants->scale != 0 ? share_moderate_scores(blocks, run, count, constants) : 0;
    if (!stored) {
        *weight_of_run(blocks, run) = share_any_scores(blocks, run, count, scale, scratch);
        stored = round_up(count, EIGHT);
    }
    if (stored < blocks->block)
        memset(run_address(blocks, BLOCKS_SHARES, run) + stored * sizeof(uint16_t), 0,
               (blocks->block - stored) * sizeof(uint16_t));
}

struct resolved_shares {
    struct resolved_blocks blocks;
    const struct resolved_view *scales; /* Or NULL. */
};

/* The NPU multiplies whole tiles. What an earlier buffer left in their unused runs need not be finite. */
static void zero_runs(const struct resolved_blocks *blocks, struct run first, size_t count) {
    size_t run_bytes = blocks->views[BLOCKS_SHARES].row_atoms * ATOM_BYTES;
    memset(run_address(blocks, BLOCKS_SHARES, first), 0, count * run_bytes);
}

static void share_item(const void *context, size_t item, slot *scratch) {
    const struct resolved_shares *shares = context;
    const struct resolved_blocks *blocks = &shares->blocks;
    size_t batch = item / blocks->items;
    struct run run = {batch / blocks->stored->heads, batch % blocks->stored->heads,
                      item % blocks->items * ITEM_ROWS};
    float scale = blocks->stored->scale;
    struct half_constants constants = half_constants_for(blocks, scale);
    for (size_t end = smaller(run.row + ITEM_ROWS, blocks->rows); run.row < end; run.row++) {
        size_t count = keys_of_run(blocks, run);
        if (!count) {
            zero_runs(blocks, run, 1);
            continue;
        }
        slot own = {.real = scale};
        if (shares->scales) host_view_move_flat(shares->scales, run.row / blocks->group, 1, &own, TO_SLOTS);
        if (own.real != scale) {
            scale = own.real;
            constants = half_constants_for(blocks, scale);
        }
        share_run(blocks, run, count, scale, &constants, scratch);
    }
    if (run.row == blocks->rows) zero_runs(blocks, run, blocks->views[BLOCKS_SHARES].padded_rows - run.row);
}

/* Those that the NPU may read. It goes by the bucket's rows, and each of its lanes runs at least one task. */
static size_t batches_in_reach(const struct resolved_blocks *blocks) {
    size_t keys = keys_of_row(blocks, blocks->views[BLOCKS_SHARES].padded_rows - 1);
    size_t batches = pieces(keys, blocks->block) * blocks->stored->heads;
    return larger(batches, smaller(NPU_MAX_CORES, batch_count(blocks->stored)));
}

ork_status host_shares_run(const struct resolved_call *call, struct host_pool *pool) {
    struct resolved_shares shares = {.blocks = host_blocks_resolve(call)};
    if (call->header->view_count > BLOCKS_SCALES) shares.scales = &call->views[BLOCKS_SCALES];
    const struct resolved_blocks *blocks = &shares.blocks;
    size_t batches = batches_in_reach(blocks);
    if (batches)
        host_pool_run(pool, share_item, &shares, batches * blocks->items,
                      SCORE_COST * batches * blocks->rows * blocks->block);
    return ORK_OK;
}
