/* Which of a blob's inputs are ids, as its host steps tell. */
#ifndef ORK_COMPILER_TENSORS_IDS_H
#define ORK_COMPILER_TENSORS_IDS_H

#include "base/pool.h"

#include <ork/runtime.h>

/* By input index: the rows of the smallest matrix that the input picks rows from, or 0. */
int32_t *find_id_limits(const ork_model *model, struct pool *pool);

#endif
