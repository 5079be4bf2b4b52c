/* Operations that the host does a row at a time. */
#include "passes/schedule/lower/lowering.h"

#include <math.h>

struct row_node *row_source(struct rows_builder *builder, enum row_op op, ork_type type,
                            struct blob_size columns) {
    struct row_node node = {.instruction = {.op = op, .type = type, .columns = columns}};
    return row_program_add(builder->lowering->pool, &builder->program, node);
}

struct row_node *row_apply(struct rows_builder *builder, enum row_op op, ork_type type,
                           const struct row_node *a, const struct row_node *b) {
    struct row_node *node = row_source(builder, op, type, a->instruction.columns);
    node->a = a;
    node->b = b;
    return node;
}

struct row_node *row_constant(struct rows_builder *builder, double value, struct blob_size columns) {
    struct row_node *node = row_source(builder, ROW_CONSTANT, ORK_F32, columns);
    node->instruction.value = (float)value;
    return node;
}

struct row_node *row_load_view(struct rows_builder *builder, struct view view, ork_type type) {
    struct row_node *node = row_source(builder, ROW_LOAD, type, view.columns);
    node->views[0] = view;
    return node;
}

struct row_node *row_load(struct rows_builder *builder, const struct node *node, const struct shape *shape,
                          ork_type type) {
    if (node->op == OP_NUMBER) return row_constant(builder, node->number, shape_columns(shape));
    return row_load_array(builder, matrix_view(builder->lowering, node), &node->shape, shape, type);
}

struct row_node *row_load_array(struct rows_builder *builder, struct view view, const struct shape *own_shape,
                                const struct shape *shape, ork_type type) {
    struct row_node *loaded = row_load_view(builder, view, type);
    struct row_instruction *load = &loaded->instruction;
    load->columns = shape_columns(shape);
    if (size_equal(loaded->views[0].rows, shape_rows(shape))) return loaded;

    load->rank = shape->rank - 1;
    for (int axis = 0; axis < load->rank; axis++) {
        int own_axis = axis - (shape->rank - own_shape->rank);
        load->shape[axis] = size_of_extent(shape->axes[axis]);
        if (own_axis < 0 || !extent_equal(own_shape->axes[own_axis], shape->axes[axis]))
            load->broadcast |= 1 << axis;
    }
    return loaded;
}

struct row_node *row_sum(struct rows_builder *builder, const struct tensor *sums, ork_type type) {
    struct row_node *node = row_source(builder, ROW_SUM, type, sums->channels);
    node->views[0] = whole_view(sums);
    return node;
}

struct row_node *row_store(struct rows_builder *builder, const struct row_node *value, struct view view) {
    struct row_node *node = row_apply(builder, ROW_STORE, value->instruction.type, value, NULL);
    node->views[0] = view;
    return node;
}

struct kernel *add_rows(struct rows_builder *builder, struct blob_size rows, const char *what,
                        const char *reason) {
    struct kernel *kernel = add_routine(builder->lowering, ROUTINE_ROWS, what, reason);
    kernel->host.rows = rows;
    kernel->host.program = builder->program;
    return kernel;
}

void add_row_copy(struct lowering *lowering, struct view from, struct view to, const char *what,
                  const char *reason) {
    struct rows_builder builder = {.lowering = lowering};
    row_store(&builder, row_load_view(&builder, from, from.tensor->type), to);
    add_rows(&builder, from.rows, what, reason);
}

static struct row_node *load_operand(struct rows_builder *builder, const struct node *node, int operand) {
    const struct node *value = node->operands[operand];
    return value ? row_load(builder, value, &node->shape, value->type) : NULL;
}

static struct row_node *row_quantise(struct rows_builder *builder, const struct row_node *floats,
                                     struct quantisation quantisation) {
    enum row_op op = quantisation.zero_point ? ROW_QUANTISE_ZERO : ROW_QUANTISE;
    struct row_node *counts = row_apply(builder, op, ORK_I8, floats, NULL);
    counts->instruction.value = quantisation.scale;
    counts->instruction.zero_point = (int8_t)quantisation.zero_point;
    return counts;
}

