/* Which of a blob's inputs are ids or masks, as its host steps tell. */
#ifndef ORK_COMPILER_TENSORS_IDS_H
#define ORK_COMPILER_TENSORS_IDS_H

#include "base/pool.h"

#include <ork/runtime.h>

/* What the steps do with a value. A count of 0 stands for none. */
struct value_use {
    /* The rows of the smallest table that it indexes after nothing but moves and casts. */
    int32_t rows;
    /* The values from 0 to just below this fit every table that it reaches, also through arithmetic. */
    int32_t limit;
    /* It is used as a mask of ones and zeros is: subtracted from 1, or added up to give positions. */
    bool wants_bits;
};

/* By input index. */
struct value_use *find_input_uses(const ork_model *model, struct pool *pool);

#endif
