#include "backend/common/int8_tables.h"

#include "backend/common/table.h"

#include <math.h>

/* An entry holds this many fraction bits below the int8 count. */
enum { COUNT_FRACTION_BITS = 7 };
/* The table runs on past int8, and the converter saturates: a corner between two entries would be cut. */
enum { COUNT_HEADROOM = 32 };
/* SiLU and GELU are monotonic only beyond the least range. At the most, a unit of x has a single index. */
enum { LEAST_RANGE = 2, MOST_RANGE = TABLE_REACH };
/* In counts. With the multiplier's error and the last rounding, a result stays within one count. */
static const double most_interpolation_error = 0.4;

bool has_table_for(enum op_kind op) {
    return op == OP_SILU || op == OP_GELU || op == OP_GELU_TANH || op == OP_SIGMOID || op == OP_TANH;
}

static double exact_count(enum op_kind op, double x, double scale) {
    return fmin(fmax(op_evaluate(op, x, 0) / scale, INT8_MIN - COUNT_HEADROOM), INT8_MAX + COUNT_HEADROOM);
}

static double saturated(double count) {
    return fmin(fmax(count, INT8_MIN), INT8_MAX);
}

/* Whether the function has levelled off or saturated, to an entry's last bit, a little before `end`. */
static bool is_flat_beyond(enum op_kind op, double end, double scale) {
    const double far_out = 1e6;
    const double a_little_before = 0.95;
    double gap =
        exact_count(op, end * a_little_before, scale) - exact_count(op, copysign(far_out, end), scale);
    return fabs(gap) <= ldexp(0.5, -COUNT_FRACTION_BITS);
}

/* The worst error, in counts, of interpolating and of rounding the index. */
static double interpolation_error(const struct dpu_table *table, enum op_kind op, double scale) {
    double worst = 0;
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry + 1 < HALF_TABLE_ENTRIES; entry++) {
            double low = ldexp(table->entries[half][entry], -table->shift);
            double high = ldexp(table->entries[half][entry + 1], -table->shift);
            double exact = exact_count(op, input_of_entry(table, half, entry + 0.5), scale);
            double midway = fabs(saturated((low + high) / 2) - saturated(exact));
            double half_an_index = fabs(high - low) / (2 * TABLE_STEP);
            worst = fmax(worst, midway + half_an_index);
        }
    }
    return worst;
}

const struct table *requantising_table(struct pool *pool, enum op_kind op, double scale) {
    int range = LEAST_RANGE;
    while (range < MOST_RANGE && !(is_flat_beyond(op, -range, scale) && is_flat_beyond(op, range, scale)))
        range += (int)divide_up(range, 4);
    if (range >= MOST_RANGE) return NULL;

    struct dpu_table *encoding = POOL_NEW(pool, struct dpu_table);
    encoding->gain = (float)TABLE_REACH / (float)range;
    encoding->shift = COUNT_FRACTION_BITS;
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry < HALF_TABLE_ENTRIES; entry++) {
            double count = exact_count(op, input_of_entry(encoding, half, entry), scale);
            encoding->entries[half][entry] = (int16_t)rint(ldexp(count, encoding->shift));
        }
    }
    if (!(interpolation_error(encoding, op, scale) <= most_interpolation_error)) return NULL;

    struct table *table = POOL_NEW(pool, struct table);
    *table = (struct table){pool_printf(pool, "%s to int8", op_infos[op].name), FORM_TABLE, encoding};
    return table;
}
