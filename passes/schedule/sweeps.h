/* How an NPU operation with a tiling becomes tasks. A sweep is one form going over all of the output's tiles:
 * there is one for each slice of K, and one for each stage that cannot ride in a product's task. The search
 * prices the very tasks that are later emitted. */
#ifndef ORK_PASSES_SCHEDULE_SWEEPS_H
#define ORK_PASSES_SCHEDULE_SWEEPS_H

#include "passes/compiler.h"

/* Where a sweep reads or writes: the operation's output, one of its scratch buffers, or a given buffer. */
enum slot { SLOT_NONE, SLOT_OUTPUT, SLOT_SCRATCH, SLOT_SECOND_SCRATCH, SLOT_BUFFER };

struct place {
    enum slot slot;
    struct buffer *buffer;
};

struct sweep {
    struct form form;
    int64_t slice; /* Of a product. */
    int64_t plane; /* Of the output. */
    struct place input, operand, output;
    const struct table *table;
    struct span span;
};

/* Sweeps are made on demand, since there can be thousands of slices. */
struct sweeps {
    const struct operation *operation;
    const struct tiling *tiling;
    int64_t slices, count;
    struct sweep first, last; /* What rides on the first slice and on the last. */
    struct sweep tail[2 * MAX_STAGES];
    int tail_count;
    enum slot last_slice_slot;
    int scratch_count;
};

/* False if the operation cannot be done with that tiling and the allowed forms. */
bool plan_sweeps(const struct compiler *compiler, const struct operation *operation,
                 const struct tiling *tiling, struct sweeps *sweeps);
struct sweep sweep_at(const struct sweeps *sweeps, int64_t index);

/* One task, before its addresses are known. */
struct tile_visit {
    const struct sweep *sweep;
    int64_t batch, first_row, first_channel, channels, first_kernel, kernels;
};

/* Visits a lane's tasks in the order that it runs them. Lanes count from 0 here, whatever `first_lane` is. */
void walk_lane(const struct schedule *schedule, const struct sweeps *sweeps, int lane,
               void (*visit)(void *user, const struct tile_visit *tile), void *user);

/* The most lanes that a split can keep busy. */
int64_t split_pieces(const struct schedule *schedule, const struct npu_operation *npu,
                     const struct tiling *tiling);
/* The columns that a lane covers; the last lane of a split by columns may have fewer. */
int64_t lane_kernels(const struct npu_operation *npu, const struct tiling *tiling);
/* Column tiles are multiples of this. */
int64_t kernel_unit(const struct npu_operation *npu);
/* How many planes the output has. */
int64_t output_planes(const struct npu_operation *npu, const struct tiling *tiling);
const struct table *npu_table(const struct npu_operation *npu);
/* Whether a form may take its feature from CBUF. */
bool may_reuse_data(const struct compiler *compiler, struct form form, int64_t feature_bytes);

/* Adds the operation's tasks to `lanes`, counted from 0. Returns how many of them reuse weights. */
int64_t price_sweeps(const struct compiler *compiler, const struct schedule *schedule,
                     const struct sweeps *sweeps, struct lane_cost lanes[NPU_MAX_CORES]);

#endif
