#include "passes/schedule/tables.h"

#include <math.h>

/* A table covers the inputs from -range to range, where the range is a power of two. A narrower one than this
 * would need a gain past fp16, and a shift that the chip's fp16 writer gets wrong. */
static const double narrowest_range = 0.5;

/* The widest range for SiLU or GELU in one step. */
static const double widest_range = 16;

/* A table's error is about the step between two indexes, however small the value. With this many steps in a
 * typical input, that is under 1% of the result. */
static const double steps_in_typical_input = 160;

struct float_table {
    enum op_kind op;
    bool gate;
    double range;
    struct table table;
};

bool is_table_function(enum op_kind op) {
    return op == OP_SILU || op == OP_GELU || op == OP_GELU_TANH || op == OP_SIGMOID || op == OP_TANH;
}

static double input_of_entry(const struct table *table, int half, double entry) {
    return (entry * TABLE_STEP - (half ? 0 : TABLE_REACH)) / table->gain;
}

static double clamp(double value, double low, double high) {
    return fmin(fmax(value, low), high);
}

/* What SiLU and GELU multiply their input by. */
static double gate_value(enum op_kind op, double x) {
    return x == 0 ? 0.5 : op_evaluate(op, x, 0) / x;
}

/* The chip turns an integer 0 into 2^17 on its way to fp16. So a positive function stays at 1 or more, and
 * one that changes sign at 0 stays at -1 or less in the lower half and 1 or more in the upper. */
static void fill_float_table(struct table *table, enum op_kind op, bool gate) {
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry < RK3588_TABLE_ENTRIES; entry++) {
            double x = input_of_entry(table, half, entry);
            double level = rint(ldexp(gate ? gate_value(op, x) : op_evaluate(op, x, 0), table->shift));
            level = table->changes_sign && half == 0 ? fmin(level, -1) : fmax(level, 1);
            table->entries[half][entry] = (int16_t)clamp(level - table->offset, 0, INT16_MAX);
        }
    }
}

/* Beyond this a function has levelled off, to less than a step, so its table serves any input. */
static double level_range(enum op_kind op) {
    return op == OP_SIGMOID || op == OP_SILU ? 16 : 8;
}

/* Entries have 15 bits. The shift makes the results fill as many as it can, and the offset is the lowest. */
static struct table float_table_shape(enum op_kind op, bool gate, double range) {
    struct table table = {.gain = (float)(TABLE_REACH / range), .addend = -0.0f};
    if (op == OP_SIGMOID || gate) {
        table.shift = 15;
        table.offset = 1;
    } else if (op == OP_TANH) {
        table.shift = range < 1 ? 15 : 14;
        table.offset = -16384;
        table.changes_sign = true;
    } else {
        table.shift = ilogb(TABLE_REACH / range);
        table.offset = (int)-ldexp(fmin(range, 1) / 2, table.shift);
        table.changes_sign = true;
    }
    return table;
}

static const struct table *float_table(struct compiler *compiler, enum op_kind op, bool gate, double range) {
    VEC_EACH (made, &compiler->float_tables)
        if (made->op == op && made->gate == gate && made->range == range) return &made->table;
    struct float_table *made = POOL_NEW(compiler->pool, struct float_table);
    *made = (struct float_table){op, gate, range, float_table_shape(op, gate, range)};
    made->table.name = pool_printf(compiler->pool, "%s%s", op_infos[op].name, gate ? " gate" : "");
    fill_float_table(&made->table, op, gate);
    VEC_PUSH(compiler->pool, &compiler->float_tables, made);
    return &made->table;
}

/* The narrowest range that holds the bound, or else `widest`. */
static double fitted_range(double bound, double widest) {
    double range = narrowest_range;
    while (range < bound && range < widest) range *= 2;
    return range;
}

static bool resolves(double range, struct range input) {
    return range / TABLE_REACH * steps_in_typical_input <= input.typical;
}

/* The gate form is x * table(x). It takes two more tasks, but suits any input, and its error shrinks with x.
 */
