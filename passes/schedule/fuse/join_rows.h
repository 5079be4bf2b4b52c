/* Making one row program of two. */
#ifndef ORK_PASSES_SCHEDULE_FUSE_JOIN_ROWS_H
#define ORK_PASSES_SCHEDULE_FUSE_JOIN_ROWS_H

#include "ir/schedule/row_program.h"

/* A load of just the program's own row, as it is. */
bool is_plain_load(const struct row_node *node);
bool row_program_writes(const row_program *program, const struct tensor *tensor);

/* Appends `second` to `first`, taking rows from registers where it can. False, with `first` as it was, if
 * that would change the result or be too large. */
bool join_row_programs(struct pool *pool, row_program *first, const row_program *second);

#endif
