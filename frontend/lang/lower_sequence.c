/* The operations of a transformer that deal in tokens and positions. */
#include "frontend/lang/builtin.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static const double DEFAULT_ROPE_BASE = 10000;

enum {
    ROPE_X_ARGUMENT,
    ROPE_POSITION_ARGUMENT,
    ROPE_HEAD_ARGUMENT,
    ROPE_BASE_ARGUMENT,
    ROPE_PAIRS_ARGUMENT,
    ROPE_FACTORS_ARGUMENT
};
enum {
    QUERIES,
    KEYS,
    VALUES,
    ATTENTION_HEAD_ARGUMENT,
    ATTENTION_CAUSAL_ARGUMENT,
    ATTENTION_SCALE_ARGUMENT,
    ATTENTION_MASK_ARGUMENT
};

bool lower_embed(struct expander *ex, const struct call *call, struct value *result) {
    struct node *table, *ids;
    if (!to_tensor(ex, &call->arguments[0], argument_role(ex, call, 0), &table) ||
        !to_tensor(ex, &call->arguments[1], argument_role(ex, call, 1), &ids))
        return false;
    if (table->shape.rank != 2)
        return WRONG_KIND(ex, &call->arguments[0], argument_role(ex, call, 0), "a matrix, [rows, columns]");
    if (ids->type != ORK_I32) return WRONG_KIND(ex, &call->arguments[1], argument_role(ex, call, 1), "i32");
    if (ids->shape.rank == ORK_MAX_RANK)
        return FAIL(ex, call->span, "the result would pass the limit of %d axes", ORK_MAX_RANK);
    if (table->quantisation.scale != 0) table = emit_cast(ex, table, ORK_F16, call->arguments[0].span);
    struct shape shape = ids->shape;
    shape.axes[shape.rank++] = table->shape.axes[1];
    *result = tensor_value(emit(ex, OP_EMBED, table->type, shape, call->span, table, ids));
    return true;
}

static bool check_store(struct expander *ex, const struct call *call, const struct node *state,
                        const struct node *rows) {
    const struct value *position = &call->arguments[2];
    const char *reason = NULL;
    if (!shape_equal_off_axis(&state->shape, &rows->shape, 0))
        reason = "they must agree in all axes but the first";
    else if (type_is_float(state->type) ? !type_is_float(rows->type) && rows->quantisation.scale == 0
                                        : rows->type != state->type)
        reason = "their types differ; cast the rows";
    else if (!type_is_float(state->type) && rows->quantisation.scale != 0)
        reason = "a state keeps no scale; drop it with cast(rows, i8)";
    else if ((position->kind == VALUE_NUMBER ? position->number : 0) + (double)rows->shape.axes[0].factor >
             (double)state->shape.axes[0].factor)
        reason = "the rows would reach past its end";
    return !reason || FAIL(ex, call->span, "cannot store %s in %s: %s", describe(ex, &call->arguments[1]),
                           describe(ex, &call->arguments[0]), reason);
}

bool lower_store(struct expander *ex, const struct call *call, struct value *result) {
    const struct value *target = &call->arguments[0];
    if (target->kind != VALUE_TENSOR || !target->tensor.contents)
        return WRONG_KIND(ex, target, "what store writes to", "a state");
    struct contents *latest = *target->tensor.contents->latest;
    if (!target->tensor.is_state && target->tensor.contents != latest)
        return FAIL_WITH_HINT(ex, target->span, "give store the state's own name",
                              "%s is what a state held before the store on line %u", describe(ex, target),
                              target->tensor.contents->next_store->span.line);
    struct node *state = latest->node, *rows, *position;
    if (!to_tensor(ex, &call->arguments[1], argument_role(ex, call, 1), &rows) ||
        !to_position(ex, &call->arguments[2], argument_role(ex, call, 2), &position) ||
        !check_store(ex, call, state, rows))
        return false;
    if (rows->type != state->type) rows = emit_cast(ex, rows, state->type, call->arguments[1].span);
    struct node *node = emit(ex, OP_STORE, state->type, state->shape, call->span, state, rows);
    node->operands[2] = position;
    *result = new_contents(ex, node, latest);
    return true;
}

