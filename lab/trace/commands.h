/* The parts of ork-trace. Each prints to standard output. */
#ifndef ORK_LAB_TRACE_COMMANDS_H
#define ORK_LAB_TRACE_COMMANDS_H

#include "lab/trace/trace.h"

#include <ork/runtime.h>

/* Both print one verdict for the folder, and tell whether it passed. A NULL device is the simulator. */
bool replay_folder(const char *folder, ork_device *device);
bool check_folder(const char *folder);

void dump_trace(const struct trace *trace);
/* Compares the values that each task runs with, inherited ones too. False without memory. */
bool diff_traces(const struct trace *a, const struct trace *b, size_t *differences);

#endif
