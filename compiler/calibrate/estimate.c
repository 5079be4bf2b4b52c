/* Guesses what each weight loses in i4, with no samples. The same on every machine. */
#include "compiler/calibrate/steps.h"
#include "ir/graph/clipping.h"

#include <math.h>

/* Filters differ little in their relative error. */
enum { FILTERS_MEASURED = 32 };

/* What a value goes into, before any further product. Where there are several, the last of these counts. */
enum value_role { ROLE_OTHER, ROLE_RESIDUAL, ROLE_SCORES, ROLE_VALUES, ROLE_COUNT };

/* What the same relative error costs in each role, and near the outputs, where no later layer dilutes it.
 * They are rounded from trials of each weight of SmolLM2-135M. */
static const double role_factors[ROLE_COUNT] = {
    [ROLE_OTHER] = 1, [ROLE_RESIDUAL] = 0.3, [ROLE_SCORES] = 0.12, [ROLE_VALUES] = 3};
static const double late_factor = 5;
enum { MOST_PRODUCTS_AFTER_LATE = 2 };

struct value_place {
    enum value_role role;
    int products_after; /* On the longest way to an output. */
};

static enum value_role role_of_operand(const struct node *user, int operand, enum value_role users_role) {
    if (node_is_product(user)) return ROLE_OTHER;
    if (user->op == OP_ATTENTION) return operand == ATTENTION_VALUES ? ROLE_VALUES : ROLE_SCORES;
    const struct node *other = user->op == OP_ADD ? user->operands[!operand] : NULL;
    bool joins_branches = other && !other->is_constant;
    return joins_branches && users_role == ROLE_OTHER ? ROLE_RESIDUAL : users_role;
}

static const struct value_place *find_places(struct pool *pool, const struct graph *graph) {
    struct value_place *places = POOL_ARRAY(pool, struct value_place, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (!node->operands[i]) continue;
            struct value_place *place = &places[node->operands[i]->id];
            enum value_role role = role_of_operand(node, i, places[id].role);
            int products = places[id].products_after + node_is_product(node);
            if (role > place->role) place->role = role;
            if (products > place->products_after) place->products_after = products;
        }
    }
    return places;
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
    const struct value_place *places = find_places(&scratch, graph);
    VEC_EACH (weight, &weights->all) {
        if (!weight_is_chosen(weight)) continue;
        const struct node *product = weight->product;
        struct value_place place = places[product->id];
        double factor = role_factors[place.role];
        if (place.products_after <= MOST_PRODUCTS_AFTER_LATE) factor *= late_factor;
        weight->loss = weight->product_count * factor *
                       relative_error(weight->node->weight.data, product->product.right_is_kn);
    }
    pool_free(&scratch);
}