struct row_node *row_dequantise(struct rows_builder *builder, const struct row_node *counts,
                                struct quantisation quantisation, ork_type type) {
    struct row_node *floats = row_apply(builder, ROW_DEQUANTISE, type, counts, NULL);
    floats->instruction.value = quantisation.scale;
    floats->instruction.zero_point = (int8_t)quantisation.zero_point;
    return floats;
}

static struct row_node *row_cast(struct rows_builder *builder, const struct node *node) {
    const struct node *value = node->operands[OPERAND_X];
    if (!type_is_float(node->type) || value->quantisation.scale == 0)
        return row_apply(builder, ROW_CAST, node->type, load_operand(builder, node, OPERAND_X), NULL);
    if (value->quantisation.zero_point)
        return row_dequantise(builder, load_operand(builder, node, OPERAND_X), value->quantisation,
                              node->type);
    struct row_node *counts = row_load(builder, value, &node->shape, ORK_F32);
    struct row_node *scale = row_constant(builder, value->quantisation.scale, counts->instruction.columns);
    return row_apply(builder, ROW_MULTIPLY, node->type, counts, scale);
}

static struct row_node *row_gather(struct rows_builder *builder, const struct node *node) {
    struct view embeddings = matrix_view(builder->lowering, node->operands[EMBED_TABLE]);
    struct view ids = flat_view(builder->lowering, node->operands[EMBED_IDS]);
    struct row_node *gather = row_source(builder, ROW_GATHER, node->type, embeddings.columns);
    gather->views[0] = embeddings;
    gather->views[1] = ids;
    return gather;
}

static struct row_node *row_arange(struct rows_builder *builder, const struct node *node) {
    struct view start = flat_view(builder->lowering, node->operands[ARANGE_START]);
    struct row_node *arange = row_source(builder, ROW_ARANGE, node->type, shape_columns(&node->shape));
    arange->views[0] = start;
    return arange;
}

static void set_attributes(const struct node *node, struct row_instruction *instruction) {
    if (node_has_trait(node, TRAIT_NORM)) {
        instruction->value = node->norm.epsilon;
        instruction->count = (uint32_t)node->norm.segment;
    } else if (node->op == OP_ROPE) {
        instruction->count = (uint32_t)node->rope.head;
        instruction->turned = (uint32_t)node->rope.rotary;
        instruction->value = node->rope.magnitude;
        instruction->flags = node->rope.adjacent ? ROW_ADJACENT_PAIRS : 0;
        instruction->period = shape_span(&node->shape, node->shape.rank - 2, node->shape.rank - 1);
    } else if (node->op == OP_HADAMARD) {
        instruction->count = (uint32_t)node->hadamard.block;
        instruction->flags = node->hadamard.transposed ? ROW_TRANSPOSED : 0;
    }
}

/* The outcomes of comparing its operands for which it holds. */
static uint32_t true_outcomes(enum op_kind op) {
    return (op_evaluate(op, -1, 0) != 0 ? OUTCOME_LESS : 0) |
           (op_evaluate(op, 0, 0) != 0 ? OUTCOME_EQUAL : 0) |
           (op_evaluate(op, 1, 0) != 0 ? OUTCOME_GREATER : 0) |
           (op_evaluate(op, NAN, 0) != 0 ? OUTCOME_UNORDERED : 0);
}

static struct row_node *row_exact(struct rows_builder *builder, const struct node *node) {
    struct row_node *a = load_operand(builder, node, OPERAND_X);
    struct row_node *b = node->op == OP_NOT
                             ? row_source(builder, ROW_CONSTANT, ORK_BOOL, a->instruction.columns)
                             : load_operand(builder, node, OPERAND_Y);
    enum row_op op = op_infos[node->op].row_op;
    struct row_node *result = row_apply(builder, op, node->type, a, b);
    result->instruction.count = op == ROW_COMPARE ? true_outcomes(node->op) : op == ROW_KEEP;
    return result;
}

static struct row_node *row_where(struct rows_builder *builder, const struct node *node) {
    struct row_node *condition = load_operand(builder, node, WHERE_CONDITION);
    struct row_node *kept[2];
    for (int i = WHERE_TRUE; i <= WHERE_FALSE; i++) {
        struct row_node *choice = load_operand(builder, node, i);
        kept[i - WHERE_TRUE] = row_apply(builder, ROW_KEEP, choice->instruction.type, choice, condition);
        kept[i - WHERE_TRUE]->instruction.count = i == WHERE_TRUE;
    }
    return row_apply(builder, ROW_EITHER, node->type, kept[0], kept[1]);
}

