/* What ork-run prints of a model's outputs and counters. */
#ifndef ORK_LAB_RUN_REPORT_H
#define ORK_LAB_RUN_REPORT_H

#include "base/diag.h"

#include <ork/runtime.h>

/* One line: the type, the shape, the range and the first few values. */
void report_output(FILE *stream, const ork_tensor_info *info, const void *bytes);

void warn_of_non_finite(struct diag *diag, struct pool *pool, const ork_tensor_info *info, const void *bytes);

/* The counters of the last run, and the times of all `count`, which are sorted by their total. */
void report_stats(FILE *stream, const char *device, ork_run_stats *runs, size_t count);

#endif
