#include "backend/rk3576/requantise.h"

#include "backend/common/requantise.h"
#include "backend/common/table.h"

#include <string.h>

_Static_assert(sizeof(struct filter_record) == RK3576_RECORD_BYTES, "a record is stored as it is");
_Static_assert((int)HALF_TABLE_ENTRIES == RK3576_TABLE_ENTRIES, "a table is loaded as it is");

int rk3576_relu_shift(int shift, double lowest) {
    enum { RECORDED_EXTRA = 12 };
    /* In counts. BS's rounding can double it, and the converter must still round it away. */
    const double most_left = 0.25;
    int extra = RECORDED_EXTRA;
    while (extra <= LARGEST_SHIFT && ldexp(-lowest, -extra) >= most_left) extra++;
    return (int)min_i64(shift + extra, LARGEST_SHIFT + 1);
}

void rk3576_write_shifts(uint8_t *shifts, int shift, int negative_shift) {
    shifts[0] = (uint8_t)shift;
    shifts[1] = (uint8_t)negative_shift;
}

struct rk3576_lookup rk3576_lookup_in(const struct table *table, int step_shift) {
    if (!table) return (struct rk3576_lookup){0};
    const struct dpu_table *encoding = table->encoding;
    return (struct rk3576_lookup){.on = true,
                                  .step_shift = step_shift,
                                  .below = encoding->entries[0][0],
                                  .above = encoding->entries[1][HALF_TABLE_ENTRIES - 1]};
}

bool rk3576_plan_requantisation(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer) {
    double lowest;
    if (!context->optimise || !requantise_product(context, request, answer, &lowest)) return false;
    bool relu = answer->epilogue.count && answer->epilogue.stages[0].kind == STAGE_RELU;

    struct filter_record *records = pool_array(context->pool, answer->record_bytes + RK3576_SHIFT_BYTES, 1);
    rk3576_write_shifts(mempcpy(records, answer->records, answer->record_bytes), answer->shift,
                        relu ? rk3576_relu_shift(answer->shift, lowest) : answer->shift);
    /* A multiplier of 0 can leave a whole task's output unwritten. */
    for (int64_t filter = request->weights->filters; filter < request->weights->padded_filters; filter++)
        records[filter / FILTERS_IN_RECORD].multipliers[filter % FILTERS_IN_RECORD] = 1;
    answer->records = records;
    answer->record_bytes += RK3576_SHIFT_BYTES;
    return true;
}
