/* Chooses the NPU or the host for each value. Products always run on the NPU, and what follows them stays
 * there while that is cheaper. */
#include "ir/chip_spatial.h"
#include "passes/schedule/place/placer.h"
#include "passes/schedule/shapes.h"
#include "passes/slices.h"

/* fp16 holds 1 / length exactly for a power of two up to this. */
enum { LONGEST_EXACT_MEAN = 1 << 14 };
/* A longer row in one slice would force short tiles on the product that makes it. */
enum { LONGEST_ONE_SLICE_SUM = 1024 };

/* A sum of each row is a product with ones; so is a mean, if 1 / length is exact. */
static bool sums_as_product(const struct node *node) {
    if ((node->op != OP_SUM && node->op != OP_MEAN) || node->type != ORK_F16) return false;
    const struct shape *shape = &node->operands[OPERAND_X]->shape;
    if (node->along.axis != shape->rank - 1) return false;
    uint32_t length = shape_columns(shape).factor;
    bool power_of_two = (length & (length - 1)) == 0;
    return node->op == OP_SUM || (power_of_two && length <= LONGEST_EXACT_MEAN);
}

static bool sum_is_cheaper(const struct placer *placer, const struct node *node) {
    const struct compiler *compiler = placer->compiler;
    int64_t count = shape_count_at(&node->operands[OPERAND_X]->shape, placer->limit);
    int64_t rows = shape_count_at(&node->shape, placer->limit);
    /* The one filter is padded to a whole group of them. */
    int64_t filters = weights_shaped(compiler->target, ORK_F16, 1, 1).padded_filters;
    int64_t element_bytes = type_bytes(ORK_F16);
    int64_t read = count * element_bytes;
    int64_t written = rows * filters * element_bytes;

    struct task_work product = {.type = ORK_F16,
                                .macs = count * filters,
                                .feature_bytes = read,
                                .weight_bytes = filters * read / rows * compiler->options->cores,
                                .written_bytes = written};
    struct host_work work = {.units[UNIT_REDUCE] = (double)count, .pieces = rows};
    return spread_work_us(compiler, product, 1) <
           host_alternative_us(placer, node, work, max_i64(read, written), written);
}

static struct placement place_sum(struct placer *placer, const struct node *node) {
    if (!sums_as_product(node)) return on_host_because("the NPU sums only the last axis of f16 values");
    const struct node *operand = node->operands[OPERAND_X];
    if (!is_resident(placer, operand)) return on_host_because("its operand is on the host");
    if (!sum_is_cheaper(placer, node)) return on_host_because(HOST_IS_QUICKER);

    int64_t length = shape_columns(&operand->shape).factor;
    struct weights ones = weights_shaped(placer->compiler->target, ORK_F16, 1, length);
    if (length > LONGEST_ONE_SLICE_SUM || !fits_one_slice(placer->compiler, &ones))
        return (struct placement){.method = METHOD_SUM_IN_SLICES, .queue = ON_NPU};
    state_of(placer, node)->resident_columns = 1;
    return (struct placement){.method = METHOD_SUM_IN_ONE_SLICE, .queue = ON_NPU};
}

static struct placement place_product(struct placer *placer, const struct node *node) {
    static const struct epilogue no_stages;
    const struct compiler *compiler = placer->compiler;
    struct blob_size columns = shape_columns(&node->shape);
    bool leaves_tiles =
        compiler->numerics[node->id].product->direct && node->type == compiler->chip->stage_type;
    if (leaves_tiles && !is_batched(node) && size_is_constant(columns)) {
        state_of(placer, node)->resident_columns = columns.factor;
        state_of(placer, node)->epilogue = &no_stages;
    }
    return (struct placement){.method = METHOD_PRODUCT, .queue = ON_NPU};
}

static bool is_curve_of_integer_product(const struct node *node) {
    if (!node_has_trait(node, TRAIT_CURVE)) return false;
    const struct node *product = node->operands[OPERAND_X];
    return product->op == OP_LINEAR && !type_is_float(product->operands[PRODUCT_LEFT]->type);
}

static const char *reason_not_to_requantise(const struct compiler *compiler, const struct node *quantize) {
    const struct form requantising = {.input = ORK_I8,
                                      .output = ORK_I8,
                                      .input_layout = NPU_LAYOUT_CUBE,
                                      .output_layout = NPU_LAYOUT_CUBE,
                                      .convolves = true,
                                      .features = FORM_REQUANTISE};
    if (!compiler->chip->has_form(compiler->chip_context, &requantising)) return REQUANTISING_IS_DERIVED;
    bool lacks_tables = compiler->chip_context->avoids_tables ||
                        (compiler->avoids_ppu && !every_driver_has_tables(compiler->chip->spatial));
    if (lacks_tables && is_curve_of_integer_product(quantize->operands[OPERAND_X]))
        return DRIVER_LACKS_TABLES;
    return "only an int8 product of one slice and one user, with channels of like scales, can requantise as "
           "it writes";
}

