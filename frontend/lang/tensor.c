/* From values to the graph's nodes. */
#include "frontend/lang/expand.h"

#include <float.h>
#include <math.h>

struct node *emit(struct expander *ex, enum op_kind op, ork_type type, struct shape shape, struct span span,
                  struct node *first, struct node *second) {
    struct node *node = graph_add(ex->graph, op, type, shape, span);
    node->operands[0] = first;
    node->operands[1] = second;
    if (ex->overgrown) return node;
    if (ex->graph->nodes.count > MAX_NODES)
        diag_error(ex->diag, span, "the program passes the limit of %d operations", MAX_NODES);
    else if (shape_largest_count(ex->graph, &shape) > MAX_ELEMENTS)
        diag_error(ex->diag, span, "%s is too large: it passes the limit of %d elements",
                   node_type_text(ex->graph, node), MAX_ELEMENTS);
    else
        return node;
    ex->overgrown = true;
    return node;
}

struct node *emit_move(struct expander *ex, enum op_kind op, struct node *operand, struct shape shape,
                       struct span span) {
    struct node *node = emit(ex, op, operand->type, shape, span, operand, NULL);
    node->quantisation.scale = operand->quantisation.scale;
    return node;
}

struct node *emit_cast(struct expander *ex, struct node *operand, ork_type type, struct span span) {
    return emit(ex, OP_CAST, type, operand->shape, span, operand, NULL);
}

struct node *emit_weight(struct expander *ex, ork_type type, const struct tensor_data *data,
                         struct span span) {
    struct shape shape = {.rank = data->rank};
    for (int i = 0; i < data->rank; i++) shape.axes[i] = constant_extent(data->shape[i]);
    struct node *node = emit(ex, OP_WEIGHT, type, shape, span, NULL, NULL);
    node->weight.data = data;
    return node;
}

struct node *emit_integer(struct expander *ex, int32_t integer, const char *what, int rank,
                          struct span span) {
    int32_t *stored = POOL_NEW(ex->pool, int32_t);
    *stored = integer;
    const char *name = pool_printf(ex->pool, "%s %d", what, integer);
    return emit_weight(ex, ORK_I32, data_from_integers(ex->pool, name, rank, (int64_t[]){1}, stored), span);
}

struct value new_contents(struct expander *ex, struct node *node, struct contents *earlier) {
    struct value value = tensor_value(node);
    struct contents *contents = value.tensor.contents = POOL_NEW(ex->pool, struct contents);
    contents->node = node;
    contents->latest = earlier ? earlier->latest : POOL_NEW(ex->pool, struct contents *);
    *contents->latest = contents;
    contents->declared_at = earlier ? earlier->declared_at : ex->steps;
    if (earlier) earlier->next_store = node;
    value.tensor.is_state = !earlier;
    return value;
}

/* A store writes in place, so contents that are used after it are copied just before it. */
static bool keep_contents(struct expander *ex, struct contents *contents, struct span span) {
    enum { MOVES_IN_A_STEP = 64 };
    if (contents->copy) return true;
    contents->copy = emit_cast(ex, contents->node, contents->node->type, span);
    graph_move_last_before(ex->graph, contents->next_store);
    return spend(ex, (int64_t)(ex->graph->nodes.count - contents->copy->id) / MOVES_IN_A_STEP, span);
}

struct shape tensor_shape(const struct tensor *tensor) {
    const struct shape *shape = &tensor->node->shape;
    return tensor->transposed ? (struct shape){2, {shape->axes[1], shape->axes[0]}} : *shape;
}

bool to_tensor(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (value->kind != VALUE_TENSOR) return WRONG_KIND(ex, value, role, "a tensor");
    const struct tensor *tensor = &value->tensor;
    if (node_is_quantised_weight(tensor->node))
        return FAIL_WITH_HINT(
            ex, value->span, "declare it f16 to use it here",
            "%s is a quantised weight, so it can only be a matrix on the right of a product",
            describe(ex, value));
    *node = tensor->node;
    if (tensor->contents && tensor->contents->next_store) {
        if (!keep_contents(ex, tensor->contents, value->span)) return false;
        *node = tensor->contents->copy;
    }
    if (tensor->transposed) {
        *node = emit_move(ex, OP_TRANSPOSE, *node, tensor_shape(tensor), value->span);
        (*node)->permutation[0] = 1;
    }
    return true;
}

bool to_floats(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (!to_tensor(ex, value, role, node)) return false;
    if ((*node)->quantisation.scale != 0) *node = emit_cast(ex, *node, ORK_F16, value->span);
    if (type_is_float((*node)->type)) return true;
    diag_error(ex->diag, value->span, "%s must be floats, not %s", role, describe(ex, value));
    diag_hint(ex->diag, "convert integers with cast(%s, f32)", value->name ? value->name : "...");
    return false;
}

bool to_operand(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (value->kind == VALUE_TENSOR) return to_floats(ex, value, role, node);
    if (value->kind != VALUE_NUMBER) return WRONG_KIND(ex, value, role, "a tensor or a number");
    if (fabs(value->number) > FLT_MAX) return FAIL(ex, value->span, "%g is too large for f32", value->number);
    *node = emit(ex, OP_NUMBER, ORK_F32, (struct shape){0}, value->span, NULL, NULL);
    (*node)->number = value->number;
    return true;
}

bool to_row(struct expander *ex, const struct value *value, const char *role, const struct value *partner,
            struct extent length, struct node **node) {
    if (!to_floats(ex, value, role, node)) return false;
    struct shape wanted = {1, {length}};
    if (shape_equal(&(*node)->shape, &wanted)) return true;
    return FAIL(ex, value->span, "%s must have the shape %s to go with %s, but is %s", role,
                shape_text(ex->graph, &wanted), describe(ex, partner), describe(ex, value));
}

bool to_position(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (value->kind == VALUE_NUMBER) {
        int64_t position;
        if (!to_integer(ex, value, role, 0, INT32_MAX, &position)) return false;
        *node = emit_integer(ex, (int32_t)position, "position", 1, value->span);
        return true;
    }
    bool is_one = value->kind == VALUE_TENSOR && value->tensor.node->type == ORK_I32 &&
                  shape_can_become(&value->tensor.node->shape, &(struct shape){0});
    if (!is_one) return WRONG_KIND(ex, value, role, "a position, which is an i32[1] or a number");
    return to_tensor(ex, value, role, node);
}
