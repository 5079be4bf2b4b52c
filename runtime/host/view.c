#include "runtime/host/view.h"

/* A square of slots takes 4 KB of stack, and its side is a cache line of 16-bit elements. */
enum { TRANSPOSE_SIDE = 32 };

/* The block's columns lie within one atom of each row. */
static void move_edge(ork_type type, struct view_band band, size_t column, struct block block,
                      enum direction direction) {
    size_t atom = column >> atom_shift(type), first = column - (atom << atom_shift(type));
    for (size_t row = 0; row < block.rows; row++)
        host_elements_move(type, band.memory + row * band.row_bytes + atom * band.atom_bytes, first,
                           block.columns, block_row(block, row), direction);
}

static void move_band(ork_type type, struct view_band band, size_t column, struct block block,
                      enum direction direction) {
    size_t shift = atom_shift(type), atom_slots = (size_t)1 << shift;
    size_t head = smaller(-column & (atom_slots - 1), block.columns);
    size_t atoms = (block.columns - head) >> shift;
    size_t done = head + (atoms << shift);
    if (head)
        move_edge(type, band, column, (struct block){block.slots, block.rows, head, block.stride}, direction);
    if (atoms) {
        uint8_t *first = band.memory + ((column + head) >> shift) * band.atom_bytes;
        struct atom_runs runs = {first, block.rows, atoms, band.row_bytes, block.stride, atom_slots};
        if (band.atom_bytes != ATOM_BYTES)
            runs = (struct atom_runs){first, atoms, block.rows, band.atom_bytes, atom_slots, block.stride};
        host_atoms_move(type, &runs, block.slots + head, direction);
    }
    if (done < block.columns) {
        struct block tail = {block.slots + done, block.rows, block.columns - done, block.stride};
        move_edge(type, band, column + done, tail, direction);
    }
}

static void move_dense(const struct resolved_view *view, size_t start, size_t row_step, struct block block,
                       enum direction direction) {
    if (view->type != ORK_I4_PACKED) {
        struct view_band band = {view->base + bytes_of(view->type, start), bytes_of(view->type, row_step),
                                 .atom_bytes = ATOM_BYTES};
        move_band(view->type, band, 0, block, direction);
        return;
    }
    for (size_t row = 0; row < block.rows; row++) {
        size_t index = start + row * row_step;
        struct view_band band = {view->base + index / 2, .atom_bytes = ATOM_BYTES};
        move_band(view->type, band, index % 2, one_row(block_row(block, row), block.columns), direction);
    }
}

/* Turns the band that a plain panel would have into one run of one half of a paired panel's rows. */
static void narrow_to_run(const struct resolved_view *view, size_t row, size_t atom, struct view_band *band) {
    enum { ATOM_SLOTS = ATOM_BYTES / sizeof(int32_t), RUN_ATOMS = PAIRED_RUN / ATOM_SLOTS };
    size_t half_rows = view->panel_rows / 2;
    size_t run = atom / RUN_ATOMS % 2, half = row / half_rows, in_half = row % half_rows;
    band->memory -= run * RUN_ATOMS * band->atom_bytes + row * ATOM_BYTES;
    band->memory += half * RUN_ATOMS * band->atom_bytes + (2 * in_half + run) * ATOM_BYTES;
    band->row_bytes = 2 * (size_t)ATOM_BYTES;
    band->rows = smaller(band->rows, half_rows - in_half);
    band->columns = smaller(band->columns, (RUN_ATOMS - atom % RUN_ATOMS) * ATOM_SLOTS);
}

