/* The only place that knows the passes' order. After each pass its IR is dumped, if that was asked for, and
 * then verified, so that broken IR can still be read. */
#include "passes/caches.h"
#include "passes/graph/graph_passes.h"
#include "passes/graph/quantise.h"
#include "passes/pipelining.h"
#include "passes/window.h"

#include <inttypes.h>

enum pass {
    PASS_SIMPLIFY,
    PASS_PRECONDITION,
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
    [PASS_BOUND] = "bound",       [PASS_QUANTISE] = "quantise",
    [PASS_CUT] = "cut",           [PASS_PLACE] = "place",
    [PASS_LOWER] = "lower",       [PASS_FUSE] = "fuse",
    [PASS_TILE] = "tile",         [PASS_LAYOUT] = "layout",
    [PASS_ASSIGN] = "assign",     [PASS_ARENA] = "arena"};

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

/* All that may give the weights other values than the source does. */
static bool prepare_weights(const struct compiler *compiler, struct graph *graph) {
    const struct compile_options *options = compiler->options;
    const struct calibration_hooks *calibration = options->calibration;
    if (calibration && !calibration->declare(calibration->user, graph)) return false;
    /* Before any weight is read. */
    matrix_list matrices = list_matrices(compiler->pool, graph, compiler->target);
    if (!check_weights_fit(compiler, &matrices)) return false;

    const float *const *channel_rms = NULL;
    if (calibration && !calibration->measure(calibration->user, graph, &channel_rms)) return false;
    bool changed = options->precondition && !options->only_sizes && precondition(graph, channel_rms);
    if (!end_graph_pass(compiler, PASS_PRECONDITION, NULL, NULL)) return false;
    if (!changed && !calibration) return true;

    compiler->module->unrounded = calibration ? graph_copy(graph) : graph;
    compiler->module->prepared = graph;
    return !calibration || calibration->round(calibration->user, graph);
}