/* An argument of shape [..., rows, heads * head]. A `head` of 0 becomes the whole row. */
static bool heads_argument(struct expander *ex, const struct call *call, int index, int64_t *head,
                           struct node **node) {
    const struct value *argument = &call->arguments[index];
    const char *role = argument_role(ex, call, index);
    if (!to_floats(ex, argument, role, node)) return false;
    const struct shape *shape = &(*node)->shape;
    if (shape->rank < 2 || axis_from_end(shape, -1).dim != NO_DIM)
        return FAIL(ex, argument->span,
                    "%s must be [..., rows, heads * head], with no dim in the last axis, not %s", role,
                    describe(ex, argument));
    if (*head == 0) *head = axis_from_end(shape, -1).factor;
    if (axis_from_end(shape, -1).factor % *head == 0) return true;
    return FAIL(ex, argument->span, "the rows of %s are not whole heads of %" PRId64, describe(ex, argument),
                *head);
}

static bool head_argument(struct expander *ex, const struct call *call, int index, int64_t *head) {
    *head = 0;
    return !is_given(&call->arguments[index]) ||
           to_integer(ex, &call->arguments[index], argument_role(ex, call, index), 1, MAX_ELEMENTS, head);
}

static bool read_factor(struct expander *ex, const struct value *factors, int64_t pair, double *factor) {
    if (factors->kind == VALUE_LIST) {
        if (!to_number(ex, &factors->list.items[pair], "a factor", factor)) return false;
    } else {
        const struct tensor_data *data = factors->tensor.node->weight.data;
        float stored;
        data->read(data, pair, 1, &stored);
        *factor = stored;
    }
    if (isfinite(*factor) && *factor != 0) return true;
    return FAIL(ex, factors->span, "factor %" PRId64 " of %s is %g, which cannot divide a frequency", pair,
                describe(ex, factors), *factor);
}

static bool has_factor_for_each(const struct value *factors, int64_t pairs) {
    if (factors->kind == VALUE_LIST) return factors->list.count == (size_t)pairs;
    if (factors->kind != VALUE_TENSOR) return false;
    const struct node *node = factors->tensor.node;
    return node->op == OP_WEIGHT && type_is_float(node->type) &&
           shape_equal(&node->shape, &(struct shape){1, {constant_extent(pairs)}});
}

static bool make_frequencies(struct expander *ex, const struct call *call, int64_t pairs,
                             struct node **node) {
    const struct value *factors = &call->arguments[ROPE_FACTORS_ARGUMENT];
    double base = DEFAULT_ROPE_BASE;
    if (!positive_argument(ex, call, ROPE_BASE_ARGUMENT, false, &base) || !spend(ex, pairs, call->span))
        return false;
    if (is_given(factors) && !has_factor_for_each(factors, pairs))
        return FAIL(ex, factors->span,
                    "'factors' of rope must be a list or a float weight of %" PRId64
                    ", one for each pair, not %s",
                    pairs, describe(ex, factors));
    float *frequencies = POOL_ARRAY(ex->pool, float, pairs);
    for (int64_t pair = 0; pair < pairs; pair++) {
        double factor = 1;
        if (is_given(factors) && !read_factor(ex, factors, pair, &factor)) return false;
        double frequency = pow(base, -(double)pair / (double)pairs) / factor;
        if (fabs(frequency) > FLT_MAX)
            return FAIL(ex, call->span, "the frequency of pair %" PRId64 " is too large for f32", pair);
        frequencies[pair] = (float)frequency;
    }
    *node = emit_weight(ex, ORK_F32, data_from_floats(ex->pool, "rope frequencies", 1, &pairs, frequencies),
                        call->span);
    return true;
}

bool lower_rope(struct expander *ex, const struct call *call, struct value *result) {
    const struct value *pairs = &call->arguments[ROPE_PAIRS_ARGUMENT];
    struct node *x, *position, *frequencies;
    int64_t head;
    if (!head_argument(ex, call, ROPE_HEAD_ARGUMENT, &head) ||
        !heads_argument(ex, call, ROPE_X_ARGUMENT, &head, &x) ||
        !to_position(ex, &call->arguments[ROPE_POSITION_ARGUMENT],
                     argument_role(ex, call, ROPE_POSITION_ARGUMENT), &position))
        return false;
    if (head % 2)
        return FAIL(ex, call->span, "rope turns pairs, so its head must be even, not %" PRId64, head);
    const char *pairing = pairs->kind == VALUE_STRING ? pairs->string : is_given(pairs) ? "" : "half";
    bool adjacent = strcmp(pairing, "adjacent") == 0;
    if (!adjacent && strcmp(pairing, "half") != 0)
        return WRONG_KIND(ex, pairs, argument_role(ex, call, ROPE_PAIRS_ARGUMENT),
                          "\"half\" or \"adjacent\"");
    if (!make_frequencies(ex, call, head / 2, &frequencies)) return false;
    struct node *node = emit(ex, OP_ROPE, x->type, x->shape, call->span, x, position);
    node->operands[2] = frequencies;
    node->rope.head = head;
    node->rope.adjacent = adjacent;
    *result = tensor_value(node);
    return true;
}

