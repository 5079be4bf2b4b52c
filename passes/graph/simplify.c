/* Rewrites that leave every value as it was, and give the later passes less to do. */
#include "passes/graph/rewrite.h"

/* A state is written in place, so a use of it cannot be moved later; nor can a copy of it be dropped. */
static bool can_read_later(const struct node *node) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i] && node_is_state(node->operands[i])) return false;
    return true;
}

static bool is_private(const struct node *node, const int *uses) {
    return uses[node->id] == 1 && can_read_later(node);
}

static bool same_value_type(const struct node *a, const struct node *b) {
    return a->type == b->type && a->quantisation.scale == b->quantisation.scale &&
           shape_equal(&a->shape, &b->shape);
}

/* The earlier node that a cast or a reshape merely repeats, if any. */
static struct node *repeated_node(const struct node *node) {
    if (node->op != OP_CAST && node->op != OP_RESHAPE) return NULL;
    struct node *operand = node->operands[0];
    bool undone = operand->op == OP_RESHAPE ||
                  (operand->op == OP_CAST && operand->type == ORK_F32 && type_is_float(node->type));
    if (undone && !same_value_type(node, operand)) operand = operand->operands[0];
    return same_value_type(node, operand) && !node_is_state(operand) ? operand : NULL;
}

/* Makes `node` compute what `model` does, keeping its own identity, type and shape. */
static void become(struct node *node, const struct node *model) {
    struct node kept = *node;
    *node = *model;
    node->id = kept.id;
    node->origin = kept.origin;
    node->shape = kept.shape;
    if (kept.name) node->name = kept.name;
}

/* linear(x, w) + b is linear(x, w, b). */
static void fold_bias(struct node *node, const int *uses) {
    for (int side = 0; side < 2 && node->op == OP_ADD; side++) {
        struct node *product = node->operands[side];
        struct node *bias = node->operands[1 - side];
        if (product->op != OP_LINEAR || product->operands[2] || !is_private(product, uses) ||
            !same_value_type(node, product))
            continue;
        if (bias->op != OP_WEIGHT || bias->shape.rank != 1 ||
            !extent_equal(bias->shape.axes[0], axis_from_end(&node->shape, -1)))
            continue;
        become(node, product);
        node->operands[2] = bias;
    }
}

/* A norm of each head, written between two reshapes, is a norm of runs within the row. */
static void fold_segments(struct node *node, const int *uses) {
    if (node->op != OP_RESHAPE) return;
    const struct node *norm = node->operands[0];
    if (norm->op != OP_RMSNORM && norm->op != OP_LAYERNORM && norm->op != OP_L2NORM) return;
    const struct node *split = norm->operands[0];
    if (!is_private(norm, uses) || norm->norm.segment || split->op != OP_RESHAPE || !can_read_later(split))
        return;
    if (!shape_equal(&split->operands[0]->shape, &node->shape)) return;
    struct extent segment = axis_from_end(&norm->shape, -1);
    int64_t row = node->shape.rank ? axis_from_end(&node->shape, -1).factor : 1;
    if (segment.dim != NO_DIM || row % segment.factor) return;
    become(node, norm);
    node->operands[0] = split->operands[0];
    node->norm.segment = segment.factor;
}

/* The host packs a computed right side from either orientation, so a transpose before that is wasted. */
static void fold_transpose(struct node *node) {
    if (node->op != OP_MATMUL) return;
    const struct node *transpose = node->operands[1];
    if (transpose->op != OP_TRANSPOSE || !can_read_later(transpose) ||
        transpose->operands[0]->op == OP_WEIGHT)
        return;
    int rank = transpose->shape.rank;
    for (int axis = 0; axis < rank - 2; axis++)
        if (transpose->permutation[axis] != axis) return;
    if (transpose->permutation[rank - 1] != rank - 2) return;
    node->operands[1] = transpose->operands[0];
    node->product.right_is_kn = !node->product.right_is_kn;
}

static void drop_repeats(struct graph *graph) {
    struct node **replacements = POOL_ARRAY(graph->pool, struct node *, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        struct node *earlier = repeated_node(node);
        if (earlier) replacements[node->id] = replacements[earlier->id] ? replacements[earlier->id] : earlier;
    }
    replace_nodes(graph, replacements);
}

bool simplify(struct graph *graph, bool optimise, struct diag *diag) {
    (void)diag;
    if (optimise) {
        drop_repeats(graph);
        sweep_graph(graph);
        const int *uses = graph_count_uses(graph->pool, graph);
        VEC_EACH (node, &graph->nodes) {
            fold_bias(node, uses);
            fold_segments(node, uses);
            fold_transpose(node);
        }
    }
    sweep_graph(graph);
    return true;
}
