/* The atoms that a walk really touches, as runs and as bitmaps. */
#ifndef ORK_NPU_RK3588_RUNS_H
#define ORK_NPU_RK3588_RUNS_H

#include "npu/rk3588/geometry.h"

/* A walk at its address. Everything here counts atoms from address 0. */
struct npu_region {
    struct npu_walk walk;
    int64_t origin, begin, end;
};

bool npu_stream_region(const struct npu_task *task, enum npu_stream stream, struct npu_region *region);

static inline int64_t npu_region_atoms(const struct npu_region *region) {
    return region->walk.surfaces.count * region->walk.lines.count * region->walk.width;
}

/* Calls `visit` for each run of neighbouring atoms until it returns true, and tells whether it did. */
bool npu_region_runs(const struct npu_region *region, bool (*visit)(void *user, int64_t begin, int64_t end),
                     void *user);

/* Whether both put each surface and pixel in the same place. */
bool npu_regions_equal(const struct npu_region *a, const struct npu_region *b);

/* Exact, but that regions far larger than any legal task's count as overlapping if their spans do. */
bool npu_regions_overlap(const struct npu_region *a, const struct npu_region *b);

/* One bit for each atom of [begin, end). What lies outside is ignored. */
struct npu_atom_set {
    uint64_t *bits;
    int64_t begin, end;
};

void npu_atom_set_add(struct npu_atom_set *set, const struct npu_region *region);
void npu_atom_set_remove(struct npu_atom_set *set, const struct npu_region *region);
bool npu_atom_set_meets(const struct npu_atom_set *set, const struct npu_region *region);

#endif
