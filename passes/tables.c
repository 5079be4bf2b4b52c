#include "passes/tables.h"

#include <math.h>

/* The one-step SiLU and GELU tables reach this far each side of 0. */
static const double one_step_range = 16;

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
        for (int entry = 0; entry < NPU_TABLE_ENTRIES; entry++) {
            double x = input_of_entry(table, half, entry);
            double level = rint(ldexp(gate ? gate_value(op, x) : op_evaluate(op, x, 0), table->shift));
            level = table->changes_sign && half == 0 ? fmin(level, -1) : fmax(level, 1);
            table->entries[half][entry] = (int16_t)clamp(level - table->offset, 0, INT16_MAX);
        }
    }
}

static struct table float_table_shape(enum op_kind op, bool gate) {
    /* These have levelled off at their ends, to less than a step, so they serve any input. */
    if (op == OP_TANH)
        return (struct table){
            .gain = TABLE_REACH / 8.0f, .shift = 14, .offset = -16384, .changes_sign = true};
    if (op == OP_SIGMOID || (gate && op == OP_SILU))
        return (struct table){.gain = TABLE_REACH / 16.0f, .shift = 15, .offset = 1};
    if (gate) return (struct table){.gain = TABLE_REACH / 8.0f, .shift = 15, .offset = 1};
    return (struct table){
        .gain = (float)(TABLE_REACH / one_step_range), .shift = 10, .offset = -512, .changes_sign = true};
}

static const struct table *float_table(struct compiler *compiler, enum op_kind op, bool gate) {
    /* SiLU's gate is the sigmoid, and one table between them lets them share a job. */
    if (gate && op == OP_SILU) {
        op = OP_SIGMOID;
        gate = false;
    }
    struct table **table = &compiler->tables[gate][op];
    if (*table) return *table;
    *table = POOL_NEW(compiler->pool, struct table);
    **table = float_table_shape(op, gate);
    (*table)->name = pool_printf(compiler->pool, "%s%s", op_infos[op].name, gate ? " gate" : "");
    (*table)->addend = -0.0f;
    fill_float_table(*table, op, gate);
    return *table;
}

bool activation_stage(struct compiler *compiler, const struct node *node, struct stage *stage) {
    *stage = (struct stage){.kind = STAGE_TABLE, .span = node->span};
    switch (node->op) {
    case OP_RELU: stage->kind = STAGE_RELU; return may_derive(compiler);
    case OP_TANH: stage->table = float_table(compiler, node->op, false); return may_derive(compiler);
    case OP_SIGMOID: stage->table = float_table(compiler, node->op, false); return true;
    case OP_SILU:
    case OP_GELU:
    case OP_GELU_TANH:
        if (!may_derive(compiler) || facts_of(node->operands[0])->bound > one_step_range)
            stage->kind = STAGE_GATE;
        stage->table = float_table(compiler, node->op, stage->kind == STAGE_GATE);
        return true;
    default: return false;
    }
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
        for (int entry = 0; entry + 1 < NPU_TABLE_ENTRIES; entry++) {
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
        for (int entry = 0; entry < NPU_TABLE_ENTRIES; entry++)
            table->entries[half][entry] = (int16_t)rint(
                ldexp(exact_count(op, input_of_entry(table, half, entry), scale), table->shift));
    return interpolation_error(table, op, scale) <= tolerance ? table : NULL;
}
