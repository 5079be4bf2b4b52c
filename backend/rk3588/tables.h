/* Activations as look-up tables for the DPU. */
#ifndef ORK_BACKEND_RK3588_TABLES_H
#define ORK_BACKEND_RK3588_TABLES_H

#include "ir/chip.h"

/* Each function needs a range and a scaling of its own, so one that is not listed here runs on the host. */
bool rk3588_has_table_for(enum op_kind op);

bool rk3588_plan_activation(struct chip_context *context, const struct node *node, struct range input,
                            struct stage *stage);

/* A table from an integer index to quantize(op(x), scale), with `gain` indexes to a unit of x. NULL if no
 * table is within a small part of a count of it. */
const struct table *rk3588_requantising_table(struct pool *pool, enum op_kind op, double scale);

#endif
