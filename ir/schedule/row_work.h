/* The units of work in a row program, and in moving a view's elements. */
#ifndef ORK_IR_SCHEDULE_ROW_WORK_H
#define ORK_IR_SCHEDULE_ROW_WORK_H

#include "ir/schedule/plan.h"

/* Between slots and `elements` of a view, in tiles of so many rows. */
void add_move_units(struct host_work *work, const struct plan *plan, struct view view, int64_t elements,
                    int64_t tile_rows);

/* By the passes that the runtime makes of the program. A causal softmax starts at `position`. */
void add_row_units(struct host_work *work, const struct plan *plan, const struct host_kernel *host,
                   int64_t position);

#endif
