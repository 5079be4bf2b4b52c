/* From values to the graph's nodes. */
#include "frontend/lang/expand.h"

bool report_refusal(struct expander *ex, const struct node *request, struct refusal refusal) {
    if (!refusal.reason) return true;
    if (refusal.reason == REFUSED_TOO_MANY_NODES)
        return FAIL(ex, request->span, "the program passes the limit of %d operations", MAX_NODES);
    if (refusal.reason == REFUSED_TOO_MANY_DIMS)
        return FAIL(ex, request->span,
                    "the program passes the limit of %d dims here, because each size such as T + 1 counts as "
                    "another dim",
                    MAX_DIMS);
    if (refusal.reason == REFUSED_RING_USE)
        return FAIL(ex, request->span, "%s", refusal_text(ex->pool, (struct refusal){refusal.reason, NULL}));
    if (refusal.reason == REFUSED_TOO_LARGE)
        return FAIL(ex, request->span, "%s is too large: it passes the limit of %d elements",
                    node_type_text(ex->graph, request), MAX_ELEMENTS);
    return FAIL(ex, request->span, "this %s is refused: %s", op_infos[request->op].name,
                refusal_text(ex->pool, refusal));
}

enum refusal_reason objection(const struct expander *ex, struct node *request) {
    return builder_check(&ex->builder, request).reason;
}

bool emit(struct expander *ex, struct node *request, struct node **node) {
    return report_refusal(ex, request, builder_add(&ex->builder, request, node));
}

bool emit_value(struct expander *ex, struct node *request, struct value *result) {
    struct node *node;
    if (!emit(ex, request, &node)) return false;
    *result = tensor_value(node);
    return true;
}

bool emit_cast(struct expander *ex, struct node **node, ork_type type, struct span span) {
    return emit(ex, &(struct node){.op = OP_CAST, .operands = {*node}, .type = type, .span = span}, node);
}

bool emit_reshape(struct expander *ex, struct node **node, struct shape shape, struct span span) {
    return emit(ex, &(struct node){.op = OP_RESHAPE, .operands = {*node}, .shape = shape, .span = span},
                node);
}

bool emit_weight(struct expander *ex, ork_type type, const struct tensor_data *data, struct span span,
                 struct node **node) {
    return emit(ex, &(struct node){.op = OP_WEIGHT, .type = type, .span = span, .weight.data = data}, node);
}

bool emit_integer(struct expander *ex, int32_t integer, const char *what, int rank, struct span span,
                  struct node **node) {
    int32_t *stored = POOL_NEW(ex->pool, int32_t);
    *stored = integer;
    const char *name = pool_printf(ex->pool, "%s %d", what, integer);
    return emit_weight(ex, ORK_I32, data_from_integers(ex->pool, name, rank, (int64_t[]){1}, stored), span,
                       node);
}

struct value new_contents(struct expander *ex, struct node *node, struct contents *earlier) {
    struct value value = tensor_value(node);
    struct contents *contents = POOL_NEW(ex->pool, struct contents);
    value.tensor.contents = contents;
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
    enum { MOVES_IN_A_STEP = 64 }; /* Renumbering this many nodes takes as long as a step of expansion. */
    if (contents->copy) return true;
    if (contents->node->ring_positions)
        return FAIL(ex, span, "what a ring held before a store cannot be used after it");
    struct refusal refusal = builder_copy_contents(&ex->builder, contents->node, span, &contents->copy);
    if (!report_refusal(ex, &(struct node){.op = OP_CAST, .span = span}, refusal)) return false;
    return spend(ex, (int64_t)(ex->graph->nodes.count - contents->copy->id) / MOVES_IN_A_STEP, span);
}

bool stands_for_floats(const struct node *node) {
    return type_is_float(node->type) || node->quantisation.scale != 0;
}

struct shape tensor_shape(const struct tensor_value *tensor) {
    struct shape shape = tensor->node->shape;
    if (tensor->node->ring_positions) shape.axes[0].factor = tensor->node->ring_positions;
    return tensor->transposed ? (struct shape){2, {shape.axes[1], shape.axes[0]}} : shape;
}

bool to_port_tensor(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (value->kind != VALUE_TENSOR) return WRONG_KIND(ex, value, role, "a tensor");
    const struct tensor_value *tensor = &value->tensor;
    if (node_is_quantised_weight(tensor->node)) return refuse_quantised_weight(ex, value);
    *node = tensor->node;
    if (tensor->contents && tensor->contents->next_store) {
        if (!keep_contents(ex, tensor->contents, value->span)) return false;
        *node = tensor->contents->copy;
    }
    if (!tensor->transposed) return true;
    struct node request = {
        .op = OP_TRANSPOSE, .operands = {*node}, .span = value->span, .permutation = {1, 0}};
    return emit(ex, &request, node);
}

bool to_tensor(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (!to_port_tensor(ex, value, role, node)) return false;
    return (*node)->type != ORK_I64 || emit_cast(ex, node, ORK_I32, value->span);
}

bool to_floats(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (!to_tensor(ex, value, role, node)) return false;
    if ((*node)->quantisation.scale != 0) return emit_cast(ex, node, ORK_F16, value->span);
    if (type_is_float((*node)->type)) return true;
    diag_error(ex->diag, value->span, "%s must be floats, not %s", role, describe(ex, value));
    diag_hint(ex->diag, "convert integers with cast(%s, f32)", value->name ? value->name : "...");
    return false;
}

bool to_operand(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (value->kind == VALUE_TENSOR) return to_floats(ex, value, role, node);
    if (value->kind != VALUE_NUMBER) return WRONG_KIND(ex, value, role, "a tensor or a number");
    struct node request = {.op = OP_NUMBER, .span = value->span, .number = value->number};
    if (objection(ex, &request) == REFUSED_NUMBER)
        return FAIL(ex, value->span, "%g is too large for f32", value->number);
    return emit(ex, &request, node);
}

bool to_row(struct expander *ex, const struct value *value, const char *role, const struct value *partner,
            struct extent length, struct node **node) {
    if (!to_floats(ex, value, role, node)) return false;
    if (node_is_float_row(*node, length)) return true;
    struct shape wanted = {1, {length}};
    return FAIL(ex, value->span, "%s must have the shape %s to go with %s, but is %s", role,
                shape_text(ex->graph, &wanted), describe(ex, partner), describe(ex, value));
}

bool to_position(struct expander *ex, const struct value *value, const char *role, struct node **node) {
    if (value->kind == VALUE_NUMBER) {
        int64_t position;
        if (!to_integer(ex, value, role, 0, INT32_MAX, &position)) return false;
        return emit_integer(ex, (int32_t)position, "position", 1, value->span, node);
    }
    bool is_tensor = value->kind == VALUE_TENSOR && !node_is_quantised_weight(value->tensor.node);
    if (is_tensor && !to_tensor(ex, value, role, node)) return false;
    return (is_tensor && node_is_position(*node)) ||
           WRONG_KIND(ex, value, role, "a position, which is an i32[1] or a number");
}
