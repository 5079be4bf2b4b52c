/* The parts of ork-trace. Each prints to standard output. */
#ifndef ORK_TOOLS_TRACE_COMMANDS_H
#define ORK_TOOLS_TRACE_COMMANDS_H

#include "npu/trace.h"

#include <ork/runtime.h>

/* Both print one verdict for the folder, and tell whether it passed. A NULL device is the simulator. */
bool replay_folder(const char *folder, ork_device *device);
bool check_folder(const char *folder);

/* Runs a trace's jobs one after another on a device, at the addresses that it gives, and reads the buffers
 * back. */
ork_status replay_on_device(struct trace *trace, ork_device *device);

void dump_trace(const struct trace *trace);
/* Compares the values that each task runs with, inherited ones too. False without memory. */
bool diff_traces(const struct trace *a, const struct trace *b, size_t *differences);

#endif
