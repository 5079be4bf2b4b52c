/* The only place that knows the passes' order. After each pass its IR is dumped, if that was asked for, and
 * then verified, so that broken IR can still be read. */
#include "ir/chip_spatial.h"
#include "passes/address_window.h"
#include "passes/fitting.h"
#include "passes/graph/graph_passes.h"
#include "passes/graph/legalise/legalise.h"
#include "passes/graph/quantise.h"
#include "passes/one_bucket.h"
#include "passes/schedule/cut/cut.h"

#include <inttypes.h>

enum pass {
    PASS_SIMPLIFY,
    PASS_PRECONDITION,
    PASS_LEGALISE,
    PASS_BOUND,
    PASS_QUANTISE,
    PASS_CUT,
    PASS_PLACE,
    PASS_LOWER,
    PASS_FUSE,
    PASS_TILE,
    PASS_LAYOUT,
    PASS_ASSIGN,
    PASS_ARENA,
    PASS_COUNT
};

static const char *const pass_names[PASS_COUNT] = {
    [PASS_SIMPLIFY] = "simplify", [PASS_PRECONDITION] = "precondition",
    [PASS_LEGALISE] = "legalise", [PASS_BOUND] = "bound",
    [PASS_QUANTISE] = "quantise", [PASS_CUT] = "cut",
    [PASS_PLACE] = "place",       [PASS_LOWER] = "lower",
    [PASS_FUSE] = "fuse",         [PASS_TILE] = "tile",
    [PASS_LAYOUT] = "layout",     [PASS_ASSIGN] = "assign",
    [PASS_ARENA] = "arena"};

const char *pass_name(size_t index) {
    return index < PASS_COUNT ? pass_names[index] : NULL;
}

static bool begin_dump(const struct compiler *compiler, enum pass pass) {
    const char *wanted = compiler->options->dump_after;
    if (!wanted || (strcmp(wanted, pass_names[pass]) != 0 && strcmp(wanted, "all") != 0)) return false;
    fprintf(compiler->options->dump, "# after %s\n", pass_names[pass]);
    return true;
}

static bool begin_bucket_dump(const struct compiler *compiler, enum pass pass,
                              const int64_t limit[MAX_DIMS]) {
    if (!begin_dump(compiler, pass)) return false;
    FILE *stream = compiler->options->dump;
    fputs("schedule", stream);
    for (int dim = 0; dim < compiler->graph->dim_count; dim++)
        fprintf(stream, " %s<=%" PRId64, compiler->graph->dims[dim].name, limit[dim]);
    const struct spatial_rules *rules = compiler->chip->spatial;
    if (compiler->avoids_ppu && abilities_of(rules, compiler->target->driver)->pools)
        fputs(every_driver_has_tables(rules) ? " without the PPU" : " without the PPU or tables", stream);
    fputc('\n', stream);
    return true;
}

static bool end_graph_pass(const struct compiler *compiler, enum pass pass,
                           void (*annotate)(const void *findings, const struct node *node, FILE *stream),
                           const void *findings) {
    if (begin_dump(compiler, pass)) graph_print(compiler->graph, compiler->options->dump, annotate, findings);
    return graph_verify(compiler->graph, compiler->diag, pass_names[pass]);
}

static bool end_kernels_pass(const struct compiler *compiler, enum pass pass, const struct kernels *kernels) {
    if (begin_bucket_dump(compiler, pass, kernels->limit))
        kernels_print(compiler->graph, kernels, compiler->options->dump);
    return kernels_verify(kernels, compiler->diag, pass_names[pass]);
}

static bool end_plan_pass(const struct compiler *compiler, enum pass pass, const struct plan *plan) {
    if (begin_bucket_dump(compiler, pass, plan->kernels->limit)) plan_print(plan, compiler->options->dump);
    return plan_verify(plan, compiler->target, compiler->diag, pass_names[pass]);
}

/* A convolution that takes an image in int8 has had its weights rounded with the image's scale in them. */
static bool has_folded_image(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_QUANTIZE && node->origin->op == OP_CONV) return true;
    return false;
}

/* All that may give the weights other values than the source does. */
static bool prepare_weights(const struct compiler *compiler, struct graph *graph) {
    const struct compile_options *options = compiler->options;
    const struct calibration_hooks *calibration = options->calibration;
    if (calibration && !calibration->declare(calibration->user, graph)) return false;
    /* Before any weight is read. */
    matrix_list matrices = list_matrices(compiler->pool, graph, compiler->target);
    if (!check_weights_fit(compiler, &matrices) || !check_filters_fit(compiler, graph)) return false;

    const float *const *channel_rms = NULL;
    if (calibration && !calibration->measure(calibration->user, graph, &channel_rms)) return false;
    bool changed = options->precondition && !options->only_sizes && precondition(graph, channel_rms);
    if (calibration && !calibration->quantise_maps(calibration->user, graph, compiler->chip)) return false;
    /* Calibration may yet choose the weights' types. */
    if (!calibration) changed |= keep_rows_in_halves(compiler->chip, graph);
    if (!end_graph_pass(compiler, PASS_PRECONDITION, NULL, NULL)) return false;
    if (!changed && !calibration && !has_folded_image(graph)) return true;

    compiler->module->unrounded = calibration ? graph_copy(graph) : graph;
    compiler->module->prepared = graph;
    if (!calibration) return true;
    if (!calibration->round(calibration->user, graph)) return false;
    keep_rows_in_halves(compiler->chip, graph);
    return true;
}

