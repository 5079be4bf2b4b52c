/* Finds the regions of a buffer that tasks wrote, and how a replay should compare each. */
#ifndef ORK_RUNTIME_TRACE_REGIONS_H
#define ORK_RUNTIME_TRACE_REGIONS_H

#include "runtime/trace_writer.h"

struct trace_region {
    size_t offset, size;
    const char *type;
    double tolerance;
    const uint8_t *mask; /* A byte an element, or NULL if all are compared. */
    size_t elements;
};

/* Calls `found` for each region, and stops at its first error. Returns 0 or an errno value. */
int trace_find_regions(const struct trace_writer_buffer *buffer, const struct npu_output *outputs,
                       size_t output_count, int (*found)(void *user, const struct trace_region *region),
                       void *user);

#endif
