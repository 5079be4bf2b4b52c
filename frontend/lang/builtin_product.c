/* linear(x, w) and a @ b. */
#include "frontend/lang/builtin.h"

enum { X_ARGUMENT, W_ARGUMENT, BIAS_ARGUMENT, ACT_ARGUMENT };

struct product_call {
    const struct value *left, *right;
    bool is_linear_call;
    struct node request;
};

static bool refuse(struct expander *ex, const struct product_call *product, const char *reason,
                   const char *hint) {
    diag_error(ex->diag, product->request.span, "cannot multiply %s by %s: %s", describe(ex, product->left),
               describe(ex, product->right), reason);
    if (hint) diag_hint(ex->diag, "%s", hint);
    return false;
}

static bool take_operands(struct expander *ex, struct product_call *product) {
    const char *role = "each side of a product";
    struct node *request = &product->request;
    if (!to_tensor(ex, product->left, role, &request->operands[PRODUCT_LEFT])) return false;
    struct value right = *product->right;
    bool wants_integers = node_is_plain_integers(request->operands[PRODUCT_LEFT]);
    if (right.kind == VALUE_TENSOR && right.tensor.random && wants_integers &&
        !random_as_integers(ex, &product->right->tensor, &right.tensor.node))
        return false;
    if (right.kind == VALUE_TENSOR && node_is_weight_matrix(right.tensor.node)) {
        request->op = OP_LINEAR;
        request->operands[PRODUCT_RIGHT] = right.tensor.node;
        request->product.right_is_kn ^= right.tensor.transposed;
        return true;
    }
    request->op = OP_MATMUL;
    return to_tensor(ex, &right, role, &request->operands[PRODUCT_RIGHT]);
}

static bool is_f32_weight(const struct value *value) {
    return value->tensor.node->op == OP_WEIGHT && value->tensor.node->type == ORK_F32;
}

/* Beside floats, a value from `quantize` counts as f16. So do both sides where the product cannot take one
 * side's zero point. */
static bool apply_scale(struct expander *ex, struct product_call *product) {
    struct node **left = &product->request.operands[PRODUCT_LEFT];
    struct node **right = &product->request.operands[PRODUCT_RIGHT];
    bool is_linear = product->request.op == OP_LINEAR;
    if ((*right)->quantisation.zero_point || ((*left)->quantisation.zero_point && !is_linear))
        return (type_is_float((*left)->type) || emit_cast(ex, left, ORK_F16, product->left->span)) &&
               (type_is_float((*right)->type) || emit_cast(ex, right, ORK_F16, product->right->span));
    if ((*left)->quantisation.scale != 0 && type_is_float((*right)->type))
        return emit_cast(ex, left, ORK_F16, product->left->span);
    if ((*right)->quantisation.scale != 0 && type_is_float((*left)->type))
        return emit_cast(ex, right, ORK_F16, product->right->span);
    return true;
}

/* As in NumPy, a vector on the left is one row, and one on the right of @ is one column. */
static bool make_matrices(struct expander *ex, struct product_call *product) {
    struct node *request = &product->request;
    const struct shape *left = &request->operands[PRODUCT_LEFT]->shape;
    const struct shape *right = &request->operands[PRODUCT_RIGHT]->shape;
    if (left->rank == 0 || right->rank == 0)
        return refuse(ex, product, "each side needs an axis", "scale a tensor with *");
    if (right->rank == 1 && product->is_linear_call)
        return refuse(ex, product, "linear takes w as [N, K]", NULL);
    struct shape row = {2, {constant_extent(1), left->axes[0]}};
    struct shape column = {2, {right->axes[0], constant_extent(1)}};
    if (left->rank == 1 && !emit_reshape(ex, &request->operands[PRODUCT_LEFT], row, request->span))
        return false;
    return right->rank != 1 || emit_reshape(ex, &request->operands[PRODUCT_RIGHT], column, request->span);
}

static bool refuse_inner_sizes(struct expander *ex, const struct product_call *product) {
    struct product_sizes sizes = product_sizes(&product->request);
    const char *hint = NULL;
    if (extent_equal(sizes.left_k, sizes.n))
        hint = product->is_linear_call ? "linear takes w as [N, K]; for [K, N] write x @ w"
                                       : "the right of @ is [K, N]; for [N, K] write linear(x, w)";
    const char *reason =
        pool_printf(ex->pool, "K is %s on the left, but %s on the right",
                    extent_text(ex->graph, sizes.left_k), extent_text(ex->graph, sizes.right_k));
    return refuse(ex, product, reason, hint);
}

