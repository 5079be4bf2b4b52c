/* Chooses how each product's operands and sums are represented, and how long a slice of K may be. */
#include "ir/schedule/cbuf.h"
#include "passes/graph/kernel_rows.h"
#include "passes/graph/requantise.h"
#include "passes/schedule/tile_options.h"

#include <stdlib.h>

/* An int4 row's values are at most 8 in magnitude, so a slice cannot saturate int16 while its weights'
 * magnitudes add up to no more than this. That holds for any weights up to 480 channels. */
enum {
    INT4_MAGNITUDE_BUDGET = INT16_MAX / 8,
    INT4_SAFE_SLICE = INT4_MAGNITUDE_BUDGET / 8 / CHANNEL_GROUP * CHANNEL_GROUP
};

/* bf16 sums cannot be added on the NPU, and beyond this K a single slice leaves too few rows in a tile. */
enum { BF16_DIRECT_CHANNELS = 1024 };

struct storage *new_storage(struct compiler *compiler, enum blob_arena_kind kind, int64_t bytes,
                            struct span span) {
    struct storage *storage = POOL_NEW(compiler->pool, struct storage);
    *storage = (struct storage){.kind = kind, .bytes = bytes, .span = span};
    return storage;
}

struct weights *new_weights(struct compiler *compiler, enum rk3588_precision precision, int64_t kernels,
                            int64_t channels, struct span span) {
    const struct target_type *type = &compiler->target->types[rk3588_type_of(precision)];
    struct weights *weights = POOL_NEW(compiler->pool, struct weights);
    *weights = (struct weights){
        .precision = precision,
        .kernels = kernels,
        .channels = channels,
        /* Whole channel groups too, so that the result can be the next product's input as it lies. */
        .padded_kernels = round_up(kernels, max_i64(type->filter_group, CHANNEL_GROUP)),
        .padded_channels = round_up(channels, CHANNEL_GROUP),
        .kernel_group = type->filter_group,
        .span = span,
    };
    weights->part_kernels = weights->padded_kernels;
    weights->scale_group = weights->padded_channels;
    weights->max_slice =
        min_i64(weights->padded_channels, type->max_channels / CHANNEL_GROUP * CHANNEL_GROUP);
    return weights;
}

int64_t weight_arena_bytes(const struct target *target) {
    return min_i64((int64_t)target->weight_arena_bytes, (int64_t)target->max_arena_bytes);
}

void store_weights(struct compiler *compiler, struct weights *weights) {
    int64_t unit = max_i64(weights->kernel_group, CHANNEL_GROUP);
    int64_t kernel_bytes = channel_bytes(weights->precision, weights->padded_channels);
    int64_t fitting = weight_arena_bytes(compiler->target) / kernel_bytes / unit * unit;
    int64_t fewest = round_up(divide_up(weights->padded_kernels, MAX_WEIGHT_PARTS), unit);
    weights->part_kernels = min_i64(weights->padded_kernels, max_i64(fitting, fewest));
    for (int64_t first = 0; first < weights->padded_kernels; first += weights->part_kernels) {
        int64_t bytes = weights_part_kernels(weights, first) * kernel_bytes;
        struct storage *part = new_storage(compiler, ARENA_WEIGHTS, bytes, weights->span);
        part->weights = weights;
        part->first_kernel = first;
        VEC_PUSH(compiler->pool, &weights->parts, part);
    }
}

static struct storage *side_table(struct compiler *compiler, const struct weights *weights) {
    return new_storage(compiler, ARENA_CONSTANTS, weights_group_count(weights) * weights->kernels * 4,
                       weights->span);
}

static struct weights *packing_of(struct compiler *compiler, const struct node *weight, bool is_kn) {
    struct weights **slot = &facts_of(weight)->packings[is_kn];
    if (*slot) return *slot;
    const struct tensor_data *data = weight->weight.data;
    enum rk3588_precision precision =
        weight->type == ORK_I4 ? RK3588_INT4 : host_type_precision(weight->type);
    struct weights *weights = *slot =
        new_weights(compiler, precision, data->shape[is_kn], data->shape[!is_kn], weight->span);
    weights->data = data;
    weights->is_kn = is_kn;
    store_weights(compiler, weights);
    if (type_is_float(weight->type) || data->is_integer) return weights;
    if (weight->quantisation.group)
        weights->scale_group = min_i64(weights->scale_group, weight->quantisation.group);
    weights->max_slice = min_i64(weights->max_slice, weights->scale_group);
    weights->scales = side_table(compiler, weights);
    return weights;
}

static struct product_types float_types(struct compiler *compiler, const struct node *node,
                                        ork_type runs_in) {
    struct product_types types = {.feature = runs_in, .sums = ORK_F32};
    struct blob_size channels = shape_columns(&node->operands[0]->shape);
    bool bf16_suits = may_derive(compiler) && !node->operands[2] && channels.factor <= BF16_DIRECT_CHANNELS;
    if (node->type == runs_in && (runs_in == ORK_F16 || bf16_suits) &&
        can_finish_sums(compiler, host_type_precision(types.feature), channels))
        types.sums = types.feature;
    types.direct = types.sums != ORK_F32;
    return types;
}

