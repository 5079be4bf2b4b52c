/* What rocket's mirrors cost, as runtime/mirror/ lays them out. Each lane has its own copy of what it
 * touches, which the host fills before a submit and reads back after it. */
#ifndef ORK_IR_SCHEDULE_MIRRORS_H
#define ORK_IR_SCHEDULE_MIRRORS_H

#include "ir/schedule/program.h"

/* Of one direction, for all lanes. */
struct mirror_traffic {
    int64_t copied_bytes;
    double sync_us;
};

struct mirrored_submit {
    struct mirror_traffic fill, results;
    const struct step *reads_from; /* The latest submit whose results it needs, or NULL. */
    double driver_us;              /* The NPU's time for the jobs' sentinels. */
};

bool program_has_mirrors(const struct target *target, const struct program *program);

/* `step_of` goes by kernel id. */
struct mirrored_submit price_mirrors(const struct target *target, const struct program *program,
                                     const struct step *const *step_of, const struct step *submit,
                                     int64_t position);

#endif
