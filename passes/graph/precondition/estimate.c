/* Carries the estimate through the graph. The rules are crude, since only ratios between the channels of one
 * value matter. They call no library function but sqrt, whose result is the same on every machine. */
#include "passes/graph/precondition/estimate.h"

#include <math.h>

struct estimator {
    struct preconditioner *pass;
    struct estimate unknown;
    /* By node id. */
    struct estimate *estimates;
    struct estimate *sums; /* Of a weight: what its first product gave. Later ones do not read it again. */
    const struct node **first_products;
};

/* SiLU and GELU halve a small input. */
static const double gate_share = 0.25;
/* Attention averages rows, and gives much of its weight to a first token whose value is small. */
static const float attention_size = 0.25f;
/* A channel that seems silent may not be, so it is given this much of a norm's mean power. */
static const double least_normalised_power = 0.01;

/* 1 for a value that has no channels of a fixed number. */
static int64_t channel_count(const struct node *node) {
    if (node->shape.rank == 0) return 1;
    struct extent last = axis_from_end(&node->shape, -1);
    return last.dim == NO_DIM ? last.factor : 1;
}

static struct channel constant_channel(double value) {
    struct channel channel = {.power = value * value};
    for (int i = 0; i < PROBE_COUNT; i++) channel.probes[i] = (float)value;
    return channel;
}

/* Values of 1 and -1 at random, which repeat after a prime number of channels. */
static struct estimate unknown_value(struct pool *pool) {
    enum { PERIOD = 1021 };
    const int64_t count = (int64_t)PERIOD * PROBE_COUNT;
    const float *signs = data_read_all(pool, data_random_floats(pool, "signs", 1, &count, 0, 1));
    struct channel *channels = POOL_ARRAY(pool, struct channel, PERIOD);
    for (int64_t i = 0; i < count; i++) {
        channels[i / PROBE_COUNT].power = 1;
        channels[i / PROBE_COUNT].probes[i % PROBE_COUNT] = copysignf(1, signs[i]);
    }
    return (struct estimate){PERIOD, channels};
}

static struct channel operand_channel(const struct estimator *estimator, const struct node *node, int operand,
                                      int64_t index) {
    const struct node *value = node->operands[operand];
    return channel_of(estimator->estimates[value->id], index % channel_count(value));
}

/* Rises from -1 to 1 as tanh does. */
static double squash(double x) {
    return x / sqrt(1 + x * x);
}

static double elementwise_probe(enum op_kind op, double a, double b) {
    switch (op) {
    case OP_SILU: return a * (1 + squash(a / 2)) / 2;
    case OP_GELU:
    case OP_GELU_TANH: return a * (1 + squash(a)) / 2;
    case OP_SIGMOID: return (1 + squash(a / 2)) / 2;
    case OP_TANH: return squash(a);
    default: return row_op_infos[op_infos[op].row_op].traits & ROW_TRANSCENDENTAL ? 1 : op_evaluate(op, a, b);
    }
}

static double elementwise_power(enum op_kind op, double a, double b) {
    switch (op) {
    case OP_ADD:
    case OP_SUBTRACT: return a + b;
    case OP_MIN:
    case OP_MAX: return (a + b) / 2;
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return a / b;
    case OP_SIGMOID: return gate_share;
    case OP_RELU: return a / 2;
    case OP_SILU:
    case OP_GELU:
    case OP_GELU_TANH: return a * gate_share;
    case OP_TANH: return fmin(a, 1);
    case OP_EXP:
    case OP_SQRT:
    case OP_RSQRT: return 1;
    default: return a;
    }
}

static struct channel combine(enum op_kind op, struct channel a, struct channel b) {
    struct channel result = {.power = elementwise_power(op, a.power, b.power)};
    for (int i = 0; i < PROBE_COUNT; i++)
        result.probes[i] = (float)elementwise_probe(op, a.probes[i], b.probes[i]);
    return result;
}

static struct channel elementwise_channel(const struct estimator *estimator, const struct node *node,
                                          int64_t index) {
    struct channel a = operand_channel(estimator, node, OPERAND_X, index);
    const struct node *second = node->operands[OPERAND_Y];
    /* A made-up divisor could be anywhere near 0. */
    if (node->op == OP_DIVIDE && !second->is_constant) return a;
    return combine(node->op, a, second ? operand_channel(estimator, node, OPERAND_Y, index) : a);
}

/* The probes count only after a norm. Elsewhere one row can outweigh all others: a token by itself often sets
 * off the huge activations that a model keeps for a text's first token. */
