/* `quantize` with a scale for each filter, which makes a quantised weight. */
#include "frontend/lang/builtin.h"
#include "ir/graph/conv_weights.h"
#include "ir/graph/reference.h"

#include <inttypes.h>
#include <math.h>

/* A graph of its own for `last` and all that leads to it. */
static bool copy_constant(struct expander *ex, const struct node *last, struct span span,
                          struct graph *copy) {
    enum { NODES_IN_A_STEP = 64 };
    struct pool *pool = copy->pool;
    if (!spend(ex, (int64_t)last->id / NODES_IN_A_STEP, span)) return false;
    bool *is_needed = POOL_ARRAY(pool, bool, last->id + 1);
    is_needed[last->id] = true;
    for (size_t id = last->id + 1; id-- > 0;) {
        const struct node *node = ex->graph->nodes.items[id];
        for (int i = 0; is_needed[id] && i < MAX_OPERANDS; i++)
            if (node->operands[i]) is_needed[node->operands[i]->id] = true;
    }
    struct node **copies = POOL_ARRAY(pool, struct node *, last->id + 1);
    for (size_t id = 0; id <= last->id; id++) {
        if (!is_needed[id]) continue;
        struct node *node = copies[id] = POOL_NEW(pool, struct node);
        *node = *ex->graph->nodes.items[id];
        if (!spend(ex, shape_largest_count(ex->graph, &node->shape) / DATA_PIECE, span)) return false;
        node->id = copy->nodes.count;
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) node->operands[i] = copies[node->operands[i]->id];
        VEC_PUSH(pool, &copy->nodes, node);
    }
    VEC_PUSH(pool, &copy->outputs, (struct output){.value = copies[last->id]});
    return true;
}

/* NULL, with a message, on failure. */
static const float *work_out(struct expander *ex, const struct node *constant, struct span span,
                             struct pool *scratch) {
    struct graph copy = {.pool = scratch};
    if (!copy_constant(ex, constant, span, &copy)) return NULL;
    struct reference_run run = {.values = POOL_ARRAY(scratch, struct reference_value, copy.nodes.count)};
    return reference_evaluate(&copy, &run, scratch, ex->diag) ? run.values[copy.nodes.count - 1].floats
                                                              : NULL;
}

enum { X, SCALE, ZERO };

/* Those of the weights' first axes that count their filters: two if the scales or the zero points have two.
 */
static struct shape filter_axes(const struct expander *ex, const struct builtin_call *call,
                                const struct node *weights) {
    int rank = 1;
    for (int i = SCALE; i <= ZERO && weights->shape.rank > 2; i++) {
        if (call->arguments[i].kind != VALUE_TENSOR) continue;
        const struct shape *shape = &call->arguments[i].tensor.node->shape;
        if (shape->rank == 2 && shape_largest_count(ex->graph, shape) > 1) rank = 2;
    }
    return shape_leading(&weights->shape, rank);
}

static bool check_for_each_filter(struct expander *ex, const struct builtin_call *call, int index,
                                  const struct node *given, const struct shape *filters) {
    if (shape_largest_count(ex->graph, &given->shape) == 1 || shape_equal(&given->shape, filters))
        return true;
    return FAIL(ex, call->arguments[index].span, "%s needs one %s, or one for each filter, not %s",
                describe(ex, &call->arguments[X]), index == SCALE ? "scale" : "zero point",
                describe(ex, &call->arguments[index]));
}

