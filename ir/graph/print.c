/* The graph as text, one value a line. */
#include "ir/graph/graph.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

/* With as few digits, from six on, as tell the number from every other. */
static void print_number(FILE *stream, const char *before, double number, bool is_f32) {
    char text[32];
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        double read_back = is_f32 ? strtof(text, NULL) : strtod(text, NULL);
        if (read_back == number) break;
    }
    fprintf(stream, "%s%s", before, text);
}

static void print_list(FILE *stream, const char *before, const int32_t *numbers, int count) {
    fprintf(stream, "%s[", before);
    for (int i = 0; i < count; i++) fprintf(stream, "%s%d", i ? ", " : "", numbers[i]);
    fputc(']', stream);
}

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
    const struct node *left = node->operands[PRODUCT_LEFT];
    const struct node *right = node->operands[PRODUCT_RIGHT];
    fprintf(stream, " {right = %s", node->product.right_is_kn ? "kn" : "nk");
    if (left && right && type_is_float(left->type) && !type_is_float(right->type))
        fprintf(stream, ", act = %s",
                type_name(node->product.takes_halves ? ORK_F16 : node->product.activation));
    fputc('}', stream);
}

/* Without the parts that change nothing. The padding is top, left, bottom and right. */
static void print_window(const struct window *window, FILE *stream) {
    struct window_axis y = window->y;
    struct window_axis x = window->x;
    fprintf(stream, " {%dx%d", y.size, x.size);
    if (y.stride != 1 || x.stride != 1) fprintf(stream, ", stride = %dx%d", y.stride, x.stride);
    if (y.dilation != 1 || x.dilation != 1) fprintf(stream, ", dilation = %dx%d", y.dilation, x.dilation);
    if (window_has_padding(window))
        fprintf(stream, ", pad = [%d, %d, %d, %d]", y.pad_before, x.pad_before, y.pad_after, x.pad_after);
}

static void print_conv(const struct node *node, FILE *stream) {
    print_window(&node->spatial.window, stream);
    if (node->spatial.groups != 1) fprintf(stream, ", groups = %" PRId64, node->spatial.groups);
    if (node->spatial.transposed) fputs(", transposed", stream);
    if (node->kept_in_fp16) fprintf(stream, ", kept in fp16: %s", node->kept_in_fp16);
    fputc('}', stream);
}

static void print_attributes(const struct graph *graph, const struct node *node, FILE *stream) {
    switch (op_infos[node->op].attributes) {
    case ATTRIBUTES_NONE: break;
    case ATTRIBUTES_WEIGHT:
        fprintf(stream, " {%s \"%s\"}", node->weight.data->is_integer ? "integers" : "floats",
                node->weight.data->name);
        break;
    case ATTRIBUTES_NUMBER: print_number(stream, " ", node->number, false); break;
    case ATTRIBUTES_LIMIT:
        print_number(stream, " {limit = ", node->number, false);
        fputc('}', stream);
        break;
    case ATTRIBUTES_PRODUCT: print_product(node, stream); break;
    case ATTRIBUTES_CONV: print_conv(node, stream); break;
    case ATTRIBUTES_POOL:
        print_window(&node->spatial.window, stream);
        fputc('}', stream);
        break;
    case ATTRIBUTES_UPSAMPLE: fprintf(stream, " {%dx%d}", node->upsample.y, node->upsample.x); break;
    case ATTRIBUTES_NORM:
        print_number(stream, " {eps = ", node->norm.epsilon, true);
        if (node->norm.segment) fprintf(stream, ", segment = %" PRId64, node->norm.segment);
        fputc('}', stream);
        break;
    case ATTRIBUTES_ROPE:
        fprintf(stream, " {head = %" PRId64 ", pairs = %s", node->rope.head,
                node->rope.adjacent ? "adjacent" : "half");
        if (node->rope.rotary) fprintf(stream, ", rotary = %" PRId64, node->rope.rotary);
        if (node->rope.magnitude != 0) print_number(stream, ", magnitude = ", node->rope.magnitude, true);
        fputc('}', stream);
        break;
    case ATTRIBUTES_HADAMARD:
        fprintf(stream, " {block = %" PRId64 "%s}", node->hadamard.block,
                node->hadamard.transposed ? ", transposed" : "");
        break;
    case ATTRIBUTES_AXIS: fprintf(stream, " {axis = %d}", node->along.axis); break;
    case ATTRIBUTES_SLICE:
        fprintf(stream, " {axis = %d, start = %s}", node->along.axis, extent_text(graph, slice_start(node)));
        break;
    case ATTRIBUTES_STEPS:
        fprintf(stream, " {axis = %d, start = %" PRId64 ", step = %" PRId64 "}", node->along.axis,
                node->along.start, node->along.step);
        break;
    case ATTRIBUTES_PAD:
        print_list(stream, " {before = ", node->pad.before, node->shape.rank);
        print_list(stream, ", after = ", node->pad.after, node->shape.rank);
        fputc('}', stream);
        break;
    case ATTRIBUTES_PERMUTATION:
        print_list(stream, " {axes = ", node->permutation, node->shape.rank);
        fputc('}', stream);
        break;
    case ATTRIBUTES_ATTENTION:
        fprintf(stream, " {head = %" PRId64, node->attention.head);
        print_number(stream, ", scale = ", node->attention.scale, true);
        if (node->attention.window) fprintf(stream, ", window = %" PRId64, node->attention.window);
        if (node->attention.softcap != 0) print_number(stream, ", softcap = ", node->attention.softcap, true);
        fputc('}', stream);
        break;
    }
}

/* The node's name and, in the passes' copy of a graph, where it comes from: "# y, was %7, line 4". */
static void print_comment(const struct node *node, FILE *stream) {
    if (node->name) fprintf(stream, "  # %s", node->name);
    if (!node->origin) return;
    fprintf(stream, "%s was %%%zu", node->name ? "," : "  #", node->origin->id);
    if (node->span.line) fprintf(stream, ", line %u", node->span.line);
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
        if (node->quantisation.scale != 0) print_number(stream, " * ", node->quantisation.scale, true);
        if (node->quantisation.zero_point) fprintf(stream, " from %d", node->quantisation.zero_point);
        if (node->ring_positions) fprintf(stream, " ring of %" PRId64 " positions", node->ring_positions);
        if (annotate) annotate(user, node, stream);
        print_comment(node, stream);
        fputc('\n', stream);
    }
    VEC_EACH (output, &graph->outputs)
        fprintf(stream, "output \"%s\" = %%%zu\n", output.name, output.value->id);
}
