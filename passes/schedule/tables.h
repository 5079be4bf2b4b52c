/* Activations as look-up tables for the DPU. */
#ifndef ORK_PASSES_SCHEDULE_TABLES_H
#define ORK_PASSES_SCHEDULE_TABLES_H

#include "passes/compiler.h"

bool is_table_function(enum op_kind op);

/* The stage that computes an fp16 activation, within its stated accuracy for every input that the node can
 * get. False if the NPU has none, or none that the options allow. */
bool activation_stage(struct compiler *compiler, const struct node *node, struct stage *stage);

/* A table from an integer index to quantize(op(x), scale), with `gain` indexes to a unit of x.
 * NULL if no table is within a small part of a count of it. */
struct table *requantising_table(struct pool *pool, enum op_kind op, double scale);

#endif
