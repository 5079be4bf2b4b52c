/* An element-wise operation on a result that is still on the NPU stays there if the chip can fuse it into the
 * tasks that make that result, or if the cost model finds that cheaper than the host. */
#include "base/half.h"
#include "passes/schedule/place/placer.h"

#include <math.h>

static const enum form_operation operations[OP_COUNT] = {
    [OP_ADD] = FORM_ADD,        [OP_SUBTRACT] = FORM_SUBTRACT, [OP_MULTIPLY] = FORM_MULTIPLY,
    [OP_DIVIDE] = FORM_DIVIDE,  [OP_MIN] = FORM_MIN,           [OP_MAX] = FORM_MAX,
    [OP_NEGATE] = FORM_MULTIPLY};

/* A negation multiplies by -1, and a division by a number multiplies by its reciprocal. */
static struct placed_stage operand_stage(const struct node *node, int main) {
    struct placed_stage placed = {
        .main_operand = main,
        .stage = {.kind = STAGE_OPERAND, .operation = operations[node->op], .span = node->span}};
    placed.stage.reversed = main == OPERAND_Y && (node->op == OP_SUBTRACT || node->op == OP_DIVIDE);

    const struct node *other = node->operands[1 - main];
    placed.takes_number = !other || other->op == OP_NUMBER;
    if (!placed.takes_number) return placed;
    placed.number = other ? other->number : -1;
    if (node->op == OP_DIVIDE && main == OPERAND_X) {
        placed.stage.operation = FORM_MULTIPLY;
        placed.number = 1 / placed.number;
    }
    return placed;
}

/* The NPU takes the number in fp16. A factor may be rounded, but an offset rounded to 11 bits can be a large
 * error. */
static bool number_suits(const struct node *node, double number) {
    double narrowed = f16_to_float(f16_from_float((float)number));
    bool scales = node->op == OP_MULTIPLY || node->op == OP_DIVIDE;
    return fabs(narrowed - number) <= (scales ? fabs(number) * 0x1p-11 : 0);
}

/* Padding would give 0 / 0, and a NaN in a padded channel spoils the next product's row. So a quotient needs
 * sizes that tiles can cover exactly. */
static bool divides_padding(const struct target *target, const struct node *node, const struct stage *stage) {
    /* The tile pass tries this height for any multiple of it. */
    enum { SURE_HEIGHT = 16 };
    if (stage->operation != FORM_DIVIDE) return false;
    struct blob_size rows = shape_rows(&node->shape);
    if (shape_columns(&node->shape).factor % target->types[node->type].channel_group) return true;
    return !size_is_constant(rows) || rows.factor % SURE_HEIGHT || target->min_operand_rows > SURE_HEIGHT;
}

/* Gives the stage that computes the node from its operand `main`, if the context allows a form for it. */
static bool plan_stage(const struct compiler *compiler, struct chip_context *context, const struct node *node,
                       int main, struct placed_stage *placed) {
    const struct chip *chip = compiler->chip;
    if (!operations[node->op]) {
        *placed = (struct placed_stage){.main_operand = main};
        struct range input = compiler->ranges[node->operands[main]->id];
        return chip->plan_activation(context, node, input, &placed->stage);
    }

    *placed = operand_stage(node, main);
    if (!chip->has_operation(context, placed->stage.operation)) return false;
    return placed->takes_number ? number_suits(node, placed->number)
                                : node->operands[1 - main]->type == chip->stage_type;
}

/* Gives that stage, or else the reason why there is none. */
static const char *find_stage(const struct compiler *compiler, const struct node *node, int main,
                              struct placed_stage *placed) {
    bool has_form = plan_stage(compiler, compiler->chip_context, node, main, placed);
    if (divides_padding(compiler->target, node, &placed->stage))
        return "the NPU would divide 0 by 0 in the padding of its tiles";
    if (has_form) return NULL;

    struct chip_context all_forms = {.pool = compiler->pool, .target = compiler->target, .optimise = true};
    if (compiler->options->recorded_only && plan_stage(compiler, &all_forms, node, main, placed))
        return NO_RECORDED_FORM;
    return "no form computes it accurately for every input";
}

bool has_stage(const struct placer *placer, const struct node *node, int main) {
    struct placed_stage placed;
    return !find_stage(placer->compiler, node, main, &placed);
}

static bool is_tiled_operand(const struct placer *placer, const struct node *node, int operand) {
    const struct node *value = node->operands[operand];
    return value && is_resident(placer, value) && shape_equal(&value->shape, &node->shape);
}

/* Whether the stage could follow at once on the kernel that makes its main operand. */
static bool follows_producer(const struct placer *placer, const struct node *node,
                             const struct placed_stage *placed) {
    const struct node *value = node->operands[placed->main_operand];
    return placer->compiler->uses[value->id] == 1 &&
           handovers_before(placer, node, ON_NPU) == state_of(placer, value)->handovers;
}

/* The product's epilogue with the stage added, if the chip fuses all of that in a lone slice; otherwise NULL.
 */
