#ifndef ORK_PASSES_SCHEDULE_LANES_H
#define ORK_PASSES_SCHEDULE_LANES_H

#include "passes/compiler.h"

/* Turns a submit's operations into the tasks of its lanes, with their reuse bits, table loads and job starts.
 */
void fill_lanes(struct compiler *compiler, const struct schedule *schedule, struct step *step);

#endif
