#include "passes/graph/grouping/grouping.h"

#include "ir/schedule/host_reasons.h"
#include "passes/graph/grouping/grouper.h"

#include <inttypes.h>
#include <math.h>

static enum map_lineage lineage_of(const struct grouper *grouper, const struct node *node) {
    const struct node *first = node->operands[OPERAND_X];
    if (node_has_trait(node, TRAIT_SPATIAL)) {
        bool averages_int8 =
            node->op == OP_AVG_POOL && grouper->lineages[first->id] == FROM_INT8_MAP && uncast(first, ORK_I8);
        if (first->type == ORK_I8 || averages_int8) return FROM_INT8_MAP;
        return first->type == ORK_F16 ? FROM_F16_MAP : FROM_HOST;
    }
    bool moves_channels = keeps_pixels(node) || ((node->op == OP_SLICE || node->op == OP_CONCAT) &&
                                                 node->along.axis == MAP_CHANNELS);
    bool passes_on =
        node_has_trait(node, TRAIT_ELEMENTWISE) || is_float_cast(node) || node->op == OP_QUANTIZE;
    if (node->shape.rank != MAP_RANK || !(moves_channels || passes_on)) return FROM_HOST;

    enum map_lineage lineage = FROM_HOST;
    for (int i = OPERAND_X; i <= OPERAND_Y && node->operands[i]; i++) {
        const struct node *operand = node->operands[i];
        bool carries =
            moves_channels ? could_be_map(grouper, operand) : shape_equal(&operand->shape, &node->shape);
        /* What mixes both kinds can only be done in f16. */
        if (carries && lineage != FROM_F16_MAP && grouper->lineages[operand->id] != FROM_HOST)
            lineage = grouper->lineages[operand->id];
    }
    return lineage != FROM_HOST && node->op == OP_QUANTIZE ? FROM_INT8_MAP : lineage;
}

/* The chip packs a convolution's constants, and takes them to be finite. */
static bool check_constant(const struct compiler *compiler, const struct node *weight, ork_type type) {
    const struct tensor_data *data = weight->weight.data;
    int64_t count = data_count(data);
    float limit = overflow_limit(type);
    float values[DATA_PIECE];
    for (int64_t first = 0; first < count; first += DATA_PIECE) {
        int64_t length = min_i64(DATA_PIECE, count - first);
        data->read(data, first, length, values);
        for (int64_t i = 0; i < length; i++) {
            if (fabsf(values[i]) < limit) continue;
            int64_t filter = (first + i) / (count / data->shape[0]);
            if (!isfinite(values[i]))
                return DIAG_FAIL(compiler->diag, weight->span, "tensor '%s' is %s in filter %" PRId64,
                                 data->name, isnan(values[i]) ? "NaN" : "infinite", filter);
            return DIAG_FAIL(compiler->diag, weight->span,
                             "tensor '%s' has %g in filter %" PRId64 ", which is too large for %s",
                             data->name, values[i], filter, type_name(type));
        }
    }
    return true;
}

bool check_conv_constants(const struct compiler *compiler, const struct node *conv) {
    const struct node *bias = conv->operands[CONV_BIAS];
    ork_type type = conv->operands[CONV_INPUT]->type == ORK_F16 ? ORK_F16 : ORK_F32;
    return check_constant(compiler, conv->operands[CONV_WEIGHTS], type) &&
           (!bias || check_constant(compiler, bias, ORK_F32));
}

static void mark_inputs(const struct node *node, const struct map_plan *plan, bool *needed) {
    if (plan && plan->group) {
        needed[plan->group->input->id] = true;
        if (plan->group->operand) needed[plan->group->operand->id] = true;
        return;
    }
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i]) needed[node->operands[i]->id] = true;
}

/* By node id: whether it is an output or a store. */
static bool *find_results(struct grouper *grouper) {
    const struct graph *graph = grouper->compiler->graph;
    bool *needed = POOL_ARRAY(&grouper->scratch, bool, graph->nodes.count);
    VEC_EACH (output, &graph->outputs) needed[output.value->id] = true;
    VEC_EACH (node, &graph->nodes) needed[node->id] |= node->op == OP_STORE;
    return needed;
}

