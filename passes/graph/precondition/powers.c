/* Estimates the power of each channel without data. It follows the graph, and takes all channels as
 * independent and every input as having a power of 1. That is crude, but it finds the outliers that a
 * model's own weights make, and only ratios between the channels of one value matter. */
#include "passes/graph/precondition/preconditioner.h"

#include <math.h>

/* Channel i has values[i % count], so that one value can serve every channel. */
struct powers {
    int64_t count;
    const double *values;
};

struct estimator {
    struct preconditioner *pass;
    /* By node id. */
    struct powers *powers;
    struct powers *sums; /* Of a weight: what its first product gave. Later ones do not read it again. */
    const struct node **first_products;
};

/* SiLU and GELU halve a small input, and attention averages a few rows. */
static const double gate_share = 0.25, attention_share = 0.25;
/* A channel that the estimate finds silent may not be, so it is given this much of a norm's mean power. */
static const double least_normalised_power = 0.01;

static const double unit_power = 1;
static const struct powers unknown = {1, &unit_power};

static double power_at(struct powers powers, int64_t channel) {
    return powers.values[channel % powers.count];
}

/* 1 for a value that has no channels of a fixed number. */
static int64_t channel_count(const struct node *node) {
    if (node->shape.rank == 0) return 1;
    struct extent last = axis_from_end(&node->shape, -1);
    return last.dim == NO_DIM ? last.factor : 1;
}

static struct powers operand_powers(const struct estimator *estimator, const struct node *node, int operand) {
    return estimator->powers[node->operands[operand]->id];
}

static void estimate_weight(const struct node *weight, double *powers, int64_t channels) {
    const struct tensor_data *data = weight->weight.data;
    int64_t rows = data_count(data) / channels;
    float piece[DATA_PIECE];
    for (int64_t row = 0; row < rows; row++)
        for (int64_t first = 0; first < channels; first += DATA_PIECE) {
            int64_t count = min_i64(DATA_PIECE, channels - first);
            data->read(data, row * channels + first, count, piece);
            for (int64_t i = 0; i < count; i++) powers[first + i] += (double)piece[i] * piece[i];
        }
    for (int64_t i = 0; i < channels; i++) powers[i] /= (double)rows;
}

struct weight_scan {
    int64_t channels;
    const float *inputs; /* Their powers, over the mean of those. */
    double mean_input;
    double *sums;          /* The power of each filter's sum. */
    double *weight_powers; /* A group's, or NULL. */
    bool is_finite;
};

/* Each filter counts relative to its own sum, so that the scale of one does not hide the others. */
static bool scan_filter(void *user, int64_t filter, const float *values) {
    enum { PARTS = 8 }; /* Separate sums, so that the loop vectorises and keeps its order. */
    struct weight_scan *scan = user;
    float parts[PARTS] = {0};
    int64_t k = 0;
    for (; k + PARTS <= scan->channels; k += PARTS)
        for (int i = 0; i < PARTS; i++) parts[i] += values[k + i] * values[k + i] * scan->inputs[k + i];
    for (; k < scan->channels; k++) parts[0] += values[k] * values[k] * scan->inputs[k];
    double sum = 0;
    for (int i = 0; i < PARTS; i++) sum += parts[i];
    scan->is_finite &= isfinite(sum);
    scan->sums[filter] = sum * scan->mean_input;
    if (!scan->weight_powers || !isnormal(sum)) return true;
    double share = 1 / sum;
    for (k = 0; k < scan->channels; k++) scan->weight_powers[k] += share * (values[k] * values[k]);
    return true;
}

