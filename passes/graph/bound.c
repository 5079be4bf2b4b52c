/* Proves how large the input of each SiLU, GELU and tanh can be, and estimates how large it usually is. A
 * table is fitted to that proof, or to the promise of a `bound`, and is used only if it is fine enough for
 * the usual values. */
#include "passes/graph/rewrite.h"

#include <math.h>

/* The size that is presumed of a value of which nothing is known, such as an input. */
static const double presumed_size = 1;

/* Covers the rounding of a value, or of a product's operands, to bf16 or anything finer. */
static double rounding_margin(ork_type type) {
    return type == ORK_BF16 ? 1 + 0x1p-7 : 1 + 0x1p-10;
}

static double bound_of(const struct range *ranges, const struct node *node) {
    return node ? ranges[node->id].bound : 0;
}

static double typical_of(const struct range *ranges, const struct node *node) {
    return node ? ranges[node->id].typical : 0;
}

static struct range measure_weight(const struct node *weight) {
    const struct tensor_data *data = weight->weight.data;
    float values[1024];
    double largest = 0, squares = 0;
    for (int64_t first = 0; first < data_count(data); first += COUNT_OF(values)) {
        int64_t count = min_i64(COUNT_OF(values), data_count(data) - first);
        data->read(data, first, count, values);
        for (int64_t i = 0; i < count; i++) {
            largest = fmax(largest, fabsf(values[i]));
            squares += (double)values[i] * values[i];
        }
    }
    return (struct range){largest * rounding_margin(weight->type), sqrt(squares / (double)data_count(data))};
}

static double columns_at_most(const struct graph *graph, const struct node *node) {
    int64_t bounds[MAX_DIMS] = {0};
    for (int dim = 0; dim < graph->dim_count; dim++) bounds[dim] = graph->dims[dim].bound;
    return (double)extent_at(axis_from_end(&node->shape, -1), bounds);
}

/* The Euclidean length of a row once it is normalised, before any gain. */
static double normalised_length(const struct graph *graph, const struct node *norm) {
    return norm->op == OP_L2NORM ? 1 : sqrt(columns_at_most(graph, norm));
}

struct product_proof {
    int64_t channels;
    double input_bound;
    double length;             /* Of the normalised input; 0 if there is no norm. */
    const float *gain, *shift; /* Of that norm, or NULL. */
    double bound;
    double weight_squares; /* Over all kernels. */
};

/* |x . w| is at most max|x| * sum|w|; and behind a norm, by Cauchy-Schwarz, length * ||w * gain|| + |w .
 * shift|. */
static bool bound_kernel(void *user, int64_t kernel, const float *values) {
    (void)kernel;
    struct product_proof *proof = user;
    double magnitudes = 0, squares = 0, shifted = 0;
    for (int64_t i = 0; i < proof->channels; i++) {
        double gained = (double)values[i] * (proof->gain ? proof->gain[i] : 1);
        magnitudes += fabsf(values[i]);
        squares += gained * gained;
        proof->weight_squares += (double)values[i] * values[i];
        if (proof->shift) shifted += fabs((double)values[i] * proof->shift[i]);
    }
    double bound = proof->input_bound * magnitudes;
    if (proof->length > 0) bound = fmin(bound, proof->length * sqrt(squares) + shifted);
    proof->bound = fmax(proof->bound, bound);
    return true;
}

static bool read_norm(const struct graph *graph, const struct node *norm, struct product_proof *proof) {
    if ((norm->op != OP_RMSNORM && norm->op != OP_LAYERNORM && norm->op != OP_L2NORM) || norm->norm.segment)
        return false;
    const struct node *gain = norm->operands[1], *shift = norm->operands[2];
    if ((gain && gain->op != OP_WEIGHT) || (shift && shift->op != OP_WEIGHT)) return false;
    proof->length = normalised_length(graph, norm);
    proof->gain = gain ? data_read_all(graph->pool, gain->weight.data) : NULL;
    proof->shift = shift ? data_read_all(graph->pool, shift->weight.data) : NULL;
    return true;
}

static struct range measure_linear(const struct graph *graph, const struct range *ranges,
                                   const struct node *node) {
    const struct node *input = node->operands[0], *weight = node->operands[1];
    if (weight->type != ORK_F16)
        return (struct range){INFINITY,
                              type_is_float(input->type) ? typical_of(ranges, input) : presumed_size};
    const struct tensor_data *data = weight->weight.data;
    bool is_kn = node->product.right_is_kn;
    struct product_proof proof = {.channels = data->shape[!is_kn], .input_bound = bound_of(ranges, input)};
    const struct node *norm =
        input->op == OP_CAST && input->operands[0]->type == ORK_F32 && input->type == ORK_F16
            ? input->operands[0]
            : input;
    bool narrow_gain =
        read_norm(graph, norm, &proof) && norm->operands[1] && norm->operands[1]->type == ORK_BF16;
    data_each_filter(data, is_kn, bound_kernel, &proof);
    double margin = rounding_margin(input->type) * rounding_margin(narrow_gain ? ORK_BF16 : ORK_F16);
    double typical_sum = typical_of(ranges, input) * sqrt(proof.weight_squares / (double)data->shape[is_kn]);
    double bound =
        isfinite(proof.input_bound) ? proof.bound * margin + bound_of(ranges, node->operands[2]) : INFINITY;
    return (struct range){bound, hypot(typical_sum, typical_of(ranges, node->operands[2]))};
}

