/* The operations of a transformer that deal in tokens and positions. */
#include "frontend/lang/builtin.h"

#include <inttypes.h>
#include <math.h>

/* The queries, the keys and the values come first, as they do among the operands. */
enum {
    ATTENTION_HEAD_ARGUMENT = ATTENTION_VALUES + 1,
    ATTENTION_CAUSAL_ARGUMENT,
    ATTENTION_SCALE_ARGUMENT,
    ATTENTION_MASK_ARGUMENT,
    ATTENTION_WINDOW_ARGUMENT,
    ATTENTION_SOFTCAP_ARGUMENT
};

/* For an operation whose first arguments are its operands. */
static bool take_operand(struct expander *ex, const struct builtin_call *call, int index,
                         struct node *request) {
    return to_tensor(ex, &call->arguments[index], argument_role(ex, call, index), &request->operands[index]);
}

bool builtin_arange(struct expander *ex, const struct builtin_call *call, struct value *result) {
    enum { COUNT, START };
    struct value start = is_given(&call->arguments[START]) ? call->arguments[START] : number_value(0);
    if (!start.span.source) start.span = call->span;
    struct node request = {.op = OP_ARANGE, .shape.rank = 1, .span = call->span};
    return to_extent(ex, &call->arguments[COUNT], &request.shape.axes[0]) &&
           to_position(ex, &start, argument_role(ex, call, START), &request.operands[ARANGE_START]) &&
           emit_value(ex, &request, result);
}

bool builtin_embed(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *table = &call->arguments[EMBED_TABLE];
    struct node request = {.op = OP_EMBED, .span = call->span};
    if (table->kind == VALUE_TENSOR && node_is_quantised_weight(table->tensor.node) &&
        !table->tensor.transposed)
        request.operands[EMBED_TABLE] = table->tensor.node;
    else if (!take_operand(ex, call, EMBED_TABLE, &request))
        return false;
    if (!take_operand(ex, call, EMBED_IDS, &request)) return false;
    if (request.operands[EMBED_TABLE]->quantisation.scale != 0 &&
        !emit_cast(ex, &request.operands[EMBED_TABLE], ORK_F16, table->span))
        return false;
    switch (objection(ex, &request)) {
    case REFUSED_TABLE:
        return WRONG_KIND(ex, table, argument_role(ex, call, EMBED_TABLE), "a matrix, [rows, columns]");
    case REFUSED_IDS:
        return WRONG_KIND(ex, &call->arguments[EMBED_IDS], argument_role(ex, call, EMBED_IDS), "i32");
    case REFUSED_RANK:
        return FAIL(ex, call->span, "the result would pass the limit of %d axes", ORK_MAX_RANK);
    default: return emit_value(ex, &request, result);
    }
}

/* NULL if there is none, or none that the source's author could mend in the call. */
static const char *reason_against_store(struct expander *ex, const struct builtin_call *call,
                                        struct node *request) {
    static const char past_end[] = "the rows would reach past its end";
    switch (objection(ex, request)) {
    case REFUSED_STORE_AXES: return "they must agree in all axes but the first";
    case REFUSED_STORE_TYPE: return "their types differ; cast the rows";
    case REFUSED_STORE_SCALE: return "a state keeps no scale; drop it with cast(rows, i8)";
    case REFUSED_STORE_END: return past_end;
    case REFUSED_RING_ROWS: return "one run may store more rows than the ring has";
    case NOT_REFUSED: break;
    default: return NULL;
    }
    /* Any other position is checked in each run. */
    const struct value *position = &call->arguments[STORE_POSITION];
    int64_t room = state_positions(request) - request->operands[STORE_ROWS]->shape.axes[0].factor;
    return position->kind == VALUE_NUMBER && position->number > (double)room ? past_end : NULL;
}

bool builtin_store(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *target = &call->arguments[0];
    if (target->kind != VALUE_TENSOR || !target->tensor.contents)
        return WRONG_KIND(ex, target, "what store writes to", "a state");
    struct contents *latest = *target->tensor.contents->latest;
    if (!target->tensor.is_state && target->tensor.contents != latest)
        return FAIL_WITH_HINT(ex, target->span, "give store the state's own name",
                              "%s is what a state held before the store on %s", describe(ex, target),
                              line_text(ex, target->tensor.contents->next_store->span, target->span));
    struct node request = {.op = OP_STORE, .operands[STORE_STATE] = latest->node, .span = call->span};
    const struct value *given_rows = &call->arguments[STORE_ROWS];
    if (!take_operand(ex, call, STORE_ROWS, &request) ||
        !to_position(ex, &call->arguments[STORE_POSITION], argument_role(ex, call, STORE_POSITION),
                     &request.operands[STORE_POSITION]))
        return false;
    struct node **rows = &request.operands[STORE_ROWS];
    ork_type type = latest->node->type;
    bool converts = type_is_float(type) && stands_for_floats(*rows) && (*rows)->type != type;
    if (converts && !emit_cast(ex, rows, type, given_rows->span)) return false;
    const char *reason = reason_against_store(ex, call, &request);
    if (reason)
        return FAIL(ex, call->span, "cannot store %s in %s: %s", describe(ex, given_rows),
                    describe(ex, target), reason);
    struct node *node;
    if (!emit(ex, &request, &node)) return false;
    *result = new_contents(ex, node, latest);
    return true;
}

