/* The public calls that build a graph. The graph builder makes every check of types and shapes. */
#include "compiler/interface/requests.h"
#include "compiler/interface/spatial.h"

enum { CAN_BUILD = HANDLE_EMPTY | HANDLE_BUILDING };

/* `what` and `name` say what was to be added. */
static ork_status conclude(ork_compiler *compiler, struct pool *scratch, struct refusal refusal,
                           const char *what, const char *name) {
    if (!refusal.reason) {
        compiler->state = HANDLE_BUILDING;
        return ORK_OK;
    }
    if (name) what = pool_printf(scratch, "%s '%s'", what, name);
    diag_error(&compiler->diag, NO_SPAN, "%s is refused: %s", what, refusal_text(scratch, refusal));
    return ORK_ERROR_COMPILE;
}

static ork_status add_dim(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    struct dim dim = *(const struct dim *)arguments;
    dim.name = handle_keep_text(compiler, dim.name);
    return conclude(compiler, scratch, builder_add_dim(&compiler->builder, dim), "dim", dim.name);
}

ork_status ork_compiler_add_dim(ork_compiler *compiler, const char *name, int64_t bound) {
    return handle_call(compiler, CAN_BUILD, add_dim, &(struct dim){.name = name, .bound = bound});
}

struct value_request {
    request_maker *make;
    const void *given;
    const ork_value **value;
};

static ork_status add_node(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    const struct value_request *wanted = arguments;
    if (!wanted->value) return HANDLE_REFUSE(compiler, "there is no place for the value");
    struct node request = {0};
    if (!wanted->make(compiler, wanted->given, &request)) return ORK_ERROR_ARGUMENT;
    struct node *node;
    struct refusal refusal = node_has_trait(&request, TRAIT_SPATIAL)
                                 ? add_spatial_request(&compiler->builder, &request, &node)
                                 : builder_add(&compiler->builder, &request, &node);
    ork_status status = conclude(compiler, scratch, refusal, op_infos[request.op].name, request.name);
    *wanted->value = (const ork_value *)node;
    return status;
}

static ork_status add_value(ork_compiler *compiler, request_maker *make, const void *given,
                            const ork_value **value) {
    ork_status status =
        handle_call(compiler, CAN_BUILD, add_node, &(struct value_request){make, given, value});
    /* Only now, since the place may hold an operand. */
    if (status != ORK_OK && value) *value = NULL;
    return status;
}

ork_status ork_compiler_add_input(ork_compiler *compiler, const ork_value_info *input,
                                  const ork_value **value) {
    return add_value(compiler, request_input, input, value);
}

ork_status ork_compiler_add_state(ork_compiler *compiler, const ork_value_info *state,
                                  const ork_value **value) {
    return add_value(compiler, request_state, state, value);
}

ork_status ork_compiler_add_weight(ork_compiler *compiler, const ork_weight *weight,
                                   const ork_value **value) {
    return add_value(compiler, request_weight, weight, value);
}

ork_status ork_compiler_add_operation(ork_compiler *compiler, const ork_operation *operation,
                                      const ork_value **value) {
    return add_value(compiler, request_operation, operation, value);
}

static ork_status add_output(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    struct output output = *(const struct output *)arguments;
    output.name = handle_keep_text(compiler, output.name);
    return conclude(compiler, scratch, builder_add_output(&compiler->builder, output), "output", output.name);
}

ork_status ork_compiler_add_output(ork_compiler *compiler, const char *name, const ork_value *value) {
    return handle_call(compiler, CAN_BUILD, add_output,
                       &(struct output){.name = name, .value = node_of_value(value)});
}

static ork_status add_meta(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    const struct meta *given = arguments;
    if (!given->key || !*given->key || !given->value)
        return HANDLE_REFUSE(compiler, "a meta entry needs a key and a text");
    struct refusal refusal = {NOT_REFUSED, NULL};
    if (map_get_name(&compiler->meta_keys, given->key)) {
        refusal.reason = REFUSED_NAME_TAKEN;
    } else {
        struct meta meta = {handle_keep_text(compiler, given->key), handle_keep_text(compiler, given->value)};
        map_set_name(&compiler->pool, &compiler->meta_keys, meta.key, (void *)meta.value);
        VEC_PUSH(&compiler->pool, &compiler->graph.meta, meta);
    }
    return conclude(compiler, scratch, refusal, "meta key", given->key);
}

ork_status ork_compiler_add_meta(ork_compiler *compiler, const char *key, const char *text) {
    return handle_call(compiler, CAN_BUILD, add_meta, &(struct meta){key, text});
}

struct value_query {
    const struct node *node;
    ork_value_info *info;
};

static ork_status describe_value(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    (void)scratch;
    const struct value_query *query = arguments;
    const struct graph *graph = &compiler->graph;
    const struct node *node = query->node;
    ork_value_info *info = query->info;
    if (!node || node->id >= graph->nodes.count || graph->nodes.items[node->id] != node)
        return HANDLE_REFUSE(compiler, "the value is not one of this compiler's");
    if (!info || info->size < SIZE_THROUGH(ork_value_info, shape))
        return HANDLE_REFUSE(compiler, "give an ork_value_info whose size is set to its sizeof");
    info->name = node->name;
    info->type = node->type;
    if (info->size >= SIZE_THROUGH(ork_value_info, ring_positions))
        info->ring_positions = node->ring_positions;
    info->shape = (ork_shape){.rank = node->shape.rank};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        struct extent extent = node->shape.axes[axis];
        info->shape.axes[axis].factor = extent.factor;
        if (extent.dim != NO_DIM) info->shape.axes[axis].dim = graph->dims[extent.dim].name;
    }
    return ORK_OK;
}

ork_status ork_compiler_describe(ork_compiler *compiler, const ork_value *value, ork_value_info *info) {
    return handle_call(compiler, HANDLE_SHOWS_GRAPH, describe_value,
                       &(struct value_query){node_of_value(value), info});
}
