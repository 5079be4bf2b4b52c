/* Rewrites that leave every value as it was, and give the later passes less to do. */
#include "passes/compiler.h"

void replace_nodes(struct graph *graph, struct node *const *replacements) {
    VEC_EACH (node, &graph->nodes)
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i] && replacements[node->operands[i]->id])
                node->operands[i] = replacements[node->operands[i]->id];
    for (size_t i = 0; i < graph->outputs.count; i++) {
        struct output *output = &graph->outputs.items[i];
        if (replacements[output->value->id]) output->value = replacements[output->value->id];
    }
}

static bool is_needed(const struct node *node) {
    return facts_of(node)->uses || node->op == OP_INPUT || is_state(node);
}

void sweep_graph(struct graph *graph) {
    VEC_EACH (node, &graph->nodes) facts_of(node)->uses = 0;
    VEC_EACH (output, &graph->outputs) facts_of(output.value)->uses++;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        for (int i = 0; i < MAX_OPERANDS && is_needed(node); i++)
            if (node->operands[i]) facts_of(node->operands[i])->uses++;
    }
    size_t kept = 0;
    VEC_EACH (node, &graph->nodes) {
        if (!is_needed(node)) continue;
        node->id = kept;
        graph->nodes.items[kept++] = node;
    }
    graph->nodes.count = kept;
}

/* A state is written in place, so a use of it cannot be moved later; nor can a copy of it be dropped. */
static bool can_read_later(const struct node *node) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i] && is_state(node->operands[i])) return false;
    return true;
}

static bool is_private(const struct node *node) {
    return facts_of(node)->uses == 1 && can_read_later(node);
}

static bool same_value_type(const struct node *a, const struct node *b) {
    return a->type == b->type && a->scale == b->scale && shape_equal(&a->shape, &b->shape);
}

/* The earlier node that a cast or a reshape merely repeats, if any. */
static struct node *repeated_node(const struct node *node) {
    if (node->op != OP_CAST && node->op != OP_RESHAPE) return NULL;
    struct node *operand = node->operands[0];
    bool undone = operand->op == OP_RESHAPE ||
                  (operand->op == OP_CAST && operand->type == ORK_F32 && type_is_float(node->type));
    if (undone && !same_value_type(node, operand)) operand = operand->operands[0];
    return same_value_type(node, operand) && !is_state(operand) ? operand : NULL;
}

/* Makes `node` compute what `model` does, keeping its own identity, type and shape. */
static void become(struct node *node, const struct node *model) {
    struct node kept = *node;
    *node = *model;
    node->id = kept.id;
    node->shape = kept.shape;
    if (kept.name) node->name = kept.name;
}

/* linear(x, w) + b is linear(x, w, b). */
static void fold_bias(struct node *node) {
    for (int side = 0; side < 2 && node->op == OP_ADD; side++) {
        struct node *product = node->operands[side], *bias = node->operands[1 - side];
        if (product->op != OP_LINEAR || product->operands[2] || !is_private(product) ||
            !same_value_type(node, product))
            continue;
        if (bias->op != OP_WEIGHT || bias->shape.rank != 1 ||
            !size_equal(shape_columns(&bias->shape), shape_columns(&node->shape)))
            continue;
        become(node, product);
        node->operands[2] = bias;
    }
}

/* A norm of each head, written between two reshapes, is a norm of runs within the row. */
static void fold_segments(struct node *node) {
    if (node->op != OP_RESHAPE) return;
    const struct node *norm = node->operands[0];
    if (norm->op != OP_RMSNORM && norm->op != OP_LAYERNORM && norm->op != OP_L2NORM) return;
    const struct node *split = norm->operands[0];
    if (!is_private(norm) || norm->norm.segment || split->op != OP_RESHAPE || !can_read_later(split)) return;
    struct blob_size segment = shape_columns(&norm->shape), row = shape_columns(&node->shape);
    if (!shape_equal(&split->operands[0]->shape, &node->shape) || !size_is_constant(segment) ||
        row.factor % segment.factor)
        return;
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

static void drop_repeats(struct compiler *compiler) {
    struct graph *graph = &compiler->graph;
    struct node **replacements = POOL_ARRAY(compiler->pool, struct node *, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        struct node *earlier = repeated_node(node);
        if (earlier) replacements[node->id] = replacements[earlier->id] ? replacements[earlier->id] : earlier;
    }
    replace_nodes(graph, replacements);
}

bool simplify(struct compiler *compiler) {
    if (compiler->options->optimise) {
        drop_repeats(compiler);
        sweep_graph(&compiler->graph);
        VEC_EACH (node, &compiler->graph.nodes) {
            fold_bias(node);
            fold_segments(node);
            fold_transpose(node);
        }
    }
    sweep_graph(&compiler->graph);
    return true;
}
