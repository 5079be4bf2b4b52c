/* Tasks that only load the DPU's table. */
#ifndef ORK_BACKEND_COMMON_TABLE_LOADS_H
#define ORK_BACKEND_COMMON_TABLE_LOADS_H

#include "ir/schedule/steps.h"

/* Makes a task of each spatial task's `loads_table`, and with `on_matrices` of any other's. The new task has
 * the first atoms of the input and the output of the task after it, which then may not start a job. */
void insert_table_loads(struct pool *pool, struct lane *lane, bool on_matrices);

#endif
