/* quantize(activation(linear(q, w, bias)), scale) in the DPU, behind the int8 convolution. BS computes
 * (sum + addend) * multiplier >> shift for each filter, which is the count, or the index into a table of
 * counts. */
#ifndef ORK_BACKEND_RK3588_REQUANTISE_H
#define ORK_BACKEND_RK3588_REQUANTISE_H

#include "ir/chip.h"

enum { FILTERS_IN_RECORD = 8 };

/* What BRDMA reads. */
struct rk3588_filter_record {
    int32_t addends[FILTERS_IN_RECORD];
    int16_t weight_offsets[FILTERS_IN_RECORD];
    int16_t multipliers[FILTERS_IN_RECORD];
};

bool rk3588_plan_requantisation(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer);

/* Short sums take the same records, with no addends. The vendor's programs have this shift. */
enum { SHORT_SUM_SHIFT = 14 };

void rk3588_pack_short_sums(const struct weights *weights, const int8_t *filters, int64_t count,
                            int64_t slice, void *records, float *steps);

#endif
