/* Places buffers in an arena, so that no two that are live at once overlap. */
#ifndef ORK_PASSES_SCHEDULE_OFFSETS_H
#define ORK_PASSES_SCHEDULE_OFFSETS_H

#include "base/pool.h"

struct interval {
    int64_t first, last; /* The moments at which it is live. */
    int64_t bytes, offset;
    size_t id;
};

/* Sets every offset, and returns the arena's size. It may reorder the intervals. */
int64_t assign_offsets(struct interval *intervals, size_t count);

/* The most bytes live at any moment. No arena can be smaller. */
int64_t peak_live_bytes(const struct interval *intervals, size_t count);

/* Checks the offsets by a method of its own. It may reorder the intervals. */
bool offsets_overlap(struct interval *intervals, size_t count);

#endif
