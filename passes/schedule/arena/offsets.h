/* Places buffers in an arena, so that no two that are live at once overlap. */
#ifndef ORK_PASSES_SCHEDULE_ARENA_OFFSETS_H
#define ORK_PASSES_SCHEDULE_ARENA_OFFSETS_H

#include "ir/schedule/intervals.h"

/* Sets every offset, and returns the arena's size. It may reorder the intervals. */
int64_t assign_offsets(struct interval *intervals, size_t count);

#endif
