/* The schedules of a whole module. */
#ifndef ORK_PASSES_FITTING_H
#define ORK_PASSES_FITTING_H

#include "passes/compiler.h"

/* After the graph passes. It gives false after it has reported an error. */
bool schedule_module(const struct compiler *compiler);

#endif
