/* Rewrites the graph: new weights, and a `hadamard` wherever no weight can absorb a rotation. The nodes are
 * copied into a new list in their old order, each after the new nodes that it needs. The old nodes' ids
 * index the arrays here. */
#include "passes/graph/precondition/preconditioner.h"
#include "passes/graph/precondition/rotation.h"

#include <string.h>

/* The two sides of a group's transform, which cancel in each product. */
struct transform {
    struct hadamard of_weights;
    struct hadamard of_inputs; /* No factors if the inputs come from a rotated stream. */
    struct node *factors;      /* Those of `of_inputs`, once a node needs them. */
};

struct rewriter {
    const struct preconditioner *pass;
    struct graph *graph;
    struct band_cache *cache;
    /* By node id. */
    struct transform **transforms; /* Of a product and of its weight. */
    struct node **plain;       /* The node that has the value as the source means it, once there is one. */
    struct node **in_stream;   /* The same for the value as a stream holds it... */
    struct node **transformed; /* ...and as its group's products take it. */
};

static struct node *append(const struct rewriter *rewriter, struct node model) {
    struct node *node = POOL_NEW(rewriter->graph->pool, struct node);
    *node = model;
    VEC_PUSH(rewriter->graph->pool, &rewriter->graph->nodes, node);
    return node;
}

static struct node *add_vector(const struct rewriter *rewriter, const struct node *cause, const char *name,
                               const float *values, int64_t count) {
    return append(rewriter, (struct node){.op = OP_WEIGHT,
                                          .type = ORK_F32,
                                          .shape = {1, {constant_extent(count)}},
                                          .is_constant = true,
                                          .span = cause->span,
                                          .origin = cause->origin,
                                          .weight.data = data_from_floats(rewriter->graph->pool, name, 1,
                                                                          &count, values)});
}

static struct node *add_hadamard(const struct rewriter *rewriter, struct node *value,
                                 const struct node *cause, struct transform *transform, bool transposed) {
    const struct hadamard *hadamard = &transform->of_inputs;
    if (!transform->factors)
        transform->factors = add_vector(rewriter, cause, "factors", hadamard->factors,
                                        round_up(hadamard->channels, hadamard->block));
    return append(rewriter, (struct node){.op = OP_HADAMARD,
                                          .operands = {value, transform->factors},
                                          .type = ORK_F32,
                                          .shape = value->shape,
                                          .span = cause->span,
                                          .origin = cause->origin,
                                          .hadamard = {hadamard->block, transposed}});
}

static struct node *in_type(const struct rewriter *rewriter, struct node *value, ork_type type) {
    if (value->type == type) return value;
    return append(rewriter, (struct node){.op = OP_CAST,
                                          .operands = {value},
                                          .type = type,
                                          .shape = value->shape,
                                          .name = value->name,
                                          .span = value->span,
                                          .origin = value->origin});
}

static struct hadamard stream_rotation(const struct rewriter *rewriter, const struct node *value) {
    return make_rotation(rewriter->graph->pool, axis_from_end(&value->shape, -1).factor, NULL);
}

/* Into a stream, or out of it. */
static struct node *cross(const struct rewriter *rewriter, struct node *value, bool leaves) {
    struct transform transform = {.of_inputs = stream_rotation(rewriter, value)};
    return add_hadamard(rewriter, value, value, &transform, leaves);
}

static struct node *plain_value(const struct rewriter *rewriter, const struct node *node) {
    struct node **plain = &rewriter->plain[node->id];
    if (!*plain) {
        *plain = cross(rewriter, rewriter->in_stream[node->id], true);
        (*plain)->name = node->name;
    }
    return *plain;
}

static struct node *stream_value(const struct rewriter *rewriter, const struct node *node) {
    struct node **rotated = &rewriter->in_stream[node->id];
    if (!*rotated) *rotated = cross(rewriter, rewriter->plain[node->id], false);
    return *rotated;
}

static struct node *transformed_input(const struct rewriter *rewriter, const struct node *product) {
    const struct node *left = product->operands[PRODUCT_LEFT];
    struct transform *transform = rewriter->transforms[product->id];
    if (!transform->of_inputs.factors) return rewriter->in_stream[left->id];
    struct node **input = &rewriter->transformed[left->id];
    if (!*input) *input = add_hadamard(rewriter, plain_value(rewriter, left), product, transform, false);
    return *input;
}

/* `mixes_filters` only for a weight that has no other use. */
static struct node *transformed_weight(const struct rewriter *rewriter, const struct node *weight, bool is_kn,
                                       struct hadamard mixes_filters) {
    struct node **made = &rewriter->transformed[weight->id];
    if (*made) return *made;
    struct node model = *weight;
    model.weight.data = rotated_data(rewriter->graph->pool,
                                     (struct rotated_weight){weight->weight.data, is_kn,
                                                             rewriter->transforms[weight->id]->of_weights,
                                                             mixes_filters, rewriter->cache});
    for (int axis = 0; axis < 2; axis++)
        model.shape.axes[axis] = constant_extent(model.weight.data->shape[axis]);
    *made = append(rewriter, model);
    return *made;
}

static struct node *rotated_bias(const struct rewriter *rewriter, const struct node *bias,
                                 const struct hadamard *rotation) {
    float *values = data_read_all(rewriter->graph->pool, bias->weight.data);
    hadamard_row(rotation, values);
    return add_vector(rewriter, bias, bias->weight.data->name, values, rotation->channels);
}

