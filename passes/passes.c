/* The only place that knows the passes' order, so that each gets dumping and verifying. */
#include "passes/compiler.h"

static const struct {
    const char *name;
    bool (*run)(struct compiler *compiler);
} graph_passes[] = {
    {"simplify", simplify},
    {"bound", bound_ranges},
    {"quantise", quantise},
};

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
    if (index < COUNT_OF(graph_passes)) return graph_passes[index].name;
    index -= COUNT_OF(graph_passes);
    return index < COUNT_OF(schedule_passes) ? schedule_passes[index].name : NULL;
}

const struct node *node_origin(const struct node *node) {
    return facts_of(node)->origin;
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

static void copy_graph(const struct graph *original, struct graph *copy) {
    *copy = (struct graph){.pool = original->pool, .dim_count = original->dim_count};
    memcpy(copy->dims, original->dims, sizeof copy->dims);
    VEC_EACH (node, &original->nodes) {
        struct facts *facts = POOL_NEW(copy->pool, struct facts);
        facts->node = *node;
        facts->origin = node;
        VEC_PUSH(copy->pool, &copy->nodes, &facts->node);
    }
    VEC_EACH (output, &original->outputs) VEC_PUSH(copy->pool, &copy->outputs, output);
    VEC_EACH (meta, &original->meta) VEC_PUSH(copy->pool, &copy->meta, meta);
    replace_nodes(copy, copy->nodes.items);
}

static bool run_graph_passes(struct compiler *compiler) {
    for (size_t i = 0; i < COUNT_OF(graph_passes); i++) {
        if (!graph_passes[i].run(compiler)) return false;
        if (begin_dump(compiler->options, graph_passes[i].name))
            graph_print(&compiler->graph, compiler->options->dump);
        /* After the dump, so that broken IR can be read. */
        if (!graph_verify(&compiler->graph, compiler->diag, graph_passes[i].name)) return false;
    }
    return true;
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
    copy_graph(graph, &compiler->graph);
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