static void gated_stage(struct compiler *compiler, enum op_kind op, struct stage *stage) {
    stage->kind = STAGE_GATE;
    /* SiLU's gate is the sigmoid, and one table between them lets them share a job. */
    stage->table = op == OP_SILU ? float_table(compiler, OP_SIGMOID, false, level_range(OP_SIGMOID))
                                 : float_table(compiler, op, true, level_range(op));
}

bool activation_stage(struct compiler *compiler, const struct node *node, struct stage *stage) {
    *stage = (struct stage){.kind = STAGE_TABLE, .span = node->span};
    if (node->op == OP_RELU) {
        stage->kind = STAGE_RELU;
        return may_derive(compiler);
    }
    if (!is_table_function(node->op)) return false;
    if (node->op == OP_SIGMOID) {
        stage->table = float_table(compiler, node->op, false, level_range(node->op));
        return true;
    }
    struct range input = facts_of(node->operands[0])->magnitude;
    bool levels_off = node->op == OP_TANH;
    double range = fitted_range(input.bound, levels_off ? level_range(node->op) : widest_range);
    if (may_derive(compiler) && (levels_off || input.bound <= range) && resolves(range, input)) {
        stage->table = float_table(compiler, node->op, false, range);
        return true;
    }
    if (levels_off) return false;
    gated_stage(compiler, node->op, stage);
    return true;
}

/* An entry holds this many fraction bits below the int8 count. */
enum { COUNT_FRACTION_BITS = 7 };

/* The table runs on past int8, and the converter saturates: a corner between two entries would be cut. */
enum { COUNT_HEADROOM = 32 };

static double exact_count(enum op_kind op, double x, double scale) {
    return clamp(op_evaluate(op, x, 0) / scale, INT8_MIN - COUNT_HEADROOM, INT8_MAX + COUNT_HEADROOM);
}

static double saturated(double count) {
    return clamp(count, INT8_MIN, INT8_MAX);
}

/* Whether the function has levelled off or saturated, to an entry's last bit, a little before `end`. */
static bool is_flat_beyond(enum op_kind op, double end, double scale) {
    const double far_out = 1e6, a_little_before = 0.95;
    double gap =
        fabs(exact_count(op, end * a_little_before, scale) - exact_count(op, copysign(far_out, end), scale));
    return gap <= ldexp(0.5, -COUNT_FRACTION_BITS);
}

/* The worst error, in counts, of interpolating and of rounding the index. */
static double interpolation_error(const struct table *table, enum op_kind op, double scale) {
    double worst = 0;
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry + 1 < RK3588_TABLE_ENTRIES; entry++) {
            double low = ldexp(table->entries[half][entry], -table->shift),
                   high = ldexp(table->entries[half][entry + 1], -table->shift);
            double exact = exact_count(op, input_of_entry(table, half, entry + 0.5), scale);
            worst = fmax(worst, fabs(saturated((low + high) / 2) - saturated(exact)) +
                                    fabs(high - low) / (2 * TABLE_STEP));
        }
    }
    return worst;
}

struct table *requantising_table(struct pool *pool, enum op_kind op, double scale) {
    /* SiLU and GELU are monotonic only beyond the least range. */
    enum { LEAST_RANGE = 2, MOST_RANGE = 1 << 14 };
    const double tolerance = 0.4;
    int range = LEAST_RANGE;
    while (range < MOST_RANGE && !(is_flat_beyond(op, -range, scale) && is_flat_beyond(op, range, scale)))
        range += (range + 3) / 4;
    if (range >= MOST_RANGE) return NULL;
    struct table *table = POOL_NEW(pool, struct table);
    table->name = pool_printf(pool, "%s to int8", op_infos[op].name);
    table->gain = (float)TABLE_REACH / (float)range;
    table->shift = COUNT_FRACTION_BITS;
    for (int half = 0; half < 2; half++)
        for (int entry = 0; entry < RK3588_TABLE_ENTRIES; entry++)
            table->entries[half][entry] = (int16_t)rint(
                ldexp(exact_count(op, input_of_entry(table, half, entry), scale), table->shift));
    return interpolation_error(table, op, scale) <= tolerance ? table : NULL;
}
