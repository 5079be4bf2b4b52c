#include "ir/graph/graph.h"

#include <inttypes.h>
#include <math.h>

#define GRAPH_OP_INFO(id, ...) [OP_##id] = {__VA_ARGS__},
const struct op_info op_infos[OP_COUNT] = {GRAPH_OPS(GRAPH_OP_INFO)};

struct node *graph_add(struct graph *graph, enum op_kind op, ork_type type, struct shape shape,
                       struct span span) {
    struct node *node = POOL_NEW(graph->pool, struct node);
    node->op = op;
    node->id = graph->nodes.count;
    node->type = type;
    node->shape = shape;
    node->span = span;
    VEC_PUSH(graph->pool, &graph->nodes, node);
    return node;
}

void graph_move_last_before(struct graph *graph, const struct node *other) {
    struct node **nodes = graph->nodes.items, *moved = nodes[graph->nodes.count - 1];
    size_t place = other->id;
    for (size_t id = graph->nodes.count - 1; id > place; id--) {
        nodes[id] = nodes[id - 1];
        nodes[id]->id = id;
    }
    nodes[place] = moved;
    moved->id = place;
}

bool node_is_quantised_weight(const struct node *node) {
    return node->op == OP_WEIGHT && !type_is_float(node->type) && !node->weight.data->is_integer;
}

const char *extent_text(const struct graph *graph, struct extent extent) {
    if (extent.dim == NO_DIM) return pool_printf(graph->pool, "%" PRId64, extent.factor);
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
    if (node->op == OP_WEIGHT && node->quantisation.group)
        return pool_printf(graph->pool, "%sg%" PRId64 "%s", type_name(node->type), node->quantisation.group,
                           shape);
    return pool_printf(graph->pool, "%s%s", type_name(node->type), shape);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

double op_evaluate(enum op_kind op, double a, double b) {
    switch (op) {
    case OP_ADD: return a + b;
    case OP_SUBTRACT: return a - b;
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return a / b;
    case OP_MIN: return a < b || isnan(a) ? a : b;
    case OP_MAX: return a > b || isnan(a) ? a : b;
    case OP_NEGATE: return -a;
    case OP_RELU: return a < 0 ? 0 : a;
    case OP_SILU: return a * sigmoid(a);
    case OP_GELU: return a * 0.5 * erfc(-a * M_SQRT1_2);
    /* (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision for negative u. */
    case OP_GELU_TANH: return a * sigmoid(2 * M_2_SQRTPI * M_SQRT1_2 * (a + 0.044715 * a * a * a));
    case OP_SIGMOID: return sigmoid(a);
    case OP_TANH: return tanh(a);
    case OP_EXP: return exp(a);
    case OP_SQRT: return sqrt(a);
    case OP_RSQRT: return 1 / sqrt(a);
    default: return NAN;
    }
}
