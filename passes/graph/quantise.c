#include "passes/graph/quantise.h"

#include "ir/chip_spatial.h"
#include "ir/graph/reference.h"
#include "passes/graph/grouping/grouping.h"
#include "passes/graph/narrowing.h"
#include "passes/graph/saturation.h"
#include "passes/slices.h"

/* Where the chip cannot add one slice to another, a longer K than this would leave too few rows in a tile. */
enum { LONGEST_LONE_SLICE = 1024 };
/* A product with fewer weights than this has too little to gain from short sums to give up exact ones. */
enum { LEAST_WEIGHTS_TO_SHORTEN = 1 << 20 };
/* A join of two slices only halves their bytes, which saves the host less than it costs the NPU. */
enum { FEWEST_JOINED_SLICES = 3 };

struct quantiser {
    const struct compiler *compiler;
    struct numerics *numerics;
    struct weights *(*packings)[2]; /* The same weights as in `numerics`, while this pass may change them. */
    /* By node id: of a quantised weight that only `embed` takes rows of. */
    const struct weights **host_packings;
};

/* Four bytes for each filter and each group of channels. */
static const struct storage *storage_for_groups(struct pool *pool, const struct weights *weights) {
    return storage_new(pool, ARENA_CONSTANTS, weights_group_count(weights) * weights->filters * 4,
                       weights->span);
}

static struct weights *new_packing(const struct compiler *compiler, const struct node *weight, bool is_kn) {
    const struct tensor_data *data = weight->weight.data;
    struct weights *weights = weights_new(compiler->pool, compiler->target, weight->type, data->shape[is_kn],
                                          data->shape[!is_kn], weight->span);
    weights->data = data;
    weights->is_kn = is_kn;
    if (type_is_float(weight->type) || data->is_integer) return weights;

    if (weight->quantisation.group)
        weights->scale_group = min_i64(weights->scale_group, weight->quantisation.group);
    weights->max_slice = min_i64(weights->max_slice, weights->scale_group);
    weights->scales = storage_for_groups(compiler->pool, weights);
    return weights;
}

static struct weights **packing_slot(const struct quantiser *quantiser, const struct node *linear) {
    return &quantiser->packings[linear->operands[PRODUCT_RIGHT]->id][linear->product.right_is_kn];
}

static struct weights *use_packing(struct quantiser *quantiser, const struct node *linear) {
    struct weights **slot = packing_slot(quantiser, linear);
    if (*slot) {
        (*slot)->shared = true;
        return *slot;
    }
    const struct node *weight = linear->operands[PRODUCT_RIGHT];
    bool is_kn = linear->product.right_is_kn;
    *slot = new_packing(quantiser->compiler, weight, is_kn);
    weights_cut_into_parts(quantiser->compiler->pool, quantiser->compiler->target, *slot);
    quantiser->numerics[weight->id].packings[is_kn] = *slot;
    return *slot;
}

/* A bias that the NPU does not add goes onto wide sums, since it can cancel a sum that `type` could not hold.
 */
static bool npu_writes_result(const struct compiler *compiler, const struct node *node, ork_type type) {
    const struct chip *chip = compiler->chip;
    const struct node *bias = node->operands[PRODUCT_BIAS];
    if (node->type != type || (bias && bias->op != OP_WEIGHT)) return false;
    if (!chip->narrows_sums(compiler->chip_context, type, bias != NULL)) return false;

    struct blob_size channels = shape_columns(&node->operands[PRODUCT_LEFT]->shape);
    bool accumulates = chip->accumulates(compiler->target, type, operand_height(compiler));
    if (!accumulates && channels.factor > LONGEST_LONE_SLICE) return false;
    return can_finish_sums(compiler, type, channels);
}

