/* Bounds and walks the atoms of a region. */
#include "npu/region.h"

#include "base/numbers.h"

#include <stddef.h>

/* An offset is linear in the group and in the place within it, so its extremes lie at the corners. */
void npu_widen_by_axis(const struct npu_axis *axis, int64_t *low, int64_t *high) {
    int64_t last = axis->count - 1;
    int64_t last_start = last - last % axis->group;
    const int64_t corners[] = {axis->group - 1, last_start - axis->group, last_start - 1, last_start, last};
    int64_t least = 0;
    int64_t most = 0;
    for (size_t i = 0; i < COUNT_OF(corners); i++) {
        if (corners[i] < 0 || corners[i] > last) continue;
        int64_t offset = npu_axis_offset(axis, corners[i]);
        least = min_i64(least, offset);
        most = max_i64(most, offset);
    }
    *low += least;
    *high += most;
}

bool npu_axis_has_step(const struct npu_axis *axis, int64_t step) {
    bool within_groups = axis->count == 1 || axis->group == 1 || axis->stride == step;
    return within_groups && (axis->count <= axis->group || axis->group_stride == axis->group * step);
}

bool npu_region_runs(const struct npu_region *region, int64_t first, int64_t end, npu_run_visitor *visit,
                     void *user) {
    if (!region->surfaces.count || !region->lines.count || !region->width) return false;
    /* An axis whose positions follow each other goes inside, where it only makes the runs longer. */
    struct npu_axis inner = region->lines;
    struct npu_axis outer = region->surfaces;
    int64_t length = region->width;
    if (inner.count == 1 || (outer.count > 1 && npu_axis_has_step(&outer, length))) {
        inner = region->surfaces;
        outer = region->lines;
    }
    if (npu_axis_has_step(&inner, length)) {
        length *= inner.count;
        inner.count = 1;
        if (npu_axis_has_step(&outer, length))
            return visit(user, region->origin, region->origin + length * outer.count);
    }
    int64_t low = 0;
    int64_t high = length;
    npu_widen_by_axis(&inner, &low, &high);
    for (int64_t i = 0; i < outer.count; i++) {
        int64_t start = region->origin + npu_axis_offset(&outer, i);
        if (start + high <= first || start + low >= end) continue;
        for (int64_t j = 0; j < inner.count; j++) {
            int64_t begin = j ? start + npu_axis_offset(&inner, j) : start;
            if (visit(user, begin, begin + length)) return true;
        }
    }
    return false;
}