static double bound_node(const struct graph *graph, const struct range *ranges, const struct node *node) {
    double a = bound_of(ranges, node->operands[0]), b = bound_of(ranges, node->operands[1]),
           margin = rounding_margin(node->type);
    switch (node->op) {
    case OP_BOUND: return fmin(a, node->number);
    case OP_NUMBER: return fabs(node->number);
    case OP_ADD:
    case OP_SUBTRACT: return (a + b) * margin;
    case OP_MULTIPLY: return a * b * margin;
    case OP_MIN:
    case OP_MAX:
    case OP_CONCAT: return fmax(a, b) * margin;
    case OP_NEGATE:
    case OP_RELU:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE: return a;
    case OP_SILU:
    case OP_GELU:
    case OP_GELU_TANH: return fmax(a, 1) * margin;
    case OP_SIGMOID:
    case OP_TANH:
    case OP_SOFTMAX:
    case OP_L2NORM: return 1;
    case OP_RMSNORM:
    case OP_LAYERNORM:
        return (normalised_length(graph, node) * b + bound_of(ranges, node->operands[2])) * margin;
    case OP_CAST:
        return type_is_float(node->type) && type_is_float(node->operands[0]->type) ? a * margin : INFINITY;
    default: return INFINITY;
    }
}

/* Operands are taken to be independent of each other. Too small an estimate costs only time. */
static double typical_node(const struct graph *graph, const struct range *ranges, const struct node *node) {
    double a = typical_of(ranges, node->operands[0]), b = typical_of(ranges, node->operands[1]);
    switch (node->op) {
    case OP_NUMBER: return fabs(node->number);
    case OP_ADD:
    case OP_SUBTRACT: return hypot(a, b);
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return b > 0 ? a / b : presumed_size;
    case OP_SIGMOID:
    case OP_EXP: return op_evaluate(node->op, -a, 0);
    case OP_MIN:
    case OP_MAX:
    case OP_CONCAT: return fmax(a, b);
    case OP_RELU:
    case OP_SILU:
    case OP_GELU:
    case OP_GELU_TANH: return a / 2;
    case OP_BOUND:
    case OP_TANH:
    case OP_NEGATE:
    case OP_RESHAPE:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_CAST: return a;
    case OP_L2NORM: return 1 / sqrt(columns_at_most(graph, node));
    case OP_SOFTMAX: return 1 / columns_at_most(graph, node);
    case OP_RMSNORM:
    case OP_LAYERNORM: return hypot(b, typical_of(ranges, node->operands[2]));
    default: return presumed_size;
    }
}

static struct range measure_node(const struct graph *graph, const struct range *ranges,
                                 const struct node *node) {
    struct range found;
    if (node->op == OP_WEIGHT)
        found = measure_weight(node);
    else if (node->op == OP_LINEAR)
        found = measure_linear(graph, ranges, node);
    else
        found = (struct range){bound_node(graph, ranges, node), typical_node(graph, ranges, node)};
    if (isnan(found.bound)) found.bound = INFINITY;
    found.typical = fmin(found.typical, found.bound);
    return found;
}

/* Which operands a node's bound depends on, so that no weight is read in vain. */
static bool needs_operand(const struct node *node, int operand) {
    switch (node->op) {
    case OP_LINEAR: return operand != 1;
    case OP_RMSNORM:
    case OP_LAYERNORM: return operand != 0;
    case OP_BOUND:
    case OP_CAST: return true;
    default: return op_infos[node->op].traits & (TRAIT_ELEMENTWISE | TRAIT_MOVES);
    }
}

static bool *find_wanted(const struct graph *graph, bool measure) {
    bool *wanted = POOL_ARRAY(graph->pool, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0 && measure;) {
        const struct node *node = graph->nodes.items[id];
        if (node->type == ORK_F16 && node_has_trait(node, TRAIT_CURVE) && node->op != OP_SIGMOID)
            wanted[node->operands[0]->id] = true;
        for (int i = 0; i < MAX_OPERANDS && wanted[id]; i++)
            if (node->operands[i] && needs_operand(node, i)) wanted[node->operands[i]->id] = true;
    }
    return wanted;
}

/* A promise is about the value itself, so it passes to the operand, and the `bound` can go. */
static void remove_promises(struct graph *graph, struct range *ranges) {
    struct node **replacements = POOL_ARRAY(graph->pool, struct node *, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_BOUND) continue;
        struct node *operand = node->operands[0];
        if (replacements[operand->id]) operand = replacements[operand->id];
        if (node_is_state(operand)) {
            node->op = OP_CAST; /* Still a copy, since the state may change. */
            continue;
        }
        ranges[operand->id] = (struct range){fmin(bound_of(ranges, operand), bound_of(ranges, node)),
                                             fmin(typical_of(ranges, operand), typical_of(ranges, node))};
        replacements[node->id] = operand;
    }
    replace_nodes(graph, replacements);
}

const struct range *bound_ranges(struct graph *graph, bool measure) {
    const bool *wanted = find_wanted(graph, measure);
    const struct range unknown = {INFINITY, INFINITY};
    size_t count = graph->nodes.count;
    struct range *ranges = POOL_ARRAY(graph->pool, struct range, count);
    struct node **before = POOL_ARRAY(graph->pool, struct node *, count);
    VEC_EACH (node, &graph->nodes) {
        ranges[node->id] = wanted[node->id] ? measure_node(graph, ranges, node) : unknown;
        before[node->id] = node;
    }
    remove_promises(graph, ranges);
    sweep_graph(graph);
    /* The nodes that are left keep their order. */
    size_t kept = 0;
    for (size_t id = 0; id < count && kept < graph->nodes.count; id++)
        if (before[id] == graph->nodes.items[kept]) ranges[kept++] = ranges[id];
    return ranges;
}

void annotate_range(const void *ranges, const struct node *node, FILE *stream) {
    struct range range = ((const struct range *)ranges)[node->id];
    if (isinf(range.bound) && isinf(range.typical)) return;
    fprintf(stream, " {bound = %.4g, typical = %.4g}", range.bound, range.typical);
}
