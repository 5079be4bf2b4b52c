/* ROUTINE_MERGE. An item's rows go through the blocks together, so that it reads long stretches of memory. */
#include "runtime/host/blocks.h"

ork_status host_merge_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                            size_t *scratch) {
    (void)limit;
    const struct host_blocks *stored = call->arguments;
    size_t head = stored->layout.head;
    TRY(host_blocks_check(call, CACHE_OF_VALUES, 0));
    TRY(host_need_runs(call, BLOCKS_SUMS, 1u << ORK_F16 | NEED_F32, batch_count(stored), head));
    *scratch = (ITEM_ROWS + 1) * head;
    return host_need_matrix(call, BLOCKS_RESULT, NEED_FLOAT | NEED_WRITTEN, size_of(call, stored->queries),
                            times(times(stored->all_heads, stored->group), head));
}

INLINE void add_weighted(slot *sums, const uint8_t *parts, size_t count, float weight, bool half) {
    for (size_t i = 0; i < count; i += 2 * SLOTS) {
        f32x4 wide[2];
        load_eight(parts, i, half, wide);
        store(sums + i, multiply_add(load(sums + i), wide[0], splat(weight)));
        store(sums + i + SLOTS, multiply_add(load(sums + i + SLOTS), wide[1], splat(weight)));
    }
}

/* One row, part of the way through its blocks. */
struct merged_row {
    size_t blocks;
    float peak, total;
};

static struct merged_row begin_row(const struct resolved_blocks *blocks, struct run run) {
    struct merged_row row = {.blocks = pieces(keys_of_row(blocks, run.row), blocks->block),
                             .peak = -INFINITY};
    for (run.block = 0; run.block < row.blocks; run.block++) {
        float peak = weight_of_run(blocks, run)->peak;
        if (peak > row.peak) row.peak = peak;
    }
    return row;
}

static float relative_weight(const struct resolved_blocks *blocks, struct run run, float row_peak) {
    const struct run_weight *weight = weight_of_run(blocks, run);
    return weight->total == 0 ? 0 : exp2f(weight->peak - row_peak);
}

/* The NPU multiplies all of a block's values, and one that the row does not see may be NaN or infinite. A sum
 * may also have been too large for f16. So where one is not finite, this takes it again over just the keys
 * that it sees. */
static void sum_row_again(const struct resolved_blocks *blocks, struct run run, const struct merged_row *row,
                          slot *sums, slot *parts) {
    size_t head = blocks->stored->layout.head;
    host_slots_fill(sums, head, (slot){.real = 0});
    for (run.block = 0; run.block < row->blocks; run.block++) {
        host_elements_move(blocks->views[BLOCKS_SUMS].type, run_address(blocks, BLOCKS_SUMS, run), 0, head,
                           parts, TO_SLOTS);
        const uint8_t *shares = run_address(blocks, BLOCKS_SHARES, run);
        for (size_t i = 0; i < head; i++)
            if (!isfinite(parts[i].real))
                parts[i].real = host_cache_product(blocks, run, shares, keys_of_run(blocks, run), i);
        add_weighted(sums, (const uint8_t *)parts, head, relative_weight(blocks, run, row->peak), false);
    }
}

static void finish_row(const struct resolved_blocks *blocks, struct run run, const struct merged_row *row,
                       slot *sums, slot *spare) {
    size_t head = blocks->stored->layout.head;
    if (row->total == 0) {
        host_slots_fill(sums, head, (slot){.real = 0});
    } else {
        if (!isnan(row->total) && !isfinite(host_slots_max_magnitude(sums, head)))
            sum_row_again(blocks, run, row, sums, spare);
        host_slots_scale(sums, sums, head, 1 / row->total);
    }
    size_t query_head = (blocks->stored->first_head + run.head) * blocks->group + run.row % blocks->group;
    host_view_move(&blocks->views[BLOCKS_RESULT], run.row / blocks->group, query_head * head,
                   one_row(sums, head), FROM_SLOTS);
}

static void merge_item(const void *context, size_t item, slot *scratch) {
    const struct resolved_blocks *blocks = context;
    size_t head = blocks->stored->layout.head;
    size_t key_head = item / blocks->items;
    size_t first = item % blocks->items * ITEM_ROWS;
    size_t count = smaller(ITEM_ROWS, blocks->rows - first);
    bool half = blocks->views[BLOCKS_SUMS].type == ORK_F16;

    struct merged_row rows[ITEM_ROWS];
    for (size_t i = 0; i < count; i++) rows[i] = begin_row(blocks, (struct run){0, key_head, first + i});
    memset(scratch, 0, count * head * sizeof *scratch);
    size_t most_blocks = pieces(keys_of_row(blocks, first + count - 1), blocks->block);
    for (size_t block = 0; block < most_blocks; block++) {
        for (size_t i = 0; i < count; i++) {
            if (block >= rows[i].blocks) continue;
            struct run run = {block, key_head, first + i};
            float weight = relative_weight(blocks, run, rows[i].peak);
            rows[i].total += weight * weight_of_run(blocks, run)->total;
            const uint8_t *parts = run_address(blocks, BLOCKS_SUMS, run);
            if (half)
                add_weighted(scratch + i * head, parts, head, weight, true);
            else
                add_weighted(scratch + i * head, parts, head, weight, false);
        }
    }
    for (size_t i = 0; i < count; i++)
        finish_row(blocks, (struct run){0, key_head, first + i}, &rows[i], scratch + i * head,
                   scratch + ITEM_ROWS * head);
}

ork_status host_merge_run(const struct resolved_call *call, struct host_pool *pool) {
    struct resolved_blocks blocks = host_blocks_resolve(call);
    size_t heads = blocks.stored->heads;
    size_t passes = pieces(keys_of_row(&blocks, blocks.rows - 1), blocks.block) + MOVE_COST;
    host_begin_writing(call);
    host_pool_run(pool, merge_item, &blocks, heads * blocks.items,
                  passes * heads * blocks.rows * blocks.stored->layout.head);
    return ORK_OK;
}