/* Of a product whose right side is of `type`. */
static struct product_numerics *new_product(const struct compiler *compiler, const struct node *node,
                                            ork_type type) {
    struct product_numerics *product = POOL_NEW(compiler->pool, struct product_numerics);
    product->input.type = type_packed(type);
    product->direct = type_is_float(type) && npu_writes_result(compiler, node, type);
    product->sums = product->direct ? type : compiler->chip->wide_sum_type(type);
    product->scales_right = needs_row_scales(compiler->ranges, node, PRODUCT_RIGHT);
    /* The scales of a right side of [K, N] go onto the left's columns, and may push those past f16. */
    product->input.scales_rows = needs_row_scales(compiler->ranges, node, PRODUCT_LEFT) ||
                                 (product->scales_right && node->product.right_is_kn);
    if (type_is_float(type)) return product;

    ork_type input = node->operands[PRODUCT_LEFT]->type;
    if (type_is_float(input) && !node->product.takes_halves) {
        input = node->product.activation;
        product->input.row_levels = type_largest_integer(input);
    }
    /* f16 holds every int8 exactly, and f32 every sum of one slice. */
    product->input.meets_int4 = type == ORK_I4 && compiler->chip->int4_input_type == ORK_F16;
    if (product->input.meets_int4)
        product->input.type = ORK_F16;
    else
        product->input.nibbles = type == ORK_I4 && input == ORK_I8;
    return product;
}

/* Short sums add a little to the noise of rounding the rows, so only rows that are rounded in the run get
 * them. --no-precondition promises the plain rounding. */
static bool may_shorten_sums(const struct compiler *compiler, const struct product_numerics *product) {
    const struct weights *weights = product->weights;
    bool is_plain = !compiler->options->precondition && !compiler->options->was_preconditioned;
    if (is_plain || !may_derive(compiler->chip_context) || !compiler->chip->short_sum_shift) return false;
    if (weights->type != ORK_I8 || product->input.row_levels != INT8_MAX) return false;
    return weights->scales && weights_group_count(weights) == 1 &&
           saturating_product(weights->filters, weights->channels) >= LEAST_WEIGHTS_TO_SHORTEN;
}

static void add_short_sum_storage(const struct compiler *compiler, struct weights *weights) {
    int64_t record_bytes = compiler->chip->bytes_for_each_filter(&(struct form){.features = FORM_REQUANTISE});
    weights->short_multipliers =
        storage_new(compiler->pool, ARENA_WEIGHTS, weights->padded_filters * record_bytes, weights->span);
    weights->short_scales = storage_for_groups(compiler->pool, weights);
}

static const struct product_numerics *plan_linear(struct quantiser *quantiser, const struct node *node) {
    struct pool *pool = quantiser->compiler->pool;
    struct weights *weights = use_packing(quantiser, node);
    struct product_numerics *product = new_product(quantiser->compiler, node, weights->type);
    product->weights = weights;
    if (product->input.nibbles && !weights->offsets) weights->offsets = storage_for_groups(pool, weights);
    if (node->operands[PRODUCT_LEFT]->quantisation.zero_point && !weights->totals)
        weights->totals =
            storage_new(pool, ARENA_CONSTANTS, weights->filters * type_bytes(ORK_F32), weights->span);
    product->may_shorten = may_shorten_sums(quantiser->compiler, product);
    if (product->may_shorten && !weights->short_scales) add_short_sum_storage(quantiser->compiler, weights);

    const struct node *bias = node->operands[PRODUCT_BIAS];
    if (bias && product->direct) {
        struct storage *biases =
            storage_new(pool, ARENA_WEIGHTS, weights->padded_filters * type_bytes(ORK_F32), bias->span);
        biases->data = bias->weight.data;
        biases->type = ORK_F32;
        product->bias = biases;
    }
    return product;
}

/* Integers that the host packs in a run go in as int8, whatever their own type. */
static const struct product_numerics *plan_matmul(const struct compiler *compiler, const struct node *node) {
    ork_type type = matmul_right_type(node);
    return new_product(compiler, node, type_is_float(type) ? type : ORK_I8);
}

/* The NPU never reads these weights, so they lie whole among the host's constants. */
static const struct weights *new_host_packing(const struct compiler *compiler, const struct node *weight) {
    struct weights *weights = new_packing(compiler, weight, false);
    weights->one_slice = true;
    struct storage *whole =
        storage_new(compiler->pool, ARENA_CONSTANTS, weights_bytes(weights), weight->span);
    whole->weights = weights;
    VEC_PUSH(compiler->pool, &weights->parts, whole);
    return weights;
}

