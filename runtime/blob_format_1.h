/* Where format 1 differs from blob_format.h: its steps have no waits. They run one after another, except that
 * a submit counts the host steps straight after it that may run meanwhile. */
#ifndef ORK_RUNTIME_BLOB_FORMAT_1_H
#define ORK_RUNTIME_BLOB_FORMAT_1_H

#include "runtime/blob_format.h"

struct format_1_step {
    uint32_t queue, flags;
    struct blob_origin origin;
    struct blob_guard guard;
    uint32_t note, host_call, first_task;
    uint32_t lane_tasks[NPU_MAX_CORES];
    uint32_t overlapped, reserved;
};

_Static_assert(sizeof(struct format_1_step) == sizeof(struct blob_step), "steps are migrated in place");

#endif
