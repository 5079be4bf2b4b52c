/* Exact comparisons of the atoms that streams touch. */
#include "npu/rk3588/runs.h"

#include <string.h>

bool rk3588_stream_region(const struct rk3588_task *task, enum rk3588_stream stream,
                          struct rk3588_region *region) {
    if (!rk3588_stream_walk(task, stream, &region->walk)) return false;
    rk3588_walk_span(&region->walk, &region->begin, &region->end);
    region->origin = task->regs.value[region->walk.base] / NPU_ATOM_BYTES;
    region->begin = region->origin + region->begin / NPU_ATOM_BYTES;
    region->end = region->origin + region->end / NPU_ATOM_BYTES;
    return true;
}

static bool axes_equal(const struct npu_axis *a, const struct npu_axis *b) {
    if (a->count != b->count) return false;
    if (a->count <= 1 || memcmp(a, b, sizeof *a) == 0) return true;
    int64_t step = npu_axis_offset(a, 1);
    return npu_axis_has_step(a, step) && npu_axis_has_step(b, step);
}

bool rk3588_regions_equal(const struct rk3588_region *a, const struct rk3588_region *b) {
    return a->origin == b->origin && a->walk.width == b->walk.width &&
           axes_equal(&a->walk.lines, &b->walk.lines) && axes_equal(&a->walk.surfaces, &b->walk.surfaces);
}

bool rk3588_regions_overlap(const struct rk3588_region *a, const struct rk3588_region *b) {
    struct npu_extent first = rk3588_region_extent(a);
    struct npu_extent second = rk3588_region_extent(b);
    return npu_extents_overlap(&first, &second);
}