static bool check_attention(struct expander *ex, const struct call *call, struct node *const operands[3]) {
    const struct shape *q = &operands[QUERIES]->shape, *k = &operands[KEYS]->shape;
    struct shape q_batch = shape_leading(q, q->rank - 2), k_batch = shape_leading(k, k->rank - 2);
    const struct value *arguments = call->arguments;
    if (!shape_equal(k, &operands[VALUES]->shape))
        return FAIL(ex, call->span, "the keys, %s, and the values, %s, must have the same shape",
                    describe(ex, &arguments[KEYS]), describe(ex, &arguments[VALUES]));
    const char *reason = NULL;
    if (!shape_equal(&q_batch, &k_batch))
        reason = "their leading axes differ";
    else if (axis_from_end(q, -1).factor % axis_from_end(k, -1).factor != 0)
        reason = "the queries' heads must be a multiple of the keys'";
    return !reason || FAIL(ex, call->span, "the queries, %s, do not go with the keys, %s: %s",
                           describe(ex, &arguments[QUERIES]), describe(ex, &arguments[KEYS]), reason);
}

static bool to_mask(struct expander *ex, const struct call *call, struct node *const operands[3],
                    int64_t head, struct node **mask) {
    const struct value *argument = &call->arguments[ATTENTION_MASK_ARGUMENT];
    if (!to_floats(ex, argument, argument_role(ex, call, ATTENTION_MASK_ARGUMENT), mask)) return false;
    const struct shape *q = &operands[QUERIES]->shape;
    struct extent heads = constant_extent(axis_from_end(q, -1).factor / head);
    struct shape scores = {3, {heads, axis_from_end(q, -2), axis_from_end(&operands[KEYS]->shape, -2)}};
    struct shape batch = shape_leading(q, q->rank - 2), matrices = (*mask)->shape, joint;
    struct shape leading = shape_leading(&matrices, (int)max_i64(matrices.rank - 3, 0));
    while (matrices.rank > 3) matrices = shape_without_axis(&matrices, 0);

    bool is_shared = shape_can_become(&leading, &(struct shape){0});
    if (!shape_broadcast(&scores, &matrices, &joint) || !shape_equal(&joint, &scores))
        return FAIL(ex, argument->span,
                    "the mask, %s, does not broadcast to [heads, queries, keys], which is %s",
                    describe(ex, argument), shape_text(ex->graph, &scores));
    if (!is_shared && !shape_equal(&leading, &batch))
        return FAIL(ex, argument->span,
                    "before [heads, queries, keys], the mask, %s, must have all of the queries' leading "
                    "axes, %s, or none",
                    describe(ex, argument), shape_text(ex->graph, &batch));
    if (is_shared && leading.rank > 0) *mask = emit_move(ex, OP_RESHAPE, *mask, matrices, argument->span);
    return true;
}

bool lower_attention(struct expander *ex, const struct call *call, struct value *result) {
    const struct value *causal = &call->arguments[ATTENTION_CAUSAL_ARGUMENT];
    struct node *operands[3], *position = NULL, *mask = NULL;
    int64_t head;
    if (!head_argument(ex, call, ATTENTION_HEAD_ARGUMENT, &head)) return false;
    for (int i = QUERIES; i <= VALUES; i++)
        if (!heads_argument(ex, call, i, &head, &operands[i])) return false;
    double factor = 1 / sqrt((double)head);
    if (!check_attention(ex, call, operands) ||
        !positive_argument(ex, call, ATTENTION_SCALE_ARGUMENT, true, &factor))
        return false;
    if (is_given(causal) &&
        !to_position(ex, causal, argument_role(ex, call, ATTENTION_CAUSAL_ARGUMENT), &position))
        return false;
    if (is_given(&call->arguments[ATTENTION_MASK_ARGUMENT]) && !to_mask(ex, call, operands, head, &mask))
        return false;

    struct node *q = operands[QUERIES];
    struct node *node = emit(ex, OP_ATTENTION, q->type, q->shape, call->span, q, operands[KEYS]);
    node->operands[2] = operands[VALUES];
    node->operands[3] = position;
    node->operands[4] = mask;
    node->attention.head = head;
    node->attention.scale = (float)factor;
    *result = tensor_value(node);
    return true;
}
