/* Which shape buckets are pipelined. */
#ifndef ORK_PASSES_PIPELINING_H
#define ORK_PASSES_PIPELINING_H

#include "passes/schedule/cut/cut.h"

/* Gives a cut to each bucket that gains by one, and may add buckets. Nothing must have been scheduled yet. */
void choose_cuts(const struct compiler *compiler, bucket_list *buckets);

/* passes.c has these two, which the choice tries out. */

void begin_schedules(struct compiler *compiler);
/* It gives NULL after it has reported an error. */
const struct schedule *make_schedule(struct compiler *compiler, const struct shape_bucket *bucket);

#endif