/* Why the chip multiplies no two int8 maps, whatever their sizes and scales; or NULL. */
static const char *reason_against_products(const struct grouper *grouper) {
    const struct spatial_number levels = {.type = ORK_I8, .scale = 1};
    const struct map_size pixel = {1, 1, NPU_ATOM_BYTES};
    const struct spatial_request request = {.shape = {.operation = SPATIAL_ELEMENTWISE,
                                                      .type = ORK_I8,
                                                      .window = window_of_one_pixel(),
                                                      .input = pixel,
                                                      .output = pixel},
                                            .input = levels,
                                            .operand = levels,
                                            .output = levels,
                                            .combination = FORM_MULTIPLY};
    return grouper->compiler->chip->spatial->refusal(grouper->compiler->chip_context, &request);
}

static const char *reason_before_asking(const struct grouper *grouper, const struct node *node) {
    if (!grouper->compiler->options->optimise && !node_has_trait(node, TRAIT_SPATIAL)) return NOT_OPTIMISING;
    if (could_be_map(grouper, node)) return "no task on feature maps computes it";
    if (grouper->lineages[node->id] != FROM_INT8_MAP) return MAPS_ARE_F16_OR_INT8;
    bool multiplies_maps = node->op == OP_MULTIPLY && !node->operands[OPERAND_X]->is_constant &&
                           !node->operands[OPERAND_Y]->is_constant;
    const char *reason = multiplies_maps ? reason_against_products(grouper) : NULL;
    return reason ? reason : NO_FLOATS_FROM_INT8;
}

/* From the outputs back, so that each group takes on all that it can. */
static void find_groups(struct grouper *grouper, struct numerics *numerics) {
    const struct compiler *compiler = grouper->compiler;
    bool *needed = find_results(grouper);
    for (size_t id = compiler->graph->nodes.count; id-- > 0;) {
        const struct node *node = compiler->graph->nodes.items[id];
        if (!needed[id]) continue;
        bool is_spatial = node_has_trait(node, TRAIT_SPATIAL);
        if (is_spatial || (grouper->lineages[id] != FROM_HOST && !node_has_trait(node, TRAIT_MOVES))) {
            grouper->span = node->span;
            grouper->refusal = reason_before_asking(grouper, node);
            const struct spatial_group *group = find_group(grouper, node);
            if (group)
                add_plan(grouper, node, (struct map_plan){MAP_COMPUTED, group, .place = {.node = node}});
            else
                numerics[id].off_map_reason = grouper->refusal;
        }
        mark_inputs(node, grouper->plans[id], needed);
    }
}

/* Element-wise work is not worth a trip to the NPU. `follows_npu` says, by node id, what has to wait for it.
 */
static bool is_better_on_host(const struct grouper *grouper, const struct spatial_group *group,
                              const bool *follows_npu) {
    VEC_EACH (node, &group->nodes)
        if (node_has_trait(node, TRAIT_SPATIAL)) return false;
    const struct node *inputs[] = {group->input, group->operand};
    bool has_map = false;
    for (size_t i = 0; i < COUNT_OF(inputs) && inputs[i]; i++) {
        bool is_map = lies_in_map(grouper->plans[inputs[i]->id]);
        if (!is_map && follows_npu[inputs[i]->id]) return true;
        has_map |= is_map;
    }
    return !has_map;
}

static bool settle_places(struct grouper *grouper, struct numerics *numerics) {
    const struct graph *graph = grouper->compiler->graph;
    bool *follows_npu = POOL_ARRAY(&grouper->scratch, bool, graph->nodes.count);
    struct channel_planner *channels = begin_channels(grouper);
    VEC_EACH (node, &graph->nodes) {
        follows_npu[node->id] = node_has_trait(node, TRAIT_SPATIAL) || node_is_product(node);
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) follows_npu[node->id] |= follows_npu[node->operands[i]->id];

        const struct map_plan *plan = grouper->plans[node->id];
        if (plan && is_better_on_host(grouper, plan->group, follows_npu)) {
            grouper->plans[node->id] = NULL;
            numerics[node->id].off_map_reason = "an operand of it is on the host";
        }
        grouper->span = node->span;
        const char *reason = plan_channels(channels, node);
        if (reason) numerics[node->id].off_map_reason = reason;
    }
    return finish_channels(channels);
}

