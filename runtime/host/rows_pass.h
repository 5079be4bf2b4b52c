/* Runs one pass of a row program on one tile: by its fused loop if that takes the case, or by the
 * interpreter. */
#ifndef ORK_RUNTIME_HOST_ROWS_PASS_H
#define ORK_RUNTIME_HOST_ROWS_PASS_H

#include "runtime/host/rows.h"
#include "runtime/host/rows_plan.h"

/* What is known of an instruction once the dims and the inputs are. */
struct decoded_instruction {
    size_t columns;
    int32_t position;
    bool from_float; /* Of register a. */
};

struct row_program {
    const struct resolved_call *call;
    const struct row_instruction *instructions;
    size_t count, rows, widest, register_count;
    size_t tile_rows, tile_columns, column_tiles;
    size_t stride; /* Between a register's rows. */
    size_t cost;
    bool whole_rows, panelled, one_thread;
    _Atomic int64_t *overflow;
    struct decoded_instruction decoded[ROW_MAX_INSTRUCTIONS];
    struct row_plan plan;
};

/* Up to tile_rows rows. It may be wider than tile_columns if the registers hold whole rows. */
struct row_tile {
    const struct row_program *program;
    size_t row, column, columns;
    slot *registers; /* Where the first register has the tile's first element. */
    slot *scratch;   /* This thread's. */
};

struct tile_step host_row_step(const struct row_tile *tile, int instruction);
void host_row_pass(const struct row_tile *tile, const struct row_pass *pass);

/* Runs the call and returns true, if its program only copies. */
bool host_rows_copy(const struct resolved_call *call, struct host_pool *pool);

#endif
