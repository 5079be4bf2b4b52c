/* Chooses the NPU or the host for each value. Products always run on the NPU. An fp16 operation on a result
 * that is still there joins it if it can ride in that product's own task, or if the cost model finds that
 * cheaper. */
#include "passes/schedule/place.h"

#include "base/half.h"
#include "passes/schedule/tables.h"
#include "passes/schedule/tile_options.h"

#include <math.h>

struct value_state {
    int64_t resident_columns; /* The NPU has written it as fp16 tiles with rows of this length; or 0. */
    bool takes_rider;         /* Its product's output stage is still free for a table or a tensor. */
    bool leads_to_npu;        /* Keeping it there would spare a round trip. */
    int phase;                /* As order_phases will count it. */
};

struct placer {
    struct compiler *compiler;
    struct schedule *schedule;
    struct value_state *states;
};

static const enum form_operation operations[OP_COUNT] = {
    [OP_ADD] = FORM_ADD,        [OP_SUBTRACT] = FORM_SUBTRACT, [OP_MULTIPLY] = FORM_MULTIPLY,
    [OP_DIVIDE] = FORM_DIVIDE,  [OP_MIN] = FORM_MIN,           [OP_MAX] = FORM_MAX,
    [OP_NEGATE] = FORM_MULTIPLY};

static bool divides_by_number(const struct node *node, int main) {
    return node->op == OP_DIVIDE && main == 0 && node->operands[1]->op == OP_NUMBER;
}

double stage_number(const struct node *node, int main) {
    if (node->op == OP_NEGATE) return -1;
    double number = node->operands[1 - main]->number;
    return divides_by_number(node, main) ? 1 / number : number;
}

/* The NPU takes the other operand in fp16, which must lose nothing: an offset rounded to 11 bits can be a
 * large error. */
static bool operand_suits(const struct node *node, int main) {
    const struct node *other = node->operands[1 - main];
    if (!other || other->op != OP_NUMBER) return !other || other->type == ORK_F16;
    double number = stage_number(node, main), narrowed = f16_to_float(f16_from_float((float)number));
    bool scales = node->op == OP_MULTIPLY || node->op == OP_DIVIDE;
    return fabs(narrowed - number) <= (scales ? fabs(number) * 0x1p-11 : 0);
}

/* Padding would give 0 / 0, and a NaN in a padded channel spoils the next product's row. So a quotient needs
 * sizes that tiles can cover exactly. */
static bool can_go_unpadded(const struct target *target, const struct shape *shape) {
    enum { SURE_HEIGHT = 16 }; /* The tile pass tries this for any multiple of it. */
    struct blob_size rows = shape_rows(shape);
    return shape_columns(shape).factor % CHANNEL_GROUP == 0 && size_is_constant(rows) &&
           rows.factor % SURE_HEIGHT == 0 && target->min_operand_rows <= SURE_HEIGHT;
}

bool elementwise_stage(struct compiler *compiler, const struct node *node, int main, struct stage *stage) {
    if (!operations[node->op]) return activation_stage(compiler, node, stage);
    *stage = (struct stage){.kind = STAGE_OPERAND, .span = node->span};
    stage->operation = divides_by_number(node, main) ? FORM_MULTIPLY : operations[node->op];
    stage->reversed = main == 1 && (node->op == OP_SUBTRACT || node->op == OP_DIVIDE);
    if (stage->operation == FORM_DIVIDE && !can_go_unpadded(compiler->target, &node->shape)) return false;
    if ((stage->operation == FORM_SUBTRACT || stage->operation == FORM_MIN) && !may_derive(compiler))
        return false;
    return operand_suits(node, main);
}

bool is_batched(const struct node *matmul) {
    const struct shape *right = &matmul->operands[1]->shape;
    return !size_is_one(shape_span(right, 0, right->rank - 2));
}

