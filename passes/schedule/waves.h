/* Cores are not ordered against each other, so an operation that needs another core's tiles waits for the
 * next submit. The submits of one phase are its waves. */
#ifndef ORK_PASSES_SCHEDULE_WAVES_H
#define ORK_PASSES_SCHEDULE_WAVES_H

#include "passes/schedule/sweeps.h"

/* The NPU operations of the same phase whose results this one reads. Returns how many there are. */
int phase_producers(const struct operation *operation, struct operation *producers[MAX_STAGES + 1]);

/* Gives each of the operations, which have their tilings, its wave. Returns how many waves there are. */
int assign_waves(struct operation *const *operations, size_t count);

/* The core that runs a lane of a tiling. */
static inline int core_of_lane(const struct compiler *compiler, const struct tiling *tiling, int lane) {
    return (tiling->first_lane + lane) % compiler->options->cores;
}

#endif
