#ifndef ORK_PASSES_SCHEDULE_ASSIGN_LANES_H
#define ORK_PASSES_SCHEDULE_ASSIGN_LANES_H

#include "passes/compiler.h"

/* Turns a submit's kernels into the tasks of its lanes. */
void fill_lanes(const struct compiler *compiler, const struct plan *plan, struct step *step);

#endif