static void note_input(struct product_group *group, const struct node *left, struct estimate estimate) {
    if (left->op == OP_CAST) left = left->operands[OPERAND_X];
    group->has_raw_input |= !node_has_trait(left, TRAIT_NORM);
    for (int64_t k = 0; k < group->channels; k++) {
        struct channel input = channel_of(estimate, k);
        group->input_powers[k] += input.power;
        for (int i = 0; i < PROBE_COUNT && node_has_trait(left, TRAIT_NORM); i++)
            group->probe_powers[k] += (double)input.probes[i] * input.probes[i];
    }
}

static void estimate_linear(const struct estimator *estimator, const struct node *node,
                            struct channel *channels, int64_t count) {
    struct product_group *group = estimator->pass->group_of[node->id];
    struct estimate left = estimator->estimates[node->operands[PRODUCT_LEFT]->id];
    if (group) note_input(group, node->operands[PRODUCT_LEFT], left);
    size_t weight = node->operands[PRODUCT_RIGHT]->id;
    const struct node *first = estimator->first_products[weight];
    if (!first || first->product.right_is_kn != node->product.right_is_kn ||
        estimator->pass->group_of[first->id] != group) {
        estimator->first_products[weight] = node;
        estimator->sums[weight] = estimate_sums(estimator->pass->scratch, node, left, group);
    }
    for (int64_t i = 0; i < count; i++) {
        channels[i] = channel_of(estimator->sums[weight], i);
        if (node->operands[PRODUCT_BIAS])
            channels[i] = combine(OP_ADD, channels[i], operand_channel(estimator, node, PRODUCT_BIAS, i));
    }
}

/* To a mean power of 1. */
static void normalise(struct channel *run, int64_t length, bool centres) {
    double total = 0;
    for (int64_t i = 0; i < length; i++) total += run[i].power;
    for (int64_t i = 0; i < length; i++)
        run[i].power = fmax(run[i].power / total * (double)length, least_normalised_power);
    for (int probe = 0; probe < PROBE_COUNT; probe++) {
        double mean = 0, squares = 0;
        for (int64_t i = 0; centres && i < length; i++) mean += run[i].probes[probe] / (double)length;
        for (int64_t i = 0; i < length; i++)
            squares += (run[i].probes[probe] - mean) * (run[i].probes[probe] - mean);
        double factor = squares > 0 ? sqrt((double)length / squares) : 0;
        for (int64_t i = 0; i < length; i++)
            run[i].probes[probe] = (float)((run[i].probes[probe] - mean) * factor);
    }
}

static void estimate_norm(const struct estimator *estimator, const struct node *node,
                          struct channel *channels, int64_t count) {
    int64_t length = node->norm.segment ? min_i64(node->norm.segment, count) : count;
    for (int64_t i = 0; i < count; i++) channels[i] = operand_channel(estimator, node, OPERAND_X, i);
    for (int64_t first = 0; first + length <= count; first += length)
        normalise(channels + first, length, node->op == OP_LAYERNORM);
    for (int64_t i = 0; i < count; i++) {
        if (node->op == OP_L2NORM)
            channels[i] = combine(OP_DIVIDE, channels[i], constant_channel(sqrt((double)length)));
        if (node->operands[NORM_GAIN])
            channels[i] = combine(OP_MULTIPLY, channels[i], operand_channel(estimator, node, NORM_GAIN, i));
        if (node->operands[NORM_SHIFT])
            channels[i] = combine(OP_ADD, channels[i], operand_channel(estimator, node, NORM_SHIFT, i));
    }
}

/* Each probe attends half to itself, and half to all. */
static struct channel attention_channel(const struct estimator *estimator, const struct node *node,
                                        int64_t index) {
    int64_t head = node->attention.head;
    int64_t sharing = channel_count(node) / channel_count(node->operands[ATTENTION_VALUES]);
    struct channel value =
        operand_channel(estimator, node, ATTENTION_VALUES, index / head / sharing * head + index % head);
    float mean = 0;
    for (int i = 0; i < PROBE_COUNT; i++) mean += value.probes[i] / PROBE_COUNT;
    for (int i = 0; i < PROBE_COUNT; i++) value.probes[i] = attention_size * (value.probes[i] + mean) / 2;
    value.power *= attention_size;
    return value;
}