struct view_band host_view_band(const struct resolved_view *view, size_t row, size_t column) {
    if (!view->panel_rows)
        return (struct view_band){view->base + bytes_of(view->type, row * view->columns + column),
                                  bytes_of(view->type, view->columns), ATOM_BYTES, view->height - row,
                                  view->columns - column};
    size_t shift = atom_shift(view->type);
    size_t atom = column >> shift;
    size_t first_atom = view->strip_atoms ? atom - atom % view->strip_atoms : 0; /* Of the strip. */
    size_t atoms =
        view->strip_atoms ? smaller(view->strip_atoms, view->row_atoms - first_atom) : view->row_atoms;
    size_t in_batch = row % view->batch_rows;
    size_t padded_row = row / view->batch_rows * view->padded_rows + in_batch;
    size_t in_panel = padded_row % view->panel_rows;
    size_t atoms_before = first_atom * view->padded_batches * view->padded_rows +
                          (padded_row - in_panel) * atoms + (atom - first_atom) * view->panel_rows + in_panel;
    struct view_band band = {.memory = view->base + atoms_before * ATOM_BYTES,
                             .row_bytes = atoms * ATOM_BYTES,
                             .atom_bytes = view->panel_rows * ATOM_BYTES,
                             .rows = view->batch_rows - in_batch,
                             .columns = smaller((first_atom + atoms) << shift, view->columns) - column};
    if (view->is_paired) {
        narrow_to_run(view, in_panel, atom, &band);
    } else if (view->panel_rows > 1) {
        band.row_bytes = ATOM_BYTES;
        band.rows = smaller(band.rows, view->panel_rows - in_panel);
    }
    return band;
}

void host_view_move(const struct resolved_view *view, size_t row, size_t column, struct block block,
                    enum direction direction) {
    if (!view->panel_rows) {
        move_dense(view, row * view->columns + column, view->columns, block, direction);
        return;
    }
    size_t atom_slots = (size_t)1 << atom_shift(view->type);
    struct block part = block;
    for (size_t left = 0; left < block.columns; left += part.columns) {
        size_t in_atom = (column + left) & (atom_slots - 1);
        for (size_t top = 0; top < block.rows; top += part.rows) {
            struct view_band band = host_view_band(view, row + top, column + left - in_atom);
            part.slots = block_row(block, top) + left;
            /* A paired band is the only one in which neither rows nor atoms are adjacent. */
            part.rows = view->is_paired ? 1 : smaller(band.rows, block.rows - top);
            part.columns = smaller(band.columns - in_atom, block.columns - left);
            move_band(view->type, band, in_atom, part, direction);
        }
    }
}

void host_view_move_flat(const struct resolved_view *view, size_t start, size_t count, slot *slots,
                         enum direction direction) {
    if (!view->panel_rows) {
        move_dense(view, start, 0, one_row(slots, count), direction);
        return;
    }
    for (size_t done = 0; done < count;) {
        size_t row = (start + done) / view->columns;
        size_t column = (start + done) % view->columns;
        struct block part = one_row(slots + done, smaller(count - done, view->columns - column));
        if (part.columns == view->columns) part.rows = (count - done) / view->columns;
        host_view_move(view, row, column, part, direction);
        done += part.rows * part.columns;
    }
}

/* A grid whose columns are adjacent. */
static void move_rows(const struct resolved_view *view, size_t start, size_t row_step, struct block block,
                      enum direction direction) {
    if (!view->panel_rows)
        move_dense(view, start, row_step, block, direction);
    else if (row_step == view->columns && start % view->columns + block.columns <= view->columns)
        host_view_move(view, start / view->columns, start % view->columns, block, direction);
    else
        for (size_t row = 0; row < block.rows; row++)
            host_view_move_flat(view, start + row * row_step, block.columns, block_row(block, row),
                                direction);
}

/* A grid whose rows are adjacent: squares of it are read the other way round, and turned. */
static void read_transposed(const struct resolved_view *view, struct grid grid, struct block block) {
    slot square[TRANSPOSE_SIDE][TRANSPOSE_SIDE];
    for (size_t column = 0; column < block.columns; column += TRANSPOSE_SIDE)
        for (size_t row = 0; row < block.rows; row += TRANSPOSE_SIDE) {
            struct block turned = {square[0], smaller(block.columns - column, TRANSPOSE_SIDE),
                                   smaller(block.rows - row, TRANSPOSE_SIDE), TRANSPOSE_SIDE};
            move_rows(view, grid.start + row + column * grid.column_step, grid.column_step, turned, TO_SLOTS);
            for (size_t r = 0; r < turned.columns; r++) {
                slot *to = block_row(block, row + r) + column;
                for (size_t c = 0; c < turned.rows; c++) to[c] = square[c][r];
            }
        }
}