double spread_work_us(const struct compiler *compiler, struct task_work work, int64_t tasks) {
    int cores = compiler->options->cores;
    work.macs /= cores;
    work.feature_bytes /= cores;
    work.weight_bytes /= cores;
    work.operand_bytes /= cores;
    work.written_bytes /= cores;
    struct lane_cost lanes[NPU_MAX_CORES] = {0};
    for (int core = 0; core < cores; core++) cost_add_task(compiler->target, &work, &lanes[core]);
    double further_tasks_us = (double)(divide_up(tasks, cores) - 1) * lanes[0].overhead_us;
    return cost_submit_us(compiler->target, NPU_DRIVER_RKNPU, lanes, cores) + further_tasks_us -
           compiler->target->costs.submit_us[NPU_DRIVER_RKNPU];
}

static struct value_state *state_of(const struct placer *placer, const struct node *node) {
    return &placer->states[node->id];
}

static bool is_resident(const struct placer *placer, const struct node *node) {
    return size_equal(size_constant(state_of(placer, node)->resident_columns), shape_columns(&node->shape));
}

static bool is_tiled_operand(const struct placer *placer, const struct node *node, int operand) {
    const struct node *value = node->operands[operand];
    return value && is_resident(placer, value) && shape_equal(&value->shape, &node->shape);
}

static int phase_of(const struct placer *placer, const struct node *node, bool on_npu) {
    int phase = on_npu;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (node->operands[i]) phase = (int)max_i64(phase, state_of(placer, node->operands[i])->phase);
    return phase + (phase % 2 != on_npu);
}

static bool rides(const struct placer *placer, const struct node *node, int main, const struct stage *stage) {
    const struct node *value = node->operands[main];
    if (facts_of(value)->uses != 1 || phase_of(placer, node, true) != state_of(placer, value)->phase)
        return false;
    if (stage->kind == STAGE_RELU) return true;
    bool fusable =
        stage->operation == FORM_ADD || stage->operation == FORM_MULTIPLY || stage->operation == FORM_MAX;
    return state_of(placer, value)->takes_rider && (stage->kind == STAGE_TABLE || fusable);
}

/* What the host pays to fetch `bytes` from the NPU, and if need be to hand the result back in a new submit.
 */
static double host_alternative_us(const struct placer *placer, const struct node *node, struct host_work work,
                                  int64_t read, int64_t written) {
    const struct target *target = placer->compiler->target;
    /* A value that ends on the host has to be fetched anyway. */
    bool returns = state_of(placer, node)->leads_to_npu;
    work.bytes[NPU_LAYOUT_CUBE] = returns ? read + written : read - written;
    double us = cost_host_us(target, &work) + cost_sync_us(target, work.bytes[NPU_LAYOUT_CUBE]);
    return returns ? us + target->costs.submit_us[NPU_DRIVER_RKNPU] : us - target->costs.host_step_us;
}

static bool stage_is_cheaper(const struct placer *placer, const struct node *node, int main,
                             const struct stage *stage) {
    const struct compiler *compiler = placer->compiler;
    int64_t count = shape_count_at(&node->shape, placer->schedule->limit), bytes = 2 * count;
    struct host_work work = {.pieces = size_at(shape_rows(&node->shape), placer->schedule->limit)};
    int streams = stage->kind == STAGE_GATE      ? 3
                  : stage->kind == STAGE_OPERAND ? 2
                                                 : 1,
        tasks = stage->kind == STAGE_GATE ? 2 : 1;
    double npu_us = spread_work_us(compiler,
                                   (struct task_work){.type = ORK_F16,
                                                      .operand_bytes = streams * bytes,
                                                      .written_bytes = tasks * bytes,
                                                      .loads_table = stage->table != NULL},
                                   tasks * compiler->options->cores);
    bool both_resident = stage->kind == STAGE_OPERAND && is_tiled_operand(placer, node, 1 - main);
    if (stage->kind == STAGE_OPERAND && !both_resident) {
        struct host_work staging = {.bytes[NPU_LAYOUT_CUBE] = bytes, .pieces = work.pieces};
        npu_us += cost_host_us(compiler->target, &staging) + cost_sync_us(compiler->target, bytes);
    }
    if (phase_of(placer, node, true) > state_of(placer, node->operands[main])->phase &&
        !state_of(placer, node)->leads_to_npu)
        npu_us += compiler->target->costs.submit_us[NPU_DRIVER_RKNPU];
    *(stage->table ? &work.function_ops : &work.simple_ops) = count;
    return npu_us < host_alternative_us(placer, node, work, both_resident ? 2 * bytes : bytes, bytes);
}

