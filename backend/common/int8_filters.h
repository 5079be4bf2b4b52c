/* Rounds a spatial kernel's filters to whole levels, and finds the addend and the multiplier of each. */
#ifndef ORK_BACKEND_COMMON_INT8_FILTERS_H
#define ORK_BACKEND_COMMON_INT8_FILTERS_H

#include "backend/common/scaling.h"

struct int8_filter {
    int64_t index;
    const int16_t *levels; /* [kh, kw, C]. With 0 they span at most 256 values. */
    int32_t addend;        /* It takes away the input's zero point too. */
    int multiplier;
};

/* The chip's part. */
struct filter_store {
    /* Returns the real value that a multiplier of 1 is to give to a count of a sum, for filters whose sums
     * have counts of up to `largest_scale`; or 0. All filters come again after each call. */
    double (*choose_step)(void *user, double largest_scale);
    void (*take)(void *user, struct int8_filter filter);
    void *user;
};

/* False if a filter that has a scale of its own cannot be kept within the limits. */
bool requantise_filters(struct pool *pool, const struct spatial_request *request, struct result_limits limits,
                        const struct filter_store *store);
/* For sums that the host scales. It takes away the input's zero point, with the bias. */
void leave_filter_sums(struct pool *pool, const struct spatial_request *request,
                       const struct filter_store *store, struct spatial_work *work);

/* Fills in the filter's part of the records, and gives its `count` levels as int8. Levels that do not fit get
 * a zero point, which the record takes away again. Returns that. */
int record_filter(struct int8_filter filter, int64_t count, struct filter_record *records, int8_t *stored);

/* The most counts that an int8 can lie from its zero point. */
static inline double counts_from_zero(struct spatial_number number) {
    return (double)max_i64(INT8_MAX - number.zero_point, number.zero_point - INT8_MIN);
}

#endif
