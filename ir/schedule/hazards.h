/* Nothing orders the lanes of a submit, so no lane may touch what another writes. */
#ifndef ORK_IR_SCHEDULE_HAZARDS_H
#define ORK_IR_SCHEDULE_HAZARDS_H

#include "ir/schedule/program.h"

/* Reports a hazard as an internal error that names `after`. With `allocations`, buffers that have the same
 * owner count as one. */
bool verify_lanes_apart(const struct steps *steps, const struct allocation *allocations, struct diag *diag,
                        const char *after);

#endif
