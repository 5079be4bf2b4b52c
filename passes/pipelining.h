/* Which shape buckets are pipelined. */
#ifndef ORK_PASSES_PIPELINING_H
#define ORK_PASSES_PIPELINING_H

#include "passes/schedule/cut/cut.h"

/* By bucket: where its rows are cut, or NULL if it is quicker whole. Nothing must have been scheduled yet. */
const struct row_cut *const *choose_cuts(const struct compiler *compiler, const bucket_list *buckets);

/* passes.c has these two, which the choice tries out. */

void begin_schedules(struct compiler *compiler);
/* `cut` may be NULL. It gives NULL after it has reported an error. */
const struct schedule *make_schedule(struct compiler *compiler, const struct shape_bucket *bucket,
                                     const struct row_cut *cut);

#endif
