/* The graph as text, one value a line. */
#include "ir/graph/graph.h"

#include <inttypes.h>

static void print_operands(const struct node *node, FILE *stream) {
    int count = op_infos[node->op].operand_count;
    while (count > 0 && !node->operands[count - 1]) count--;
    for (int i = 0; i < count; i++) {
        fputs(i ? ", " : " ", stream);
        if (node->operands[i])
            fprintf(stream, "%%%zu", node->operands[i]->id);
        else
            fputs("none", stream);
    }
}

static void print_product(const struct node *node, FILE *stream) {
    const struct node *left = node->operands[0], *right = node->operands[1];
    fprintf(stream, " {right = %s", node->product.right_is_kn ? "kn" : "nk");
    if (left && right && type_is_float(left->type) && !type_is_float(right->type))
        fprintf(stream, ", act = %s", type_name(node->product.activation));
    fputc('}', stream);
}

static void print_attributes(const struct graph *graph, const struct node *node, FILE *stream) {
    switch (node->op) {
    case OP_WEIGHT:
        fprintf(stream, " {%s \"%s\"}", node->weight.data->is_integer ? "integers" : "floats",
                node->weight.data->name);
        break;
    case OP_NUMBER: fprintf(stream, " %.9g", node->number); break;
    case OP_BOUND: fprintf(stream, " {limit = %g}", node->number); break;
    case OP_LINEAR:
    case OP_MATMUL: print_product(node, stream); break;
    case OP_RMSNORM:
    case OP_LAYERNORM:
    case OP_L2NORM:
        fprintf(stream, " {eps = %g", node->norm.epsilon);
        if (node->norm.segment) fprintf(stream, ", segment = %" PRId64, node->norm.segment);
        fputc('}', stream);
        break;
    case OP_ROPE:
        fprintf(stream, " {head = %" PRId64 ", pairs = %s}", node->rope.head,
                node->rope.adjacent ? "adjacent" : "half");
        break;
    case OP_SUM:
    case OP_MEAN:
    case OP_CONCAT: fprintf(stream, " {axis = %d}", node->along.axis); break;
    case OP_SLICE:
        fprintf(stream, " {axis = %d, start = %s}", node->along.axis, extent_text(graph, slice_start(node)));
        break;
    case OP_TRANSPOSE:
        fputs(" {axes = [", stream);
        for (int i = 0; i < node->shape.rank; i++)
            fprintf(stream, "%s%d", i ? ", " : "", node->permutation[i]);
        fputs("]}", stream);
        break;
    case OP_ATTENTION:
        fprintf(stream, " {head = %" PRId64 ", scale = %g}", node->attention.head, node->attention.scale);
        break;
    default: break;
    }
}

void graph_print(const struct graph *graph, FILE *stream,
                 void (*annotate)(const void *user, const struct node *node, FILE *stream),
                 const void *user) {
    for (int i = 0; i < graph->dim_count; i++)
        fprintf(stream, "dim %s <= %" PRId64 "\n", graph->dims[i].name, graph->dims[i].bound);
    VEC_EACH (meta, &graph->meta) fprintf(stream, "meta \"%s\" = \"%s\"\n", meta.key, meta.value);
    VEC_EACH (node, &graph->nodes) {
        fprintf(stream, "%%%zu = %s", node->id, op_infos[node->op].name);
        print_operands(node, stream);
        print_attributes(graph, node, stream);
        fprintf(stream, " : %s", node_type_text(graph, node));
        if (node->quantisation.scale != 0) fprintf(stream, " * %g", node->quantisation.scale);
        if (annotate) annotate(user, node, stream);
        if (node->name) fprintf(stream, "  # %s", node->name);
        fputc('\n', stream);
    }
    VEC_EACH (output, &graph->outputs)
        fprintf(stream, "output \"%s\" = %%%zu\n", output.name, output.value->id);
}
