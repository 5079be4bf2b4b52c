#include "backend/rk3576/requantise.h"

#include "backend/common/requantise.h"
#include "backend/common/table.h"

#include <string.h>

_Static_assert(sizeof(struct filter_record) == RK3576_RECORD_BYTES, "a record is stored as it is");
_Static_assert((int)HALF_TABLE_ENTRIES == RK3576_TABLE_ENTRIES, "a table is loaded as it is");

void rk3576_write_shifts(uint8_t *shifts, int shift, bool relu) {
    shifts[0] = (uint8_t)shift;
    shifts[1] = (uint8_t)(shift + (relu ? RK3576_RELU_SHIFT : 0));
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
    if (relu && !rk3576_relu_reaches(lowest)) return false;

    struct filter_record *records = pool_array(context->pool, answer->record_bytes + RK3576_SHIFT_BYTES, 1);
    rk3576_write_shifts(mempcpy(records, answer->records, answer->record_bytes), answer->shift, relu);
    /* A multiplier of 0 can leave a whole task's output unwritten. */
    for (int64_t filter = request->weights->filters; filter < request->weights->padded_filters; filter++)
        records[filter / FILTERS_IN_RECORD].multipliers[filter % FILTERS_IN_RECORD] = 1;
    answer->records = records;
    answer->record_bytes += RK3576_SHIFT_BYTES;
    return true;
}
