#include "compiler/verify/float_model.h"

#include "compiler/fast_ops.h"

static void find_last_uses(struct float_model *model) {
    const struct graph *graph = model->graph;
    VEC_EACH (output, &graph->outputs) model->last_uses[output.value->id] = SIZE_MAX;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (node_is_state(node)) model->last_uses[id] = SIZE_MAX;
        for (int i = 0; i < MAX_OPERANDS && model->last_uses[id]; i++) {
            const struct node *operand = node->operands[i];
            if (!operand || (operand->op == OP_WEIGHT && is_streamed(node, i))) continue;
            if (!model->last_uses[operand->id]) model->last_uses[operand->id] = id;
        }
    }
}

bool float_model_start(struct float_model *model, struct diag *diag) {
    const struct graph *graph = model->graph;
    size_t count = graph->nodes.count;
    model->pools = POOL_ARRAY(graph->pool, struct pool, count);
    model->last_uses = POOL_ARRAY(graph->pool, size_t, count);
    model->states = POOL_ARRAY(graph->pool, const struct node *, count);
    model->run = (struct reference_run){.values = POOL_ARRAY(graph->pool, struct reference_value, count),
                                        .skips_quantize = true};
    find_last_uses(model);
    VEC_EACH (node, &graph->nodes)
        if (node_is_state(node))
            model->states[node->id] =
                node->op == OP_STATE ? node : model->states[node->operands[STORE_STATE]->id];
    model->blas = blas_open(graph->pool, diag);
    return model->blas != NULL;
}

static void drop_value(struct float_model *model, const struct node *node) {
    if (node->op == OP_INPUT) return;
    pool_free(&model->pools[node->id]);
    model->run.values[node->id] = (struct reference_value){0};
}

/* Drops what the last run left, but makes what it stored the states of this one. */
static void begin_run(struct float_model *model) {
    VEC_EACH (node, &model->graph->nodes) {
        if (node->op == OP_STORE && model->run.values[node->id].count) {
            const struct node *state = model->states[node->id];
            drop_value(model, state);
            model->run.values[state->id] = model->run.values[node->id];
            model->pools[state->id] = model->pools[node->id];
            model->pools[node->id] = (struct pool){0};
        }
        if (node->op != OP_STATE) drop_value(model, node);
    }
}

static bool evaluate(struct float_model *model, const struct node *node, struct diag *diag) {
    struct pool scratch = {0};
    struct evaluation evaluation = {.node = node, .scratch = &scratch, .diag = diag};
    bool computed = prepare_evaluation(&evaluation, &model->run, &model->pools[node->id]) &&
                    evaluate_fast(model->blas, &evaluation);
    pool_free(&scratch);
    return computed;
}

bool float_model_run(struct float_model *model, struct diag *diag) {
    begin_run(model);
    VEC_EACH (node, &model->graph->nodes) {
        if (!model->last_uses[node->id]) continue;
        if (!evaluate(model, node, diag)) return false;
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i] && model->last_uses[node->operands[i]->id] == node->id)
                drop_value(model, node->operands[i]);
    }
    return true;
}

void float_model_reset(struct float_model *model) {
    VEC_EACH (node, &model->graph->nodes) drop_value(model, node);
}
