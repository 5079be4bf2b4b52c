/* Finds the group that ends in a node. Each way asks the chip for as much as it can, and the next for less.
 * What a group leaves out before it becomes its input, and so the end of another group. */
#include "passes/graph/grouping/draft.h"

void note_node(struct group_draft *draft, const struct node *node) {
    if (node && node->op != OP_CAST) VEC_PUSH(draft->grouper->compiler->pool, &draft->group.nodes, node);
}

void note_links(struct group_draft *draft, struct links links) {
    for (int i = links.count; i-- > 0;) note_node(draft, links.nodes[i]);
}

void note_core(struct group_draft *draft, const struct core *core, struct links links) {
    draft->group.input = core->input;
    for (size_t i = 0; i < COUNT_OF(core->nodes); i++) note_node(draft, core->nodes[i]);
    note_links(draft, links);
}

struct links before_rounding(struct links links) {
    if (links.count && links.nodes[0]->op == OP_QUANTIZE)
        return (struct links){links.nodes + 1, links.count - 1, links.source};
    return links;
}

bool set_activation(struct group_draft *draft, struct links links, struct spatial_request *request) {
    bool is_int8 = request->input.type == ORK_I8;
    bool convolves = spatial_has_weights(&request->shape);
    struct activation_steps steps = {is_int8 && !convolves, draft->output.scale};
    return find_activation(draft->grouper, links, steps, &request->activation);
}

/* A model that was quantised before rounds a convolution's results ahead of its activation. */
static bool set_rounded_activation(struct group_draft *draft, struct links links,
                                   struct spatial_request *request) {
    while (links.count && links.nodes[links.count - 1]->op == OP_CAST) links.count--;
    if (!links.count || links.nodes[links.count - 1]->op != OP_QUANTIZE) return false;
    if (request->input.type != ORK_I8 || !spatial_has_weights(&request->shape)) return false;
    links.source = links.nodes[--links.count];
    request->rounded = number_of(links.source);
    return find_activation(draft->grouper, links, (struct activation_steps){.input_has_levels = true},
                           &request->activation);
}

/* Whether it takes no table, which would slow the DPU down. */
static bool is_plain(const struct activation *activation, struct spatial_number output) {
    if (activation->kind != ACTIVATION_CLAMP) return activation->kind == ACTIVATION_NONE;
    return activation->low == 0 ||
           (activation->low <= lowest_value(output) && activation->high >= highest_value(output));
}

bool plan_activated(struct group_draft *draft, const struct core *core, struct links links,
                    struct spatial_number output, struct planned_work *planned) {
    struct spatial_request request = core->request;
    request.output = output;
    struct spatial_request rounding = request;
    bool has_activation = set_activation(draft, links, &request);
    bool is_quickest = has_activation && is_plain(&request.activation, output);
    if (!is_quickest && set_rounded_activation(draft, links, &rounding) &&
        plan_work(draft->grouper, &rounding, planned))
        return true;
    return has_activation && plan_work(draft->grouper, &request, planned);
}

static bool take_core(struct group_draft *draft, const struct core *core, struct links links) {
    if (!plan_activated(draft, core, before_rounding(links), draft->output, &draft->group.last)) return false;
    note_core(draft, core, links);
    return true;
}

bool find_convolving_core(struct grouper *grouper, const struct node *node, struct core *core) {
    if (node->op == OP_CONV)
        *core = spatial_core(grouper, node);
    else if (node->op == OP_AVG_POOL)
        *core = averaging_core(grouper, node);
    else
        return find_affine_core(grouper, node, core);
    return true;
}

/* Without the PPU an average is a depthwise convolution. The host can stand in too, but only for a pool that
 * is all that the kernel does. */
static bool take_average(struct group_draft *draft, struct links links) {
    struct core pool = spatial_core(draft->grouper, links.source);
    struct core depthwise = averaging_core(draft->grouper, links.source);
    struct planned_work other = {0};
    if (before_rounding(links).count) return false;
    if (!plan_activated(draft, &depthwise, before_rounding(links), draft->output, &other) && links.count)
        return false;
    if (!take_core(draft, &pool, links)) return false;
    draft->group.without_ppu = other;
    return true;
}

