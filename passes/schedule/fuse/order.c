/* Orders the kernels in turns. In a turn the host does all that it can for one piece of the rows, and then
 * submits all that the NPU can do for it. The pieces take turns in a ring, so the NPU works on one while the
 * host goes on to the next. A schedule that is not pipelined has one piece. */
#include "passes/schedule/fuse/fuser.h"

#include <stdlib.h>

/* The order within a turn. What waits for another piece's submit goes after the host's other work. */
enum phase { PHASE_HOST, PHASE_LATE_HOST, PHASE_SUBMIT };

struct ranked_kernel {
    int64_t turn;
    enum phase phase;
    struct kernel *kernel;
};

bool waits_for_other_piece(const struct kernel *kernel) {
    VEC_EACH (dependency, &kernel->dependencies)
        if (kernel_on_npu(dependency) && dependency->piece != kernel->piece) return true;
    return false;
}

static struct ranked_kernel rank_of(struct kernel *kernel, const struct ranked_kernel *ranks,
                                    int piece_count) {
    int64_t least = kernel->piece;
    VEC_EACH (dependency, &kernel->dependencies) {
        bool ends_turn = kernel_on_npu(dependency) && !kernel_on_npu(kernel);
        least = max_i64(least, ranks[dependency->id].turn + ends_turn);
    }
    int64_t turn = kernel->piece + round_up(least - kernel->piece, piece_count);
    if (kernel_on_npu(kernel)) return (struct ranked_kernel){turn, PHASE_SUBMIT, kernel};

    bool is_late = waits_for_other_piece(kernel);
    VEC_EACH (dependency, &kernel->dependencies) {
        const struct ranked_kernel *rank = &ranks[dependency->id];
        is_late |= rank->turn == turn && rank->phase == PHASE_LATE_HOST;
    }
    return (struct ranked_kernel){turn, is_late ? PHASE_LATE_HOST : PHASE_HOST, kernel};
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
    VEC_EACH (kernel, &kernels->list) ranks[kernel->id] = rank_of(kernel, ranks, kernels->piece_count);
    qsort(ranks, kernels->list.count, sizeof *ranks, compare_ranks);
    for (size_t i = 0; i < kernels->list.count; i++) kernels->list.items[i] = ranks[i].kernel;
    kernels_link(fuser->pool, kernels);
}