void host_view_move_grid(const struct resolved_view *view, struct grid grid, struct block block,
                         enum direction direction) {
    if (grid.column_step == 1 || block.columns == 1)
        move_rows(view, grid.start, grid.row_step, block, direction);
    else if (grid.row_step == 1 && block.rows > 1 && direction == TO_SLOTS)
        read_transposed(view, grid, block);
    else
        for (size_t row = 0; row < block.rows; row++) {
            struct block singles = {block_row(block, row), block.columns, 1, 1};
            move_rows(view, grid.start + row * grid.row_step, grid.column_step, singles, direction);
        }
}

const slot *host_view_floats(const struct resolved_view *view, size_t count, slot *spare) {
    if (view->type == ORK_F32 && !view->panel_rows && count % SLOTS == 0) return (const slot *)view->base;
    host_view_move_flat(view, 0, count, spare, TO_SLOTS);
    return spare;
}

int32_t host_view_integer(const struct resolved_view *view, size_t index) {
    slot value = {0};
    host_view_move_flat(view, index, 1, &value, TO_SLOTS);
    return value.integer;
}

/* Zeroes an atom from element `first` on. */
static void zero_atom_tail(ork_type type, uint8_t *atom, size_t first) {
    size_t kept = bytes_of(type, first);
    if (type == ORK_I4_PACKED && first % 2) atom[kept++] &= 0xf;
    memset(atom + kept, 0, ATOM_BYTES - kept);
}

/* The panel's first `rows` rows are real. */
static void zero_panel_padding(const struct resolved_view *view, uint8_t *panel, size_t rows) {
    size_t atom_slots = (size_t)1 << atom_shift(view->type);
    size_t atom_bytes = view->panel_rows * ATOM_BYTES;
    size_t atoms = rows ? pieces(view->columns, atom_slots) : 0;
    size_t in_last = view->columns % atom_slots;
    memset(panel + atoms * atom_bytes, 0, (view->row_atoms - atoms) * atom_bytes);
    for (size_t atom = 0; rows < view->panel_rows && atom < atoms; atom++)
        memset(panel + atom * atom_bytes + rows * ATOM_BYTES, 0, atom_bytes - rows * ATOM_BYTES);
    for (size_t row = 0; in_last && row < rows; row++)
        zero_atom_tail(view->type, panel + (atoms - 1) * atom_bytes + row * ATOM_BYTES, in_last);
}

/* The view is one strip. */
static void zero_strip_padding(const struct resolved_view *view) {
    size_t row_bytes = view->row_atoms * ATOM_BYTES;
    size_t batches = view->height / view->batch_rows;
    for (size_t batch = 0; batch < view->padded_batches; batch++)
        for (size_t row = 0; row < view->padded_rows; row += view->panel_rows) {
            size_t real = batch < batches && row < view->batch_rows ? view->batch_rows - row : 0;
            zero_panel_padding(view, view->base + (batch * view->padded_rows + row) * row_bytes,
                               smaller(real, view->panel_rows));
        }
}

void host_view_zero_padding(const struct resolved_view *view) {
    size_t shift = atom_shift(view->type);
    if (!view->panel_rows || view->plane_bytes / ATOM_BYTES << shift == view->elements) return;
    struct resolved_view strip = *view;
    for (size_t atom = 0; atom < view->row_atoms; atom += strip.row_atoms) {
        if (view->strip_atoms) strip.row_atoms = smaller(view->strip_atoms, view->row_atoms - atom);
        strip.columns =
            clamp_count((int64_t)view->columns - (int64_t)(atom << shift), strip.row_atoms << shift);
        zero_strip_padding(&strip);
        strip.base += strip.row_atoms * view->padded_batches * view->padded_rows * ATOM_BYTES;
    }
}