static bool run_graph_passes(struct compiler *compiler, struct graph *graph) {
    bool has_f16_maps = compiler->chip->spatial->has_f16_maps;
    if (!simplify(graph, compiler->options->optimise, has_f16_maps, compiler->diag)) return false;
    if (!end_graph_pass(compiler, PASS_SIMPLIFY, NULL, NULL)) return false;

    if (!prepare_weights(compiler, graph)) return false;
    if (compiler->module->prepared == graph) {
        graph = graph_copy(graph);
        compiler->graph = graph;
        compiler->module->graph = graph;
    }

    if (!legalise(compiler, graph) || !end_graph_pass(compiler, PASS_LEGALISE, NULL, NULL)) return false;

    compiler->ranges =
        bound_ranges(graph, may_derive(compiler->chip_context) && !compiler->options->only_sizes);
    if (!end_graph_pass(compiler, PASS_BOUND, annotate_range, compiler->ranges)) return false;

    compiler->uses = graph_count_uses(compiler->pool, graph);
    return quantise(compiler) &&
           end_graph_pass(compiler, PASS_QUANTISE, annotate_numerics, compiler->numerics);
}

static const struct kernels *make_kernels(struct compiler *compiler, const int64_t limit[MAX_DIMS],
                                          const struct placement *placements) {
    struct kernels *kernels = lower(compiler, limit, placements);
    if (!kernels || !end_kernels_pass(compiler, PASS_LOWER, kernels)) return NULL;
    fuse(compiler, kernels);
    return end_kernels_pass(compiler, PASS_FUSE, kernels) ? kernels : NULL;
}

static const struct plan *make_plan(struct compiler *compiler, const struct kernels *kernels) {
    struct plan *plan = tile(compiler, kernels);
    if (!plan || !end_plan_pass(compiler, PASS_TILE, plan)) return NULL;
    choose_layouts(compiler, plan);
    return end_plan_pass(compiler, PASS_LAYOUT, plan) ? plan : NULL;
}

static const struct program *make_program(struct compiler *compiler, const struct plan *plan) {
    const int64_t *limit = plan->kernels->limit;
    const struct steps *steps = assign_steps(compiler, plan);
    if (begin_bucket_dump(compiler, PASS_ASSIGN, limit)) steps_print(steps, compiler->options->dump);
    if (!steps_verify(steps, compiler->diag, pass_names[PASS_ASSIGN])) return NULL;

    const struct program *program = allocate_arenas(compiler, steps);
    if (!program) return NULL;
    if (begin_bucket_dump(compiler, PASS_ARENA, limit)) program_print(program, compiler->options->dump);
    return program_verify(program, compiler->diag, pass_names[PASS_ARENA]) ? program : NULL;
}

static const struct schedule *schedule_graph(struct compiler *compiler, const int64_t limit[MAX_DIMS]) {
    const struct placement *placements = place(compiler, limit);
    if (begin_bucket_dump(compiler, PASS_PLACE, limit))
        placements_print(compiler->graph, placements, compiler->options->dump);

    const struct kernels *kernels = make_kernels(compiler, limit, placements);
    const struct plan *plan = kernels ? make_plan(compiler, kernels) : NULL;
    const struct program *program = plan ? make_program(compiler, plan) : NULL;
    if (!program) return NULL;

    struct schedule *schedule = POOL_NEW(compiler->pool, struct schedule);
    *schedule = (struct schedule){.graph = compiler->graph,
                                  .placements = placements_of_whole(compiler, placements),
                                  .kernels = kernels,
                                  .plan = plan,
                                  .program = program};
    memcpy(schedule->limit, limit, sizeof schedule->limit);
    return schedule;
}

const struct schedule *make_schedule(struct compiler *compiler, const struct shape_bucket *bucket) {
    if (!bucket->cut) {
        if (begin_bucket_dump(compiler, PASS_CUT, bucket->limit))
            fputs("  not cut\n", compiler->options->dump);
        return schedule_graph(compiler, bucket->limit);
    }

    const struct compiler whole = *compiler;
    work_on_pieces(compiler, cut_graph(compiler, *bucket->cut, bucket));
    compiler->cut = bucket->cut;
    struct shape_bucket pieces = *bucket;
    graph_cap_dims(compiler->graph, pieces.limit);
    if (begin_bucket_dump(compiler, PASS_CUT, pieces.limit))
        graph_print(compiler->graph, compiler->options->dump, annotate_piece, compiler->pieces);

    const struct schedule *schedule = NULL;
    if (graph_verify(compiler->graph, compiler->diag, pass_names[PASS_CUT]))
        schedule = schedule_graph(compiler, pieces.limit);
    work_on_whole(compiler, &whole);
    return schedule;
}

void begin_schedules(struct compiler *compiler) {
    compiler->leaf_storages =
        POOL_ARRAY(compiler->pool, const struct storage *, compiler->graph->nodes.count);
    compiler->ones = POOL_ARRAY(compiler->pool, const struct weights *, compiler->graph->nodes.count);
    declare_ports(compiler);
}

bool passes_run(const struct graph *graph, const struct compile_options *options, const struct chip *chip,
                struct module *module, struct diag *diag) {
    struct pool *pool = graph->pool;
    struct graph *copy = graph_copy(graph);
    struct target *target = POOL_NEW(pool, struct target);
    *target = options->target;
    *module =
        (struct module){.target = target, .chip = chip, .prepared = graph, .unrounded = graph, .graph = copy};

    struct chip_context context = {.pool = pool,
                                   .target = target,
                                   .optimise = options->optimise,
                                   .recorded_only = options->recorded_only,
                                   .avoids_tables = !abilities_of(chip->spatial, target->driver)->tables};
    struct compiler compiler = {.pool = pool,
                                .diag = diag,
                                .options = options,
                                .target = target,
                                .chip = chip,
                                .chip_context = &context,
                                .module = module,
                                .graph = copy};
    if (!run_graph_passes(&compiler, copy)) return false;
    module->numerics = compiler.numerics;
    return schedule_module(&compiler);
}
