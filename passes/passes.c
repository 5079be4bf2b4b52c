/* The only place that knows the passes' order, so that each gets dumping and verifying. */
#include "passes/compiler.h"

static const char *const graph_passes[] = {"simplify", "bound", "quantise"};

static const struct {
    const char *name;
    bool (*run)(struct compiler *compiler, struct schedule *schedule);
} schedule_passes[] = {
    {"place", place},
    {"lower", lower},
    {"fuse", fuse},
    {"tile", tile},
    {"layout", choose_layouts},
    {"assign", assign_steps},
    {"arena", allocate_arenas},
};

const char *pass_name(size_t index) {
    if (index < COUNT_OF(graph_passes)) return graph_passes[index];
    index -= COUNT_OF(graph_passes);
    return index < COUNT_OF(schedule_passes) ? schedule_passes[index].name : NULL;
}

const struct node *node_origin(const struct node *node) {
    return node->origin;
}

const float *weight_fixed_scales(const struct node *weight, bool is_kn) {
    const struct weights *weights = facts_of(weight)->packings[is_kn];
    return weights ? weights->fixed_scales : NULL;
}

static bool begin_dump(const struct compile_options *options, const char *pass) {
    if (!options->dump_after ||
        (strcmp(options->dump_after, pass) != 0 && strcmp(options->dump_after, "all") != 0))
        return false;
    fprintf(options->dump, "# after %s\n", pass);
    return true;
}

static void attach_facts(struct graph *graph, const struct range *ranges) {
    const int *uses = graph_count_uses(graph->pool, graph);
    VEC_EACH (node, &graph->nodes) {
        struct facts *facts = POOL_NEW(graph->pool, struct facts);
        *facts = (struct facts){.node = *node, .uses = uses[node->id], .magnitude = ranges[node->id]};
        graph->nodes.items[node->id] = &facts->node;
    }
    replace_nodes(graph, graph->nodes.items);
}

static bool end_graph_pass(struct compiler *compiler, const char *name, const struct range *ranges) {
    if (begin_dump(compiler->options, name))
        graph_print(&compiler->graph, compiler->options->dump, ranges ? annotate_range : NULL, ranges);
    /* After the dump, so that broken IR can be read. */
    return graph_verify(&compiler->graph, compiler->diag, name);
}

static bool run_graph_passes(struct compiler *compiler) {
    struct graph *graph = &compiler->graph;
    if (!simplify(graph, compiler->options->optimise, compiler->diag)) return false;
    if (!end_graph_pass(compiler, "simplify", NULL)) return false;
    const struct range *ranges = bound_ranges(graph, may_derive(compiler));
    if (!end_graph_pass(compiler, "bound", ranges)) return false;
    attach_facts(graph, ranges);
    return quantise(compiler) && end_graph_pass(compiler, "quantise", NULL);
}

static bool run_schedule_passes(struct compiler *compiler, struct schedule *schedule) {
    for (size_t i = 0; i < COUNT_OF(schedule_passes); i++) {
        if (!schedule_passes[i].run(compiler, schedule)) return false;
        if (begin_dump(compiler->options, schedule_passes[i].name))
            schedule_print(compiler->pool, &compiler->graph, schedule, compiler->options->dump);
        if (!schedule_verify(schedule, compiler->diag, schedule_passes[i].name)) return false;
    }
    return true;
}

bool passes_run(const struct graph *graph, const struct compile_options *options, struct program *program,
                struct diag *diag) {
    struct compiler *compiler = POOL_NEW(graph->pool, struct compiler);
    *compiler = (struct compiler){.pool = graph->pool,
                                  .diag = diag,
                                  .options = options,
                                  .target = &options->target,
                                  .program = program};
    compiler->graph = *graph_copy(graph);
    *program = (struct program){.graph = &compiler->graph};
    if (!run_graph_passes(compiler)) return false;
    build_ladder(compiler);
    /* The largest goes first: it decides how each weight is sliced, and the others share that one copy. */
    for (size_t i = program->schedules.count; i-- > 0;)
        if (!run_schedule_passes(compiler, program->schedules.items[i])) return false;
    int64_t device_bytes = 0;
    VEC_EACH (arena, &program->arenas)
        if (arena_is_on_device(arena->kind)) device_bytes += round_up(arena->size, BLOB_PAGE);
    /* About what a task's words take once loaded. */
    enum { TASK_BYTES = 1024 };
    return check_window(compiler, device_bytes + compiler->task_count * TASK_BYTES);
}
