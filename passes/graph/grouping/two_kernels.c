/* Activations that take two kernels. The second combines the first one's result with its input. */
#include "passes/graph/grouping/draft.h"

#include <math.h>

static bool take_two_kernels(struct group_draft *draft, const struct core *core,
                             struct spatial_number between, enum form_operation operation,
                             struct links links) {
    if (core->input->type != draft->output.type) return false;
    struct spatial_request first = core->request;
    first.output = between;
    struct spatial_request second = plain_core(core->input).request;
    second.combination = operation;
    second.operand = second.input;
    second.input = between;
    second.output = draft->output;

    struct planned_work planned;
    if (!chip_takes(draft->grouper, &second) || !plan_work(draft->grouper, &first, &planned)) return false;
    if (!plan_work(draft->grouper, &second, &draft->group.last)) return false;
    note_core(draft, core, links);
    draft->group.first = planned;
    draft->group.operand = core->input;
    return true;
}

/* x * table(x) suits an f16 activation that grows without limit. */
bool take_gate(struct group_draft *draft, struct links links) {
    if (draft->output.type != ORK_F16) return false;
    struct core core = plain_core(links.source);
    struct activation *curve = &core.request.activation;
    if (!set_activation(draft, links, &core.request) || curve->kind != ACTIVATION_CURVE) return false;
    if (curve->value(curve->user, 0) != 0) return false;
    *curve = gate_of(draft->grouper, curve);
    return take_two_kernels(draft, &core, draft->output, FORM_MULTIPLY, links);
}

/* With slopes up to 1, a PReLU is max(slope * x, x). Int8 has no maximum, so there it is relu((slope - 1) *
 * x) + x. */
bool take_slopes(struct group_draft *draft, const struct chain *chain) {
    struct links links = all_links(chain);
    const struct node *prelu = links.source;
    if (prelu->op != OP_LEAKY_RELU || !chain->may_absorb_start || before_rounding(links).count) return false;
    if (!shape_equal(&prelu->operands[OPERAND_X]->shape, &prelu->shape)) return false;
    float *factors = read_for_channels(&draft->grouper->scratch, prelu->operands[OPERAND_Y], prelu);
    if (!factors) return false;

    bool is_int8 = draft->output.type == ORK_I8;
    double steepest = 0;
    for (int64_t i = 0; i < map_channels(prelu); i++) {
        if (!(factors[i] <= 1)) return false;
        if (is_int8) factors[i] -= 1;
        steepest = fmax(steepest, fabsf(factors[i]));
    }
    struct core core;
    if (!make_scaling_core(draft->grouper, prelu, factors, &core)) return false;
    if (!is_int8) return take_two_kernels(draft, &core, draft->output, FORM_MAX, links);

    struct spatial_number between = {ORK_I8, -steepest * lowest_value(core.request.input) / UINT8_MAX,
                                     INT8_MIN};
    return is_fine_step(between.scale, draft->output.scale) &&
           take_two_kernels(draft, &core, between, FORM_ADD, links);
}
