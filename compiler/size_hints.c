#include "compiler/size_hints.h"

#include "passes/graph/graph_passes.h"
#include "passes/partition.h"

#include <inttypes.h>
#include <stdlib.h>

/* More weights than this take too long to read for a hint. Their trials only estimate sizes... */
#define MOST_WEIGHTS_READ (INT64_C(256) << 20)
/* ...and so must leave this part of each limit unused. */
enum { MARGIN_PART = 16 };

/* Longer runs of a language model gain next to nothing, and each trial of one takes many seconds. */
enum { LARGEST_HINTED_CHUNK = 1024 };

enum { MAX_SIZES = MAX_DIMS + 1 };

/* A number that the user can lower: CHUNK, CONTEXT or a dim's bound. */
struct size_setting {
    const char *name;
    int dim; /* NO_DIM for a const. */
    int64_t value;
    int least_halvings, most_halvings;
};

struct change {
    int halvings[MAX_SIZES];
    const ork_type *type; /* Of the products' weights; NULL to keep theirs. */
};

struct hint_search {
    struct pool pool;
    const struct refused_model *model;
    struct diag *diag;
    struct compile_options options; /* For the trials. */
    struct size_setting sizes[MAX_SIZES];
    int size_count;
    bool has_type_w;
    int64_t weight_bytes;       /* Of the refused model... */
    int64_t trial_weight_bytes; /* ...and of the last trial that fitted. */
};

typedef VEC(const char *) define_list;

/* A later define of a name replaces an earlier one. */
static bool build_with(const struct refused_model *model, const define_list *added, struct graph *graph) {
    struct frontend_options options = *model->frontend;
    define_list defines = {0};
    for (size_t i = 0; i < options.define_count; i++) VEC_PUSH(graph->pool, &defines, options.defines[i]);
    VEC_EACH (define, added) VEC_PUSH(graph->pool, &defines, define);
    options.defines = defines.items;
    options.define_count = defines.count;
    return frontend_build(model->source, &options, model->files, graph, &(struct diag){0});
}

static int64_t largest_bound(const struct graph *graph) {
    int64_t bound = 1;
    for (int dim = 0; dim < graph->dim_count; dim++) bound = max_i64(bound, graph->dims[dim].bound);
    return bound;
}

/* The largest bound of a dim under that define, or 0 if the source does not take it. */
static int64_t bound_with(const struct refused_model *model, const char *define) {
    if (!model->source) return 0;
    struct pool pool = {0};
    struct graph graph = {.pool = &pool};
    int64_t bound = build_with(model, &(define_list){&define, 1, 1}, &graph) ? largest_bound(&graph) : 0;
    pool_free(&pool);
    return bound;
}

static void add_size(struct hint_search *search, const char *name, int dim, int64_t value, int64_t least,
                     int64_t most) {
    struct size_setting size = {.name = name, .dim = dim, .value = value};
    while (value >> size.least_halvings > most) size.least_halvings++;
    while (value >> (size.most_halvings + 1) >= least) size.most_halvings++;
    if (size.most_halvings) search->sizes[search->size_count++] = size;
}

/* An imported model's CHUNK is its dim's bound, and its meta has its CONTEXT. */
static void find_settings(struct hint_search *search) {
    const struct refused_model *model = search->model;
    const struct graph *graph = model->graph;
    int64_t rows = largest_bound(graph);
    if (bound_with(model, "CHUNK=1") == 1)
        add_size(search, "CHUNK", NO_DIM, rows, 1, LARGEST_HINTED_CHUNK);
    else
        for (int dim = 0; dim < graph->dim_count; dim++)
            add_size(search, graph->dims[dim].name, dim, graph->dims[dim].bound, 1, INT64_MAX);

    /* A CONTEXT below the rows of a run would only be a smaller CHUNK. */
    VEC_EACH (meta, &graph->meta)
        if (strcmp(meta.key, "context") == 0 && bound_with(model, "CONTEXT=1"))
            add_size(search, "CONTEXT", NO_DIM, strtoll(meta.value, NULL, 10), rows, INT64_MAX);
    search->has_type_w = bound_with(model, "W=i8") != 0;
}

static define_list defines_of(struct pool *pool, const struct hint_search *search,
                              const struct change *change) {
    define_list defines = {0};
    for (int i = 0; i < search->size_count; i++) {
        const struct size_setting *size = &search->sizes[i];
        if (!change->halvings[i]) continue;
        VEC_PUSH(pool, &defines,
                 pool_printf(pool, "%s=%" PRId64, size->name, size->value >> change->halvings[i]));
    }
    if (change->type && search->has_type_w)
        VEC_PUSH(pool, &defines, pool_printf(pool, "W=%s", type_name(*change->type)));
    return defines;
}

/* As if the user had declared them so. If another use of one forbids that, the passes' verifier says no. */
static void declare_weights_as(struct graph *graph, ork_type type) {
    VEC_EACH (node, &graph->nodes) {
        struct node *weight = node->op == OP_LINEAR ? node->operands[PRODUCT_RIGHT] : NULL;
        if (!weight || weight->op != OP_WEIGHT || weight->weight.data->is_integer) continue;
        weight->type = type;
        weight->quantisation.group = 0;
    }
}

