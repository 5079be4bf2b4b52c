/* Guesses what each weight loses in i4, with no samples. The same on every machine. */
#include "compiler/calibrate/steps.h"
#include "ir/graph/clipping.h"

#include <math.h>

/* Filters differ little in their relative error. */
enum { FILTERS_MEASURED = 32 };

/* What a product's result goes into first, apart from operations that have no weight. */
enum product_role { ROLE_OTHER, ROLE_QUERIES, ROLE_KEYS, ROLE_VALUES, ROLE_COUNT };

static const double role_factors[ROLE_COUNT] = {
    [ROLE_OTHER] = 1, [ROLE_QUERIES] = 0.2, [ROLE_KEYS] = 0.2, [ROLE_VALUES] = 1};

static const enum product_role *find_roles(struct pool *pool, const struct graph *graph) {
    static const enum product_role attention_roles[MAX_OPERANDS] = {
        [ATTENTION_QUERIES] = ROLE_QUERIES, [ATTENTION_KEYS] = ROLE_KEYS, [ATTENTION_VALUES] = ROLE_VALUES};
    enum product_role *roles = POOL_ARRAY(pool, enum product_role, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        for (int i = 0; i < MAX_OPERANDS && !node_is_product(node); i++) {
            if (!node->operands[i]) continue;
            enum product_role role = node->op == OP_ATTENTION ? attention_roles[i] : roles[id];
            if (role > roles[node->operands[i]->id]) roles[node->operands[i]->id] = role;
        }
    }
    return roles;
}

/* The squared error of plain rounding, over the squared size of the weight. */
static double relative_error(const struct tensor_data *data, bool is_kn) {
    int64_t channels = data->shape[!is_kn];
    int64_t count = min_i64(FILTERS_MEASURED, data->shape[is_kn]);
    struct pool scratch = {0};
    float *values = POOL_ARRAY(&scratch, float, channels);
    double errors = 0;
    double squares = 0;
    for (int64_t filter = 0; filter < count; filter++) {
        data_read_filters(data, is_kn, filter * data->shape[is_kn] / count, 1, values);
        double scale = clipping_scale(values, channels);
        for (int64_t i = 0; scale != 0 && i < channels; i++) {
            double error = values[i] - scale * fmin(fmax(rint(values[i] / scale), -8), 7);
            errors += error * error;
            squares += (double)values[i] * values[i];
        }
    }
    pool_free(&scratch);
    return squares > 0 ? errors / squares : 0;
}

void estimate_losses(const struct graph *graph, const struct product_weights *weights) {
    struct pool scratch = {0};
    const enum product_role *roles = find_roles(&scratch, graph);
    VEC_EACH (weight, &weights->all) {
        if (!weight_is_chosen(weight)) continue;
        const struct node *product = weight->product;
        weight->loss = weight->product_count * role_factors[roles[product->id]] *
                       relative_error(weight->node->weight.data, product->product.right_is_kn);
    }
    pool_free(&scratch);
}