static bool take_operation(struct group_draft *draft, struct links links) {
    const struct node *node = links.source;
    struct core core;
    if (node->op == OP_MAX_POOL || node->op == OP_UPSAMPLE) {
        core = spatial_core(draft->grouper, node);
        return !links.count && take_core(draft, &core, links);
    }
    if (node->op == OP_AVG_POOL && take_average(draft, links)) return true;
    return find_convolving_core(draft->grouper, node, &core) && take_core(draft, &core, links);
}

static bool take_activation_alone(struct group_draft *draft, const struct chain *chain) {
    struct grouper *grouper = draft->grouper;
    struct core core;
    for (int source = chain->source_count; --source > 0;) {
        struct links links = links_from(chain, source);
        if (!could_be_map(grouper, links.source)) continue;
        core = plain_core(links.source);
        if (take_core(draft, &core, links)) return true;
    }

    const struct links none = {.source = draft->result};
    if (find_affine_core(grouper, draft->result, &core) && take_core(draft, &core, none)) return true;
    if (take_slopes(draft, chain)) return true;
    for (int source = chain->source_count; --source > 0;) {
        struct links links = links_from(chain, source);
        if (could_be_map(grouper, links.source) && take_gate(draft, links)) return true;
    }
    return false;
}

/* An int8 convolution whose result is a float leaves its sums to the host. */
static bool take_sums(struct group_draft *draft) {
    if (!draft->grouper->compiler->chip->spatial->leaves_sums) return take_intervals(draft);
    const struct links none = {.source = draft->result};
    struct core core = spatial_core(draft->grouper, draft->result);
    struct spatial_number real = draft->output;
    draft->output = (struct spatial_number){.type = ORK_I32};
    if (take_core(draft, &core, none)) return true;
    if (core.request.shape.operation != SPATIAL_DEPTHWISE) return false;

    /* There are no depthwise sums. In f16 the work stays small, and an f32 result needs them exact. */
    struct core exact = core;
    make_direct(draft->grouper, &exact.request);
    if (real.type == ORK_F32 && take_core(draft, &exact, none)) return true;
    draft->output = (struct spatial_number){.type = ORK_F16};
    core.request.input = draft->output;
    core.request.shape.type = ORK_F16;
    core.request.filter_scales = NULL;
    return take_core(draft, &core, none);
}

static void offer_quantised_intervals(struct group_draft *draft, struct links links) {
    struct spatial_number output = draft->output;
    if (output.type != ORK_I8 || !may_need_intervals(draft->grouper, links)) return;
    struct rounded_curve curve = {
        .low = lowest_value(output), .high = highest_value(output), .step = output.scale};
    struct activation_steps steps = {.output_step = output.scale};
    if (find_activation(draft->grouper, before_rounding(links), steps, &curve.activation))
        offer_intervals(draft->grouper, links.source, &curve);
}

static bool take_most(struct group_draft *draft) {
    const struct node *node = draft->result;
    if (!draft->grouper->compiler->options->optimise)
        return node_has_trait(node, TRAIT_SPATIAL) && take_operation(draft, (struct links){.source = node});

    struct chain chain;
    find_chain(draft->grouper, node, true, &chain);
    struct links links = all_links(&chain);
    if (chain.may_absorb_start && (take_operation(draft, links) || take_two_maps(draft, links))) return true;
    offer_quantised_intervals(draft, links);
    /* Where the chip has no table for the whole chain, its last node may still combine two parts of it. */
    return take_activation_alone(draft, &chain) ||
           (links.count && take_two_maps(draft, (struct links){.source = node}));
}

const struct spatial_group *find_group(struct grouper *grouper, const struct node *node) {
    struct group_draft draft = {.grouper = grouper, .result = node, .output = number_of(node)};
    bool leaves_sums = node->op == OP_CONV && node->operands[CONV_INPUT]->type == ORK_I8;
    if (!(leaves_sums ? take_sums(&draft) : could_be_map(grouper, node) && take_most(&draft))) return NULL;
    struct spatial_group *group = POOL_NEW(grouper->compiler->pool, struct spatial_group);
    *group = draft.group;
    group->is_unfinished = result_type_of(group->last.work) != node->type;
    return group;
}