static bool make_changed_graph(const struct hint_search *search, const struct change *change,
                               struct graph *graph) {
    const struct refused_model *model = search->model;
    if (model->source) {
        define_list defines = defines_of(graph->pool, search, change);
        if (!build_with(model, &defines, graph)) return false;
    } else {
        struct graph original = *model->graph;
        original.pool = graph->pool;
        *graph = *graph_copy(&original);
        for (int i = 0; i < search->size_count; i++)
            graph->dims[search->sizes[i].dim].bound >>= change->halvings[i];
    }
    if (change->type && !search->has_type_w) declare_weights_as(graph, *change->type);
    return graph_verify(graph, &(struct diag){0}, "a trial");
}

static int64_t weight_bytes_of(struct pool *pool, const struct module *module) {
    matrix_list matrices = list_matrices(pool, module->graph, module->target);
    return matrices_bytes(&matrices);
}

static bool fits(struct hint_search *search, const struct change *change) {
    struct pool pool = {0};
    struct graph graph = {.pool = &pool};
    struct module module;
    bool compiled =
        make_changed_graph(search, change, &graph) &&
        passes_run(&graph, &search->options, search->model->module->chip, &module, &(struct diag){0});
    if (compiled) search->trial_weight_bytes = weight_bytes_of(&pool, &module);
    pool_free(&pool);
    return compiled;
}

/* Undoes as many halvings of one size as it can, in a change that fits. */
static void relax(struct hint_search *search, struct change *change, int size) {
    int too_few = search->sizes[size].least_halvings - 1;
    while (too_few + 1 < change->halvings[size]) {
        struct change milder = *change;
        milder.halvings[size] = (too_few + change->halvings[size] + 1) / 2;
        if (fits(search, &milder))
            *change = milder;
        else
            too_few = milder.halvings[size];
    }
}

static void give_hint(struct hint_search *search, const struct change *change) {
    struct pool *pool = &search->pool;
    const char *text = "";
    const char *joint = "";
    if (change->type) {
        text = pool_printf(pool, "%s weights (%s)", type_name(*change->type),
                           bytes_text(pool, search->trial_weight_bytes));
        if (!search->has_type_w) text = pool_printf(pool, "%s declared for every product", text);
        joint = " and ";
    }
    for (int i = 0; i < search->size_count; i++) {
        if (!change->halvings[i]) continue;
        text = pool_printf(pool, "%s%sa smaller %s", text, joint, search->sizes[i].name);
        joint = " and ";
    }
    joint = ":";
    define_list defines = defines_of(pool, search, change);
    VEC_EACH (define, &defines) {
        text = pool_printf(pool, "%s%s %s%s", text, joint, search->model->source ? "-D " : "", define);
        joint = "";
    }
    diag_hint(search->diag, "it would fit with %s", text);
}

/* Lowers the sizes from `first` to `end - 1` as little as it can, and gives that as a hint if it fits. */
static bool try_change(struct hint_search *search, const ork_type *type, int first, int end) {
    struct change change = {.type = type};
    for (int i = first; i < end; i++) change.halvings[i] = search->sizes[i].most_halvings;
    if (!fits(search, &change)) return false;
    if (type && search->trial_weight_bytes > search->weight_bytes) return false;
    for (int i = end; i-- > first;) relax(search, &change, i);
    give_hint(search, &change);
    return true;
}

static bool try_sizes(struct hint_search *search) {
    bool found = false;
    for (int i = 0; i < search->size_count; i++) found |= try_change(search, NULL, i, i + 1);
    return found || (search->size_count > 1 && try_change(search, NULL, 0, search->size_count));
}

/* The widest type that fits, with the first `size_count` sizes lowered if need be. */
static bool try_types(struct hint_search *search, int size_count) {
    static const ork_type types[] = {ORK_I8, ORK_I4};
    if (search->model->has_fixed_types || !search->weight_bytes) return false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (try_change(search, &types[i], 0, size_count)) return true;
    return false;
}

static struct compile_options trial_options(const struct refused_model *model, int64_t weight_bytes) {
    struct compile_options options = *model->options;
    options.dump_after = NULL;
    options.calibration = NULL;
    options.saves_room = true;
    options.only_sizes = weight_bytes > MOST_WEIGHTS_READ;
    if (!options.only_sizes) return options;
    options.target.address_space_bytes -= options.target.address_space_bytes / MARGIN_PART;
    options.target.max_arena_bytes -= options.target.max_arena_bytes / MARGIN_PART;
    return options;
}

void hint_at_sizes(const struct refused_model *model, struct diag *diag) {
    struct hint_search search = {.model = model, .diag = diag};
    search.weight_bytes = weight_bytes_of(&search.pool, model->module);
    search.options = trial_options(model, search.weight_bytes);
    find_settings(&search);

    bool found = try_sizes(&search);
    found |= try_types(&search, 0);
    if (!found && search.size_count) found = try_types(&search, search.size_count);
    if (!found)
        diag_note(diag, "orkc found no smaller dims, and no narrower type for the weights, that would fit");
    pool_free(&search.pool);
}
