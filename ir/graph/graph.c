/* Facts about a node, and its type as text. */
#include "ir/graph/graph.h"

#include <inttypes.h>

bool node_is_quantised_weight(const struct node *node) {
    if (node->op == OP_AS_WEIGHT) return true;
    return node->op == OP_WEIGHT && !type_is_float(node->type) && !node->weight.data->is_integer;
}

bool node_is_plain_integers(const struct node *node) {
    return !type_is_float(node->type) && node->quantisation.scale == 0 && !node_is_quantised_weight(node);
}

/* A search for the weight that gives a constant its name stops here, so that long chains take linear time. */
enum { LABEL_SEARCH_STEPS = 64 };

const char *constant_label(struct pool *pool, const struct node *constant) {
    if (constant->op == OP_WEIGHT) return constant->weight.data->name;
    if (constant->op == OP_AS_WEIGHT) constant = constant->operands[OPERAND_X];
    const char *operation = op_infos[constant->op].name;
    const struct node *source = constant;
    for (int step = 0; step < LABEL_SEARCH_STEPS && source->operands[OPERAND_X]; step++) {
        bool takes_second = source->operands[OPERAND_X]->op == OP_NUMBER && source->operands[OPERAND_Y];
        source = source->operands[takes_second ? OPERAND_Y : OPERAND_X];
    }
    if (source->op != OP_WEIGHT) return operation;
    return pool_printf(pool, "%s of %s", operation, source->weight.data->name);
}

const char *extent_text(const struct graph *graph, struct extent extent) {
    if (extent.dim == NO_DIM) return pool_printf(graph->pool, "%" PRId64, extent.factor);
    if (graph->dims[extent.dim].added)
        return pool_printf(graph->pool, "%s + %" PRId64, extent_text(graph, extent_base(graph, extent)),
                           extent_addend(graph, extent));
    if (extent.factor == 1) return graph->dims[extent.dim].name;
    return pool_printf(graph->pool, "%" PRId64 " * %s", extent.factor, graph->dims[extent.dim].name);
}

const char *shape_text(const struct graph *graph, const struct shape *shape) {
    const char *axes = "";
    for (int i = 0; i < shape->rank; i++)
        axes = pool_printf(graph->pool, "%s%s%s", axes, i ? ", " : "", extent_text(graph, shape->axes[i]));
    return pool_printf(graph->pool, "[%s]", axes);
}

const char *node_type_text(const struct graph *graph, const struct node *node) {
    const char *shape = shape_text(graph, &node->shape);
    if (node->quantisation.group)
        return pool_printf(graph->pool, "%sg%" PRId64 "%s", type_name(node->type), node->quantisation.group,
                           shape);
    return pool_printf(graph->pool, "%s%s", type_name(node->type), shape);
}

const bool *find_weight_makers(struct pool *pool, const struct graph *graph) {
    bool *makes_weight = POOL_ARRAY(pool, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (node->op == OP_AS_WEIGHT) makes_weight[id] = true;
        for (int i = 0; i < MAX_OPERANDS && makes_weight[id]; i++)
            if (node->operands[i]) makes_weight[node->operands[i]->id] = true;
    }
    return makes_weight;
}

static double count_value(const struct node *node) {
    return node->quantisation.scale == 0 ? 1 : node->quantisation.scale;
}

double product_sum_scale(const struct node *product) {
    return count_value(product->operands[PRODUCT_LEFT]) * count_value(product->operands[PRODUCT_RIGHT]);
}

ork_type matmul_right_type(const struct node *matmul) {
    ork_type left = matmul->operands[PRODUCT_LEFT]->type;
    ork_type right = matmul->operands[PRODUCT_RIGHT]->type;
    if (!type_is_float(right)) return right;
    return left == ORK_BF16 || right == ORK_BF16 ? ORK_BF16 : ORK_F16;
}

bool narrows_with_row_scales(const struct node *user, int operand) {
    const struct node *value = user->operands[operand];
    if (!value || !type_is_float(value->type) || value->type == ORK_F16) return false;
    if (user->op == OP_ATTENTION)
        return operand == ATTENTION_QUERIES && value->type == ORK_F32 &&
               user->operands[ATTENTION_KEYS]->type == ORK_F16 &&
               user->operands[ATTENTION_VALUES]->type == ORK_F16;
    if (user->op == OP_LINEAR)
        return operand == PRODUCT_LEFT &&
               (user->operands[PRODUCT_RIGHT]->type == ORK_F16 || user->product.takes_halves);
    /* The NPU may finish an f16 result itself, and then the host never sees the sums. */
    return user->op == OP_MATMUL && matmul_right_type(user) == ORK_F16 && user->type != ORK_F16;
}
