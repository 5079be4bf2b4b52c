/* linear(x, w) and a @ b. */
#include "frontend/lang/builtin.h"

struct product {
    struct span span;
    const struct value *left_value, *right_value;
    struct node *left, *right;
    bool is_linear_call, right_is_kn;
    enum op_kind op;
    ork_type type;
    struct shape shape;
};

static bool is_unscaled_integer(const struct node *node) {
    return !type_is_float(node->type) && node->quantisation.scale == 0 && !node_is_quantised_weight(node);
}

static bool refuse(struct expander *ex, const struct product *product, const char *reason, const char *hint) {
    diag_error(ex->diag, product->span, "cannot multiply %s by %s: %s", describe(ex, product->left_value),
               describe(ex, product->right_value), reason);
    if (hint) diag_hint(ex->diag, "%s", hint);
    return false;
}

static bool take_operands(struct expander *ex, struct product *product) {
    const char *role = "each side of a product";
    if (!to_tensor(ex, product->left_value, role, &product->left)) return false;
    struct value right = *product->right_value;
    if (right.kind == VALUE_TENSOR && right.tensor.random && is_unscaled_integer(product->left))
        right.tensor.node = random_as_integers(ex, &right.tensor);
    if (right.kind == VALUE_TENSOR && right.tensor.node->op == OP_WEIGHT &&
        right.tensor.node->shape.rank == 2) {
        product->op = OP_LINEAR;
        product->right = right.tensor.node;
        product->right_is_kn ^= right.tensor.transposed;
        return true;
    }
    product->op = OP_MATMUL;
    return to_tensor(ex, &right, role, &product->right);
}

static bool is_f32_weight(const struct value *value) {
    return value->tensor.node->op == OP_WEIGHT && value->tensor.node->type == ORK_F32;
}

static bool choose_type(struct expander *ex, struct product *product) {
    struct node *left = product->left, *right = product->right;
    if (is_f32_weight(product->left_value) || is_f32_weight(product->right_value))
        return refuse(ex, product, "the NPU has no f32 product",
                      "declare the weight f16; f32 weights are for norms, biases and tables");
    if (left->type == ORK_I32 || right->type == ORK_I32)
        return refuse(ex, product, "the NPU has no i32 product", "cast the i32 side to i8 or f16");
    if (!type_is_float(left->type) && !type_is_float(right->type)) {
        product->type = is_unscaled_integer(left) && is_unscaled_integer(right) ? ORK_I32 : ORK_F16;
        return true;
    }
    if (is_unscaled_integer(left) || (product->op == OP_MATMUL && is_unscaled_integer(right)))
        return refuse(ex, product, "one side is floats, and the other integers with no scale",
                      "convert the integers with cast(..., f16), or give both sides an integer type");
    if (left->quantisation.scale != 0)
        product->left = emit_cast(ex, left, ORK_F16, product->left_value->span);
    if (right->quantisation.scale != 0)
        product->right = emit_cast(ex, right, ORK_F16, product->right_value->span);
    product->type = product->left->type;
    return true;
}

static bool refuse_inner_sizes(struct expander *ex, const struct product *product, struct extent k,
                               struct extent right_k, struct extent n) {
    const char *hint = NULL;
    if (extent_equal(k, n))
        hint = product->is_linear_call ? "linear takes w as [N, K]; for [K, N] write x @ w"
                                       : "the right of @ is [K, N]; for [N, K] write linear(x, w)";
    return refuse(ex, product,
                  pool_printf(ex->pool, "K is %s on the left, but %s on the right", extent_text(ex->graph, k),
                              extent_text(ex->graph, right_k)),
                  hint);
}

/* Both operands have at least two axes by now. */
static bool choose_shape(struct expander *ex, struct product *product) {
    const struct shape *left = &product->left->shape, *right = &product->right->shape;
    struct extent k = axis_from_end(left, -1), right_k = axis_from_end(right, product->right_is_kn ? -2 : -1);
    struct extent n = axis_from_end(right, product->right_is_kn ? -1 : -2);
    if (!extent_equal(k, right_k)) return refuse_inner_sizes(ex, product, k, right_k, n);
    struct shape left_batch = shape_leading(left, left->rank - 2),
                 right_batch = shape_leading(right, right->rank - 2);
    if (!shape_broadcast(&left_batch, &right_batch, &product->shape))
        return refuse(ex, product, "their batch axes do not broadcast", NULL);
    product->shape.axes[product->shape.rank++] = axis_from_end(left, -2);
    product->shape.axes[product->shape.rank++] = n;
    return true;
}

