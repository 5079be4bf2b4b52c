/* Groups that combine two feature maps, such as a residual block's. */
#include "passes/graph/grouping/draft.h"

#include <math.h>

/* A curve's least value is looked for at this many inputs on each side of 0, this far apart. */
enum { CURVE_SAMPLES = 256 };
static const double curve_sample_step = 1.0 / 16;

/* An operation on two feature maps, seen from one of them. */
struct combination {
    const struct node *node;
    enum form_operation operation;
    struct chain chain;         /* That leads to this side. */
    const struct node *operand; /* The other side, as it is stored. */
    int spread_count;
    struct links after_links;
    struct activation after;
};

/* A quotient is left out, since the padding's 0 / 0 would spoil the next convolution. */
static enum form_operation operation_of(const struct node *node) {
    static const enum form_operation operations[OP_COUNT] = {[OP_ADD] = FORM_ADD,
                                                             [OP_SUBTRACT] = FORM_SUBTRACT,
                                                             [OP_MULTIPLY] = FORM_MULTIPLY,
                                                             [OP_MIN] = FORM_MIN,
                                                             [OP_MAX] = FORM_MAX};
    return operations[node->op];
}

/* A value for each channel of each map, as in squeeze-and-excite. */
static bool may_spread(const struct node *operand, const struct node *map) {
    struct shape pixel = shape_of_one_pixel(map);
    return !operand->is_constant && shape_equal(&operand->shape, &pixel);
}

static bool find_combination(struct group_draft *draft, struct links links, int side,
                             struct combination *found) {
    const struct node *node = links.source;
    *found = (struct combination){.node = node, .operation = operation_of(node), .after_links = links};
    if (!found->operation || (found->operation == FORM_SUBTRACT && side != OPERAND_X)) return false;
    const struct node *own = node->operands[side];
    const struct node *other = node->operands[1 - side];
    if (!shape_equal(&own->shape, &node->shape)) return false;
    if (!shape_equal(&other->shape, &node->shape) && !may_spread(other, node)) return false;

    struct activation_steps steps = {.output_step = draft->output.scale};
    found->operand = uncast(other, draft->output.type);
    if (!found->operand || !find_activation(draft->grouper, before_rounding(links), steps, &found->after))
        return false;
    find_chain(draft->grouper, own, draft->grouper->compiler->uses[own->id] == 1, &found->chain);
    if (!shape_equal(&other->shape, &node->shape)) {
        found->spread_count =
            plan_spreads(draft->grouper, found->operand, size_of_map(node), draft->group.spreads);
        if (!found->spread_count) return false;
    }
    return found->after.kind != ACTIVATION_CURVE;
}

static void set_combination(const struct group_draft *draft, const struct combination *combination,
                            struct spatial_request *request) {
    request->combination = combination->operation;
    request->operand = number_of(combination->operand);
    request->after = combination->after;
    request->output = draft->output;
}

/* A model that was quantised before saturates an addend at both ends, but the DPU clamps only from 0. So the
 * bias lifts the addend by some of the operand's counts, and the operand's zero point takes them off again.
 */
static void lift_clamp(struct grouper *grouper, struct spatial_request *request) {
    struct activation *clamp = &request->activation;
    bool adds_int8 = request->combination == FORM_ADD && request->input.type == ORK_I8;
    if (!adds_int8 || !spatial_has_weights(&request->shape) || clamp->kind != ACTIVATION_CLAMP) return;
    double counts = rint(-clamp->low / request->operand.scale);
    if (!(counts >= 0 && counts <= UINT8_MAX) || !is_fine_step(request->operand.scale, request->output.scale))
        return;

    double lift = counts * request->operand.scale;
    float *biases = POOL_ARRAY(&grouper->scratch, float, request->shape.output.channels);
    for (int64_t filter = 0; filter < request->shape.output.channels; filter++)
        biases[filter] = (float)((request->biases ? request->biases[filter] : 0) + lift);
    request->biases = biases;
    request->operand.zero_point += (int)counts;
    clamp->low = 0;
    clamp->high += lift;
}

static bool take_combination(struct group_draft *draft, const struct combination *combination,
                             struct core core, struct links links) {
    /* A product magnifies what its side has left unrounded. */
    for (int i = 0; i < links.count && combination->operation == FORM_MULTIPLY; i++)
        if (links.nodes[i]->op == OP_QUANTIZE) return false;
    set_combination(draft, combination, &core.request);
    if (!set_activation(draft, links, &core.request)) return false;
    lift_clamp(draft->grouper, &core.request);
    if (!plan_work(draft->grouper, &core.request, &draft->group.last)) return false;
    note_core(draft, &core, links);
    return true;
}

