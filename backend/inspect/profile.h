/* Where one run's modelled time and bytes go. */
#ifndef ORK_BACKEND_INSPECT_PROFILE_H
#define ORK_BACKEND_INSPECT_PROFILE_H

#include "ir/schedule/timeline.h"

/* What a run cannot do without reading. */
struct needed_bytes {
    int64_t weights; /* Of the products that run, with their scales and without padding. */
    int64_t cache;   /* The keys and values in states that its queries can see. */
};

struct needed_bytes count_needed_bytes(struct pool *pool, const struct module *module,
                                       const struct schedule *schedule, const struct timeline *timeline,
                                       int64_t position);

#endif
