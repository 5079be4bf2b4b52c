/* What ROUTINE_SHARES and ROUTINE_MERGE have in common. A "row" is one head of one query, and a "run" is a
 * row's part of one block of keys. */
#ifndef ORK_RUNTIME_HOST_BLOCKS_H
#define ORK_RUNTIME_HOST_BLOCKS_H

#include "runtime/host/call.h"

/* So many rows of one key head make an item of work. Their runs of one block adjoin in memory. */
enum { ITEM_ROWS = 32 };

/* A run's shares were divided by 2^peak, and by a constant. `total` is their sum. */
struct run_weight {
    float peak, total;
};

struct resolved_blocks {
    const struct host_blocks *stored;
    const struct resolved_view *views;
    size_t group;       /* The rows of one query and one key head. */
    size_t rows, items; /* Of one key head. */
    size_t block;       /* The keys in one. */
    int64_t position;
};

/* Checks the arguments and the views that both routines have. `writes` is NEED_WRITTEN for the one that makes
 * the shares, and otherwise 0. */
ork_status host_blocks_check(const struct resolved_call *call, enum cache_role role, unsigned writes);
/* The view has so many batches of one key head's rows, and lies in rows. */
ork_status host_need_runs(const struct resolved_call *call, unsigned index, unsigned need, size_t batches,
                          size_t columns);
struct resolved_blocks host_blocks_resolve(const struct resolved_call *call);

/* One for each head of each block. */
INLINE size_t batch_count(const struct host_blocks *stored) {
    return times(pieces(stored->keys, cache_block_rows(stored->layout)), stored->heads);
}

/* How many keys of the whole cache a row sees. */
INLINE size_t keys_of_row(const struct resolved_blocks *blocks, size_t row) {
    return keys_seen(blocks->position + (int64_t)(row / blocks->group), true, 0, blocks->stored->keys).end;
}

/* `head` counts from the routine's first. */
struct run {
    size_t block, head, row;
};

/* How many of its keys the run's row sees. */
INLINE size_t keys_of_run(const struct resolved_blocks *blocks, struct run run) {
    return clamp_count((int64_t)keys_of_row(blocks, run.row) - (int64_t)(run.block * blocks->block),
                       blocks->block);
}

INLINE uint8_t *run_address(const struct resolved_blocks *blocks, int view_index, struct run run) {
    const struct resolved_view *view = &blocks->views[view_index];
    size_t batch = run.block * blocks->stored->heads + run.head;
    return view->base + (batch * view->padded_rows + run.row) * view->row_atoms * ATOM_BYTES;
}

INLINE struct run_weight *weight_of_run(const struct resolved_blocks *blocks, struct run run) {
    size_t batch = run.block * blocks->stored->heads + run.head;
    return (struct run_weight *)blocks->views[BLOCKS_WEIGHTS].base + batch * blocks->rows + run.row;
}

/* Eight elements of a row of f16 or f32. */
INLINE void load_eight(const uint8_t *row, size_t column, bool half, f32x4 wide[2]) {
    if (half) {
        widen_f16((i16x8)load_bits(row + column * sizeof(uint16_t)), wide);
        return;
    }
    wide[0] = load((const slot *)row + column);
    wide[1] = load((const slot *)row + column + SLOTS);
}

/* The slow way to a product's result, for the rare one that the NPU could not give. `factors` has `count` of
 * f16, for the keys of a run or the channels of a key. */
float host_cache_product(const struct resolved_blocks *blocks, struct run run, const uint8_t *factors,
                         size_t count, size_t filter);

#endif
