/* A product's activation as a table from an integer index to an int8 count. */
#ifndef ORK_BACKEND_COMMON_INT8_TABLES_H
#define ORK_BACKEND_COMMON_INT8_TABLES_H

#include "ir/chip.h"

/* Each function needs a range and a scaling of its own, so one that is not listed here runs on the host. */
bool has_table_for(enum op_kind op);

/* A table from an integer index to quantize(op(x), scale), with `gain` indexes to a unit of x. NULL if no
 * table is within a small part of a count of it. */
const struct table *requantising_table(struct pool *pool, enum op_kind op, double scale);

#endif
