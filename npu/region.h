/* The atoms that one stream of a task touches, in terms that hold for every chip. */
#ifndef ORK_NPU_REGION_H
#define ORK_NPU_REGION_H

#include <stdbool.h>
#include <stdint.h>

/* `count` positions in groups of `group`. Strides count atoms. */
struct npu_axis {
    int64_t count, group, group_stride, stride;
};

/* Atom s of pixel (y, x) lies at `origin`, plus the offset of s in `surfaces`, that of y in `lines`, and x.
 */
struct npu_region {
    int64_t origin;
    struct npu_axis surfaces, lines;
    int64_t width;
};

static inline int64_t npu_axis_offset(const struct npu_axis *axis, int64_t index) {
    return index / axis->group * axis->group_stride + index % axis->group * axis->stride;
}

/* Adds the axis's least offset to `low`, and its greatest to `high`. */
void npu_widen_by_axis(const struct npu_axis *axis, int64_t *low, int64_t *high);

/* Whether each position lies `step` atoms after the one before. */
bool npu_axis_has_step(const struct npu_axis *axis, int64_t step);

/* Is given a run of neighbouring atoms, and returns true to end the walk. */
typedef bool npu_run_visitor(void *user, int64_t begin, int64_t end);

/* Visits the region's runs, and tells whether the visitor ended the walk. It may leave out runs that lie
 * outside the atoms from `first` to `end`. */
bool npu_region_runs(const struct npu_region *region, int64_t first, int64_t end, npu_run_visitor *visit,
                     void *user);

#endif