static bool find_zero_points(struct expander *ex, const struct builtin_call *call, const struct shape *axes,
                             struct pool *scratch, struct filter_levels *found) {
    const struct value *value = &call->arguments[ZERO];
    const char *role = argument_role(ex, call, ZERO);
    if (value->kind != VALUE_TENSOR) {
        int64_t zero = 0;
        if (is_given(value) && !to_integer(ex, value, role, INT8_MIN, INT8_MAX, &zero)) return false;
        for (int64_t filter = 0; filter < found->filters; filter++) found->zero_points[filter] = (int8_t)zero;
        return true;
    }
    struct node *zeros;
    if (!to_tensor(ex, value, role, &zeros) || !emit_cast(ex, &zeros, ORK_F32, value->span)) return false;
    if (!zeros->is_constant) return FAIL(ex, value->span, "%s must be a constant", role);
    if (!check_for_each_filter(ex, call, ZERO, zeros, axes)) return false;
    const float *given = work_out(ex, zeros, value->span, scratch);
    if (!given) return false;
    bool has_one = shape_largest_count(ex->graph, &zeros->shape) == 1;
    for (int64_t filter = 0; filter < found->filters; filter++) {
        float zero = given[has_one ? 0 : filter];
        if (!(zero >= INT8_MIN && zero <= INT8_MAX) || zero != rintf(zero))
            return FAIL(ex, value->span,
                        "a zero point must be a whole number from -128 to 127, but filter %" PRId64 " has %g",
                        filter, zero);
        found->zero_points[filter] = (int8_t)zero;
    }
    return true;
}

static bool find_levels(struct expander *ex, const struct builtin_call *call, const struct node *weights,
                        const struct node *scales, struct pool *scratch, struct filter_levels *found) {
    const float *values = work_out(ex, weights, call->span, scratch);
    const float *given = values ? work_out(ex, scales, call->span, scratch) : NULL;
    if (!given) return false;
    bool has_one_scale = shape_largest_count(ex->graph, &scales->shape) == 1;
    for (int64_t filter = 0; filter < found->filters; filter++) {
        float scale = found->scales[filter] = given[has_one_scale ? 0 : filter];
        if (!(scale > 0) || !isnormal(scale))
            return FAIL(ex, call->span, "a scale must be positive and finite, but filter %" PRId64 " has %g",
                        filter, scale);
        for (int64_t i = filter * found->length; i < (filter + 1) * found->length; i++) {
            if (isnan(values[i])) return FAIL(ex, call->span, "filter %" PRId64 " holds a NaN", filter);
            float level = rintf(values[i] / scale) + (float)found->zero_points[filter];
            found->levels[i] = (int8_t)fminf(fmaxf(level, INT8_MIN), INT8_MAX);
        }
    }
    return true;
}

bool quantize_filters(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *arguments = call->arguments;
    struct node *weights;
    struct node *scales;
    if (!to_floats(ex, &arguments[X], argument_role(ex, call, X), &weights) ||
        !to_floats(ex, &arguments[SCALE], argument_role(ex, call, SCALE), &scales))
        return false;
    const struct shape *shape = &weights->shape;
    if (!weights->is_constant || !scales->is_constant || shape->rank < 2)
        return FAIL_WITH_HINT(ex, call->span, "for any other value, give one number as the scale",
                              "with a tensor of scales, both the scales and the value must be constants, and "
                              "the value needs two or more axes");
    struct shape axes = filter_axes(ex, call, weights);
    int64_t filters = shape_largest_count(ex->graph, &axes);
    if (!check_for_each_filter(ex, call, SCALE, scales, &axes)) return false;
    struct filter_levels found =
        new_filter_levels(ex->pool, filters, shape_largest_count(ex->graph, shape) / filters);

    struct pool scratch = {0};
    bool has_levels = find_zero_points(ex, call, &axes, &scratch, &found) &&
                      find_levels(ex, call, weights, scales, &scratch, &found);
    pool_free(&scratch);
    if (!has_levels) return false;
    int64_t row = axis_from_end(shape, -1).factor;
    int64_t sizes[MAP_RANK] = {found.filters, 1, found.length / row, row};
    struct tensor_data *data = data_from_levels(ex->pool, constant_label(ex->pool, weights), sizes, found);
    data->rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) data->shape[axis] = shape->axes[axis].factor;
    *result = tensor_value(NULL);
    return emit_weight(ex, ORK_I8, data, call->span, &result->tensor.node);
}