static struct powers scan_weight(const struct estimator *estimator, const struct node *product) {
    struct pool *pool = estimator->pass->scratch;
    const struct tensor_data *data = product->operands[PRODUCT_RIGHT]->weight.data;
    bool is_kn = product->product.right_is_kn;
    struct product_group *group = estimator->pass->group_of[product->id];
    struct weight_scan scan = {.channels = data->shape[!is_kn],
                               .sums = POOL_ARRAY(pool, double, data->shape[is_kn]),
                               .weight_powers = group ? group->weight_powers : NULL,
                               .is_finite = true};
    struct powers left = operand_powers(estimator, product, PRODUCT_LEFT);
    for (int64_t k = 0; k < scan.channels; k++) scan.mean_input += power_at(left, k) / (double)scan.channels;
    float *inputs = POOL_ARRAY(pool, float, scan.channels);
    for (int64_t k = 0; k < scan.channels; k++) inputs[k] = (float)(power_at(left, k) / scan.mean_input);
    scan.inputs = inputs;
    data_each_filter(data, is_kn, scan_filter, &scan);
    if (group && !scan.is_finite) group->is_left_alone = true;
    return (struct powers){data->shape[is_kn], scan.sums};
}

static void estimate_linear(const struct estimator *estimator, const struct node *node, double *powers,
                            int64_t channels) {
    struct product_group *group = estimator->pass->group_of[node->id];
    struct powers left = operand_powers(estimator, node, PRODUCT_LEFT);
    for (int64_t k = 0; group && k < group->channels; k++) group->input_powers[k] += power_at(left, k);

    size_t weight = node->operands[PRODUCT_RIGHT]->id;
    const struct node *first = estimator->first_products[weight];
    if (!first || first->product.right_is_kn != node->product.right_is_kn ||
        estimator->pass->group_of[first->id] != group) {
        estimator->first_products[weight] = node;
        estimator->sums[weight] = scan_weight(estimator, node);
    }
    for (int64_t i = 0; i < channels; i++) {
        powers[i] = power_at(estimator->sums[weight], i);
        if (node->operands[PRODUCT_BIAS])
            powers[i] += power_at(operand_powers(estimator, node, PRODUCT_BIAS), i);
    }
}

static void estimate_norm(const struct estimator *estimator, const struct node *node, double *powers,
                          int64_t channels) {
    struct powers x = operand_powers(estimator, node, OPERAND_X);
    int64_t length = node->norm.segment ? min_i64(node->norm.segment, channels) : channels;
    for (int64_t first = 0; first + length <= channels; first += length) {
        double total = 0;
        for (int64_t i = first; i < first + length; i++) total += power_at(x, i);
        for (int64_t i = first; i < first + length; i++) {
            powers[i] = fmax(power_at(x, i) / total * (double)length, least_normalised_power);
            if (node->op == OP_L2NORM) powers[i] /= (double)length;
            if (node->operands[NORM_GAIN])
                powers[i] *= power_at(operand_powers(estimator, node, NORM_GAIN), i);
            if (node->operands[NORM_SHIFT])
                powers[i] += power_at(operand_powers(estimator, node, NORM_SHIFT), i);
        }
    }
}

static double elementwise_power(const struct node *node, double a, double b) {
    switch (node->op) {
    case OP_ADD:
    case OP_SUBTRACT: return a + b;
    case OP_MIN:
    case OP_MAX: return (a + b) / 2;
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return node->operands[OPERAND_Y]->is_constant ? a / b : a;
    case OP_NEGATE:
    case OP_ABS: return a;
    case OP_RELU: return a / 2;
    case OP_SILU:
    case OP_GELU:
    case OP_GELU_TANH: return a * gate_share;
    case OP_TANH: return fmin(a, 1);
    default: return 1;
    }
}

/* The operand whose channels a node passes on, or NULL. */
static const struct node *source_of(const struct node *node) {
    int last = node->shape.rank - 1;
    switch (node->op) {
    case OP_CAST:
    case OP_BOUND:
    case OP_SLICE:
    case OP_EMBED: return node->operands[OPERAND_X];
    case OP_STORE: return node->operands[STORE_ROWS];
    case OP_ATTENTION: return node->operands[ATTENTION_VALUES];
    case OP_SUM:
    case OP_MEAN: return node->along.axis <= last ? node->operands[OPERAND_X] : NULL;
    case OP_TRANSPOSE: return last >= 0 && node->permutation[last] == last ? node->operands[OPERAND_X] : NULL;
    case OP_RESHAPE:
        return channel_count(node) == channel_count(node->operands[OPERAND_X]) ? node->operands[OPERAND_X]
                                                                               : NULL;
    default: return NULL;
    }
}

