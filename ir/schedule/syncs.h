/* The upkeep of the CPU's cache around a submit, as runtime/prepare.c lists it for the target's driver. */
#ifndef ORK_IR_SCHEDULE_SYNCS_H
#define ORK_IR_SCHEDULE_SYNCS_H

#include "ir/schedule/program.h"

/* Of cleaning what the host wrote for the submit, whose guard reads `position`. */
double submit_clean_us(struct pool *pool, const struct target *target, const struct program *program,
                       const struct step *submit, int64_t position);

/* Of invalidating what the submit wrote for the host. */
double submit_invalidate_us(struct pool *pool, const struct target *target, const struct program *program,
                            const struct step *submit, int64_t position);

#endif
