/* Orders the kernels in turns. A piece of the rows passes between the host and the NPU from one turn to the
 * next, and the second piece starts a turn late, so that in each turn one is on the NPU and the other on the
 * host. */
#include "passes/schedule/fuse/fuser.h"
#include "passes/schedule/handovers.h"

#include <stdlib.h>

/* The order within a turn. The submit goes first, so that it runs while the host works. */
enum phase { PHASE_SUBMIT, PHASE_MEANWHILE, PHASE_AFTER_SUBMIT };

struct ranked_kernel {
    int turn;
    enum phase phase;
    struct kernel *kernel;
};

bool waits_for_other_piece(const struct kernel *kernel) {
    VEC_EACH (dependency, &kernel->dependencies)
        if (kernel_on_npu(dependency) && dependency->piece != kernel->piece) return true;
    return false;
}

static struct ranked_kernel rank_of(struct kernel *kernel, const struct ranked_kernel *ranks) {
    int least = kernel->piece;
    VEC_EACH (dependency, &kernel->dependencies) {
        bool is_too_late = kernel_on_npu(kernel) && !kernel_on_npu(dependency);
        least = (int)max_i64(least, ranks[dependency->id].turn + is_too_late);
    }
    int turn = kernel->piece + handovers_to_reach(kernel_queue(kernel), least - kernel->piece);
    if (kernel_on_npu(kernel)) return (struct ranked_kernel){turn, PHASE_SUBMIT, kernel};

    enum phase phase = PHASE_MEANWHILE;
    VEC_EACH (dependency, &kernel->dependencies) {
        const struct ranked_kernel *rank = &ranks[dependency->id];
        if (rank->turn == turn && rank->phase != PHASE_MEANWHILE) phase = PHASE_AFTER_SUBMIT;
    }
    return (struct ranked_kernel){turn, phase, kernel};
}

static int compare_ranks(const void *left, const void *right) {
    const struct ranked_kernel *a = left;
    const struct ranked_kernel *b = right;
    if (a->turn != b->turn) return compare_i64(a->turn, b->turn);
    if (a->phase != b->phase) return compare_i64(a->phase, b->phase);
    return compare_i64((int64_t)a->kernel->id, (int64_t)b->kernel->id);
}

void order_kernels(struct fuser *fuser) {
    struct kernels *kernels = fuser->kernels;
    struct ranked_kernel *ranks = POOL_ARRAY(&fuser->scratch, struct ranked_kernel, kernels->list.count);
    VEC_EACH (kernel, &kernels->list) ranks[kernel->id] = rank_of(kernel, ranks);
    qsort(ranks, kernels->list.count, sizeof *ranks, compare_ranks);
    for (size_t i = 0; i < kernels->list.count; i++) kernels->list.items[i] = ranks[i].kernel;
    kernels_link(fuser->pool, kernels);
}
