/* What the RK3588 asks of a table of floats. */
#ifndef ORK_BACKEND_RK3588_TABLE_H
#define ORK_BACKEND_RK3588_TABLE_H

#include "backend/common/table.h"
#include "npu/rk3588/registers.h"

#include <math.h>

_Static_assert((int)HALF_TABLE_ENTRIES == RK3588_TABLE_ENTRIES, "a table is loaded as it is");

/* The chip turns an integer 0 into 2^17 on its way to fp16. So each half of a table stays at 1 or more, or at
 * -1 or less. */
static inline int16_t float_entry(const struct dpu_table *table, double value, bool in_negative_half) {
    double level = rint(ldexp(value, table->shift));
    level = in_negative_half ? fmin(level, -1) : fmax(level, 1);
    return (int16_t)fmin(fmax(level - table->offset, 0), INT16_MAX);
}

#endif
