/* What the parts of the fuse pass share. */
#ifndef ORK_PASSES_SCHEDULE_FUSE_FUSER_H
#define ORK_PASSES_SCHEDULE_FUSE_FUSER_H

#include "passes/schedule/schedule_passes.h"

struct fuser {
    const struct compiler *compiler;
    struct pool *pool;
    struct kernels *kernels;
    struct pool scratch;
    struct kernel **merged_into; /* By kernel id: the one that now does its work, or NULL. */
};

/* The same kernel, to be changed. */
static inline struct kernel *editable(const struct fuser *fuser, const struct kernel *kernel) {
    return fuser->kernels->list.items[kernel->id];
}

/* The kernel that does this one's work, after all merges so far. */
const struct kernel *survivor_of(const struct fuser *fuser, const struct kernel *kernel);
/* Drops the merged kernels, and links the rest anew. */
void finish_merging(struct fuser *fuser);

/* Puts each kernel as early as its dependencies allow, with few handovers between the host and the NPU. */
void order_kernels(struct fuser *fuser);
/* Whether it is a host's kernel that needs the NPU's work on another piece. */
bool waits_for_other_piece(const struct kernel *kernel);
/* Joins each element-wise kernel to the kernel that feeds it, as a further stage of its epilogue. */
void fuse_epilogues(struct fuser *fuser);
/* Joins row programs, so that a row goes through a whole chain of operations while it is in the cache. */
void fuse_rows(struct fuser *fuser);

#endif
