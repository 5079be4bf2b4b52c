/* An import from start to end, with the model's inputs and outputs. */
#include "frontend/onnx/value.h"
#include "ir/graph/sweep.h"

#include <fcntl.h>
#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

enum { NEWEST_OPSET = 29 };

/* The least bound that lets an axis vary, and so one that any table of positions has rows for. */
enum { TRIAL_BOUND = 2 };

bool onnx_recognises(const char *path) {
    const char *dot = strrchr(path, '.');
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) return false;
    if (dot && strcasecmp(dot, ".onnx") == 0) return true;
    int fd = exists && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    uint8_t start[16];
    ssize_t size = read(fd, start, sizeof start);
    close(fd);
    struct bytes bytes = {start, size > 0 ? (size_t)size : 0};
    return looks_like_onnx(bytes) && !looks_like_safetensors(bytes);
}

/* The type of an input or an output, which the blob keeps. */
static ork_type public_type(struct onnx_call *call, int64_t type) {
    static const struct {
        enum onnx_type in_model;
        ork_type in_blob;
    } types[] = {{ONNX_F32, ORK_F32}, {ONNX_F16, ORK_F16}, {ONNX_BF16, ORK_BF16}, {ONNX_I64, ORK_I64},
                 {ONNX_I32, ORK_I32}, {ONNX_I8, ORK_I8},   {ONNX_U8, ORK_U8},     {ONNX_BOOL, ORK_BOOL}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].in_model == type) return types[i].in_blob;
    onnx_refuse(call, "a blob's inputs and outputs cannot have the type %s",
                onnx_type_name(call->pool, type));
}

static void add_input(struct onnx_call *call) {
    const struct onnx_model_input *input = &call->importer->inputs.items[call->variant];
    const Onnx__ValueInfo *info = input->info;
    if (!info->type || !info->type->tensor) onnx_refuse(call, "it is no tensor");
    if (input->means.count) {
        onnx_bind(call->pool, call->scope, info->name)->value = onnx_add_pixels(call, input);
        return;
    }
    enum onnx_type type = info->type->tensor->element;
    struct node request = {
        .op = OP_INPUT, .name = info->name, .type = public_type(call, type), .shape = input->shape};
    struct node *node = onnx_add_node(call, request);
    if (node->type == ORK_I64)
        node = onnx_add_node(call, (struct node){.op = OP_CAST, .operands = {node}, .type = ORK_I32});
    onnx_bind(call->pool, call->scope, info->name)->value = onnx_from_node(call, type, node);
}

static void add_output(struct onnx_call *call) {
    const Onnx__ValueInfo *info = call->importer->reader.file->onnx->model->graph->outputs[call->variant];
    struct onnx_value *value = onnx_look_up(call, call->scope, info->name);
    if (value->node) call->span = value->node->span;
    struct node *node = onnx_node_as(call, value, public_type(call, value->type));
    onnx_check(call,
               builder_add_output(&call->importer->builder, (struct output){info->name, node, call->span}));
}

/* Its variant is its index among the inputs or the outputs. */
static bool try_edge(struct onnx_importer *importer, struct onnx_scope *scope, const char *name, size_t index,
                     void (*add)(struct onnx_call *call)) {
    struct onnx_call call = {.importer = importer,
                             .pool = importer->pool,
                             .scope = scope,
                             .kind = add == add_input ? "input" : "output",
                             .name = printable(importer->pool, name),
                             .span = {.source = importer->source},
                             .variant = (int)index};
    return !importer->is_stopped && onnx_try(&call, add);
}

static bool find_opset(const struct onnx_importer *importer, int64_t *opset) {
    const Onnx__Model *model = importer->reader.file->onnx->model;
    struct span span = {.source = importer->source};
    *opset = onnx_opset_of(model->opsets, model->n_opsets);
    if (!model->n_opsets)
        return DIAG_FAIL(importer->diag, span, "the model is truncated or damaged: it names no opset");
    if (*opset > NEWEST_OPSET)
        diag_warning(importer->diag, span,
                     "opset %" PRId64
                     " is newer than this compiler, which reads its operators as those of opset %d",
                     *opset, NEWEST_OPSET);
    return true;
}

