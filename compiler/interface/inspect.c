#include "compiler/interface/inspect.h"

#include "backend/inspect/labels.h"
#include "compiler/verify/language_model.h"

#include <inttypes.h>
#include <stdlib.h>

static bool refuse_dim(const struct graph *graph, const char *name, struct diag *diag) {
    const char *names = "";
    for (int dim = 0; dim < graph->dim_count; dim++)
        names = pool_printf(graph->pool, "%s%s%s", names, dim ? ", " : "", graph->dims[dim].name);
    return DIAG_FAIL(diag, NO_SPAN, "--dim names '%s', but the program has %s%s", name,
                     *names ? "only " : "no dims", names);
}

/* `setting` is "NAME=SIZE". */
static bool set_dim(const struct graph *graph, const char *setting, int64_t dims[MAX_DIMS],
                    struct diag *diag) {
    const char *digits = strchr(setting, '=') + 1;
    const char *name = pool_printf(graph->pool, "%.*s", (int)(digits - 1 - setting), setting);
    int dim = 0;
    while (dim < graph->dim_count && strcmp(graph->dims[dim].name, name) != 0) dim++;
    if (dim == graph->dim_count) return refuse_dim(graph, name, diag);

    char *end;
    dims[dim] = strtoll(digits, &end, 10);
    return (!*end && dims[dim] >= 1 && dims[dim] <= graph->dims[dim].bound) ||
           DIAG_FAIL(diag, NO_SPAN, "--dim gives %s the size '%s', but that must be from 1 to %" PRId64, name,
                     digits, graph->dims[dim].bound);
}

static bool choose_dims(ork_compiler *compiler, int64_t dims[MAX_DIMS]) {
    const struct graph *graph = &compiler->graph;
    for (int dim = 0; dim < graph->dim_count; dim++) dims[dim] = graph->dims[dim].bound;
    for (size_t i = 0; i < compiler->given.dim_count; i++)
        if (!set_dim(graph, compiler->given.dims[i], dims, &compiler->diag)) return false;
    return true;
}

static bool check_layer(const struct graph *graph, const char *layer, struct pool *scratch,
                        struct diag *diag) {
    const struct label *labels = label_nodes(scratch, graph);
    const char *example = NULL;
    VEC_EACH (node, &graph->nodes) {
        const char *name = labels[node->id].node ? labels[node->id].name : node->name;
        if (name && name_has_parts(name, layer)) return true;
        if (node->op == OP_LINEAR && !example) example = name;
    }
    diag_error(diag, NO_SPAN, "--layer is '%s', but no layer has that in its name", layer);
    if (example) diag_hint(diag, "give whole parts, between dots, of a name such as '%s'", example);
    return false;
}

bool check_inspection(ork_compiler *compiler, struct pool *scratch) {
    int64_t dims[MAX_DIMS];
    const char *layer = compiler->given.layer;
    return choose_dims(compiler, dims) &&
           (!layer || check_layer(&compiler->graph, layer, scratch, &compiler->diag));
}

struct inspection inspection_of(ork_compiler *compiler) {
    struct inspection inspection = {.module = &compiler->module,
                                    .options = &compiler->options,
                                    .position = compiler->given.position,
                                    .layer = compiler->given.layer,
                                    .settable = compiler->settable.names,
                                    .settable_count = compiler->settable.count};
    choose_dims(compiler, inspection.dims);
    struct language_model model;
    if (is_language_model(&compiler->graph, &model))
        inspection.tokens = (struct token_limits){.dim = model.token_dim,
                                                  .context = model.context,
                                                  .logit_rows = most_scored_tokens(&compiler->graph, &model)};
    return inspection;
}