static bool run_graph_passes(struct compiler *compiler, struct graph *graph) {
    if (!simplify(graph, compiler->options->optimise, compiler->diag)) return false;
    if (!end_graph_pass(compiler, PASS_SIMPLIFY, NULL, NULL)) return false;

    if (!prepare_weights(compiler, graph)) return false;
    if (compiler->module->prepared == graph) {
        graph = graph_copy(graph);
        compiler->graph = graph;
        compiler->module->graph = graph;
    }

    compiler->ranges =
        bound_ranges(graph, may_derive(compiler->chip_context) && !compiler->options->only_sizes);
    if (!end_graph_pass(compiler, PASS_BOUND, annotate_range, compiler->ranges)) return false;

    compiler->uses = graph_count_uses(compiler->pool, graph);
    compiler->numerics = quantise(compiler);
    return compiler->numerics &&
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
    work_on_pieces(compiler, cut_graph(compiler->pool, whole.graph, *bucket->cut, bucket));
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

/* Trials take long and hardly depend on the domains, so the first partition serves for all. */
static bucket_list choose_cut_buckets(struct compiler compiler, const matrix_list *matrices,
                                      int most_domains) {
    struct module module = *compiler.module;
    struct partition partition = partition_graph(&compiler, matrices, most_domains);
    module.domain_count = partition.domain_count;
    compiler.module = &module;
    compiler.domains = partition.domains;
    bucket_list buckets = choose_buckets(compiler.pool, compiler.graph);
    choose_cuts(&compiler, &buckets);
    return buckets;
}

static bool make_schedules(struct compiler *compiler, bucket_list buckets) {
    struct module *module = compiler->module;
    begin_schedules(compiler);
    VEC_RESERVE(compiler->pool, &module->schedules, buckets.count);
    /* The largest goes first: it decides how each weight is sliced, and the others share that one copy. */
    for (size_t i = buckets.count; i-- > 0;) {
        module->schedules.items[i] = make_schedule(compiler, &buckets.items[i]);
        if (!module->schedules.items[i]) return false;
    }
    module->schedules.count = buckets.count;
    return true;
}

/* On a copy of the compiler, so that an attempt that does not fit leaves nothing behind. */
static enum fit attempt_schedules(struct compiler compiler, bucket_list buckets, const matrix_list *matrices,
                                  int *most_domains) {
    struct pool *owner = compiler.pool;
    const struct module unscheduled = *compiler.module;
    compiler.pool = POOL_NEW(owner, struct pool);
    struct partition partition = partition_graph(&compiler, matrices, *most_domains);
    compiler.domains = partition.domains;
    compiler.module->domain_count = partition.domain_count;

    enum fit fit =
        make_schedules(&compiler, buckets) ? judge_fit(&compiler, &partition, most_domains) : FIT_REFUSED;
    if (fit == FIT_NEEDS_MORE_DOMAINS) {
        *compiler.module = unscheduled;
        pool_free(compiler.pool);
    } else {
        pool_adopt(owner, compiler.pool);
    }
    return fit;
}

/* What a domain needs beside its weights is known only once it has been scheduled. */
static bool schedule_in_domains(const struct compiler *compiler, bool only_one) {
    matrix_list matrices = list_matrices(compiler->pool, compiler->graph, compiler->target);
    if (!check_weights_fit(compiler, &matrices)) return false;

    count_caches_with_matrices(compiler, &matrices);
    int most_domains = guess_domain_count(compiler->target, &matrices);
    if (only_one && most_domains > 1) return false;
    bucket_list buckets = choose_cut_buckets(*compiler, &matrices, most_domains);
    for (;;) {
        enum fit fit = attempt_schedules(*compiler, buckets, &matrices, &most_domains);
        if (fit != FIT_NEEDS_MORE_DOMAINS || only_one) return fit == FIT_GOOD;
        if (compiler->options->dump_after)
            fprintf(compiler->options->dump, "# again from place, in at most %d address domains\n",
                    most_domains);
    }
}

static bool can_save_room(const struct compiler *compiler) {
    return compiler->may_keep_in_place || compiler->caches || compiler->may_choose_cuts;
}

/* Gives up the next thing that takes room in the address domains. */
static void save_room(struct compiler *compiler) {
    const char *change = "with no bucket cut";
    if (compiler->may_keep_in_place) {
        compiler->may_keep_in_place = false;
        change = "with no buffer in place";
    } else if (compiler->caches) {
        compiler->caches = NULL;
        change = "with dense states";
    } else {
        compiler->may_choose_cuts = false;
    }
    if (compiler->options->dump_after) fprintf(compiler->options->dump, "# again from place, %s\n", change);
}

static bool schedule_silently(struct compiler compiler, bool only_one_domain) {
    struct diag silent = {0};
    compiler.diag = &silent;
    return schedule_in_domains(&compiler, only_one_domain);
}

/* Leaves `attempt` with what it has kept. */
static bool schedule_as_room_allows(struct compiler *attempt) {
    const struct module unscheduled = *attempt->module;
    while (can_save_room(attempt)) {
        if (schedule_silently(*attempt, false)) return true;
        bool lacks_room = attempt->module->is_too_large;
        *attempt->module = unscheduled;
        if (!lacks_room) {
            /* Any other failure is met again, and reported. */
            if (attempt->options->dump_after) fputs("# again from place\n", attempt->options->dump);
            break;
        }
        save_room(attempt);
    }
    return schedule_in_domains(attempt, false);
}

/* Older versions of rknpu have only one domain, so there that is worth more than speed. The module changes
 * only if one is enough. */
static void try_one_domain(struct compiler *attempt, const struct module *unscheduled) {
    const struct module in_several = *attempt->module;
    matrix_list matrices = list_matrices(attempt->pool, attempt->graph, attempt->target);
    if (guess_domain_count(attempt->target, &matrices) > 1 || !can_save_room(attempt)) return;
    while (can_save_room(attempt)) {
        *attempt->module = *unscheduled;
        save_room(attempt);
        if (schedule_silently(*attempt, true)) return;
    }
    *attempt->module = in_several;
    if (attempt->options->dump_after)
        fprintf(attempt->options->dump, "# back to the schedules in %d address domains\n",
                in_several.domain_count);
}

static bool schedule_module(const struct compiler *compiler) {
    if (compiler->options->saves_room) return schedule_in_domains(compiler, false);

    const struct module unscheduled = *compiler->module;
    struct compiler attempt = *compiler;
    attempt.caches = choose_caches(compiler);
    attempt.may_keep_in_place = compiler->target->driver == NPU_DRIVER_ROCKET;
    attempt.may_choose_cuts = compiler->options->pipelining == PIPELINE_AUTO;
    if (!schedule_as_room_allows(&attempt)) return false;
    bool is_for_rknpu = compiler->target->driver == NPU_DRIVER_RKNPU;
    if (is_for_rknpu && compiler->module->domain_count > 1) try_one_domain(&attempt, &unscheduled);
    return true;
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
                                   .recorded_only = options->recorded_only};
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