/* As in NumPy, a vector on the left is one row, and one on the right of @ is one column. */
static bool make_matrices(struct expander *ex, struct product *product) {
    const struct shape *left = &product->left->shape, *right = &product->right->shape;
    struct extent one = constant_extent(1);
    if (left->rank == 0 || right->rank == 0)
        return refuse(ex, product, "each side needs an axis", "scale a tensor with *");
    if (right->rank == 1 && product->is_linear_call)
        return refuse(ex, product, "linear takes w as [N, K]", NULL);
    if (left->rank == 1)
        product->left =
            emit_move(ex, OP_RESHAPE, product->left, (struct shape){2, {one, left->axes[0]}}, product->span);
    if (right->rank == 1)
        product->right = emit_move(ex, OP_RESHAPE, product->right, (struct shape){2, {right->axes[0], one}},
                                   product->span);
    return true;
}

static bool prepare(struct expander *ex, struct product *product) {
    return take_operands(ex, product) && choose_type(ex, product) && make_matrices(ex, product) &&
           choose_shape(ex, product);
}

static struct value finish(struct expander *ex, const struct product *product, struct node *bias,
                           ork_type activation) {
    struct node *node =
        emit(ex, product->op, product->type, product->shape, product->span, product->left, product->right);
    node->product.right_is_kn = product->right_is_kn;
    node->product.activation = activation;
    if (product->op == OP_LINEAR)
        node->operands[2] = bias;
    else if (bias)
        node = emit(ex, OP_ADD, node->type, node->shape, product->span, node, bias);

    struct shape shape = node->shape;
    if (product->left_value->tensor.node->shape.rank == 1) shape = shape_without_axis(&shape, shape.rank - 2);
    if (product->right_value->tensor.node->shape.rank == 1) shape.rank--;
    return tensor_value(
        shape.rank == node->shape.rank ? node : emit_move(ex, OP_RESHAPE, node, shape, product->span));
}

bool apply_product(struct expander *ex, struct span span, const struct value *left, const struct value *right,
                   struct value *result) {
    struct product product = {.span = span, .left_value = left, .right_value = right, .right_is_kn = true};
    if (!prepare(ex, &product)) return false;
    *result = finish(ex, &product, NULL, ORK_I8);
    return true;
}

static bool choose_activation(struct expander *ex, const struct product *product, const struct value *act,
                              ork_type *activation) {
    if (!to_element_type(ex, act, activation)) return false;
    if (*activation != ORK_I8 && *activation != ORK_I4)
        return WRONG_KIND(ex, act, "'act' of linear", "i8 or i4");
    if (type_is_float(product->left->type) && !type_is_float(product->right->type)) return true;
    return FAIL(ex, act->span,
                "'act' says how floats are quantised for an integer weight, but this multiplies %s by %s",
                describe(ex, product->left_value), describe(ex, product->right_value));
}

bool lower_linear(struct expander *ex, const struct call *call, struct value *result) {
    const struct value *x = &call->arguments[0], *w = &call->arguments[1], *bias = &call->arguments[2],
                       *act = &call->arguments[3];
    struct product product = {.span = call->span, .left_value = x, .right_value = w, .is_linear_call = true};
    struct node *bias_node = NULL;
    ork_type activation = ORK_I8;
    if (!prepare(ex, &product) || (is_given(act) && !choose_activation(ex, &product, act, &activation)))
        return false;
    if (is_given(bias) && product.type == ORK_I32)
        return FAIL_WITH_HINT(ex, bias->span, "add it afterwards, as in cast(linear(x, w), f32) + bias",
                              "a product of integers with no scale is exact i32, and takes no bias");
    if (is_given(bias) && !to_row(ex, bias, "the bias", w, axis_from_end(&product.shape, -1), &bias_node))
        return false;
    *result = finish(ex, &product, bias_node, activation);
    return true;
}