static const char *reason_for_no_stage(const struct compiler *compiler, const struct node *node,
                                       const struct stage *stage) {
    if (stage->operation == FORM_DIVIDE && !can_go_unpadded(compiler->target, &node->shape))
        return "the NPU would divide 0 by 0 in the padding of its tiles";
    return compiler->options->recorded_only ? "no recorded form computes it"
                                            : "no form computes it accurately for every input";
}

static const char *place_elementwise(struct placer *placer, const struct node *node) {
    if (node->type != ORK_F16) return "the DPU's element-wise forms are for f16";
    const char *reason = "its operands are on the host";
    for (int main = 0; main < 2; main++) {
        struct stage stage;
        if (!is_tiled_operand(placer, node, main)) continue;
        if (!elementwise_stage(placer->compiler, node, main, &stage)) {
            reason = reason_for_no_stage(placer->compiler, node, &stage);
            continue;
        }
        bool riding = rides(placer, node, main, &stage);
        if (riding || stage_is_cheaper(placer, node, main, &stage)) {
            state_of(placer, node)->resident_columns = shape_columns(&node->shape).factor;
            state_of(placer, node)->takes_rider =
                riding && stage.kind == STAGE_RELU && state_of(placer, node->operands[main])->takes_rider;
            return NULL;
        }
        reason = "the host is modelled as quicker";
    }
    return reason;
}

/* A sum of each row is a product with ones; so is a mean, if fp16 holds 1 / length exactly. */
static bool sums_as_product(const struct node *node) {
    enum { LONGEST_EXACT_MEAN = 1 << 14 };
    if ((node->op != OP_SUM && node->op != OP_MEAN) || node->type != ORK_F16) return false;
    const struct shape *shape = &node->operands[0]->shape;
    uint32_t length = shape_columns(shape).factor;
    return node->along.axis == shape->rank - 1 &&
           (node->op == OP_SUM || (length <= LONGEST_EXACT_MEAN && !(length & (length - 1))));
}

bool sums_in_one_slice(struct compiler *compiler, const struct node *sum) {
    enum { LONGEST_ROW = 1024 }; /* Longer ones would force short tiles on the product that makes them. */
    int64_t length = shape_columns(&sum->operands[0]->shape).factor;
    return length <= LONGEST_ROW &&
           fits_one_slice(compiler, new_weights(compiler, RK3588_FP16, 1, length, NO_SPAN));
}

static const char *place_sum(struct placer *placer, const struct node *node) {
    if (!sums_as_product(node)) return "the NPU sums only the last axis of f16 values";
    const struct node *operand = node->operands[0];
    if (!is_resident(placer, operand)) return "its operand is on the host";
    int64_t count = shape_count_at(&operand->shape, placer->schedule->limit),
            rows = shape_count_at(&node->shape, placer->schedule->limit);
    int64_t written = rows * CHANNEL_GROUP * 2;
    struct task_work product = {.type = ORK_F16,
                                .macs = count * CHANNEL_GROUP,
                                .feature_bytes = 2 * count,
                                .weight_bytes =
                                    2 * CHANNEL_GROUP * count / rows * placer->compiler->options->cores,
                                .written_bytes = written};
    struct host_work work = {.simple_ops = count, .pieces = rows};
    if (spread_work_us(placer->compiler, product, 1) >=
        host_alternative_us(placer, node, work, max_i64(2 * count, written), written))
        return "the host is modelled as quicker";
    state_of(placer, node)->resident_columns = sums_in_one_slice(placer->compiler, node);
    return NULL;
}

