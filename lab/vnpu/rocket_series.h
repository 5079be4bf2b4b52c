/* What tells one series of rocket from another. The settings choose the series. */
#ifndef ORK_LAB_VNPU_ROCKET_SERIES_H
#define ORK_LAB_VNPU_ROCKET_SERIES_H

#include "lab/vnpu/chip.h"

/* The minor versions of rocket-userspace's series that first have each of these. */
enum rocket_addition {
    ADDS_CHAINS = 1,
    ADDS_DPU_HINT = 2,
    ADDS_POOLING = 3,
    ADDS_RANGED_SYNCS = 5,
    ADDS_WHOLE_OUTPUTS = 6,
};

const struct vnpu_rocket *rocket_series(void);
bool rocket_has(enum rocket_addition addition);
bool rocket_loses_tails(void);

/* Reports flags that a program must not set. False if the kernel refuses the submit for them. */
bool rocket_takes_flags(uint32_t flags);
/* Those that this series acts on. */
uint32_t rocket_heeded_flags(uint32_t flags);

/* Whether the kernel notices the end of a start whose last task has this enable mask. Reports it if not. */
bool rocket_notices_end(uint32_t flags, size_t start, uint32_t enable);
/* Reports a job that comes near the time limit. */
void rocket_check_time(const struct sim_job *job, const struct sim_result *result);

#endif