/* The operand whose channels a node passes on, or -1. */
static int source_of(const struct node *node) {
    int last = node->shape.rank - 1;
    switch (node->op) {
    case OP_CAST:
    case OP_BOUND:
    case OP_SLICE: return OPERAND_X;
    case OP_EMBED: return EMBED_TABLE;
    case OP_STORE: return STORE_ROWS;
    case OP_ATTENTION: return ATTENTION_VALUES;
    case OP_SUM:
    case OP_MEAN: return node->along.axis <= last ? OPERAND_X : -1;
    case OP_TRANSPOSE: return last >= 0 && node->permutation[last] == last ? OPERAND_X : -1;
    case OP_RESHAPE: return channel_count(node) == channel_count(node->operands[OPERAND_X]) ? OPERAND_X : -1;
    default: return -1;
    }
}

static struct channel concatenated_channel(const struct estimator *estimator, const struct node *node,
                                           int64_t index) {
    int64_t first_of_b = channel_count(node->operands[OPERAND_X]);
    if (node->along.axis == node->shape.rank - 1)
        return index < first_of_b ? operand_channel(estimator, node, OPERAND_X, index)
                                  : operand_channel(estimator, node, OPERAND_Y, index - first_of_b);
    struct channel a = operand_channel(estimator, node, OPERAND_X, index);
    struct channel b = operand_channel(estimator, node, OPERAND_Y, index);
    a.power = (a.power + b.power) / 2;
    for (int i = 0; i < PROBE_COUNT; i += 2) a.probes[i] = b.probes[i];
    return a;
}

static struct channel estimate_channel(const struct estimator *estimator, const struct node *node,
                                       int64_t index) {
    if (node->op == OP_NUMBER) return constant_channel(node->number);
    if (node->op == OP_CONCAT) return concatenated_channel(estimator, node, index);
    if (node->op == OP_ATTENTION) return attention_channel(estimator, node, index);
    if (node_has_trait(node, TRAIT_ELEMENTWISE)) return elementwise_channel(estimator, node, index);
    if (node->op == OP_SLICE && node->along.axis == node->shape.rank - 1)
        index += max_i64(0, node->along.start);
    return operand_channel(estimator, node, source_of(node), index);
}

static bool needs_operand(const struct node *node, int operand) {
    if (node->op == OP_LINEAR) return operand != PRODUCT_RIGHT;
    if (node->op == OP_CONCAT || node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_NORM)) return true;
    return operand == source_of(node);
}

static bool is_usable(const struct node *node, const struct channel *channels, int64_t count) {
    double total = 0, probes = 0;
    for (int64_t i = 0; i < count; i++) {
        total += channels[i].power;
        for (int probe = 0; probe < PROBE_COUNT; probe++) probes += channels[i].probes[probe];
    }
    /* Zeros are a true estimate of a constant, such as a bias. Of a product's input they tell nothing. */
    return isfinite(probes) && (isnormal(total) || (total == 0 && node->is_constant));
}

static struct estimate estimate_node(const struct estimator *estimator, const struct node *node) {
    bool has_rule = node->op == OP_WEIGHT || node->op == OP_NUMBER || node->op == OP_LINEAR ||
                    node->op == OP_CONCAT || node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_NORM) ||
                    source_of(node) >= 0;
    if (!has_rule) return estimator->unknown;
    int64_t count = channel_count(node);
    struct channel *channels = POOL_ARRAY(estimator->pass->scratch, struct channel, count);
    if (node->op == OP_WEIGHT)
        estimate_weight(node->weight.data, channels, count);
    else if (node->op == OP_LINEAR)
        estimate_linear(estimator, node, channels, count);
    else if (node_has_trait(node, TRAIT_NORM))
        estimate_norm(estimator, node, channels, count);
    else
        for (int64_t i = 0; i < count; i++) channels[i] = estimate_channel(estimator, node, i);
    return is_usable(node, channels, count) ? (struct estimate){count, channels} : estimator->unknown;
}

void estimate_powers(struct preconditioner *pass) {
    const struct graph *graph = pass->graph;
    size_t count = graph->nodes.count;
    bool *wanted = POOL_ARRAY(pass->scratch, bool, count);
    for (size_t id = count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (node->op == OP_LINEAR && pass->group_of[id]) wanted[id] = true;
        for (int i = 0; i < MAX_OPERANDS && wanted[id]; i++)
            if (needs_operand(node, i) && node->operands[i]) wanted[node->operands[i]->id] = true;
    }
    struct estimator estimator = {.pass = pass,
                                  .unknown = unknown_value(pass->scratch),
                                  .estimates = POOL_ARRAY(pass->scratch, struct estimate, count),
                                  .sums = POOL_ARRAY(pass->scratch, struct estimate, count),
                                  .first_products = POOL_ARRAY(pass->scratch, const struct node *, count)};
    VEC_EACH (node, &graph->nodes)
        if (wanted[node->id]) estimator.estimates[node->id] = estimate_node(&estimator, node);
}