/* A matrix of embeddings that is a product's weights too is stored once. NULL if it is plain rows. */
static const struct weights *plan_embed(struct quantiser *quantiser, const struct node *embed) {
    const struct node *table = embed->operands[EMBED_TABLE];
    const struct weights *tied = quantiser->packings[table->id][false];
    if (!node_is_quantised_weight(table)) return type_is_float(table->type) ? tied : NULL;
    if (tied) return tied;
    const struct weights **own = &quantiser->host_packings[table->id];
    if (!*own) *own = new_host_packing(quantiser->compiler, table);
    return *own;
}

/* The whole sum must come from one task, in integers, with one scale for each filter. */
static bool can_requantise(const struct quantiser *quantiser, const struct node *product) {
    const struct compiler *compiler = quantiser->compiler;
    if (product->op != OP_LINEAR || compiler->uses[product->id] != 1) return false;
    const struct node *input = product->operands[PRODUCT_LEFT];
    const struct node *bias = product->operands[PRODUCT_BIAS];
    if (type_is_float(input->type) || node_is_state(input) || (bias && bias->op != OP_WEIGHT)) return false;
    const struct weights *weights = *packing_slot(quantiser, product);
    return weights->type == ORK_I8 && weights_group_count(weights) == 1 &&
           can_finish_sums(compiler, ORK_I8, shape_columns(&input->shape));
}

/* Gives a QUANTIZE node its requantisation, if the chip can do all of it in its product's tasks. */
static void plan_requantisation(struct quantiser *quantiser, const struct node *quantize) {
    const struct compiler *compiler = quantiser->compiler;
    const struct node *product = quantize->operands[OPERAND_X];
    const struct node *activation = NULL;
    if (node_has_trait(product, TRAIT_ELEMENTWISE) && op_infos[product->op].operand_count == 1) {
        activation = product;
        product = activation->operands[OPERAND_X];
        if (compiler->uses[activation->id] != 1) return;
    }
    if (!can_requantise(quantiser, product)) return;

    struct weights *weights = *packing_slot(quantiser, product);
    const struct node *bias = product->operands[PRODUCT_BIAS];
    struct requantisation_request request = {
        .weights = weights,
        .biases = bias ? data_read_all(compiler->pool, bias->weight.data) : NULL,
        .activation = activation,
        .sum_scale = product_sum_scale(product),
        .output_scale = quantize->quantisation.scale,
        .input_zero = product->operands[PRODUCT_LEFT]->quantisation.zero_point,
        .output_zero = quantize->quantisation.zero_point};
    struct requantisation_answer answer;
    if (!compiler->chip->plan_requantisation(compiler->chip_context, &request, &answer)) return;

    weights->fixed_scales = answer.filter_scales;
    struct storage *records = storage_new(compiler->pool, ARENA_WEIGHTS, answer.record_bytes, product->span);
    records->literal = answer.records;
    struct requantisation *requantisation = POOL_NEW(compiler->pool, struct requantisation);
    *requantisation = (struct requantisation){product, activation, answer.epilogue, answer.shift, records};

    quantiser->numerics[quantize->id].requantisation = requantisation;
    quantiser->numerics[product->id].absorbed_into = quantize;
    if (activation) quantiser->numerics[activation->id].absorbed_into = quantize;
}

/* A join takes a task for every few columns, and on rocket each task costs an interrupt. */
static void offer_join(const struct compiler *compiler, struct weights *weights) {
    const struct chip *chip = compiler->chip;
    if (!may_derive(compiler->chip_context) || compiler->target->driver != NPU_DRIVER_RKNPU) return;
    if (!chip->join_columns || !weights->offsets || !weights->scales || weights_group_count(weights) > 1)
        return;
    int64_t slice = shared_slice(compiler, weights);
    if (!slice || weights_filter_unit(weights) % chip->join_columns) return;
    int64_t slices = weights_slice_count(weights, slice);
    if (slices < FEWEST_JOINED_SLICES || !chip->can_join(compiler->target, slices, operand_height(compiler)))
        return;

    struct storage *joiner = storage_new(compiler->pool, ARENA_WEIGHTS, 0, weights->span);
    joiner->literal = chip->make_joiner(compiler->pool, slices, &joiner->bytes);
    weights->joiner = joiner;
    weights->joined_slices = slices;
}

