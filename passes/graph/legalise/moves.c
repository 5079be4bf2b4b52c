/* The nodes that go between the parts of a convolution or a pool. */
#include "passes/graph/legalise/legaliser.h"

struct node *stop(struct legaliser *legaliser, const char *fault, struct node *x) {
    if (!has_stopped(legaliser)) legaliser->fault = fault;
    return x;
}

bool report_stop(const struct legaliser *legaliser) {
    const struct compiler *compiler = legaliser->compiler;
    const struct node *cause = legaliser->rebuilder.cause;
    return DIAG_FAIL(compiler->diag, cause->span, "this %s cannot be cut into parts that the NPU takes: %s",
                     op_infos[cause->op].name,
                     legaliser->fault ? legaliser->fault
                                      : refusal_text(compiler->pool, legaliser->rebuilder.refusal));
}

struct node *add_tail(struct legaliser *legaliser, const struct tail *tail, struct node *x) {
    for (int i = 0; tail && i < tail->count; i++) {
        struct node request = rebuild_request(&legaliser->rebuilder, tail->nodes[i]);
        request.operands[request.operands[OPERAND_X] ? OPERAND_Y : OPERAND_X] = x;
        x = rebuild_node(&legaliser->rebuilder, request);
    }
    return x;
}

struct node *reshape_batches(struct legaliser *legaliser, struct node *x, int count, const int64_t *sizes) {
    if (has_stopped(legaliser)) return x;
    struct shape shape = {count + 1, {x->shape.axes[MAP_BATCH]}};
    for (int i = 0; i < count; i++) shape.axes[i + 1] = constant_extent(sizes[i]);
    return rebuild_reshape(&legaliser->rebuilder, x, shape);
}

static struct node *pad_axis(struct legaliser *legaliser, struct node *x, int axis, int64_t before,
                             int64_t after) {
    if (before <= 0 && after <= 0) return x;
    struct node pad = {.op = OP_PAD, .operands = {x}};
    if (x->op == OP_PAD && !x->operands[PAD_VALUE] && !node_is_state(x->operands[OPERAND_X])) pad = *x;
    pad.name = NULL;
    pad.pad.before[axis] += (int32_t)max_i64(before, 0);
    pad.pad.after[axis] += (int32_t)max_i64(after, 0);
    return rebuild_node(&legaliser->rebuilder, pad);
}

struct node *fit_axis(struct legaliser *legaliser, struct node *x, int axis, int64_t before, int64_t after) {
    if (has_stopped(legaliser)) return x;
    int64_t length = side_of(x, axis) + before + after;
    int64_t start = max_i64(-before, 0);
    int64_t kept = side_of(x, axis) - start - max_i64(-after, 0);
    if (kept >= 1)
        return pad_axis(legaliser, rebuild_slice(&legaliser->rebuilder, x, axis, start, kept), axis, before,
                        after);
    /* Only zeros are left. */
    struct node *padded =
        pad_axis(legaliser, rebuild_slice(&legaliser->rebuilder, x, axis, 0, 1), axis, length, 0);
    return rebuild_slice(&legaliser->rebuilder, padded, axis, 0, length);
}

int32_t *new_places(struct legaliser *legaliser, struct node *x, int axis, int64_t count) {
    int64_t others = shape_largest_count(legaliser->rebuilder.graph, &x->shape) / side_of(x, axis);
    if (count > MAX_ELEMENTS / max_i64(others, 1)) stop(legaliser, "a part would have too many elements", x);
    return has_stopped(legaliser) ? NULL : POOL_ARRAY(legaliser->rebuilder.graph->pool, int32_t, count);
}

struct node *gather_places(struct legaliser *legaliser, struct node *x, int axis, const int32_t *places,
                           int64_t count) {
    struct rebuilder *rebuilder = &legaliser->rebuilder;
    if (has_stopped(legaliser)) return x;
    struct node *indexes = rebuild_weight(
        rebuilder, ORK_I32, data_from_integers(rebuilder->graph->pool, "places", 1, &count, places));
    return rebuild_node(rebuilder,
                        (struct node){.op = OP_GATHER, .operands = {x, indexes}, .along.axis = axis});
}

struct node *repeat_places(struct legaliser *legaliser, struct node *x, int axis, int64_t factor) {
    int64_t count = side_of(x, axis) * factor;
    int32_t *places = factor > 1 ? new_places(legaliser, x, axis, count) : NULL;
    for (int64_t i = 0; places && i < count; i++) places[i] = (int32_t)(i / factor);
    return places ? gather_places(legaliser, x, axis, places, count) : x;
}

struct window_axis tighten_window(struct window_axis window, int64_t input) {
    int64_t outputs = window_output(window, input);
    int64_t after = padding_read_after(window, input, outputs);
    if (window.size == 1) window.dilation = 1;
    /* A lone result needs a stride only to pass over what it does not read. */
    if (outputs == 1)
        window.stride = after < 0 && -after < min_i64(window.stride, window.size) ? (int)(1 - after) : 1;
    window.pad_after = after < 0 && -after < window.stride ? 0 : (int)after;
    return window;
}
