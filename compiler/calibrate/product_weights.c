#include "compiler/calibrate/product_weights.h"

#include <string.h>

const struct node *find_output_projection(const struct graph *graph) {
    bool embeds = false;
    VEC_EACH (node, &graph->nodes) embeds |= node->op == OP_EMBED;
    const struct node *node = NULL;
    VEC_EACH (output, &graph->outputs)
        if (embeds && strcmp(output.name, "logits") == 0) node = output.value;
    /* A model may scale or cap its logits. */
    while (node && (node->op == OP_CAST || node->op == OP_BOUND || node_has_trait(node, TRAIT_ELEMENTWISE))) {
        const struct node *x = node->operands[OPERAND_X];
        node = x->is_constant ? node->operands[OPERAND_Y] : x;
    }
    return node && node->op == OP_LINEAR && type_is_float(node->operands[PRODUCT_LEFT]->type) ? node : NULL;
}

static bool multiplies_floats(const struct node *node) {
    return node->op == OP_LINEAR && type_is_float(node->operands[PRODUCT_LEFT]->type);
}

struct product_weight *weight_of_product(const struct product_weights *weights, const struct node *node) {
    return multiplies_floats(node) ? weights->by_id[node->operands[PRODUCT_RIGHT]->id] : NULL;
}

static void find_other_readers(const struct graph *graph, const struct product_weights *weights) {
    VEC_EACH (output, &graph->outputs)
        if (weights->by_id[output.value->id]) weights->by_id[output.value->id]->has_other_reader = true;
    VEC_EACH (node, &graph->nodes) {
        for (int i = 0; i < MAX_OPERANDS; i++) {
            struct product_weight *weight = node->operands[i] ? weights->by_id[node->operands[i]->id] : NULL;
            if (weight && !(multiplies_floats(node) && i == PRODUCT_RIGHT)) weight->has_other_reader = true;
        }
    }
}

struct product_weights find_product_weights(struct pool *pool, const struct graph *graph, bool floats) {
    struct product_weights weights = {.by_id = POOL_ARRAY(pool, struct product_weight *, graph->nodes.count)};
    const struct node *projection = find_output_projection(graph);
    VEC_EACH (node, &graph->nodes) {
        if (!multiplies_floats(node)) continue;
        struct node *right = node->operands[PRODUCT_RIGHT];
        if (!(floats ? type_is_float(right->type) : node_is_quantised_weight(right))) continue;
        struct product_weight *weight = weights.by_id[right->id];
        if (!weight) {
            weight = weights.by_id[right->id] = POOL_NEW(pool, struct product_weight);
            *weight = (struct product_weight){.node = right, .product = node};
            VEC_PUSH(pool, &weights.all, weight);
        }
        weight->product_count++;
        weight->is_projection |= node == projection;
    }
    find_other_readers(graph, &weights);
    return weights;
}

bool weight_is_counted(const struct product_weight *weight) {
    return !weight->is_projection && !weight->has_other_reader;
}

bool weight_is_chosen(const struct product_weight *weight) {
    return weight_is_counted(weight) && !weight->node->weight.data->row_scales;
}

bool weight_takes_calibration(const struct product_weight *weight) {
    return weight->product_count == 1 && !weight->has_other_reader && !weight->node->quantisation.group &&
           !weight->node->weight.data->row_scales;
}