/* A product has its left's type, and a `hadamard` gives f32. */
static void rewrite_product(const struct rewriter *rewriter, const struct node *node) {
    bool writes_stream = rewriter->pass->roles[node->id] == ROLE_WRITER;
    struct hadamard rotation = writes_stream ? stream_rotation(rewriter, node) : (struct hadamard){0};
    const struct node *bias = node->operands[PRODUCT_BIAS];
    struct node model = *node;
    model.operands[PRODUCT_LEFT] = transformed_input(rewriter, node);
    model.operands[PRODUCT_RIGHT] =
        transformed_weight(rewriter, node->operands[PRODUCT_RIGHT], node->product.right_is_kn, rotation);
    if (bias)
        model.operands[PRODUCT_BIAS] =
            writes_stream ? rotated_bias(rewriter, bias, &rotation) : plain_value(rewriter, bias);
    model.product.right_is_kn = false;
    model.type = ORK_F32;
    struct node *product = append(rewriter, model);
    if (writes_stream)
        rewriter->in_stream[node->id] = product;
    else
        rewriter->plain[node->id] = in_type(rewriter, product, node->type);
}

/* The table stays one weight with the product's. Transposing the inputs' transform undoes the weights'. */
static void rewrite_embed(const struct rewriter *rewriter, const struct node *node) {
    const struct node *table = node->operands[EMBED_TABLE];
    struct node model = *node;
    model.operands[EMBED_TABLE] = transformed_weight(rewriter, table, false, (struct hadamard){0});
    model.operands[EMBED_IDS] = plain_value(rewriter, node->operands[EMBED_IDS]);
    model.name = NULL;
    struct node *rows =
        add_hadamard(rewriter, append(rewriter, model), node, rewriter->transforms[table->id], true);
    rows->name = node->name;
    rewriter->plain[node->id] = in_type(rewriter, rows, node->type);
}

static void rewrite_other(const struct rewriter *rewriter, const struct node *node) {
    enum stream_role role = rewriter->pass->roles[node->id];
    struct node model = *node;
    if (role == ROLE_NORM) model.operands[NORM_GAIN] = NULL;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!model.operands[i]) continue;
        bool is_rotated = role != ROLE_NONE && is_stream_operand(node, i);
        model.operands[i] =
            is_rotated ? stream_value(rewriter, node->operands[i]) : plain_value(rewriter, node->operands[i]);
        model.is_constant &= model.operands[i]->is_constant;
    }
    struct node **result = role == ROLE_NONE ? rewriter->plain : rewriter->in_stream;
    result[node->id] = append(rewriter, model);
}

static struct transform *choose_transform(const struct preconditioner *pass,
                                          const struct product_group *group) {
    struct pool *pool = pass->graph->pool;
    struct transform *transform = POOL_NEW(pass->scratch, struct transform);
    const struct node *left = group->products.items[0]->operands[PRODUCT_LEFT];
    if (pass->roles[left->id] == ROLE_NORM) {
        transform->of_weights = make_rotation(pool, group->channels, norm_gain(pass, left));
        return transform;
    }
    const float *scales = equalising_scales(pass, group);
    float *inverses = POOL_ARRAY(pass->scratch, float, group->channels);
    for (int64_t k = 0; k < group->channels; k++) inverses[k] = 1 / scales[k];
    transform->of_weights = make_rotation(pool, group->channels, scales);
    transform->of_inputs = make_rotation(pool, group->channels, inverses);
    return transform;
}

/* An `embed` reads rows, so it can share a weight only with products whose filters are rows. */
static bool *assign_transforms(const struct rewriter *rewriter) {
    const struct preconditioner *pass = rewriter->pass;
    bool *has_rows = POOL_ARRAY(pass->scratch, bool, pass->graph->nodes.count);
    VEC_EACH (group, &pass->groups) {
        if (group->is_left_alone) continue;
        struct transform *transform = choose_transform(pass, group);
        VEC_EACH (product, &group->products) {
            size_t weight = product->operands[PRODUCT_RIGHT]->id;
            rewriter->transforms[product->id] = transform;
            rewriter->transforms[weight] = transform;
            has_rows[weight] = !product->product.right_is_kn;
        }
    }
    return has_rows;
}

void apply_transforms(const struct preconditioner *pass) {
    struct graph *graph = pass->graph;
    size_t count = graph->nodes.count;
    struct rewriter rewriter = {.pass = pass,
                                .graph = graph,
                                .cache = new_band_cache(graph->pool),
                                .transforms = POOL_ARRAY(pass->scratch, struct transform *, count),
                                .plain = POOL_ARRAY(pass->scratch, struct node *, count),
                                .in_stream = POOL_ARRAY(pass->scratch, struct node *, count),
                                .transformed = POOL_ARRAY(pass->scratch, struct node *, count)};
    const bool *has_rows = assign_transforms(&rewriter);
    __typeof__(graph->nodes) before = graph->nodes;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    VEC_EACH (node, &before) {
        if (node->op == OP_LINEAR && rewriter.transforms[node->id])
            rewrite_product(&rewriter, node);
        else if (node->op == OP_EMBED && has_rows[node->operands[EMBED_TABLE]->id])
            rewrite_embed(&rewriter, node);
        else
            rewrite_other(&rewriter, node);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value = plain_value(&rewriter, graph->outputs.items[i].value);
    for (size_t id = 0; id < graph->nodes.count; id++) graph->nodes.items[id]->id = id;
    sweep_graph(graph);
}
