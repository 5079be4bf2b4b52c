#include "bindings/ggml/operation.h"

#include "bindings/ggml/buffer.h"
#include "bindings/ggml/settings.h"

#include <ggml-impl.h>

/* Where a product keeps these among its op_params. */
enum { PARAMETER_HINT = 1, PARAMETER_INPUT_PRECISION = 3 };

bool is_view_or_leaf(const struct ggml_tensor *node) {
    return node->op == GGML_OP_NONE || node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE ||
           node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
}

static bool has_float_rows(const struct ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float);
}

static bool is_column_view(const struct ggml_tensor *view) {
    const struct ggml_tensor *whole = view->src[0];
    if (view->op != GGML_OP_VIEW || whole != view->view_src || !has_float_rows(whole)) return false;
    for (int axis = 1; axis < GGML_MAX_DIMS; axis++)
        if (view->ne[axis] != whole->ne[axis] || (view->ne[axis] > 1 && view->nb[axis] != whole->nb[axis]))
            return false;
    return view->view_offs % sizeof(float) == 0 &&
           (int64_t)(view->view_offs / sizeof(float)) + view->ne[0] <= whole->ne[0];
}

static struct columns all_columns(const struct ggml_tensor *tensor) {
    return (struct columns){tensor, 0, tensor->ne[0]};
}

/* Some models compute the gate and the values in one product, and then take a view of each. */
static struct columns viewed_columns(const struct ggml_tensor *tensor) {
    if (!is_column_view(tensor)) return all_columns(tensor);
    return (struct columns){tensor->src[0], (int64_t)(tensor->view_offs / sizeof(float)), tensor->ne[0]};
}

static bool is_constant(const struct ggml_tensor *tensor) {
    return tensor->op == GGML_OP_NONE && !tensor->view_src && ggml_is_contiguous(tensor) &&
           !(tensor->flags & GGML_TENSOR_FLAG_INPUT);
}

/* Rounding a router's weights would change which experts it picks, so llama.cpp never quantises them either.
 */
static bool is_router(const struct ggml_tensor *weight) {
    return strstr(weight->name, "ffn_gate_inp") || strstr(weight->name, "ffn_router");
}

/* A model may also demand precise sums. The NPU meets any such demand, since it adds in int32 or f32. */
static bool allows_our_precision(const struct ggml_tensor *node) {
    int32_t least = node->op_params[PARAMETER_INPUT_PRECISION];
    if (least == GGML_PREC_F16) return settings.weight_type == ORK_F16;
    return least != GGML_PREC_F32 && least != GGML_PREC_BF16;
}

static bool read_product(const struct ggml_tensor *node, struct operation *operation) {
    const struct ggml_tensor *weight = node->src[0];
    const struct ggml_tensor *experts = node->op == GGML_OP_MUL_MAT_ID ? node->src[2] : NULL;
    *operation = (struct operation){
        .kind = OPERATION_PRODUCT, .left = all_columns(node->src[1]), .weight = weight, .experts = experts};
    /* A weight may have no buffer yet when the backend is asked about it. */
    if (!is_constant(weight) || (weight->buffer && !buffer_is_ours(weight->buffer))) return false;
    if (weight->type != GGML_TYPE_F32 && !ggml_get_type_traits(weight->type)->to_float) return false;
    if (ggml_is_empty(weight) || weight->ne[3] != 1 || (!experts && weight->ne[2] != 1)) return false;
    return has_float_rows(node->src[1]) && node->op_params[PARAMETER_HINT] == GGML_HINT_NONE &&
           allows_our_precision(node) && !is_router(weight) && !is_adapter(weight);
}

static bool read_bias(const struct ggml_tensor *node, struct operation *operation) {
    const struct ggml_tensor *bias = node->src[1];
    *operation =
        (struct operation){.kind = OPERATION_BIAS, .left = all_columns(node->src[0]), .weight = bias};
    if (bias->buffer && !is_model_weight(bias) && !buffer_is_ours(bias->buffer)) return false;
    if (bias->buffer && !ggml_backend_buffer_is_host(bias->buffer)) return false;
    return is_constant(bias) && bias->type == GGML_TYPE_F32 && ggml_is_vector(bias) &&
           bias->ne[0] == node->ne[0];
}

/* Each of these activations is 0 at 0, so a row that goes to no expert stays zeros to the end. */
static const char *unary_activation(enum ggml_unary_op op) {
    if (op == GGML_UNARY_OP_RELU) return "relu";
    if (op == GGML_UNARY_OP_SILU) return "silu";
    if (op == GGML_UNARY_OP_GELU) return "gelu_tanh";
    if (op == GGML_UNARY_OP_GELU_ERF) return "gelu";
    return NULL;
}

static const char *gated_activation(enum ggml_glu_op op) {
    if (op == GGML_GLU_OP_REGLU) return "relu";
    if (op == GGML_GLU_OP_SWIGLU) return "silu";
    if (op == GGML_GLU_OP_GEGLU) return "gelu_tanh";
    if (op == GGML_GLU_OP_GEGLU_ERF) return "gelu";
    return NULL;
}

static bool read_gated_unit(const struct ggml_tensor *node, struct operation *operation) {
    operation->activation = gated_activation(ggml_get_glu_op(node));
    if (node->src[1]) {
        operation->right = viewed_columns(node->src[1]);
    } else {
        /* The two halves of one tensor. The gate is the first, unless they are swapped. */
        bool are_swapped = node->op_params[1];
        operation->left.count = node->ne[0];
        operation->right = operation->left;
        (are_swapped ? &operation->left : &operation->right)->first += node->ne[0];
    }
    return operation->activation;
}

static bool read_gate(const struct ggml_tensor *node, struct operation *operation) {
    *operation = (struct operation){.kind = OPERATION_GATE, .left = viewed_columns(node->src[0])};
    if (!has_float_rows(node->src[0]) || (node->src[1] && !has_float_rows(node->src[1]))) return false;
    if (node->op == GGML_OP_GLU) return read_gated_unit(node, operation);
    if (node->op == GGML_OP_UNARY) {
        operation->activation = unary_activation(ggml_get_unary_op(node));
        return operation->activation;
    }
    /* A square has just one operand. */
    const struct ggml_tensor *right = node->src[1] ? node->src[1] : node->src[0];
    operation->right = viewed_columns(right);
    return ggml_are_same_shape(node, right);
}

bool operation_read(const struct ggml_tensor *node, struct operation *operation) {
    /* A node with a view_src works in place, and so changes a tensor that others may read. */
    if (node->type != GGML_TYPE_F32 || node->view_src || !ggml_is_contiguous(node) || ggml_is_empty(node))
        return false;
    if (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) return read_product(node, operation);
    /* The CPU adds an adapter's part straight after each product. A server switches adapters from request to
     * request, and the subgraphs must be the same with them and without. */
    if (buffer_has_held_adapter()) return false;
    if (node->op == GGML_OP_ADD) return read_bias(node, operation);
    bool is_gate = node->op == GGML_OP_GLU || node->op == GGML_OP_UNARY || node->op == GGML_OP_MUL ||
                   node->op == GGML_OP_SQR;
    return is_gate && read_gate(node, operation);
}
