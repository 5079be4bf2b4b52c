/* Decides what is int8: the convolutions, and whatever lies on a way from one of them to another. */
#include "compiler/calibrate/static/steps.h"

/* A smaller result that leaves the network, such as a classifier's, goes to the host as exact sums. */
enum { LEAST_QUANTISED_EXIT = 16384 };

/* A value within a chain is not stored, and so has no range that could be unfit. */
static bool fits_int8(const struct map_value *value) {
    return !value->spoilt && (value->statistics || value->in_chain);
}

static bool could_be_int8(const struct network *network, const struct node *node) {
    const struct map_value *value = value_of(network, node);
    if (value->role == ROLE_NONE || value->spoilt_weights) return false;
    bool follows = value->role == ROLE_CONVOLUTION;
    for (int i = OPERAND_X; i <= OPERAND_Y; i++) {
        if (!map_operand(node, i)) continue;
        const struct map_value *operand = value_of(network, node->operands[i]);
        if (!fits_int8(operand)) return false;
        follows |= operand->in_int8;
    }
    return follows;
}

/* A convolution's task applies its activation too. */
static bool ends_convolution(const struct network *network, const struct map_value *value) {
    const struct map_value *root = value_of(network, value->root);
    return root->role == ROLE_CONVOLUTION && (root == value || root->in_chain);
}

/* The later of a sum's operands, if that is a convolution that can add the other as it writes. */
static const struct node *adding_convolution(const struct network *network, const struct node *node) {
    if (!network->rules->fuses_additions) return NULL;
    if (node->op != OP_ADD || value_of(network, node)->role != ROLE_ARITHMETIC) return NULL;
    const struct node *a = node->operands[OPERAND_X];
    const struct node *b = node->operands[OPERAND_Y];
    const struct node *later = a->id > b->id ? a : b;
    const struct map_value *value = value_of(network, later);
    bool adds = later->op == OP_CONV && !conv_is_depthwise(later) && value->in_int8 && value->uses == 1;
    return adds ? later : NULL;
}

static void quantise_operands(struct network *network, const struct node *node) {
    for (int i = OPERAND_X; i <= OPERAND_Y; i++) {
        if (!map_operand(node, i)) continue;
        struct map_value *operand = value_of(network, node->operands[i]);
        operand->is_exit &= value_of(network, node)->is_exit && value_of(network, node)->role == ROLE_LINK;
        operand->is_quantised = !operand->in_chain && node->operands[i] != adding_convolution(network, node);
    }
}

void plan_network(struct network *network) {
    const struct graph *graph = network->graph;
    VEC_EACH (node, &graph->nodes) {
        struct map_value *value = value_of(network, node);
        value->in_int8 = could_be_int8(network, node);
        value->is_quantised = false;
        value->is_exit = true;
    }
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        struct map_value *value = value_of(network, node);
        if (value->is_exit && !ends_convolution(network, value)) value->in_int8 = false;
        if (!value->in_int8) continue;
        if (value->is_exit && !value->in_chain && fits_int8(value))
            value->is_quantised = shape_largest_count(graph, &node->shape) >= LEAST_QUANTISED_EXIT;
        quantise_operands(network, node);
    }
}
