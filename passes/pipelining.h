/* Which shape buckets are pipelined. */
#ifndef ORK_PASSES_PIPELINING_H
#define ORK_PASSES_PIPELINING_H

#include "passes/schedule/cut/cut.h"

/* Gives a cut to each bucket that gains by one, and may add buckets. Nothing must have been scheduled yet. */
void choose_cuts(const struct compiler *compiler, bucket_list *buckets);

#endif
