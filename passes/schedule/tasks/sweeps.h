/* How a kernel on the NPU becomes tasks, given its tiling. A sweep is one form going over all of the output's
 * tiles: there is one for each slice of K, and one for a join or for each stage that the chip does not fuse.
 * The searches price the very tasks that are later emitted. */
#ifndef ORK_PASSES_SCHEDULE_TASKS_SWEEPS_H
#define ORK_PASSES_SCHEDULE_TASKS_SWEEPS_H

#include "passes/compiler.h"

/* A kernel with a tiling and layouts, chosen or only on trial. */
struct tiled_kernel {
    const struct compiler *compiler;
    const int64_t *limit;
    const struct kernel *kernel;
    const struct tiling *tiling;
    enum npu_layout input_layout, output_layout;
    int64_t strip_columns; /* Of the output. */
};

/* As the plan has it. */
struct tiled_kernel planned_kernel(const struct compiler *compiler, const struct plan *plan,
                                   const struct kernel *kernel);

enum slot { SLOT_NONE, SLOT_OUTPUT, SLOT_SCRATCH, SLOT_SECOND_SCRATCH, SLOT_TENSOR };

/* Where a sweep reads or writes: the kernel's output, one of its scratch buffers, or a tensor that it reads.
 */
struct sweep_end {
    enum slot slot;
    const struct tensor *tensor; /* With SLOT_TENSOR. */
};

struct sweep {
    struct form form;
    int64_t slice; /* Of a convolution. */
    int64_t plane; /* Of the output. */
    struct sweep_end input, operand, output;
    const struct table *table;
    struct span span;
};

/* A gate takes two sweeps. */
enum { MAX_STAGE_SWEEPS = 2 * MAX_STAGES };

/* The slices' sweeps are made on demand, since there can be thousands. */
struct sweeps {
    struct tiled_kernel tiled;
    int64_t slices, count;
    struct sweep first_slice, last_slice;
    enum slot last_slice_slot;
    struct sweep stages[MAX_STAGE_SWEEPS]; /* Those that follow the slices. */
    int stage_count;
    int scratch_count;
};

/* False if the kernel cannot be done in that way with the forms that are allowed. */
bool plan_sweeps(struct tiled_kernel tiled, struct sweeps *sweeps);
struct sweep sweep_at(const struct sweeps *sweeps, int64_t index);

#endif