bool heads_argument(struct expander *ex, const struct builtin_call *call, int index, int64_t *head,
                    struct node **node) {
    const struct value *argument = &call->arguments[index];
    const char *role = argument_role(ex, call, index);
    if (!to_floats(ex, argument, role, node)) return false;
    const struct shape *shape = &(*node)->shape;
    if (*head == 0 && shape->rank > 0) *head = axis_from_end(shape, -1).factor;
    enum refusal_reason reason = check_heads(shape, *head);
    if (reason == REFUSED_HEAD_ROWS)
        return FAIL(ex, argument->span,
                    "%s must be [..., rows, heads * head], with no dim in the last axis, not %s", role,
                    describe(ex, argument));
    return !reason || FAIL(ex, argument->span, "the rows of %s are not whole heads of %" PRId64,
                           describe(ex, argument), *head);
}

/* A mask's axes before [heads, queries, keys] go if they are all 1. */
static bool to_mask(struct expander *ex, const struct builtin_call *call, struct node **mask) {
    const struct value *argument = &call->arguments[ATTENTION_MASK_ARGUMENT];
    if (!to_floats(ex, argument, argument_role(ex, call, ATTENTION_MASK_ARGUMENT), mask)) return false;
    enum { SCORE_AXES = 3 };
    struct shape matrices = (*mask)->shape;
    while (matrices.rank > SCORE_AXES && extent_equal(matrices.axes[0], constant_extent(1)))
        matrices = shape_without_axis(&matrices, 0);
    if (matrices.rank > SCORE_AXES || matrices.rank == (*mask)->shape.rank) return true;
    return emit_reshape(ex, mask, matrices, argument->span);
}

static bool refuse_keys(struct expander *ex, const struct builtin_call *call, const char *reason) {
    return FAIL(ex, call->span, "the queries, %s, do not go with the keys, %s: %s",
                describe(ex, &call->arguments[ATTENTION_QUERIES]),
                describe(ex, &call->arguments[ATTENTION_KEYS]), reason);
}

static bool emit_attention(struct expander *ex, const struct builtin_call *call, struct node *request,
                           struct value *result) {
    const struct value *mask = &call->arguments[ATTENTION_MASK_ARGUMENT];
    const struct shape *queries = &request->operands[ATTENTION_QUERIES]->shape;
    struct shape batches = shape_leading(queries, queries->rank - 2);
    struct shape scores = attention_scores(request);
    switch (objection(ex, request)) {
    case REFUSED_RING_ATTENTION:
        return FAIL(
            ex, call->span,
            "an attention over a ring needs 'causal' and 'window', takes no 'mask', and needs keys and "
            "values that are rings of one size");
    case REFUSED_RING_ROWS:
        diag_error(ex->diag, call->span,
                   "the ring has %" PRId64 " rows, but a window of %" PRId64 " needs %" PRId64,
                   request->operands[ATTENTION_KEYS]->shape.axes[0].factor, request->attention.window,
                   ring_rows_needed(ex->graph, request));
        diag_hint(ex->diag, "a ring needs window + T - 1 rows, where T is the most rows that one run stores");
        return false;
    case REFUSED_KEYS_AND_VALUES:
        return FAIL(ex, call->span, "the keys, %s, and the values, %s, must have the same shape",
                    describe(ex, &call->arguments[ATTENTION_KEYS]),
                    describe(ex, &call->arguments[ATTENTION_VALUES]));
    case REFUSED_LEADING_AXES: return refuse_keys(ex, call, "their leading axes differ");
    case REFUSED_SHARED_HEADS:
        return refuse_keys(ex, call, "the queries' heads must be a multiple of the keys'");
    case REFUSED_MASK_SHAPE:
        return FAIL(ex, mask->span, "the mask, %s, does not broadcast to [heads, queries, keys], which is %s",
                    describe(ex, mask), shape_text(ex->graph, &scores));
    case REFUSED_MASK_AXES:
        return FAIL(ex, mask->span,
                    "before [heads, queries, keys], the mask, %s, must have all of the queries' leading "
                    "axes, %s, or none",
                    describe(ex, mask), shape_text(ex->graph, &batches));
    default: return emit_value(ex, request, result);
    }
}

bool builtin_attention(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *causal = &call->arguments[ATTENTION_CAUSAL_ARGUMENT];
    struct node request = {.op = OP_ATTENTION, .span = call->span, .attention = {0}};
    struct node **operands = request.operands;
    if (!count_argument(ex, call, ATTENTION_HEAD_ARGUMENT, 1, &request.attention.head)) return false;
    for (int i = ATTENTION_QUERIES; i <= ATTENTION_VALUES; i++)
        if (!heads_argument(ex, call, i, &request.attention.head, &operands[i])) return false;
    double scale = 1 / sqrt((double)request.attention.head);
    if (!positive_argument(ex, call, ATTENTION_SCALE_ARGUMENT, true, &scale)) return false;
    request.attention.scale = (float)scale;
    double softcap = 0;
    if (!count_argument(ex, call, ATTENTION_WINDOW_ARGUMENT, 0, &request.attention.window) ||
        !positive_argument(ex, call, ATTENTION_SOFTCAP_ARGUMENT, true, &softcap))
        return false;
    request.attention.softcap = (float)softcap;
    if (is_given(causal) && !to_position(ex, causal, argument_role(ex, call, ATTENTION_CAUSAL_ARGUMENT),
                                         &operands[ATTENTION_POSITION]))
        return false;
    if (is_given(&call->arguments[ATTENTION_MASK_ARGUMENT]) && !to_mask(ex, call, &operands[ATTENTION_MASK]))
        return false;
    return emit_attention(ex, call, &request, result);
}
