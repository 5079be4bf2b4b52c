/* A row program that only copies, as those before and after a lone product do, moves atoms as they are. */
#include "runtime/host/rows_pass.h"

/* Of a tile. Its rows fill whole panels, and each is long enough for memcpy to be at its best. */
enum { COPY_ROWS = 16, COPY_ATOMS = 512, BYTES_FOR_A_COST = 4 };

struct view_copy {
    const struct resolved_view *from, *to;
    size_t tile_columns, column_tiles;
};

static void copy_band(struct view_band to, struct view_band from, size_t rows, size_t atoms) {
    if (to.atom_bytes == ATOM_BYTES && from.atom_bytes == ATOM_BYTES) {
        for (size_t row = 0; row < rows; row++)
            memcpy(to.memory + row * to.row_bytes, from.memory + row * from.row_bytes, atoms * ATOM_BYTES);
        return;
    }
    /* Down the rows, which share a panel's cache lines. */
    for (size_t atom = 0; atom < atoms; atom++)
        for (size_t row = 0; row < rows; row++)
            store_bits(to.memory + atom * to.atom_bytes + row * to.row_bytes,
                       load_bits(from.memory + atom * from.atom_bytes + row * from.row_bytes));
}

static void copy_tile(const void *context, size_t item, slot *scratch) {
    (void)scratch;
    const struct view_copy *copy = context;
    size_t first_row = item / copy->column_tiles * COPY_ROWS;
    size_t first_column = item % copy->column_tiles * copy->tile_columns;
    size_t end_row = smaller(first_row + COPY_ROWS, copy->to->height);
    size_t end_column = smaller(first_column + copy->tile_columns, copy->to->columns);
    size_t rows = 0;
    size_t columns = 0;
    for (size_t row = first_row; row < end_row; row += rows)
        for (size_t column = first_column; column < end_column; column += columns) {
            struct view_band from = host_view_band(copy->from, row, column);
            struct view_band to = host_view_band(copy->to, row, column);
            rows = smaller(smaller(from.rows, to.rows), end_row - row);
            columns = smaller(smaller(from.columns, to.columns), end_column - column);
            copy_band(to, from, rows, columns >> atom_shift(copy->to->type));
        }
}

bool host_rows_copy(const struct resolved_call *call, struct host_pool *pool) {
    const struct host_rows *rows = call->arguments;
    const struct row_instruction *code = instructions_of(rows);
    if (!row_program_may_copy(code, rows->instruction_count)) return false;
    const struct resolved_view *from = &call->views[code[0].view[0]];
    const struct resolved_view *to = &call->views[code[1].view[0]];
    if (from->type != code[0].type || to->type != from->type || from->planes != 1 ||
        from->height != to->height || from->columns != to->columns ||
        to->columns % ((size_t)1 << atom_shift(to->type)))
        return false;
    struct view_copy copy = {from, to, .tile_columns = (size_t)COPY_ATOMS << atom_shift(to->type)};
    copy.column_tiles = pieces(to->columns, copy.tile_columns);
    host_begin_writing(call);
    host_pool_run(pool, copy_tile, &copy, pieces(to->height, COPY_ROWS) * copy.column_tiles,
                  bytes_of(to->type, to->elements) / BYTES_FOR_A_COST);
    return true;
}
