/* On rocket, the host and a lane can share pages without a copy only if those pages always serve that lane,
 * in the same way. So a large buffer that they exchange shares its bytes only with buffers that the same
 * tiles cover. */
#ifndef ORK_PASSES_SCHEDULE_ARENA_IN_PLACE_H
#define ORK_PASSES_SCHEDULE_ARENA_IN_PLACE_H

#include "ir/schedule/intervals.h"
#include "ir/schedule/program.h"

/* Gives the intervals of one arena new offsets, marks the large ones' allocations `in_place`, and returns the
 * arena's size. If there are none, or the size would pass `most_bytes`, it changes nothing and returns 0. */
int64_t assign_offsets_in_place(struct program *program, struct interval *intervals, size_t count,
                                int64_t most_bytes);

#endif