static bool refuse_type(struct expander *ex, const struct product_call *product) {
    ork_type type = product->request.operands[PRODUCT_LEFT]->type;
    if (type_is_float(type) || type == ORK_I8 || type == ORK_I4)
        type = product->request.operands[PRODUCT_RIGHT]->type;
    return refuse(ex, product, pool_printf(ex->pool, "the NPU has no %s product", type_name(type)),
                  pool_printf(ex->pool, "cast the %s side to i8 or f16", type_name(type)));
}

/* Leaves a request that has its type and shape. */
static bool prepare(struct expander *ex, struct product_call *product) {
    product->request.product.activation = ORK_I8;
    if (!take_operands(ex, product)) return false;
    /* Computed f32 values are narrowed, but a weight that is declared so would be narrowed unasked. */
    if (is_f32_weight(product->left) || is_f32_weight(product->right))
        return refuse(ex, product, "the NPU has no f32 product",
                      "declare the weight f16; f32 weights are for norms, biases and tables");
    if (!apply_scale(ex, product) || !make_matrices(ex, product)) return false;
    struct refusal refusal = builder_check(&ex->builder, &product->request);
    switch (refusal.reason) {
    case REFUSED_I32_PRODUCT: return refuse_type(ex, product);
    case REFUSED_MIXED_PRODUCT:
        return refuse(ex, product, "one side is floats, and the other integers with no scale",
                      "convert the integers with cast(..., f16), or give both sides an integer type");
    case REFUSED_K: return refuse_inner_sizes(ex, product);
    case REFUSED_BATCHES: return refuse(ex, product, "their batch axes do not broadcast", NULL);
    default: return report_refusal(ex, &product->request, refusal);
    }
}

static bool finish(struct expander *ex, struct product_call *product, struct node *bias,
                   struct value *result) {
    struct node *request = &product->request;
    struct node *node;
    if (request->op == OP_LINEAR) request->operands[PRODUCT_BIAS] = bias;
    if (!emit(ex, request, &node)) return false;
    struct node sum = {.op = OP_ADD, .operands = {node, bias}, .span = request->span};
    if (bias && request->op == OP_MATMUL && !emit(ex, &sum, &node)) return false;

    struct shape shape = node->shape;
    if (product->left->tensor.node->shape.rank == 1) shape = shape_without_axis(&shape, shape.rank - 2);
    if (product->right->tensor.node->shape.rank == 1) shape.rank--;
    if (shape.rank != node->shape.rank && !emit_reshape(ex, &node, shape, request->span)) return false;
    *result = tensor_value(node);
    return true;
}

bool apply_product(struct expander *ex, struct span span, const struct value *left, const struct value *right,
                   struct value *result) {
    struct product_call product = {
        .left = left, .right = right, .request = {.span = span, .product.right_is_kn = true}};
    return prepare(ex, &product) && finish(ex, &product, NULL, result);
}

static bool choose_activation(struct expander *ex, struct product_call *product, const struct value *act) {
    struct node *request = &product->request;
    if (!to_element_type(ex, act, &request->product.activation)) return false;
    if (request->product.activation != ORK_I8 && request->product.activation != ORK_I4)
        return WRONG_KIND(ex, act, "'act' of linear", "i8 or i4");
    request->product.names_activation = true;
    if (type_is_float(request->operands[PRODUCT_LEFT]->type) &&
        !type_is_float(request->operands[PRODUCT_RIGHT]->type))
        return true;
    return FAIL(ex, act->span,
                "'act' says how floats are quantised for an integer weight, but this multiplies %s by %s",
                describe(ex, product->left), describe(ex, product->right));
}

static bool to_bias(struct expander *ex, const struct product_call *product, const struct value *bias,
                    struct node **node) {
    if (product->request.type == ORK_I32)
        return FAIL_WITH_HINT(
            ex, bias->span, "add it afterwards, as in cast(linear(x, w), f32) + bias",
            "a product of unscaled integers cannot have a bias, because its result is an exact i32");
    return to_row(ex, bias, "the bias", product->right, product_sizes(&product->request).n, node);
}

bool builtin_linear(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *bias = &call->arguments[BIAS_ARGUMENT];
    const struct value *act = &call->arguments[ACT_ARGUMENT];
    struct product_call product = {.left = &call->arguments[X_ARGUMENT],
                                   .right = &call->arguments[W_ARGUMENT],
                                   .is_linear_call = true,
                                   .request.span = call->span};
    struct node *bias_node = NULL;
    if (!prepare(ex, &product)) return false;
    if (is_given(act) && !choose_activation(ex, &product, act)) return false;
    if (is_given(bias) && !to_bias(ex, &product, bias, &bias_node)) return false;
    return finish(ex, &product, bias_node, result);
}
