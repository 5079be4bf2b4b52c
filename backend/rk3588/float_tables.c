/* Tables from fp16 to fp16. */
#include "backend/rk3588/table.h"
#include "backend/rk3588/tables.h"

#include <math.h>

/* A table covers the inputs from -range to range, where the range is a power of two. A narrower one than this
 * would need a gain past fp16, and a shift that the chip's fp16 writer gets wrong. */
static const double narrowest_range = 0.5;
/* The widest range for SiLU or GELU in one step. */
static const double widest_range = 16;
/* A table's error is about the step between two indexes, however small the value. With this many steps in a
 * typical input, that is under 1% of the result. */
static const double steps_in_typical_input = 160;

/* An entry is a positive int16. */
enum { ENTRY_BITS = 15 };

/* It has no padding, so its bytes can be a map's key. */
struct table_recipe {
    int32_t op;   /* enum op_kind */
    int32_t gate; /* If not 0, the table gives op(x) / x. */
    double range;
};

struct float_table {
    struct table_recipe recipe;
    struct table table;
    struct dpu_table encoding;
};

/* Beyond this a function has levelled off, to less than a step, so its table serves any input. */
static double level_range(enum op_kind op) {
    return op == OP_SIGMOID || op == OP_SILU ? 16 : 8;
}

static bool changes_sign(struct table_recipe recipe) {
    return recipe.op != OP_SIGMOID && !recipe.gate;
}

static double exact_value(struct table_recipe recipe, double x) {
    if (!recipe.gate) return op_evaluate(recipe.op, x, 0);
    return x == 0 ? 0.5 : op_evaluate(recipe.op, x, 0) / x;
}

/* The shift makes the results fill as many of an entry's bits as it can, and the offset is the lowest. */
static void choose_scaling(struct table_recipe recipe, struct dpu_table *table) {
    table->gain = (float)(TABLE_REACH / recipe.range);
    table->addend = -0.0f;
    if (!changes_sign(recipe)) {
        table->shift = ENTRY_BITS;
        table->offset = 1;
    } else if (recipe.op == OP_TANH) {
        table->shift = recipe.range < 1 ? ENTRY_BITS : ENTRY_BITS - 1;
        table->offset = -(1 << (ENTRY_BITS - 1));
    } else {
        table->shift = ilogb(TABLE_REACH / recipe.range);
        table->offset = (int)-ldexp(fmin(recipe.range, 1) / 2, table->shift);
    }
}

static void fill_entries(struct table_recipe recipe, struct dpu_table *table) {
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry < RK3588_TABLE_ENTRIES; entry++) {
            double value = exact_value(recipe, input_of_entry(table, half, entry));
            table->entries[half][entry] = float_entry(table, value, changes_sign(recipe) && half == 0);
        }
    }
}

static const struct table *table_for(struct chip_context *context, struct table_recipe recipe) {
    struct float_table *made = map_get(&context->tables, &recipe, sizeof recipe);
    if (made) return &made->table;

    made = POOL_NEW(context->pool, struct float_table);
    made->recipe = recipe;
    made->table.name =
        pool_printf(context->pool, "%s%s", op_infos[recipe.op].name, recipe.gate ? " gate" : "");
    made->table.features = FORM_TABLE | (changes_sign(recipe) ? FORM_SIGNED_TABLE : 0);
    made->table.encoding = &made->encoding;
    choose_scaling(recipe, &made->encoding);
    fill_entries(recipe, &made->encoding);
    map_set(context->pool, &context->tables, &made->recipe, sizeof recipe, made);
    return &made->table;
}

static const struct table *sigmoid_table(struct chip_context *context) {
    return table_for(context, (struct table_recipe){.op = OP_SIGMOID, .range = level_range(OP_SIGMOID)});
}

/* The function itself, over the narrowest range that holds the input; NULL if that is not accurate. */
static const struct table *fitted_table(struct chip_context *context, enum op_kind op, struct range input) {
    bool levels_off = op == OP_TANH;
    double widest = levels_off ? level_range(op) : widest_range;
    double range = narrowest_range;
    while (range < input.bound && range < widest) range *= 2;

    bool covers = levels_off || input.bound <= range;
    bool resolves = range / TABLE_REACH * steps_in_typical_input <= input.typical;
    if (!may_derive(context) || !covers || !resolves) return NULL;
    return table_for(context, (struct table_recipe){.op = op, .range = range});
}

/* For x * table(x), which takes two more tasks, but suits any input, and whose error shrinks with x. */
static const struct table *gate_table(struct chip_context *context, enum op_kind op) {
    /* SiLU's gate is the sigmoid, and one table between them lets them share a job. */
    if (op == OP_SILU) return sigmoid_table(context);
    return table_for(context, (struct table_recipe){.op = op, .gate = true, .range = level_range(op)});
}

bool rk3588_plan_activation(struct chip_context *context, const struct node *node, struct range input,
                            struct stage *stage) {
    *stage = (struct stage){.kind = STAGE_TABLE, .span = node->span};
    if (node->op == OP_RELU) {
        stage->kind = STAGE_RELU;
        return may_derive(context);
    }
    if (!has_table_for(node->op)) return false;

    stage->table = node->op == OP_SIGMOID ? sigmoid_table(context) : fitted_table(context, node->op, input);
    if (stage->table) return true;
    if (node->op == OP_TANH) return false;
    stage->kind = STAGE_GATE;
    stage->table = gate_table(context, node->op);
    return true;
}
