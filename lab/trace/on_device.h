/* A trace on any device: its buffers are allocated anew, and its tasks copied with their addresses moved. */
#ifndef ORK_LAB_TRACE_ON_DEVICE_H
#define ORK_LAB_TRACE_ON_DEVICE_H

#include "lab/trace/trace.h"

#include <ork/runtime.h>

/* Runs the jobs `rounds` times, and reads the buffers back into the trace. Neighbouring jobs on rising cores
 * share a submit, unless the chip finds that their tasks conflict. `best_us`, unless NULL, gets the time of
 * the quickest round. */
ork_status replay_on_device(struct trace *trace, ork_device *device, int rounds, double *best_us);

/* A monotonic clock. */
double now_us(void);

#endif
