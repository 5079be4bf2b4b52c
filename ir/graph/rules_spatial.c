/* The shape and type rules of the operations on feature maps. */
#include "ir/graph/require.h"
#include "ir/graph/rules.h"

static struct refusal check_feature_map(const struct node *node) {
    const struct shape *shape = &node->operands[OPERAND_X]->shape;
    REQUIRE_OF(OPERAND_X, shape->rank == MAP_RANK, FEATURE_MAP);
    for (int axis = MAP_HEIGHT; axis < MAP_RANK; axis++)
        REQUIRE_OF(OPERAND_X, shape->axes[axis].dim == NO_DIM, FEATURE_MAP);
    return accepted;
}

static bool is_quantised(const struct node *node) {
    return node->type == ORK_I8 && node->quantisation.scale != 0;
}

static struct refusal slide(struct window_axis axis, bool transposed, struct extent *extent) {
    REQUIRE(axis.size >= 1 && axis.stride >= 1 && axis.dilation >= 1, WINDOW_STEPS);
    extent->factor =
        transposed ? window_transposed_output(axis, extent->factor) : window_output(axis, extent->factor);
    REQUIRE(extent->factor >= 1, WINDOW_FIT);
    return accepted;
}

static struct refusal check_filters(const struct node *node) {
    const struct node *x = node->operands[CONV_INPUT];
    const struct node *weights = node->operands[CONV_WEIGHTS];
    REQUIRE(weights->is_constant && weights->shape.rank == MAP_RANK, FILTERS);
    REQUIRE(weights->type == ORK_I8 || (weights->type == ORK_F16 && x->type == ORK_F16), FILTER_TYPE);
    REQUIRE(weights->quantisation.group == 0 && weights->quantisation.zero_point == 0, FILTER_TYPE);
    int64_t groups = node->spatial.groups;
    REQUIRE(groups >= 1 && map_channels(x) % groups == 0 && weights->shape.axes[0].factor % groups == 0,
            CONV_GROUPS);
    REQUIRE(map_channels(weights) == map_channels(x) / groups, CONV_CHANNELS);
    const struct window *window = &node->spatial.window;
    REQUIRE(map_height(weights) == window->y.size && map_width(weights) == window->x.size, FILTERS);
    return accepted;
}

struct refusal infer_conv(const struct graph *graph UNUSED, const struct node *node,
                          struct value_type *result) {
    const struct node *x = node->operands[CONV_INPUT];
    const struct node *bias = node->operands[CONV_BIAS];
    PASS_ON(check_feature_map(node));
    REQUIRE_OF(CONV_INPUT, x->type == ORK_F16 || is_quantised(x), MAP_TYPE);
    PASS_ON(check_filters(node));
    struct extent filters = node->operands[CONV_WEIGHTS]->shape.axes[0];
    REQUIRE(!bias || (bias->is_constant && node_is_float_row(bias, filters)), CONV_BIAS);
    PASS_ON(slide(node->spatial.window.y, node->spatial.transposed, &result->shape.axes[MAP_HEIGHT]));
    PASS_ON(slide(node->spatial.window.x, node->spatial.transposed, &result->shape.axes[MAP_WIDTH]));
    result->shape.axes[MAP_CHANNELS] = filters;
    result->element = node->spatial.wide_sums ? ORK_F32 : ORK_F16;
    return accepted;
}

static struct refusal slide_pool(struct window_axis axis, struct extent *extent) {
    PASS_ON(slide(axis, false, extent));
    REQUIRE(axis.pad_before >= 0 && axis.pad_before < window_reach(axis), POOL_PADDING);
    REQUIRE(axis.pad_after >= 0 && axis.pad_after < window_reach(axis), POOL_PADDING);
    return accepted;
}

struct refusal infer_pool(const struct graph *graph UNUSED, const struct node *node,
                          struct value_type *result) {
    const struct node *x = node->operands[OPERAND_X];
    PASS_ON(check_feature_map(node));
    REQUIRE_OF(OPERAND_X, type_is_float(x->type) || is_quantised(x), MAP_TYPE);
    PASS_ON(slide_pool(node->spatial.window.y, &result->shape.axes[MAP_HEIGHT]));
    PASS_ON(slide_pool(node->spatial.window.x, &result->shape.axes[MAP_WIDTH]));
    if (node->op == OP_MAX_POOL)
        result->quantisation = x->quantisation;
    else if (is_quantised(x))
        result->element = ORK_F16;
    return accepted;
}

struct refusal infer_upsample(const struct graph *graph UNUSED, const struct node *node,
                              struct value_type *result) {
    PASS_ON(check_feature_map(node));
    REQUIRE(node->upsample.y >= 1 && node->upsample.x >= 1, WINDOW_STEPS);
    result->shape.axes[MAP_HEIGHT].factor *= node->upsample.y;
    result->shape.axes[MAP_WIDTH].factor *= node->upsample.x;
    result->quantisation = node->operands[OPERAND_X]->quantisation;
    return accepted;
}

struct refusal infer_windows(const struct graph *graph UNUSED, const struct node *node,
                             struct value_type *result) {
    const struct window *window = &node->spatial.window;
    PASS_ON(check_feature_map(node));
    REQUIRE(window->y.pad_before <= 0 && window->y.pad_after <= 0, WINDOW_FIT);
    REQUIRE(window->x.pad_before <= 0 && window->x.pad_after <= 0, WINDOW_FIT);
    PASS_ON(slide(window->y, false, &result->shape.axes[MAP_HEIGHT]));
    PASS_ON(slide(window->x, false, &result->shape.axes[MAP_WIDTH]));
    result->shape.axes[MAP_CHANNELS].factor *= window_taps(window);
    result->quantisation = node->operands[OPERAND_X]->quantisation;
    return accepted;
}
