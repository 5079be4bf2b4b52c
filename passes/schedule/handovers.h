/* Work starts on the host, and passes back and forth between the host and the NPU. Each pass to the NPU costs
 * a submit, so the passes do all they can before each handover. */
#ifndef ORK_PASSES_SCHEDULE_HANDOVERS_H
#define ORK_PASSES_SCHEDULE_HANDOVERS_H

#include "ir/schedule/placement.h"

/* The fewest handovers, no fewer than `least`, after which the work is in `queue`. */
static inline int handovers_to_reach(enum queue queue, int least) {
    enum queue there = least % 2 ? ON_NPU : ON_HOST;
    return there == queue ? least : least + 1;
}

#endif
