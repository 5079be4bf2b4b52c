/* Puts the kernels in an order with few handovers between the host and the NPU, and then joins neighbours. */
#include "passes/schedule/fuse/fuser.h"
#include "passes/schedule/handovers.h"

#include <stdlib.h>

struct ranked_kernel {
    int handovers;
    struct kernel *kernel;
};

static int compare_ranks(const void *left, const void *right) {
    const struct ranked_kernel *a = left;
    const struct ranked_kernel *b = right;
    if (a->handovers != b->handovers) return compare_i64(a->handovers, b->handovers);
    return compare_i64((int64_t)a->kernel->id, (int64_t)b->kernel->id);
}

/* Each kernel goes as early as its dependencies allow. */
static void order_kernels(struct fuser *fuser) {
    struct kernels *kernels = fuser->kernels;
    struct ranked_kernel *ranks = POOL_ARRAY(&fuser->scratch, struct ranked_kernel, kernels->list.count);
    VEC_EACH (kernel, &kernels->list) {
        int least = 0;
        VEC_EACH (dependency, &kernel->dependencies)
            least = (int)max_i64(least, ranks[dependency->id].handovers);
        ranks[kernel->id] = (struct ranked_kernel){handovers_to_reach(kernel_queue(kernel), least), kernel};
    }
    qsort(ranks, kernels->list.count, sizeof *ranks, compare_ranks);
    for (size_t i = 0; i < kernels->list.count; i++) kernels->list.items[i] = ranks[i].kernel;
    kernels_link(fuser->pool, kernels);
}

const struct kernel *survivor_of(const struct fuser *fuser, const struct kernel *kernel) {
    while (fuser->merged_into[kernel->id]) kernel = fuser->merged_into[kernel->id];
    return kernel;
}

void finish_merging(struct fuser *fuser) {
    struct kernels *kernels = fuser->kernels;
    size_t kept = 0;
    VEC_EACH (kernel, &kernels->list) {
        if (fuser->merged_into[kernel->id]) continue;
        if (kernel->after) kernel->after = survivor_of(fuser, kernel->after);
        if (kernel->after == kernel) kernel->after = NULL;
        kernels->list.items[kept++] = kernel;
    }
    memset(fuser->merged_into, 0, kernels->list.count * sizeof(struct kernel *));
    kernels->list.count = kept;
    kernels_link(fuser->pool, kernels);
}

void fuse(const struct compiler *compiler, struct kernels *kernels) {
    struct fuser fuser = {.compiler = compiler, .pool = compiler->pool, .kernels = kernels};
    fuser.merged_into = POOL_ARRAY(&fuser.scratch, struct kernel *, kernels->list.count);
    order_kernels(&fuser);
    if (compiler->options->optimise) {
        fuse_epilogues(&fuser);
        fuse_rows(&fuser);
    }
    pool_free(&fuser.scratch);
}
