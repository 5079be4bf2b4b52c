#include "ir/schedule/row_work.h"

#include "runtime/host/rows_plan.h"

/* As runtime/host/rows.c tiles a program, and as its loops take columns. */
enum { WHOLE_ROWS_TILE = 4, PANEL_TILE = 16, LOOP_COLUMNS = 16, ATOM_BITS = 128, FIRST_HADAMARD_RUN = 32 };

struct row_counter {
    struct host_work *work;
    const struct plan *plan;
    struct row_node *const *nodes;
    int64_t rows, tile_rows;
    int64_t seen; /* The mean of the columns that the causal softmax sees. */
};

static bool is_in_panels(const struct plan *plan, struct view view) {
    return buffer_of(plan, view.tensor)->panel_rows > 1;
}

void add_move_units(struct host_work *work, const struct plan *plan, struct view view, int64_t elements,
                    int64_t tile_rows) {
    int64_t bits = type_bits(view.tensor->type);
    enum host_unit unit = bits == 32 ? UNIT_MOVE_32 : bits == 16 ? UNIT_MOVE_16 : UNIT_MOVE_8;
    if (view.tensor->type == ORK_I64) unit = UNIT_STRIDE;
    work->units[unit] += (double)elements;
    if (!is_in_panels(plan, view)) return;
    int64_t together = min_i64(tile_rows, buffer_of(plan, view.tensor)->panel_rows);
    work->units[UNIT_PANEL_RUN] += (double)(elements * bits) / (double)(ATOM_BITS * together);
}

static void add(const struct row_counter *counter, enum host_unit unit, int64_t amount) {
    counter->work->units[unit] += (double)amount;
}

static int64_t size_of(const struct row_counter *counter, struct blob_size size) {
    return size_at(size, counter->plan->kernels->limit);
}

static bool fills_register(const struct row_counter *counter, const struct row_node *node) {
    return node->instruction.op == ROW_LOAD && size_of(counter, node->views[0].columns) == 1;
}

static void count_move(const struct row_counter *counter, const struct row_node *node, int64_t elements) {
    add_move_units(counter->work, counter->plan, node->views[0], elements, counter->tile_rows);
}

static int64_t planes_of(const struct row_counter *counter, const struct row_node *sum) {
    return buffer_of(counter->plan, sum->views[0].tensor)->planes;
}

static int64_t groups_of(const struct row_counter *counter, const struct row_node *sum) {
    return sum->views[2].tensor ? min_i64(planes_of(counter, sum), size_of(counter, sum->views[2].rows)) : 1;
}

struct sum_units {
    enum host_unit first, plane, group;
};

static struct sum_units sum_units_of(const struct row_node *sum) {
    ork_type type = sum->views[0].tensor->type;
    if (sum->instruction.flags & ROW_NIBBLES)
        return (struct sum_units){UNIT_SUM_NIBBLES, UNIT_PLANE_NIBBLES, UNIT_GROUP_NIBBLES};
    if (type == ORK_I16) return (struct sum_units){UNIT_SUM_SHORTS, UNIT_PLANE_SHORTS, UNIT_GROUP_SHORTS};
    /* Floats that have scales count as words, which take at least as long. */
    bool only_adds = type == ORK_F32 && !sum->views[2].tensor;
    return (struct sum_units){only_adds ? UNIT_SUM_FLOATS : UNIT_SUM_WORDS, UNIT_PLANE_WORDS,
                              UNIT_GROUP_WORDS};
}

static void count_sum(const struct row_counter *counter, const struct row_node *sum, int64_t elements) {
    struct sum_units units = sum_units_of(sum);
    int64_t planes = planes_of(counter, sum);
    int64_t groups = groups_of(counter, sum);
    add(counter, groups == 1 ? units.first : units.group, groups * elements);
    add(counter, units.plane, (planes - groups) * elements);
    /* The offsets of joined sums are added as one more plane would be. */
    if (sum->views[1].tensor && !(sum->instruction.flags & ROW_NIBBLES)) add(counter, units.plane, elements);
    if (groups > 1) add(counter, UNIT_SCALE, elements);
    if (is_in_panels(counter->plan, sum->views[0]))
        add(counter, UNIT_PANEL_PLANE, planes * elements / counter->tile_rows);
}