static void place_product(struct placer *placer, const struct node *node) {
    struct value_state *state = state_of(placer, node);
    bool whole = node->op == OP_LINEAR || !is_batched(node);
    if (!facts_of(node)->types.direct || !whole || node->type != ORK_F16 ||
        !size_is_constant(shape_columns(&node->shape)))
        return;
    state->resident_columns = shape_columns(&node->shape).factor;
    state->takes_rider = true;
}

static const char *reason_for_host(const struct compiler *compiler, const struct node *node) {
    if (node->op == OP_QUANTIZE && may_derive(compiler))
        return "only an int8 product of one slice, with channels of like scales, can requantise in its "
               "output stage";
    if (node->op == OP_QUANTIZE) return "requantising on the NPU is a derived, fused form";
    return "the NPU has no form for it";
}

static void place_node(struct placer *placer, const struct node *node) {
    struct placement *placement = &placer->schedule->placements[node->id];
    bool elementwise = op_infos[node->op].traits & TRAIT_ELEMENTWISE,
         sum = node->op == OP_SUM || node->op == OP_MEAN;
    if (node->op == OP_LINEAR || node->op == OP_MATMUL)
        place_product(placer, node);
    else if (facts_of(node)->absorbed || facts_of(node)->requantisation)
        placement->reason = NULL;
    else if (!placer->compiler->options->optimise)
        placement->reason = "-O0 leaves all but the products on the host";
    else if (elementwise)
        placement->reason = place_elementwise(placer, node);
    else if (sum)
        placement->reason = place_sum(placer, node);
    else if (node->op == OP_ATTENTION)
        place_attention(placer->compiler, placer->schedule, node, placement);
    else
        placement->reason = reason_for_host(placer->compiler, node);
    placement->on_npu = !placement->reason;

    struct value_state *state = state_of(placer, node);
    state->phase = phase_of(placer, node, placement->on_npu);
    /* The host finishes what the NPU does not leave as fp16 tiles. */
    if (placement->on_npu && !state->resident_columns) state->phase++;
}

static bool takes_tiles(struct placer *placer, const struct node *node, int operand) {
    if (node->op == OP_LINEAR || node->op == OP_MATMUL)
        return operand == 0 && facts_of(node)->types.feature == ORK_F16 &&
               (node->op == OP_LINEAR || !is_batched(node));
    if (!state_of(placer, node)->leads_to_npu || node->type != ORK_F16) return false;
    struct stage stage;
    if (op_infos[node->op].traits & TRAIT_ELEMENTWISE)
        return shape_equal(&node->shape, &node->operands[operand]->shape) &&
               elementwise_stage(placer->compiler, node, operand, &stage);
    return node->op == OP_RESHAPE || sums_as_product(node);
}

bool place(struct compiler *compiler, struct schedule *schedule) {
    const struct graph *graph = &compiler->graph;
    struct placer placer = {compiler, schedule,
                            POOL_ARRAY(compiler->pool, struct value_state, graph->nodes.count)};
    schedule->placements = POOL_ARRAY(compiler->pool, struct placement, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        for (int i = 0; i < 2 && node->operands[i]; i++)
            if (takes_tiles(&placer, node, i)) state_of(&placer, node->operands[i])->leads_to_npu = true;
    }
    VEC_EACH (node, &graph->nodes) {
        if (node->op == OP_RESHAPE && !node_is_state(node->operands[0])) {
            state_of(&placer, node)->resident_columns =
                state_of(&placer, node->operands[0])->resident_columns;
            state_of(&placer, node)->phase = state_of(&placer, node->operands[0])->phase;
        } else if (op_infos[node->op].operand_count) {
            place_node(&placer, node);
        }
    }
    return true;
}