static void mark_absorbed(struct grouper *grouper) {
    const struct graph *graph = grouper->compiler->graph;
    bool *needed = find_results(grouper);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (needed[id])
            mark_inputs(node, grouper->plans[id], needed);
        else if (node->operands[OPERAND_X])
            add_plan(grouper, node, (struct map_plan){.role = MAP_ABSORBED});
    }
}

/* It forgets all earlier groups, but keeps their constants. The caller frees the grouper's scratch. */
static void begin_grouping(struct grouper *grouper, struct numerics *numerics) {
    const struct graph *graph = grouper->compiler->graph;
    grouper->lineages = POOL_ARRAY(&grouper->scratch, enum map_lineage, graph->nodes.count);
    grouper->plans = POOL_ARRAY(&grouper->scratch, struct map_plan *, graph->nodes.count);
    grouper->intervals = POOL_ARRAY(&grouper->scratch, const struct interval_steps *, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) grouper->lineages[node->id] = lineage_of(grouper, node);
    find_groups(grouper, numerics);
}

static bool is_ungrouped_convolution(const struct node *node, const struct numerics *numerics) {
    return node->op == OP_CONV && numerics[node->id].off_map_reason;
}

const bool *find_ungrouped_convolutions(const struct compiler *compiler) {
    const struct graph *graph = compiler->graph;
    struct chip_context *context = compiler->chip_context;
    /* Both groupings leave their reasons here, so a convolution is found if either fails for it. */
    struct numerics *numerics = POOL_ARRAY(compiler->pool, struct numerics, graph->nodes.count);
    struct grouper grouper = {.compiler = compiler};
    begin_grouping(&grouper, numerics);
    if (grouper.has_table && !every_driver_has_tables(compiler->chip->spatial)) {
        context->avoids_tables = true;
        begin_grouping(&grouper, numerics);
        context->avoids_tables = false;
    }
    pool_free(&grouper.scratch);
    bool *found = POOL_ARRAY(compiler->pool, bool, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) found[node->id] = is_ungrouped_convolution(node, numerics);
    return found;
}

static bool finish_grouping(struct grouper *grouper, struct numerics *numerics) {
    const struct compiler *compiler = grouper->compiler;
    const struct graph *graph = compiler->graph;
    VEC_EACH (node, &graph->nodes)
        if (is_ungrouped_convolution(node, numerics))
            return DIAG_FAIL(compiler->diag, node->span, "the NPU cannot compute this convolution: %s",
                             numerics[node->id].off_map_reason);
    if (!settle_places(grouper, numerics)) return false;
    mark_absorbed(grouper);
    VEC_EACH (node, &graph->nodes) numerics[node->id].map = grouper->plans[node->id];
    return true;
}

static bool group_without_tables(struct grouper *grouper, const struct numerics *numerics,
                                 struct numerics *fallback) {
    const struct compiler *compiler = grouper->compiler;
    if (!grouper->has_table) {
        VEC_EACH (node, &compiler->graph->nodes) {
            fallback[node->id].map = numerics[node->id].map;
            fallback[node->id].off_map_reason = numerics[node->id].off_map_reason;
        }
        return true;
    }
    compiler->chip_context->avoids_tables = true;
    begin_grouping(grouper, fallback);
    bool planned = finish_grouping(grouper, fallback);
    compiler->chip_context->avoids_tables = false;
    return planned;
}

bool plan_feature_maps(const struct compiler *compiler, struct numerics *numerics,
                       struct numerics *fallback) {
    if (!has_spatial_operation(compiler->graph)) return true;
    VEC_EACH (node, &compiler->graph->nodes)
        if (node->op == OP_CONV && !check_conv_constants(compiler, node)) return false;

    struct grouper grouper = {.compiler = compiler};
    begin_grouping(&grouper, numerics);
    bool planned = finish_grouping(&grouper, numerics) &&
                   (fallback == numerics || group_without_tables(&grouper, numerics, fallback));
    pool_free(&grouper.scratch);
    return planned;
}
