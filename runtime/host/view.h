/* Views at a run's dims. Only this part knows the layouts: routines see rectangles of slots. */
#ifndef ORK_RUNTIME_HOST_VIEW_H
#define ORK_RUNTIME_HOST_VIEW_H

#include "runtime/host/atoms.h"

struct resolved_view {
    uint8_t *base;
    ork_type type;
    size_t height, columns, elements; /* `height` counts the rows of all batches. */
    size_t batch_rows, plane_bytes, planes;
    size_t panel_rows, padded_batches, padded_rows, row_atoms; /* Only `panel_rows` is set if that is 0. */
    size_t strip_atoms;                                        /* 0 unless the columns lie in strips. */
    bool is_paired;
};

/* Rows of slots. */
struct block {
    slot *slots;
    size_t rows, columns, stride;
};

INLINE slot *block_row(struct block block, size_t row) {
    return block.slots + row * block.stride;
}

INLINE struct block one_row(slot *slots, size_t columns) {
    return (struct block){slots, 1, columns, columns};
}

/* Slot (r, c) of a block stands for flat index start + r * row_step + c * column_step. */
struct grid {
    size_t start, row_step, column_step;
};

/* A rectangle of a view whose rows lie evenly spaced in memory, as do their atoms. */
struct view_band {
    uint8_t *memory;
    size_t row_bytes, atom_bytes; /* From one row, and one of its atoms, to the next. */
    size_t rows, columns;
};

/* The largest that starts at `row` and `column`, in the first plane. The column is the first of an atom, and
 * rows share no bytes. */
struct view_band host_view_band(const struct resolved_view *view, size_t row, size_t column);

/* Between a block and the rectangle of the view that starts at `row` and `column`. Like all that follow, it
 * touches only the block's own slots and elements. */
void host_view_move(const struct resolved_view *view, size_t row, size_t column, struct block block,
                    enum direction direction);

void host_view_move_grid(const struct resolved_view *view, struct grid grid, struct block block,
                         enum direction direction);

/* `count` elements from flat index `start`. */
void host_view_move_flat(const struct resolved_view *view, size_t start, size_t count, slot *slots,
                         enum direction direction);

/* All `count` elements of a float view, with room to read on to the end of the last vector: where they lie if
 * possible, and otherwise in `spare`. */
const slot *host_view_floats(const struct resolved_view *view, size_t count, slot *spare);

int32_t host_view_integer(const struct resolved_view *view, size_t index);

void host_view_zero_padding(const struct resolved_view *view);

/* 0 unless the view lies in strips. */
INLINE size_t strip_columns_of(const struct resolved_view *view) {
    return view->panel_rows ? view->strip_atoms << atom_shift(view->type) : 0;
}

/* Rows of such a view may start in the middle of a byte, so only one thread may write it. */
INLINE bool rows_share_bytes(const struct resolved_view *view) {
    return view->type == ORK_I4_PACKED && !view->panel_rows && view->columns % 2;
}

#endif
