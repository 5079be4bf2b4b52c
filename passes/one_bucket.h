/* The passes on one shape bucket, which passes.c runs in their order. */
#ifndef ORK_PASSES_ONE_BUCKET_H
#define ORK_PASSES_ONE_BUCKET_H

#include "passes/schedule/schedule_passes.h"

/* Before a module's first bucket. */
void begin_schedules(struct compiler *compiler);
/* It gives NULL after it has reported an error. */
const struct schedule *make_schedule(struct compiler *compiler, const struct shape_bucket *bucket);

#endif