/* Exporters write these in norms and in GELU, and products are many times quicker than a power. */
static bool is_square_or_cube(const struct node *node) {
    if (node->op != OP_POW || node->operands[OPERAND_Y]->op != OP_NUMBER) return false;
    return node->operands[OPERAND_Y]->number == 2 || node->operands[OPERAND_Y]->number == 3;
}

static struct row_node *row_square_or_cube(struct rows_builder *builder, const struct node *node) {
    struct row_node *base = load_operand(builder, node, OPERAND_X);
    struct row_node *rest =
        node->operands[OPERAND_Y]->number == 2 ? base : row_apply(builder, ROW_MULTIPLY, ORK_F32, base, base);
    return row_apply(builder, ROW_MULTIPLY, node->type, rest, base);
}

static struct row_node *row_compute(struct rows_builder *builder, const struct node *node) {
    if (node->op == OP_CAST) return row_cast(builder, node);
    if (node->op == OP_EMBED) return row_gather(builder, node);
    if (node->op == OP_ARANGE) return row_arange(builder, node);
    if (node->op == OP_WHERE) return row_where(builder, node);
    if (node->op == OP_EXPAND) return load_operand(builder, node, OPERAND_X);
    if (node->op == OP_QUANTIZE)
        return row_quantise(builder, load_operand(builder, node, OPERAND_X), node->quantisation);
    if (node_has_trait(node, TRAIT_EXACT)) return row_exact(builder, node);
    if (is_square_or_cube(node)) return row_square_or_cube(builder, node);

    struct row_node *a = load_operand(builder, node, OPERAND_X);
    struct row_node *b =
        node_has_trait(node, TRAIT_ELEMENTWISE) ? load_operand(builder, node, OPERAND_Y) : NULL;
    struct row_node *result = row_apply(builder, op_infos[node->op].row_op, node->type, a, b);
    set_attributes(node, &result->instruction);
    /* A row-wise op reads its further operands whole, through views. */
    for (int i = 0; i < ROW_VIEWS && node_has_trait(node, TRAIT_ROWWISE); i++) {
        const struct node *operand = node->operands[OPERAND_Y + i];
        if (operand) result->views[i] = matrix_view(builder->lowering, operand);
    }
    return result;
}

void lower_on_rows(struct lowering *lowering, const struct node *node) {
    struct rows_builder builder = {.lowering = lowering};
    struct row_node *result = row_compute(&builder, node);
    row_store(&builder, result, result_view(lowering));
    add_rows(&builder, shape_rows(&node->shape), op_infos[node->op].name,
             lowering->placements[node->id].reason);
}

static const char state_reason[] = "a state lies outside the NPU's window";

/* A row program must not read what it writes, so it reads a copy of any view of the state itself. */
static struct view apart_from_state(struct lowering *lowering, struct view view, struct view state) {
    if (view.tensor != state.tensor) return view;
    struct view copy = whole_view(dense_tensor(lowering, view.tensor->type, view.rows, view.columns));
    add_row_copy(lowering, view, copy, "copy", state_reason);
    return copy;
}

void lower_state_write(struct lowering *lowering, const struct node *node) {
    const struct shape *shape = &node->operands[STORE_ROWS]->shape;
    struct blob_size rows = shape_span(shape, 0, 1);
    struct blob_size columns = shape_span(shape, 1, shape->rank);
    struct view state =
        view_as(lowering, node->operands[STORE_STATE], shape_span(&node->shape, 0, 1), columns);
    struct view source = view_as(lowering, node->operands[STORE_ROWS], rows, columns);
    struct view position = flat_view(lowering, node->operands[STORE_POSITION]);
    source = apart_from_state(lowering, source, state);
    position = apart_from_state(lowering, position, state);

    struct rows_builder builder = {.lowering = lowering};
    struct row_node *store = row_store(&builder, row_load_view(&builder, source, source.tensor->type), state);
    store->instruction.op = ROW_STORE_AT;
    store->instruction.ring_positions = (uint32_t)node->ring_positions;
    store->views[1] = position;
    add_rows(&builder, rows, "store", state_reason)->after = lowering->last_check;
    lowering->values[node->id].view = state;
}