static struct placement place_on_maps(const struct compiler *compiler, const struct map_plan *plan) {
    const struct spatial_group *group = plan->group;
    if (compiler->avoids_ppu && group && form_pools(&group->last.work->form) && !group->without_ppu.work)
        return on_host_because(ROCKET_LACKS_PPU);
    return (struct placement){.method = METHOD_MAP, .queue = ON_NPU};
}

static struct placement place_computed(struct placer *placer, const struct node *node) {
    const struct compiler *compiler = placer->compiler;
    const struct numerics *numerics = &compiler->numerics[node->id];
    if (numerics->absorbed_into) return (struct placement){.method = METHOD_ABSORBED, .queue = ON_NPU};
    if (numerics->requantisation) return (struct placement){.method = METHOD_REQUANTISE, .queue = ON_NPU};
    if (numerics->map) return place_on_maps(compiler, numerics->map);
    if (numerics->off_map_reason) return on_host_because(numerics->off_map_reason);
    if (node_is_product(node)) return place_product(placer, node);
    if (node->op == OP_ATTENTION) return place_attention(placer, node);
    if (!compiler->options->optimise) return on_host_because(NOT_OPTIMISING);
    if (node_has_trait(node, TRAIT_ELEMENTWISE)) return place_elementwise(placer, node);
    if (node->op == OP_SUM || node->op == OP_MEAN) return place_sum(placer, node);
    if (node->op == OP_QUANTIZE) return on_host_because(reason_not_to_requantise(compiler, node));
    return on_host_because("the NPU has no form for it");
}

static struct placement place_node(struct placer *placer, const struct node *node) {
    if (!op_infos[node->op].operand_count) return (struct placement){.method = METHOD_GIVEN};

    struct value_state *state = state_of(placer, node);
    if (state->is_converted) {
        state->handovers = handovers_before(placer, node, ON_HOST);
        return (struct placement){
            .method = METHOD_CONVERSION, .queue = ON_HOST, .reason = CONVERTS_AT_BOUNDARY};
    }
    /* A reshape is a new view of the same bytes, unless a store may change them. */
    if (node->op == OP_RESHAPE && !node_is_state(node->operands[OPERAND_X]) &&
        !placer->compiler->numerics[node->id].map) {
        const struct value_state *source = state_of(placer, node->operands[OPERAND_X]);
        state->resident_columns = source->resident_columns;
        state->handovers = source->handovers;
        return (struct placement){.method = METHOD_VIEW,
                                  .queue = source->resident_columns ? ON_NPU : ON_HOST};
    }

    struct placement placement = place_computed(placer, node);
    state->handovers = handovers_before(placer, node, placement.queue);
    /* The host finishes what the NPU does not leave as tiles for further stages. */
    if (placement.queue == ON_NPU && !state->resident_columns && placement.method != METHOD_MAP)
        state->handovers++;
    return placement;
}

/* Whether the node would use that operand on the NPU, as it lies. Its own `leads_to_npu` must be known. */
static bool takes_tiles(const struct placer *placer, const struct node *node, int operand) {
    const struct compiler *compiler = placer->compiler;
    ork_type stage_type = compiler->chip->stage_type;
    if (node_is_product(node))
        return operand == PRODUCT_LEFT && compiler->numerics[node->id].product->input.type == stage_type &&
               !is_batched(node);
    if (!state_of(placer, node)->leads_to_npu || node->type != stage_type) return false;
    if (node_has_trait(node, TRAIT_ELEMENTWISE))
        return shape_equal(&node->shape, &node->operands[operand]->shape) && has_stage(placer, node, operand);
    return node->op == OP_RESHAPE || sums_as_product(node);
}

const struct placement *place(const struct compiler *compiler, const int64_t limit[MAX_DIMS]) {
    const struct graph *graph = compiler->graph;
    struct placer placer = {.compiler = compiler, .limit = limit};
    placer.states = POOL_ARRAY(&placer.scratch, struct value_state, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        for (int i = OPERAND_X; i <= OPERAND_Y && node->operands[i]; i++)
            if (takes_tiles(&placer, node, i)) state_of(&placer, node->operands[i])->leads_to_npu = true;
    }

    find_conversions(&placer);
    struct placement *placements = POOL_ARRAY(compiler->pool, struct placement, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        placements[node->id] = place_node(&placer, node);
        placements[node->id].domain = compiler->domains[node->id];
    }
    pool_free(&placer.scratch);
    return placements;
}
