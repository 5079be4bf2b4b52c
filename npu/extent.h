/* Exact comparisons of the atoms that streams touch. Everything here counts atoms from address 0. */
#ifndef ORK_NPU_EXTENT_H
#define ORK_NPU_EXTENT_H

#include "npu/npu.h"
#include "npu/region.h"

#define NPU_ADDRESSABLE_ATOMS ((INT64_C(1) << 32) / NPU_ATOM_BYTES)

/* A region, all of which lies in [begin, end). */
struct npu_extent {
    struct npu_region region;
    int64_t begin, end;
};

/* Of a region that is not empty. */
struct npu_extent npu_extent_of(struct npu_region region);

static inline int64_t npu_extent_atoms(const struct npu_extent *extent) {
    return extent->region.surfaces.count * extent->region.lines.count * extent->region.width;
}

/* Exact within the address space, but that extents far larger than any legal task's count as overlapping if
 * their spans do. */
bool npu_extents_overlap(const struct npu_extent *a, const struct npu_extent *b);

/* One bit for each atom of [begin, end). What lies outside is ignored. */
struct npu_atom_set {
    uint64_t *bits;
    int64_t begin, end;
};

void npu_atom_set_add(struct npu_atom_set *set, const struct npu_region *region);
void npu_atom_set_remove(struct npu_atom_set *set, const struct npu_region *region);
bool npu_atom_set_meets(const struct npu_atom_set *set, const struct npu_region *region);

#endif
