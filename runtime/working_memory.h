/* A model's working memory: the arenas and mirrors that are not constant, and the host threads' scratch.
 * Models that need the same may take turns in one. Each then has its own records of the buffers, and the last
 * to leave frees the buffers. */
#ifndef ORK_RUNTIME_WORKING_MEMORY_H
#define ORK_RUNTIME_WORKING_MEMORY_H

#include "runtime/model.h"

/* Refuses a blob that cannot run in the lender's working memory. It needs no arena to be loaded. */
ork_status working_memory_check(const struct model_shared *shared, const ork_model *lender);
/* Allocates it if `lender` is NULL. It must be closed after a failure too. */
ork_status working_memory_open(ork_model *model, const ork_model *lender);
void working_memory_close(ork_model *model);
/* Before the model writes to it. The model that had it before loses its inputs and outputs. */
ork_status working_memory_take_turn(ork_model *model);

#endif
