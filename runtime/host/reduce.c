/* ROUTINE_REDUCE. A tile is summed in floats, and the tiles' sums in doubles. */
#include "runtime/host/call.h"

/* A tile takes 16 KB, and its sums are short enough to keep their accuracy in floats. */
enum { TILE_ROWS = 16, TILE_COLUMNS = 256 };

struct resolved_reduce {
    const struct resolved_view *from, *to;
    size_t outer, length, inner;
    double divisor;
};

static struct resolved_reduce resolve(const struct resolved_call *call) {
    const struct host_reduce *stored = call->arguments;
    size_t length = size_of(call, stored->length);
    return (struct resolved_reduce){.from = &call->views[0],
                                    .to = &call->views[1],
                                    .outer = size_of(call, stored->outer),
                                    .length = length,
                                    .inner = size_of(call, stored->inner),
                                    .divisor = stored->mean ? (double)length : 1};
}

ork_status host_reduce_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                             size_t *scratch) {
    (void)limit;
    struct resolved_reduce reduce = resolve(call);
    size_t results = times(reduce.outer, reduce.inner);
    *scratch = TILE_ROWS * TILE_COLUMNS;
    TRY(host_need_elements(call, 0, NEED_FLOAT, times(results, reduce.length)));
    return host_need_elements(call, 1, NEED_FLOAT | NEED_WRITTEN, results);
}

static void write_totals(const struct resolved_reduce *reduce, size_t start, const double *totals,
                         size_t count, slot *scratch) {
    for (size_t i = 0; i < count; i++) scratch[i].real = (float)(totals[i] / reduce->divisor);
    host_view_move_flat(reduce->to, start, count, scratch, FROM_SLOTS);
}

/* With `inner` 1: TILE_ROWS results, each the sum of a row. */
static void sum_along_rows(const void *context, size_t item, slot *scratch) {
    const struct resolved_reduce *reduce = context;
    size_t first = item * TILE_ROWS;
    struct block tile = {scratch, smaller(TILE_ROWS, reduce->outer - first), 0, TILE_COLUMNS};
    double totals[TILE_ROWS] = {0};
    for (size_t done = 0; done < reduce->length; done += TILE_COLUMNS) {
        tile.columns = smaller(TILE_COLUMNS, reduce->length - done);
        host_view_move_grid(reduce->from, (struct grid){first * reduce->length + done, reduce->length, 1},
                            tile, TO_SLOTS);
        for (size_t row = 0; row < tile.rows; row++)
            totals[row] += host_slots_sum(block_row(tile, row), tile.columns, 0);
    }
    write_totals(reduce, first, totals, tile.rows, scratch);
}

/* Otherwise: TILE_COLUMNS results, each the sum of a column. */
static void sum_down_columns(const void *context, size_t item, slot *scratch) {
    const struct resolved_reduce *reduce = context;
    size_t tiles = pieces(reduce->inner, TILE_COLUMNS);
    size_t outer = item / tiles;
    size_t first = item % tiles * TILE_COLUMNS;
    struct block tile = {scratch, 0, smaller(TILE_COLUMNS, reduce->inner - first), TILE_COLUMNS};
    double totals[TILE_COLUMNS] = {0};
    for (size_t done = 0; done < reduce->length; done += TILE_ROWS) {
        tile.rows = smaller(TILE_ROWS, reduce->length - done);
        struct grid grid = {(outer * reduce->length + done) * reduce->inner + first, reduce->inner, 1};
        host_view_move_grid(reduce->from, grid, tile, TO_SLOTS);
        for (size_t i = 0; i < tile.columns; i += SLOTS) {
            f32x4 sum = {0};
            for (size_t row = 0; row < tile.rows; row++) sum += load(block_row(tile, row) + i);
            for (size_t k = 0; k < SLOTS; k++) totals[i + k] += sum[k];
        }
    }
    write_totals(reduce, outer * reduce->inner + first, totals, tile.columns, scratch);
}

ork_status host_reduce_run(const struct resolved_call *call, struct host_pool *pool) {
    struct resolved_reduce reduce = resolve(call);
    size_t cost = MOVE_COST * reduce.from->elements;
    host_begin_writing(call);
    if (reduce.inner == 1)
        host_pool_run(pool, sum_along_rows, &reduce, pieces(reduce.outer, TILE_ROWS), cost);
    else
        host_pool_run(pool, sum_down_columns, &reduce, reduce.outer * pieces(reduce.inner, TILE_COLUMNS),
                      cost);
    return ORK_OK;
}