static bool combine_behind_core(struct group_draft *draft, const struct combination *combination) {
    struct links links = all_links(&combination->chain);
    struct core core;
    return combination->chain.may_absorb_start && find_convolving_core(draft->grouper, links.source, &core) &&
           take_combination(draft, combination, core, links);
}

static bool combine_stored_maps(struct group_draft *draft, const struct combination *combination) {
    const struct node *input = uncast(combination->chain.sources[0].node, draft->output.type);
    return input && take_combination(draft, combination, plain_core(input), (struct links){.source = input});
}

/* Of an activation that levels off or rises on both sides; otherwise minus infinity. */
static double least_value(const struct activation *activation) {
    if (activation->kind != ACTIVATION_CURVE) return activation->low;
    static const double far_out = 1e6;
    double least = INFINITY;
    for (int i = -CURVE_SAMPLES; i <= CURVE_SAMPLES; i++)
        least = fmin(least, activation->value(activation->user, i * curve_sample_step));
    least -= curve_sample_step * curve_sample_step;
    bool falls = activation->value(activation->user, -far_out) < least ||
                 activation->value(activation->user, far_out) < least;
    return falls ? -INFINITY : least;
}

/* Levels for every addend that does not saturate the sum, whatever the operand is. */
static struct spatial_number number_of_addend(struct spatial_number sum, struct spatial_number operand,
                                              double least) {
    double low = lowest_value(sum) - highest_value(operand);
    double high = highest_value(sum) - lowest_value(operand);
    low = fmin(fmax(low, least), 0);
    /* One level is spare, so that 0 can be a level. */
    double scale = (high - low) / (INT8_MAX - INT8_MIN - 1);
    return (struct spatial_number){ORK_I8, scale, INT8_MIN + (int)ceil(-low / scale)};
}

/* If the sum ends up on the host, that needs the addend only where it does not saturate the sum. */
static void offer_addend_intervals(struct group_draft *draft, const struct combination *combination,
                                   const struct activation *activation) {
    struct grouper *grouper = draft->grouper;
    struct links links = all_links(&combination->chain);
    bool is_private = grouper->compiler->uses[combination->chain.sources[0].node->id] == 1 &&
                      are_private_links(grouper, combination->after_links);
    if (!is_private || !may_need_intervals(grouper, links)) return;
    struct spatial_number sum = draft->output, operand = number_of(combination->operand);
    offer_intervals(grouper, links.source,
                    &(struct rounded_curve){*activation, lowest_value(sum) - highest_value(operand),
                                            highest_value(sum) - lowest_value(operand), sum.scale});
}

/* An int8 addend that has no `quantize` of its own, and that the chip cannot add on its way, gets one. */
static bool add_in_second_kernel(struct group_draft *draft, const struct combination *combination) {
    if (draft->output.type != ORK_I8 || combination->operation != FORM_ADD) return false;
    struct links links = all_links(&combination->chain);
    struct core core = plain_core(links.source);
    bool has_core =
        combination->chain.may_absorb_start && find_convolving_core(draft->grouper, links.source, &core);
    if (!has_core && !is_quantised_map(links.source)) return false;
    if (!set_activation(draft, links, &core.request)) return false;
    offer_addend_intervals(draft, combination, &core.request.activation);

    struct spatial_request addition = plain_core(draft->result).request;
    set_combination(draft, combination, &addition);
    addition.input = number_of_addend(draft->output, addition.operand, least_value(&core.request.activation));
    if (!is_fine_step(addition.input.scale, draft->output.scale) || !chip_takes(draft->grouper, &addition))
        return false;
    struct planned_work first;
    if (!plan_activated(draft, &core, links, addition.input, &first)) return false;
    if (!plan_work(draft->grouper, &addition, &draft->group.last)) return false;
    note_core(draft, &core, links);
    draft->group.first = first;
    draft->group.nodes_of_first = draft->group.nodes.count;
    return true;
}

bool take_two_maps(struct group_draft *draft, struct links links) {
    static bool (*const ways[])(struct group_draft *, const struct combination *) = {
        combine_behind_core, combine_stored_maps, add_in_second_kernel};
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        for (int side = OPERAND_X; side <= OPERAND_Y; side++) {
            struct combination combination;
            if (!find_combination(draft, links, side, &combination) || !ways[way](draft, &combination))
                continue;
            draft->group.operand = combination.operand;
            draft->group.spread_count = combination.spread_count;
            note_node(draft, combination.node);
            note_links(draft, combination.after_links);
            return true;
        }
    }
    return false;
}