static struct product_types integer_types(const struct node *node, bool int4_weights) {
    ork_type input = node->operands[0]->type;
    struct product_types types = {.feature = int4_weights ? ORK_I4_PACKED : ORK_I8,
                                  .sums = int4_weights ? ORK_I16 : ORK_I32};
    if (type_is_float(input)) {
        input = node->product.activation;
        types.row_levels = input == ORK_I4 ? 7 : 127;
    }
    types.nibbles = int4_weights && input == ORK_I8;
    return types;
}

static void plan_bias(struct compiler *compiler, const struct node *node) {
    struct facts *facts = facts_of(node);
    const struct node *bias = node->operands[2];
    if (!bias || !facts->types.direct) return;
    if (bias->op != OP_WEIGHT || !may_derive(compiler)) {
        /* The host adds it, to fp32 sums: a bias can cancel a sum that fp16 could not hold. */
        facts->types = (struct product_types){.feature = facts->types.feature, .sums = ORK_F32};
        return;
    }
    facts->bias = new_storage(compiler, ARENA_WEIGHTS, facts->weights->padded_kernels * 4, bias->span);
    facts->bias->data = bias->weight.data;
    facts->bias->type = ORK_F32;
}

static void plan_linear(struct compiler *compiler, const struct node *node) {
    struct facts *facts = facts_of(node);
    const struct node *weight = node->operands[1];
    struct weights *weights = facts->weights = packing_of(compiler, weight, node->product.right_is_kn);
    weights->users++;
    facts->types = type_is_float(weight->type) ? float_types(compiler, node, weight->type)
                                               : integer_types(node, weight->type == ORK_I4);
    if (facts->types.nibbles && !weights->offsets) weights->offsets = side_table(compiler, weights);
    plan_bias(compiler, node);
}

static void plan_matmul(struct compiler *compiler, const struct node *node) {
    ork_type left = node->operands[0]->type, right = node->operands[1]->type;
    ork_type runs_in = left == ORK_BF16 || right == ORK_BF16 ? ORK_BF16 : ORK_F16;
    facts_of(node)->types =
        type_is_float(left) ? float_types(compiler, node, runs_in) : integer_types(node, false);
}

struct saturation_proof {
    struct weights *weights;
    int8_t *levels;
    float *scales;
    int32_t *running; /* Magnitudes, added up to each channel group. */
};

/* Shortens the slice until every run of that many channels in this kernel is within the budget. */
static bool prove_kernel(void *user, int64_t kernel, const float *values) {
    struct saturation_proof *proof = user;
    struct weights *weights = proof->weights;
    quantise_kernel(weights, kernel, values, proof->levels, proof->scales);
    for (int64_t end = 1; end <= weights->padded_channels / CHANNEL_GROUP; end++) {
        uint32_t sum = proof->running[end - 1];
        for (int i = 0; i < CHANNEL_GROUP; i++) sum += abs(proof->levels[(end - 1) * CHANNEL_GROUP + i]);
        proof->running[end] = (int32_t)sum;
        while (sum - (uint32_t)proof->running[max_i64(0, end - weights->max_slice / CHANNEL_GROUP)] >
                   INT4_MAGNITUDE_BUDGET &&
               weights->max_slice > INT4_SAFE_SLICE)
            weights->max_slice -= CHANNEL_GROUP;
    }
    return weights->max_slice > INT4_SAFE_SLICE;
}

static void limit_int4_slice(struct weights *weights) {
    if (weights->precision != RK3588_INT4 || weights->max_slice <= INT4_SAFE_SLICE) return;
    struct pool pool = {0};
    struct saturation_proof proof = {
        weights, POOL_ARRAY(&pool, int8_t, weights->padded_channels),
        POOL_ARRAY(&pool, float, weights_group_count(weights)),
        POOL_ARRAY(&pool, int32_t, weights->padded_channels / CHANNEL_GROUP + 1)};
    each_kernel(weights, prove_kernel, &proof);
    pool_free(&pool);
}

static int64_t all_weight_bytes(const struct graph *graph) {
    int64_t bytes = 0;
    VEC_EACH (node, &graph->nodes)
        for (int is_kn = 0; is_kn < 2; is_kn++)
            if (facts_of(node)->packings[is_kn]) bytes += weights_bytes(facts_of(node)->packings[is_kn]);
    return bytes;
}

bool quantise(struct compiler *compiler) {
    VEC_EACH (node, &compiler->graph.nodes) {
        if (node->op == OP_LINEAR) plan_linear(compiler, node);
        if (node->op == OP_MATMUL) plan_matmul(compiler, node);
    }
    /* Before any weight is read. */
    if (!check_window(compiler, all_weight_bytes(&compiler->graph))) return false;
    VEC_EACH (node, &compiler->graph.nodes) {
        for (int is_kn = 0; is_kn < 2; is_kn++)
            if (facts_of(node)->packings[is_kn]) limit_int4_slice(facts_of(node)->packings[is_kn]);
        if (node->op == OP_QUANTIZE && may_derive(compiler)) plan_requantisation(compiler, node);
    }
    return true;
}
