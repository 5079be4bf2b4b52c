/* Where one run's modelled time and bytes go. */
#ifndef ORK_BACKEND_INSPECT_PROFILE_H
#define ORK_BACKEND_INSPECT_PROFILE_H

#include "backend/inspect/labels.h"
#include "ir/schedule/timeline.h"

struct profile {
    const char *name; /* "prefill", "decode" or "run" */
    const struct schedule *schedule;
    struct timeline timeline;
    kernel_list kernels; /* Those that run, in the order of their steps. */
    /* By kernel id, without the time lost to sharing DRAM. A submit's kernels divide its time. */
    double *kernel_us;
    double kind_us[QUEUE_COUNT][WORK_KIND_COUNT]; /* Each queue's add up to the elapsed time. */
};

struct profile profile_run(struct pool *pool, const struct module *module, const struct schedule *schedule,
                           int64_t position, const char *name);

static inline double share_of_run(const struct profile *profile, double us) {
    return profile->timeline.us > 0 ? us / profile->timeline.us : 0;
}

/* Of a kernel that has the NPU to itself, without its submit's fixed cost. */
double npu_kernel_us(const struct target *target, const struct costs_by_lane *costs);

enum npu_bound { BOUND_BY_OVERHEAD, BOUND_BY_DRAM, BOUND_BY_CORE_BANDWIDTH, BOUND_BY_MACS };
enum npu_bound npu_kernel_bound(const struct target *target, const struct costs_by_lane *costs);

/* NULL unless the kernel is a product with weights that the compiler packed. */
const struct weights *constant_weights(const struct kernel *kernel);

/* The bytes that a run cannot do without reading. These are of its products, with their scales and without
 * padding. */
int64_t needed_weight_bytes(struct pool *pool, const struct profile *profile);
/* These are the keys and values in states that its queries can see. */
int64_t needed_cache_bytes(const struct graph *graph, const struct schedule *schedule, int64_t position);

#endif
