/* Buffers as rectangles of time and bytes. */
#ifndef ORK_IR_SCHEDULE_INTERVALS_H
#define ORK_IR_SCHEDULE_INTERVALS_H

#include "base/pool.h"

struct interval {
    int64_t first, last; /* The ticks at which it is live. */
    int64_t bytes, offset;
    size_t id;
};

/* One past the last tick of any. */
int64_t tick_count(const struct interval *intervals, size_t count);
/* The most bytes live at any tick. No arena can be smaller. */
int64_t peak_live_bytes(const struct interval *intervals, size_t count);
/* Whether two that are live at one tick share a byte. It shares no method with the pass that chose the
 * offsets. */
bool offsets_overlap(const struct interval *intervals, size_t count);

#endif