/* The operations on whole rows, which take about the same in a loop and in the interpreter. */
static void count_whole_rows(const struct row_counter *counter, const struct row_instruction *in,
                             int64_t elements) {
    int64_t columns = size_of(counter, in->columns);
    if (in->op == ROW_SOFTMAX) {
        add(counter, UNIT_SOFTMAX, elements);
        add(counter, UNIT_SOFTMAX_ROW, counter->rows);
        add(counter, UNIT_COPY_BYTE, counter->rows * columns - elements);
    } else if (in->op == ROW_ROPE) {
        add(counter, UNIT_ROPE, elements);
        add(counter, UNIT_ANGLE, counter->rows * (in->turned ? in->turned : in->count) / 2);
    } else if (in->op == ROW_HADAMARD) {
        int64_t mixed = counter->rows * round_up(columns, in->count);
        add(counter, UNIT_HADAMARD, mixed);
        if (in->flags & ROW_TRANSPOSED) add(counter, UNIT_HADAMARD_BACK, mixed);
        for (int64_t run = FIRST_HADAMARD_RUN; run < in->count; run *= 2)
            add(counter, UNIT_HADAMARD_STAGE, mixed);
    } else {
        add(counter, in->op == ROW_LAYERNORM ? UNIT_LAYER_NORM : UNIT_NORM, elements);
        add(counter, UNIT_NORM_RUN, elements / (in->count ? in->count : columns));
    }
}

static enum host_unit arithmetic_unit(enum row_op op) {
    switch (op) {
    case ROW_SILU:
    case ROW_SIGMOID:
    case ROW_TANH: return UNIT_SILU;
    case ROW_GELU_TANH: return UNIT_GELU_TANH;
    case ROW_GELU: return UNIT_GELU;
    case ROW_EXP: return UNIT_EXP;
    case ROW_LOG: return UNIT_LOG;
    case ROW_SOFTPLUS: return UNIT_SOFTPLUS;
    case ROW_POW: return UNIT_POW;
    case ROW_SIN:
    case ROW_COS: return UNIT_SINE;
    case ROW_ERF: return UNIT_ERF;
    case ROW_DIVIDE:
    case ROW_SQRT:
    case ROW_RSQRT: return UNIT_DIVIDE;
    case ROW_FLOOR:
    case ROW_CEIL:
    case ROW_ROUND:
    case ROW_HARDSIGMOID:
    case ROW_HARDSWISH:
    case ROW_LEAKY_RELU:
    case ROW_KEEP: return UNIT_PIECEWISE;
    case ROW_COMPARE: return UNIT_COMPARE;
    case ROW_QUANTISE_ZERO: return UNIT_QUANTISE_ZERO;
    case ROW_DEQUANTISE: return UNIT_DEQUANTISE;
    default: return UNIT_ARITHMETIC;
    }
}

/* The interpreter has a loop of its own for these. */
static bool adds_words(const struct row_counter *counter, const struct row_node *sum) {
    return sum->instruction.type == ORK_I32 && sum->views[0].tensor->type == ORK_I32 &&
           !sum->views[1].tensor && size_of(counter, sum->instruction.columns) % LOOP_COLUMNS == 0;
}

static void count_interpreted(const struct row_counter *counter, int index, int64_t elements) {
    if (index == NO_INSTRUCTION) return;
    const struct row_node *node = counter->nodes[index];
    const struct row_instruction *in = &node->instruction;
    bool rounds = in->type == ORK_F16 || in->type == ORK_BF16;
    switch ((enum row_op)in->op) {
        ROW_ARITHMETIC_OPS(ROW_OP_CASE) {
            add(counter, arithmetic_unit(in->op), elements);
            break;
        }
        ROW_INTEGER_OPS(ROW_OP_CASE) {
            add(counter, in->op == ROW_INTEGER_POW ? UNIT_POW : UNIT_INTEGER, elements);
            break;
        }
    case ROW_COMPARE:
    case ROW_KEEP:
    case ROW_EITHER:
    case ROW_QUANTISE_ZERO:
    case ROW_DEQUANTISE: add(counter, arithmetic_unit(in->op), elements); break;
    case ROW_STORE_NIBBLES:
        add(counter, UNIT_ARITHMETIC, 2 * elements);
        count_move(counter, node, 2 * elements);
        return;
    case ROW_STORE:
    case ROW_STORE_AT: count_move(counter, node, elements); return;
    case ROW_LOAD:
    case ROW_GATHER:
        count_move(counter, node, elements);
        rounds = in->type != node->views[0].tensor->type &&
                 (rounds || !type_is_float(node->views[0].tensor->type));
        break;
    case ROW_CONSTANT:
    case ROW_ARANGE: add(counter, UNIT_MOVE_32, elements); break;
    case ROW_SUM:
        if (adds_words(counter, node)) {
            add(counter, UNIT_SUM_EXACT, elements);
            add(counter, UNIT_PLANE_WORDS, (planes_of(counter, node) - 1) * elements);
            break;
        }
        add(counter, UNIT_SUM_INTERPRETED, groups_of(counter, node) * elements);
        add(counter, UNIT_PLANE_INTERPRETED,
            planes_of(counter, node) * elements * (in->flags & ROW_NIBBLES ? 2 : 1));
        break;
    case ROW_CAST: rounds = true; break;
    case ROW_QUANTISE: add(counter, UNIT_QUANTISE_INTERPRETED, elements); break;
    case ROW_QUANTISE_ROW:
        add(counter, UNIT_PEAK, elements);
        add(counter, UNIT_QUANTISE_INTERPRETED, elements);
        break;
    case ROW_NARROW_ROW:
        add(counter, UNIT_PEAK, elements);
        add(counter, UNIT_SCALE, elements);
        break;
    case ROW_RMSNORM:
    case ROW_LAYERNORM:
    case ROW_L2NORM:
    case ROW_SOFTMAX:
    case ROW_ROPE:
    case ROW_HADAMARD: count_whole_rows(counter, in, elements); break;
    }
    if (rounds) add(counter, UNIT_CAST, elements);
}