static double moved_power(const struct node *node, struct powers source, int64_t channel) {
    if (node->op == OP_SLICE && node->along.axis == node->shape.rank - 1 && source.count > 1)
        return power_at(source, node->along.start + channel);
    if (node->op != OP_ATTENTION) return power_at(source, channel);
    int64_t head = node->attention.head;
    int64_t sharing = channel_count(node) / channel_count(node->operands[ATTENTION_VALUES]);
    return attention_share * power_at(source, channel / head / sharing * head + channel % head);
}

static double concatenated_power(const struct estimator *estimator, const struct node *node,
                                 int64_t channel) {
    struct powers a = operand_powers(estimator, node, OPERAND_X),
                  b = operand_powers(estimator, node, OPERAND_Y);
    if (node->along.axis < node->shape.rank - 1) return (power_at(a, channel) + power_at(b, channel)) / 2;
    int64_t first_of_b = channel_count(node->operands[OPERAND_X]);
    return channel < first_of_b ? power_at(a, channel) : power_at(b, channel - first_of_b);
}

static double channel_power(const struct estimator *estimator, const struct node *node, int64_t channel) {
    if (node->op == OP_NUMBER) return node->number * node->number;
    if (node->op == OP_CONCAT) return concatenated_power(estimator, node, channel);
    if (!node_has_trait(node, TRAIT_ELEMENTWISE))
        return moved_power(node, estimator->powers[source_of(node)->id], channel);
    double b = node->operands[OPERAND_Y] ? power_at(operand_powers(estimator, node, OPERAND_Y), channel) : 0;
    return elementwise_power(node, power_at(operand_powers(estimator, node, OPERAND_X), channel), b);
}

static bool needs_operand(const struct node *node, int operand) {
    if (node->op == OP_LINEAR) return operand != PRODUCT_RIGHT;
    if (node->op == OP_CONCAT || node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_NORM)) return true;
    return node->operands[operand] == source_of(node);
}

static struct powers estimate_node(const struct estimator *estimator, const struct node *node) {
    bool has_rule = node->op == OP_WEIGHT || node->op == OP_NUMBER || node->op == OP_LINEAR ||
                    node->op == OP_CONCAT || node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_NORM) ||
                    source_of(node);
    if (!has_rule) return unknown;
    int64_t channels = channel_count(node);
    double *powers = POOL_ARRAY(estimator->pass->scratch, double, channels);
    if (node->op == OP_WEIGHT)
        estimate_weight(node, powers, channels);
    else if (node->op == OP_LINEAR)
        estimate_linear(estimator, node, powers, channels);
    else if (node_has_trait(node, TRAIT_NORM))
        estimate_norm(estimator, node, powers, channels);
    else
        for (int64_t i = 0; i < channels; i++) powers[i] = channel_power(estimator, node, i);

    double total = 0;
    for (int64_t i = 0; i < channels; i++) total += powers[i];
    /* Zeros are a true estimate of a constant, such as a bias. Of a product's input they tell nothing. */
    bool is_usable = isnormal(total) || (total == 0 && node->is_constant);
    return is_usable ? (struct powers){channels, powers} : unknown;
}

void estimate_powers(struct preconditioner *pass) {
    const struct graph *graph = pass->graph;
    size_t count = graph->nodes.count;
    bool *wanted = POOL_ARRAY(pass->scratch, bool, count);
    for (size_t id = count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (node->op == OP_LINEAR && pass->group_of[id]) wanted[id] = true;
        for (int i = 0; i < MAX_OPERANDS && wanted[id]; i++)
            if (node->operands[i] && needs_operand(node, i)) wanted[node->operands[i]->id] = true;
    }
    struct estimator estimator = {.pass = pass,
                                  .powers = POOL_ARRAY(pass->scratch, struct powers, count),
                                  .sums = POOL_ARRAY(pass->scratch, struct powers, count),
                                  .first_products = POOL_ARRAY(pass->scratch, const struct node *, count)};
    VEC_EACH (node, &graph->nodes)
        if (wanted[node->id]) estimator.powers[node->id] = estimate_node(&estimator, node);
}
