#include "runtime/host/blocks.h"

#include "base/half.h"

/* As for ROUTINE_ATTENTION, since either routine may have to redo a product. */
#define MAX_PRODUCTS ((size_t)1 << 44)

static size_t rows_of_head(const struct resolved_call *call) {
    const struct host_blocks *stored = call->arguments;
    return times(size_of(call, stored->queries), stored->group);
}

ork_status host_need_runs(const struct resolved_call *call, unsigned index, unsigned need, size_t batches,
                          size_t columns) {
    size_t rows = rows_of_head(call);
    TRY(host_need_matrix(call, index, need, times(batches, rows), columns));
    const struct resolved_view *view = &call->views[index];
    REQUIRE(view->panel_rows == 1 && !view->strip_atoms && view->batch_rows == rows,
            "view %u must lie in rows, with %zu in each batch", index, rows);
    return ORK_OK;
}

ork_status host_blocks_check(const struct resolved_call *call, enum cache_role role, unsigned writes) {
    const struct host_blocks *stored = call->arguments;
    REQUIRE(stored->layout.role == role, "its cache has the wrong role");
    REQUIRE(stored->group && stored->heads && (size_t)stored->first_head + stored->heads <= stored->all_heads,
            "it cannot have %u of %u key heads from %u on", stored->heads, stored->all_heads,
            stored->first_head);
    TRY(host_need_cache(call, BLOCKS_CACHE, stored->layout, stored->keys,
                        times(stored->all_heads, stored->layout.head), 0));
    TRY(host_need_view(call, BLOCKS_POSITION, NEED_I32));
    TRY(host_need_runs(call, BLOCKS_SHARES, 1u << ORK_F16 | writes, batch_count(stored),
                       cache_block_rows(stored->layout)));
    const struct resolved_view *shares = &call->views[BLOCKS_SHARES];
    REQUIRE(times(shares->elements, stored->layout.head) <= MAX_PRODUCTS,
            "it has too much work for one step");
    return host_need_matrix(call, BLOCKS_WEIGHTS, NEED_F32 | NEED_DENSE | writes, shares->height,
                            sizeof(struct run_weight) / sizeof(float));
}

struct resolved_blocks host_blocks_resolve(const struct resolved_call *call) {
    const struct host_blocks *stored = call->arguments;
    size_t rows = rows_of_head(call);
    return (struct resolved_blocks){.stored = stored,
                                    .views = call->views,
                                    .group = stored->group,
                                    .rows = rows,
                                    .items = pieces(rows, ITEM_ROWS),
                                    .block = cache_block_rows(stored->layout),
                                    .position = host_view_integer(&call->views[BLOCKS_POSITION], 0)};
}

static float half_at(const uint8_t *halves, size_t index) {
    uint16_t half;
    memcpy(&half, halves + index * sizeof half, sizeof half);
    return f16_to_float(half);
}

float host_cache_product(const struct resolved_blocks *blocks, struct run run, const uint8_t *factors,
                         size_t count, size_t filter) {
    const struct host_blocks *stored = blocks->stored;
    size_t start = cache_matrix_start(stored->layout, stored->all_heads, run.block * blocks->block,
                                      stored->first_head + run.head);
    size_t channels = stored->layout.role == CACHE_OF_KEYS ? stored->layout.head : blocks->block;
    const uint8_t *cache = blocks->views[BLOCKS_CACHE].base;
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += half_at(factors, i) * half_at(cache, start + cache_weight_index(filter, i, channels));
    return sum;
}