/* A loop reads f32 rows where they lie, and a row's factor costs it nothing. */
static void count_loop_load(const struct row_counter *counter, const struct row_pass *pass,
                            int64_t elements) {
    if (pass->load == NO_INSTRUCTION || pass->loop == LOOP_DEQUANTISE || pass->loop == LOOP_SCALE) return;
    const struct row_node *load = counter->nodes[pass->load];
    bool in_place = load->views[0].tensor->type == ORK_F32 && load->instruction.type == ORK_F32 &&
                    !is_in_panels(counter->plan, load->views[0]) && !fills_register(counter, load);
    if (!in_place) count_interpreted(counter, pass->load, elements);
}

/* A loop writes rows of f32 or f16 where they lie. `rounds` says that it still has to round its result. */
static void count_loop_result(const struct row_counter *counter, const struct row_pass *pass,
                              int64_t elements, bool rounds) {
    const struct view *view = pass->store == NO_INSTRUCTION ? NULL : &counter->nodes[pass->store]->views[0];
    bool in_place = view && (view->tensor->type == ORK_F32 || view->tensor->type == ORK_F16) &&
                    !is_in_panels(counter->plan, *view);
    if (in_place && view->tensor->type == ORK_F16)
        add(counter, UNIT_NARROW, elements);
    else if (rounds)
        add(counter, UNIT_ROUND, elements);
    if (in_place) return;
    count_interpreted(counter, pass->cast, elements);
    count_interpreted(counter, pass->store, elements);
}

static void count_loop(const struct row_counter *counter, const struct row_pass *pass, int64_t elements) {
    const struct row_node *node = counter->nodes[pass->main];
    const struct row_instruction *in = &node->instruction;
    bool multiplies = pass->multiply != NO_INSTRUCTION;
    bool rounds = counter->nodes[multiplies ? pass->multiply : pass->main]->instruction.type == ORK_F16;
    count_loop_load(counter, pass, elements);
    if (pass->loop == LOOP_QUANTISE) {
        bool nibbles = counter->nodes[pass->store]->instruction.op == ROW_STORE_NIBBLES;
        add(counter, nibbles ? UNIT_QUANTISE_NIBBLES : UNIT_QUANTISE, elements);
        return;
    }
    if (pass->loop == LOOP_DEQUANTISE) {
        count_sum(counter, node, elements);
    } else if (pass->loop == LOOP_SCALE || pass->loop == LOOP_CONVERT) {
        add(counter, UNIT_SCALE, elements);
    } else if (pass->loop == LOOP_COMBINE) {
        add(counter, UNIT_COMBINE, elements);
    } else if (in->op == ROW_SILU && in->type == ORK_F16 && multiplies) {
        add(counter, UNIT_GATED_SILU_16, elements);
        rounds = false;
    } else if (pass->loop == LOOP_ACTIVATE) {
        add(counter, arithmetic_unit(in->op), elements);
    } else {
        count_whole_rows(counter, in, elements);
    }
    count_loop_result(counter, pass, elements, rounds);
}

