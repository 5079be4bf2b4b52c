/* The best way to do one NPU operation, given the height of its tiles and how they are dealt to the cores. */
#ifndef ORK_PASSES_SCHEDULE_TILE_OPTIONS_H
#define ORK_PASSES_SCHEDULE_TILE_OPTIONS_H

#include "passes/schedule/sweeps.h"

/* The most tasks in a blob. */
enum { MAX_TASKS = 2000000 };

struct priced_tiling {
    bool feasible;
    struct tiling tiling;
    struct lane_cost lanes[NPU_MAX_CORES];
    double extra_us; /* Beside its tasks: the host's reading of its result, and any penalty. */
    double alone_us; /* All of it, in a submit of its own. */
};

/* The tilings found so far for an operation. All operations that are alike share them. */
struct tiling_options *tiling_options_of(struct compiler *compiler, const struct schedule *schedule,
                                         const struct operation *operation);
const struct priced_tiling *best_tiling(struct compiler *compiler, const struct schedule *schedule,
                                        const struct operation *operation, struct tiling_options *options,
                                        int64_t rows, enum split split);

/* The shortest tile that can take a tensor in a product's output stage. */
static inline int64_t operand_height(const struct target *target) {
    return round_up(target->min_operand_rows, 4);
}

bool fits_one_slice(const struct compiler *compiler, const struct weights *weights);
/* Whether the target lets a product of this K leave whole sums: in one slice, or in fp16 by adding slices up.
 */
bool can_finish_sums(struct compiler *compiler, enum rk3588_precision precision, struct blob_size channels);
/* A weight is packed once, so one that several products use takes a slice that suits them all; 0 if none
 * fits. */
int64_t shared_slice(const struct compiler *compiler, const struct weights *weights);

#endif