/* If it leaves an `unsized_input`, it has only checked the operators, and the graph is of no use. */
static bool import_graph(struct onnx_importer *importer, const Onnx__Graph *model,
                         const struct onnx_options *options) {
    struct onnx_scope scope = {0};
    struct span span = {.source = importer->source};
    if (!find_opset(importer, &scope.opset)) return false;
    if (!model->n_outputs) return DIAG_FAIL(importer->diag, span, "the model has no output");
    if (model->n_sparse_initializers)
        return DIAG_FAIL(importer->diag, span, "sparse initializers are not supported");
    onnx_list_functions(importer);
    onnx_declare(importer->pool, &scope, model);
    /* An input that has an initializer is a weight, which old exporters list twice. */
    for (size_t i = 0; i < model->n_inputs; i++)
        if (!onnx_bind(importer->pool, &scope, model->inputs[i]->name)->initializer)
            VEC_PUSH(importer->pool, &importer->inputs, (struct onnx_model_input){.info = model->inputs[i]});
    if (!onnx_apply_options(importer, options)) return false;

    for (size_t i = 0; i < importer->inputs.count; i++) {
        const char *name = importer->inputs.items[i].info->name;
        /* Nobody should have to find sizes for a model whose operators are refused at any size. */
        if (importer->unsized_input || !try_edge(importer, &scope, name, i, add_input))
            onnx_bind(importer->pool, &scope, name)->has_failed = true;
    }
    onnx_import_nodes(importer, &scope, model->nodes, model->n_nodes);
    for (size_t i = 0; i < model->n_outputs; i++)
        try_edge(importer, &scope, model->outputs[i]->name, i, add_output);
    if (importer->is_stopped) return false;
    if (importer->faults.count) onnx_report_faults(importer);
    return !importer->faults.count;
}

static struct onnx_importer new_importer(struct weight_file *file, struct graph *graph, struct diag *diag) {
    struct source *source = POOL_NEW(graph->pool, struct source);
    source->path = file->path;
    return (struct onnx_importer){.pool = graph->pool,
                                  .diag = diag,
                                  .reader = {file, graph->pool, diag, NO_SPAN},
                                  .source = source,
                                  .builder.graph = graph};
}

/* Whether -D would do for the axes that have no size. Only the operators that they reach can tell: a text's
 * length may vary, but a convolution's height may not. So this imports the model again, in silence. */
static bool unsized_axes_may_vary(const struct onnx_importer *importer, struct weight_file *file,
                                  struct onnx_options options) {
    struct pool *pool = importer->pool;
    size_t count;
    const char **axes = onnx_unsized_axes(importer, &count);
    const char **defines = POOL_ARRAY(pool, const char *, options.define_count + count);
    for (size_t i = 0; i < options.define_count; i++) defines[i] = options.defines[i];
    for (size_t i = 0; i < count; i++)
        defines[options.define_count++] = pool_printf(pool, "%s=%d", axes[i], TRIAL_BOUND);
    options.defines = defines;
    struct graph graph = {.pool = pool};
    struct diag silent = {0};
    struct onnx_importer trial = new_importer(file, &graph, &silent);
    return import_graph(&trial, file->onnx->model->graph, &options) && !trial.unsized_input;
}

bool onnx_import(struct weight_file *file, const struct onnx_options *options, struct graph *graph,
                 struct diag *diag) {
    if (!file->onnx) return DIAG_FAIL(diag, NO_SPAN, "'%s' holds weights, but is no ONNX model", file->path);
    struct onnx_importer importer = new_importer(file, graph, diag);
    if (!import_graph(&importer, file->onnx->model->graph, options)) return false;
    if (importer.unsized_input)
        return onnx_refuse_unsized_input(&importer, unsized_axes_may_vary(&importer, file, *options));
    /* Patterns leave nodes behind, which --verify would still compute. */
    sweep_graph(graph);
    if (importer.requantised_filters)
        diag_note(diag, "%" PRId64 " filters are rounded again, since their levels need more than 8 bits",
                  importer.requantised_filters);
    return true;
}
