/* Operations that the host does a row at a time. */
#include "passes/schedule/lower.h"

struct row_step *row_source(struct rows_builder *builder, enum row_op op, ork_type type,
                            struct blob_size columns) {
    struct row_step *step = POOL_NEW(builder->lowering->pool, struct row_step);
    step->instruction = (struct row_instruction){.op = op, .type = type, .columns = columns};
    VEC_PUSH(builder->lowering->pool, &builder->program, step);
    return step;
}

struct row_step *row_apply(struct rows_builder *builder, enum row_op op, ork_type type, struct row_step *a,
                           struct row_step *b) {
    struct row_step *step = row_source(builder, op, type, a->instruction.columns);
    step->a = a;
    step->b = b;
    return step;
}

struct row_step *row_constant(struct rows_builder *builder, double value, struct blob_size columns) {
    struct row_step *step = row_source(builder, ROW_CONSTANT, ORK_F32, columns);
    step->instruction.value = (float)value;
    return step;
}

struct row_step *row_load_view(struct rows_builder *builder, struct view view, ork_type type) {
    struct row_step *step = row_source(builder, ROW_LOAD, type, view.columns);
    step->views[0] = view;
    return step;
}

struct row_step *row_load(struct rows_builder *builder, const struct node *node, const struct shape *shape,
                          ork_type type) {
    if (node->op == OP_NUMBER) return row_constant(builder, node->number, shape_columns(shape));
    struct row_step *step = row_load_view(builder, matrix_view(builder->lowering, node), type);
    struct row_instruction *load = &step->instruction;
    load->columns = shape_columns(shape);
    if (size_equal(step->views[0].rows, shape_rows(shape))) return step;
    load->rank = shape->rank - 1;
    for (int axis = 0; axis < load->rank; axis++) {
        int own = axis - (shape->rank - node->shape.rank);
        load->shape[axis] = size_of_extent(shape->axes[axis]);
        if (own < 0 || !extent_equal(node->shape.axes[own], shape->axes[axis])) load->broadcast |= 1 << axis;
    }
    return step;
}

struct row_step *row_store(struct rows_builder *builder, struct row_step *value, struct view view) {
    struct row_step *step = row_apply(builder, ROW_STORE, value->instruction.type, value, NULL);
    step->views[0] = view;
    return step;
}

void add_rows(struct rows_builder *builder, struct blob_size rows, const char *what, const char *reason) {
    struct host_operation *host = add_host(builder->lowering, ROUTINE_ROWS, what, reason);
    host->rows = rows;
    host->program = builder->program;
}

void add_row_copy(struct lowering *lowering, struct view from, struct view to, const char *what,
                  const char *reason) {
    struct rows_builder builder = {.lowering = lowering};
    row_store(&builder, row_load_view(&builder, from, from.buffer->type), to);
    add_rows(&builder, from.rows, what, reason);
}

static struct row_step *load_operand(struct rows_builder *builder, const struct node *node, int operand) {
    const struct node *value = node->operands[operand];
    return value ? row_load(builder, value, &node->shape, value->type) : NULL;
}

static struct row_step *cast_step(struct rows_builder *builder, const struct node *node) {
    const struct node *value = node->operands[0];
    ork_type type = node->type;
    if (!type_is_float(node->type) || value->quantisation.scale == 0)
        return row_apply(builder, ROW_CAST, type, load_operand(builder, node, 0), NULL);
    struct row_step *counts = row_load(builder, value, &node->shape, ORK_F32);
    return row_apply(builder, ROW_MULTIPLY, type, counts,
                     row_constant(builder, value->quantisation.scale, counts->instruction.columns));
}

static struct row_step *gather_step(struct rows_builder *builder, const struct node *node) {
    struct view table = matrix_view(builder->lowering, node->operands[0]),
                ids = flat_view(builder->lowering, node->operands[1]);
    struct row_step *step = row_source(builder, ROW_GATHER, node->type, table.columns);
    step->views[0] = table;
    step->views[1] = ids;
    return step;
}

static void set_attributes(struct lowering *lowering, const struct node *node, struct row_step *step) {
    struct row_instruction *instruction = &step->instruction;
    for (int i = 1; i < MAX_OPERANDS && (op_infos[node->op].traits & TRAIT_ROWWISE); i++)
        if (node->operands[i]) step->views[i - 1] = matrix_view(lowering, node->operands[i]);
    if (node->op == OP_RMSNORM || node->op == OP_LAYERNORM || node->op == OP_L2NORM) {
        instruction->value = node->norm.epsilon;
        instruction->count = (uint32_t)node->norm.segment;
    } else if (node->op == OP_ROPE) {
        instruction->count = (uint32_t)node->rope.head;
        instruction->flags = node->rope.adjacent ? ROW_ADJACENT_PAIRS : 0;
        instruction->period = shape_span(&node->shape, node->shape.rank - 2, node->shape.rank - 1);
    } else if (node->op == OP_QUANTIZE) {
        instruction->value = node->quantisation.scale;
    }
}

static struct row_step *compute_step(struct rows_builder *builder, const struct node *node) {
    if (node->op == OP_CAST) return cast_step(builder, node);
    if (node->op == OP_EMBED) return gather_step(builder, node);
    struct row_step *a = load_operand(builder, node, 0);
    struct row_step *b =
        op_infos[node->op].traits & TRAIT_ELEMENTWISE ? load_operand(builder, node, 1) : NULL;
    struct row_step *step = row_apply(builder, op_infos[node->op].row_op, node->type, a, b);
    set_attributes(builder->lowering, node, step);
    return step;
}

void lower_on_rows(struct lowering *lowering, const struct node *node) {
    struct rows_builder builder = {.lowering = lowering};
    struct row_step *result = compute_step(&builder, node);
    row_store(&builder, result, result_view(lowering));
    add_rows(&builder, shape_rows(&node->shape), op_infos[node->op].name,
             lowering->schedule->placements[node->id].reason);
}

void lower_state_write(struct lowering *lowering, const struct node *node) {
    const struct shape *shape = &node->operands[1]->shape;
    struct blob_size rows = shape_span(shape, 0, 1), columns = shape_span(shape, 1, shape->rank);
    struct view state = view_as(lowering, node->operands[0], shape_span(&node->shape, 0, 1), columns);
    struct view source = view_as(lowering, node->operands[1], rows, columns),
                position = flat_view(lowering, node->operands[2]);
    const char *reason = "a state lies outside the NPU's window";
    /* A row program must not read what it writes. */
    struct view *read_views[] = {&source, &position};
    for (size_t i = 0; i < COUNT_OF(read_views); i++) {
        struct view *view = read_views[i];
        if (view->buffer != state.buffer) continue;
        struct view copy = whole_view(dense_buffer(lowering, view->buffer->type, view->rows, view->columns));
        add_row_copy(lowering, *view, copy, "copy", reason);
        *view = copy;
    }
    struct rows_builder builder = {.lowering = lowering};
    struct row_step *store = row_store(&builder, row_load_view(&builder, source, source.buffer->type), state);
    store->instruction.op = ROW_STORE_AT;
    store->views[1] = position;
    lowering->after = lowering->last_check;
    add_rows(&builder, rows, "store", reason);
    lowering->after = NULL;
    lowering->values[node->id].view = state;
}
