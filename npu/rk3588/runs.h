/* The atoms that a walk really touches. */
#ifndef ORK_NPU_RK3588_RUNS_H
#define ORK_NPU_RK3588_RUNS_H

#include "npu/extent.h"
#include "npu/rk3588/geometry.h"

/* A walk at its address. Everything here counts atoms from address 0. */
struct rk3588_region {
    struct rk3588_walk walk;
    int64_t origin, begin, end;
};

bool rk3588_stream_region(const struct rk3588_task *task, enum rk3588_stream stream,
                          struct rk3588_region *region);

static inline int64_t rk3588_region_atoms(const struct rk3588_region *region) {
    return region->walk.surfaces.count * region->walk.lines.count * region->walk.width;
}

static inline struct npu_extent rk3588_region_extent(const struct rk3588_region *region) {
    return (struct npu_extent){rk3588_walk_region(&region->walk, region->origin), region->begin, region->end};
}

/* Whether both put each surface and pixel in the same place. */
bool rk3588_regions_equal(const struct rk3588_region *a, const struct rk3588_region *b);

/* As npu_extents_overlap. */
bool rk3588_regions_overlap(const struct rk3588_region *a, const struct rk3588_region *b);

#endif
