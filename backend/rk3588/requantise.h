/* What BS does to the sums of an int8 product. */
#ifndef ORK_BACKEND_RK3588_REQUANTISE_H
#define ORK_BACKEND_RK3588_REQUANTISE_H

#include "backend/common/requantise.h"

bool rk3588_plan_requantisation(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer);

/* Short sums take the same records, with no addends. The vendor's programs have this shift. */
enum { SHORT_SUM_SHIFT = 14 };

void rk3588_pack_short_sums(const struct weights *weights, const int8_t *filters, int64_t count,
                            int64_t slice, void *records, float *steps);

#endif
