#include "passes/schedule/lower.h"

static void lower_check(struct lowering *lowering, const struct node *node) {
    bool embeds = node->op == OP_EMBED;
    struct view indexes = flat_view(lowering, node->operands[embeds ? 1 : 2]);
    struct host_check check = {.span =
                                   embeds ? size_constant(1) : shape_span(&node->operands[1]->shape, 0, 1),
                               .limit = shape_span(&node->operands[0]->shape, 0, 1),
                               .subject = embeds ? CHECK_ID : CHECK_POSITION};
    /* Every layer of a model stores at the same position. */
    const struct operation *last = lowering->last_check;
    if (last && last->host.views[0].buffer == indexes.buffer &&
        memcmp(&last->host.check, &check, sizeof check) == 0)
        return;
    lowering->node = node;
    struct operation *operation = add_operation(lowering, embeds ? "check ids" : "check position",
                                                "a bad one must fail before any state changes");
    operation->purposes.items[0].prepares = true;
    operation->after = lowering->last_check;
    operation->host = (struct host_operation){
        .kernel = ROUTINE_CHECK, .views = {indexes}, .view_count = 1, .written_view = -1, .check = check};
    lowering->last_check = operation;
}

static void lower_outputs(struct lowering *lowering, const size_t *first_output, const size_t *next_output,
                          const struct node *node) {
    const struct program *program = lowering->compiler->program;
    for (size_t link = first_output[node->id]; link; link = next_output[link - 1]) {
        const struct port *port = &program->outputs.items[link - 1];
        struct view from = flat_view(lowering, node);
        struct buffer *to = stored_buffer(lowering, port->storage, node->type, from.rows, from.columns);
        to->name = port->name;
        add_row_copy(lowering, from, whole_view(to), "output", "the caller reads it dense");
    }
}

static void lower_node(struct lowering *lowering, const struct node *node) {
    if (!op_infos[node->op].operand_count || facts_of(node)->absorbed) return;
    if (node->op == OP_ATTENTION)
        lower_attention_versions(lowering, node);
    else if (lowering->schedule->placements[node->id].on_npu)
        lower_on_npu(lowering, node);
    else if (op_infos[node->op].traits & TRAIT_MOVES)
        lower_move(lowering, node);
    else if (node->op == OP_SUM || node->op == OP_MEAN)
        lower_reduce(lowering, node);
    else if (node->op == OP_STORE)
        lower_state_write(lowering, node);
    else
        lower_on_rows(lowering, node);
}

static const struct node *index_of(const struct node *node) {
    return node->op == OP_EMBED ? node->operands[1] : node->op == OP_STORE ? node->operands[2] : NULL;
}

/* Marks all that ids and positions are computed from. They are checked first, so that a bad one leaves no
 * state changed. */
static bool find_index_sources(struct compiler *compiler, bool *early) {
    const struct graph *graph = &compiler->graph;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (index_of(node)) early[index_of(node)->id] = true;
        if (!early[id]) continue;
        if (node->op == OP_STORE) {
            diag_error(compiler->diag, node->span,
                       "an id or a position is computed from this store, so it could not be checked before "
                       "the state changes");
            diag_hint(compiler->diag,
                      "compute it from the state before the store, or from the rows that are stored");
            return false;
        }
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i]) early[node->operands[i]->id] = true;
    }
    return true;
}

static void declare_ports(struct lowering *lowering) {
    struct compiler *compiler = lowering->compiler;
    struct program *program = compiler->program;
    VEC_EACH (node, &compiler->graph.nodes) {
        lowering->node = node;
        if (node->op == OP_INPUT)
            VEC_PUSH(compiler->pool, &program->inputs,
                     (struct port){node->name, node, flat_view(lowering, node).buffer->storage});
    }
    VEC_EACH (output, &compiler->graph.outputs) {
        int64_t bytes =
            shape_count_at(&output.value->shape, lowering->schedule->limit) * type_bytes(output.value->type);
        VEC_PUSH(
            compiler->pool, &program->outputs,
            (struct port){output.name, output.value, new_storage(compiler, ARENA_HOST, bytes, output.span)});
    }
}

bool lower(struct compiler *compiler, struct schedule *schedule) {
    const struct graph *graph = &compiler->graph;
    struct lowering lowering = {compiler, compiler->pool, schedule,
                                .values = POOL_ARRAY(compiler->pool, struct lowered, graph->nodes.count)};
    if (!compiler->program->outputs.count) declare_ports(&lowering);

    /* Each node's outputs, as lists of indexes plus one. */
    size_t *first_output = POOL_ARRAY(compiler->pool, size_t, graph->nodes.count),
           *next_output = POOL_ARRAY(compiler->pool, size_t, graph->outputs.count);
    for (size_t i = graph->outputs.count; i-- > 0;) {
        next_output[i] = first_output[graph->outputs.items[i].value->id];
        first_output[graph->outputs.items[i].value->id] = i + 1;
    }

    bool stores = false, *early = POOL_ARRAY(compiler->pool, bool, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) stores |= node->op == OP_STORE;
    if (stores && !find_index_sources(compiler, early)) return false;
    for (int round = 0; round < 2; round++) {
        VEC_EACH (node, &graph->nodes) {
            if (early[node->id] != (round == 0)) continue;
            lowering.node = node;
            lower_node(&lowering, node);
            lower_outputs(&lowering, first_output, next_output, node);
        }
        VEC_EACH (node, &graph->nodes)
            if (round == 0 && stores && index_of(node)) lower_check(&lowering, node);
    }
    schedule_link(compiler->pool, schedule);
    return true;
}
