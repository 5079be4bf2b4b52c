#ifndef ORK_PASSES_SCHEDULE_ARENA_LIVE_RANGES_H
#define ORK_PASSES_SCHEDULE_ARENA_LIVE_RANGES_H

#include "ir/schedule/program.h"

/* Gives each step its ticks, and each buffer its owner and its live range. */
void find_live_ranges(struct program *program);

#endif