static bool has_loop(const struct row_counter *counter, const struct row_pass *pass, int64_t columns) {
    const struct row_node *node = counter->nodes[pass->main];
    if (pass->loop == LOOP_NONE || columns % LOOP_COLUMNS) return false;
    /* Only floats are summed without scales. */
    return pass->loop != LOOP_DEQUANTISE || node->views[0].tensor->type == ORK_F32 || node->views[2].tensor;
}

static int64_t columns_of(const struct row_counter *counter, const struct row_node *node) {
    bool stores = row_node_has_trait(node, ROW_STORES);
    return size_of(counter, stores ? node->views[0].columns : node->instruction.columns);
}

static int64_t mean_seen(const struct row_counter *counter, const struct row_node *softmax,
                         int64_t position) {
    const struct row_instruction *in = &softmax->instruction;
    int64_t seen =
        min_i64(columns_of(counter, softmax), max_i64(0, position) + (size_of(counter, in->period) + 1) / 2);
    return in->sliding.size ? min_i64(seen, in->sliding.size) : seen;
}

/* As the blob will hold the program, as far as its passes depend on that. */
static void encode(const row_program *program, struct row_instruction *code) {
    struct row_registers registers = row_program_registers(program);
    VEC_EACH (node, program) {
        struct row_instruction *in = &code[node->index];
        *in = node->instruction;
        in->result = registers.of_node[node->index];
        in->a = node->a ? registers.of_node[node->a->index] : 0;
        in->b = node->b ? registers.of_node[node->b->index] : 0;
        for (int i = 0; i < ROW_VIEWS; i++) in->view[i] = node->views[i].tensor ? 0 : NO_VIEW;
    }
}

/* Counts the program and returns true, if it only copies. */
static bool count_copy(const struct row_counter *counter, const struct row_instruction *code, size_t count) {
    if (!row_program_may_copy(code, count)) return false;
    struct view from = counter->nodes[0]->views[0];
    struct view to = counter->nodes[1]->views[0];
    int64_t row_bits = size_of(counter, to.columns) * type_bits(to.tensor->type);
    if (from.tensor->type != code[0].type || to.tensor->type != code[0].type ||
        fills_register(counter, counter->nodes[0]) || planes_of(counter, counter->nodes[0]) != 1 ||
        row_bits % ATOM_BITS)
        return false;
    if (is_in_panels(counter->plan, from) || is_in_panels(counter->plan, to))
        add(counter, UNIT_COPY_ATOM, counter->rows * row_bits / ATOM_BITS);
    else
        add(counter, UNIT_COPY_BYTE, counter->rows * row_bits / 8);
    return true;
}

void add_row_units(struct host_work *work, const struct plan *plan, const struct host_kernel *host,
                   int64_t position) {
    struct row_counter counter = {.work = work, .plan = plan, .nodes = host->program.items};
    counter.rows = size_of(&counter, host->rows);
    counter.tile_rows = min_i64(counter.rows, PANEL_TILE);
    VEC_EACH (node, &host->program) {
        if (row_node_has_trait(node, ROW_TWO_PASSES))
            counter.tile_rows = min_i64(counter.rows, WHOLE_ROWS_TILE);
        for (int i = 0; i < ROW_VIEWS; i++) add(&counter, UNIT_VIEW, node->views[i].tensor != NULL);
    }
    struct row_instruction code[ROW_MAX_INSTRUCTIONS];
    encode(&host->program, code);
    if (count_copy(&counter, code, host->program.count)) return;
    add(&counter, UNIT_INSTRUCTION, (int64_t)host->program.count);

    bool fills[ROW_MAX_INSTRUCTIONS];
    VEC_EACH (node, &host->program) fills[node->index] = fills_register(&counter, node);
    struct row_plan passes;
    host_rows_plan(code, fills, host->program.count, &passes);
    if (passes.softmax != NO_INSTRUCTION)
        counter.seen = mean_seen(&counter, counter.nodes[passes.softmax], position);
    for (const struct row_pass *pass = passes.passes; pass < passes.passes + passes.count; pass++) {
        int64_t columns = columns_of(&counter, counter.nodes[pass->main]);
        bool masked = pass->masked || pass->main == passes.softmax;
        int64_t elements = counter.rows * (masked ? min_i64(columns, counter.seen) : columns);
        if (has_loop(&counter, pass, columns)) {
            count_loop(&counter, pass, elements);
            continue;
        }
        const int members[] = {pass->load, pass->main, pass->multiply, pass->cast, pass->store};
        for (size_t i = 0; i < COUNT_OF(members); i++) count_interpreted(&counter, members[i], elements);
    }
}