static const struct epilogue *fused_epilogue(struct placer *placer, const struct epilogue *before,
                                             const struct stage *stage) {
    if (!before || before->count == MAX_STAGES) return NULL;
    bool repeats_relu =
        stage->kind == STAGE_RELU && before->count && before->stages[before->count - 1].kind == STAGE_RELU;
    if (repeats_relu) return before;

    struct epilogue *longer = POOL_NEW(&placer->scratch, struct epilogue);
    *longer = *before;
    longer->stages[longer->count++] = *stage;
    const struct target *target = placer->compiler->target;
    struct fusion fusion = placer->compiler->chip->fuse(target, longer, target->min_operand_rows, 1);
    return fusion.stage_count == longer->count ? longer : NULL;
}

/* As tasks of its own. A gate is a look-up, and then a product of two tensors. */
static double stage_tasks_us(const struct compiler *compiler, const struct stage *stage, int64_t bytes) {
    int tensors_read = stage->kind == STAGE_OPERAND ? 2 : 1;
    int tasks = 1;
    if (stage->kind == STAGE_GATE) {
        tensors_read += 2;
        tasks++;
    }
    struct task_work work = {.type = compiler->chip->stage_type,
                             .operand_bytes = tensors_read * bytes,
                             .written_bytes = tasks * bytes,
                             .loads_table = stage->table != NULL};
    return spread_work_us(compiler, work, (int64_t)tasks * compiler->options->cores);
}

static bool stage_is_cheaper(const struct placer *placer, const struct node *node,
                             const struct placed_stage *placed) {
    const struct target *target = placer->compiler->target;
    const struct stage *stage = &placed->stage;
    int64_t count = shape_count_at(&node->shape, placer->limit);
    int64_t bytes = count * type_bytes(node->type);
    int64_t rows = size_at(shape_rows(&node->shape), placer->limit);

    double npu_us = stage_tasks_us(placer->compiler, stage, bytes);
    bool both_resident =
        stage->kind == STAGE_OPERAND && is_tiled_operand(placer, node, 1 - placed->main_operand);
    if (stage->kind == STAGE_OPERAND && !both_resident) {
        struct host_work staging = {
            .bytes[NPU_LAYOUT_CUBE] = bytes, .units[UNIT_MOVE_16] = 2 * (double)count, .pieces = rows};
        npu_us += cost_host_us(target, &staging) + cost_sync_us(target, bytes);
    }
    bool needs_later_submit = handovers_before(placer, node, ON_NPU) >
                              state_of(placer, node->operands[placed->main_operand])->handovers;
    if (needs_later_submit && !state_of(placer, node)->leads_to_npu)
        npu_us += target->costs.submit_us[target->driver];

    struct host_work work = {.pieces = rows};
    work.units[stage->table ? UNIT_SILU : UNIT_COMBINE] = (double)count;
    return npu_us < host_alternative_us(placer, node, work, both_resident ? 2 * bytes : bytes, bytes);
}

/* If so, it notes the result as resident. */
static bool stays_on_npu(struct placer *placer, const struct node *node, const struct placed_stage *placed) {
    const struct epilogue *epilogue = NULL;
    bool follows = follows_producer(placer, node, placed);
    if (follows)
        epilogue = fused_epilogue(placer, state_of(placer, node->operands[placed->main_operand])->epilogue,
                                  &placed->stage);
    /* A ReLU needs no operand and no table, so even as a task of its own it is not worth weighing. */
    bool costs_little = epilogue || (follows && placed->stage.kind == STAGE_RELU);
    if (!costs_little && !stage_is_cheaper(placer, node, placed)) return false;

    state_of(placer, node)->resident_columns = shape_columns(&node->shape).factor;
    state_of(placer, node)->epilogue = epilogue;
    return true;
}

struct placement place_elementwise(struct placer *placer, const struct node *node) {
    const struct compiler *compiler = placer->compiler;
    if (compiler->chip->stage_type == NO_SUCH_TYPE)
        return on_host_because("this chip has no element-wise form for matrices");
    if (node->type != compiler->chip->stage_type)
        return on_host_because("the DPU's element-wise forms are for f16");

    const char *reason = "its operands are on the host";
    struct placed_stage *first_found = NULL;
    for (int main = OPERAND_X; main <= OPERAND_Y; main++) {
        if (!is_tiled_operand(placer, node, main)) continue;
        struct placed_stage placed;
        reason = find_stage(compiler, node, main, &placed);
        if (reason) continue;

        /* Where both operands would do, the fuse pass can still swap them. */
        if (!first_found) {
            first_found = POOL_NEW(compiler->pool, struct placed_stage);
            *first_found = placed;
        }
        if (stays_on_npu(placer, node, &placed))
            return (struct placement){.method = METHOD_STAGE, .queue = ON_NPU, .stage = first_found};
        reason = HOST_IS_QUICKER;
    }
    return on_host_because(reason);
}
