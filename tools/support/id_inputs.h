/* Which of a blob's inputs are ids, as its host steps tell. */
#ifndef ORK_TOOLS_SUPPORT_ID_INPUTS_H
#define ORK_TOOLS_SUPPORT_ID_INPUTS_H

#include "base/pool.h"

#include <ork/runtime.h>

/* By input index: the rows of the smallest table that the input picks rows from, or 0. */
int32_t *gathered_table_rows(const ork_model *model, struct pool *pool);

#endif