/* Only a convolution's tasks take weights with zero points. */
static void note_lost_levels(const struct quantiser *quantiser) {
    int count = 0;
    VEC_EACH (node, &quantiser->compiler->graph->nodes) {
        const struct weights *weights = quantiser->packings[node->id][false];
        count += weights && weights->scales && weights->data->level_type == ORK_U8;
    }
    if (count)
        diag_note(quantiser->compiler->diag,
                  "the weights of %d of the matrix products are rounded again, since they have zero points; "
                  "symmetric int8 weights keep their levels",
                  count);
}

/* The same array, unless some driver cannot load the tables that it may have. In the copy, the host finishes
 * each product that has one. */
static struct numerics *without_product_tables(const struct compiler *compiler, struct numerics *numerics) {
    if (compiler->chip_context->avoids_tables || every_driver_has_tables(compiler->chip->spatial))
        return numerics;
    size_t count = compiler->graph->nodes.count;
    struct numerics *fallback = POOL_ARRAY(compiler->pool, struct numerics, count);
    for (size_t id = 0; id < count; id++) {
        fallback[id] = numerics[id];
        const struct requantisation *requantisation = numerics[id].requantisation;
        if (!requantisation || !epilogue_table(&requantisation->epilogue)) continue;
        fallback[id].requantisation = NULL;
        fallback[requantisation->product->id].absorbed_into = NULL;
        fallback[requantisation->activation->id].absorbed_into = NULL;
    }
    return fallback;
}

bool keep_rows_in_halves(const struct chip *chip, struct graph *graph) {
    bool found = false;
    VEC_EACH (node, &graph->nodes) {
        if (chip->int4_input_type != ORK_F16 || !quantises_rows(node)) continue;
        if (node->operands[PRODUCT_RIGHT]->type != ORK_I4 || node->product.names_activation ||
            node->is_constant)
            continue;
        node->product.takes_halves = true;
        found = true;
    }
    return found;
}

bool quantise(struct compiler *compiler) {
    const struct graph *graph = compiler->graph;
    struct quantiser quantiser = {.compiler = compiler};
    quantiser.numerics = POOL_ARRAY(compiler->pool, struct numerics, graph->nodes.count);
    quantiser.packings = pool_array(compiler->pool, graph->nodes.count, sizeof *quantiser.packings);
    VEC_EACH (node, &graph->nodes) {
        if (node->op == OP_LINEAR) quantiser.numerics[node->id].product = plan_linear(&quantiser, node);
        if (node->op == OP_MATMUL) quantiser.numerics[node->id].product = plan_matmul(compiler, node);
        if (node->op == OP_ATTENTION)
            quantiser.numerics[node->id].scales_queries =
                needs_row_scales(compiler->ranges, node, ATTENTION_QUERIES);
    }
    quantiser.host_packings = POOL_ARRAY(compiler->pool, const struct weights *, graph->nodes.count);
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_EMBED) quantiser.numerics[node->id].embeddings = plan_embed(&quantiser, node);

    VEC_EACH (node, &graph->nodes) {
        for (int is_kn = 0; is_kn < 2; is_kn++) {
            struct weights *weights = quantiser.packings[node->id][is_kn];
            if (!weights || weights->type != ORK_I4 || compiler->chip->int4_input_type != ORK_I4) continue;
            weights->max_slice = longest_unsaturated_slice(weights, compiler->chip->wide_sum_type(ORK_I4),
                                                           !compiler->options->only_sizes);
            offer_join(compiler, weights);
        }
        if (node->op == OP_QUANTIZE) plan_requantisation(&quantiser, node);
    }
    note_lost_levels(&quantiser);
    struct numerics *fallback = without_product_tables(compiler, quantiser.numerics);
    compiler->numerics = quantiser.numerics;
    compiler->fallback_numerics = fallback;
    return plan_feature_maps(compiler, quantiser.numerics, fallback);
}
