#include "tools/orkc/verify.h"

#include "backend/compile.h"
#include "backend/report.h"
#include "ir/reference.h"
#include "passes/tables.h"
#include "tools/support/output_file.h"

#include <errno.h>
#include <math.h>
#include <ork/sim.h>
#include <sys/mman.h>
#include <unistd.h>

/* Rounding to fp16 or bf16 does not come near this relative error unless a value is badly conditioned. */
static const double gross_error = 0.1;
/* What the NPU's table for an activation may be off by, however small the value. */
static const double table_error = 0.004;

struct verifier {
    const struct verification *what;
    struct pool *pool;
    struct diag *diag;
    ork_device *device;
    void **inputs;
    struct reference_run reference;
};

struct comparison {
    double largest_error, relative_error, largest_value;
    int64_t
        unlike_specials; /* Elements that are NaN or infinite on one side, and not the same on the other. */
};

static bool succeeded(struct verifier *verifier, ork_status status) {
    return status == ORK_OK || DIAG_FAIL(verifier->diag, NO_SPAN, "%s", ork_error_message());
}

static bool load(struct verifier *verifier, int fd, ork_model **model) {
    size_t size = lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return DIAG_FAIL(verifier->diag, NO_SPAN, "cannot read the blob back: %s", strerror(errno));
    bool loaded = succeeded(verifier, ork_model_load(verifier->device, bytes, size, model));
    munmap(bytes, size);
    return loaded;
}

static struct reference_value reference_input(struct pool *pool, ork_type type, int64_t count,
                                              const void *bytes) {
    struct reference_value value = {.count = count};
    if (type_is_float(type)) {
        value.floats = POOL_ARRAY(pool, float, count);
        for (int64_t i = 0; i < count; i++) value.floats[i] = (float)element_at(type, bytes, i);
    } else {
        value.integers = POOL_ARRAY(pool, int32_t, count);
        for (int64_t i = 0; i < count; i++) value.integers[i] = (int32_t)element_at(type, bytes, i);
    }
    return value;
}

static bool run_reference(struct verifier *verifier, const ork_model *model) {
    const struct graph *graph = verifier->what->graph;
    struct reference_run *run = &verifier->reference;
    for (int dim = 0; dim < graph->dim_count; dim++) {
        ork_dim_info info = {.size = sizeof info};
        if (!succeeded(verifier, ork_dim_at(model, dim, &info))) return false;
        run->dims[dim] = info.value;
    }
    run->values = POOL_ARRAY(verifier->pool, struct reference_value, graph->nodes.count);
    size_t input = 0;
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_INPUT)
            run->values[node->id] =
                reference_input(verifier->pool, node->type, shape_count_at(&node->shape, run->dims),
                                verifier->inputs[input++]);
    return reference_evaluate(graph, run, verifier->pool, verifier->diag);
}

/* Before the blob runs, since the simulator refuses an index beyond a table that relies on a promise. */
static bool check_promises(struct verifier *verifier) {
    const struct node *broken = verifier->reference.broken_bound;
    if (!broken) return true;
    const struct reference_value *value = &verifier->reference.values[broken->id];
    double largest = 0;
    for (int64_t i = 0; value->floats && i < value->count; i++)
        largest = fmax(largest, fabsf(value->floats[i]));
    return DIAG_FAIL(verifier->diag, broken->span,
                     "this bound of %g does not hold: the value's magnitude reaches %g", broken->number,
                     largest);
}

static struct comparison compare(const struct reference_value *reference, ork_type type, const void *bytes) {
    struct comparison comparison = {0};
    double error_squares = 0, squares = 0;
    for (int64_t i = 0; i < reference->count; i++) {
        double wanted = reference->floats ? (double)reference->floats[i] : (double)reference->integers[i],
               got = element_at(type, bytes, i);
        if (!isfinite(wanted) || !isfinite(got)) {
            comparison.unlike_specials += wanted != got && !(isnan(wanted) && isnan(got));
            continue;
        }
        comparison.largest_error = fmax(comparison.largest_error, fabs(got - wanted));
        comparison.largest_value = fmax(comparison.largest_value, fabs(wanted));
        error_squares += (got - wanted) * (got - wanted);
        squares += wanted * wanted;
    }
    comparison.relative_error = squares > 0 ? sqrt(error_squares / squares) : error_squares > 0;
    return comparison;
}

static bool compare_output(struct verifier *verifier, const ork_model *model, const struct output *output,
                           const char *label, json_t *list, struct comparison *comparison) {
    const struct node *node = output->value;
    const struct reference_value *reference = &verifier->reference.values[node->id];
    struct pool pool = {0};
    size_t size = reference->count * type_bytes(node->type);
    void *bytes = pool_array(&pool, size, 1);
    bool read = succeeded(verifier, ork_get_output(model, output->name, bytes, size));
    *comparison = compare(reference, node->type, bytes);
    pool_free(&pool);
    json_array_append_new(list, json_pack("{s:o, s:i, s:s, s:f, s:f, s:f, s:I}", "name", json_text(label),
                                          "line", (int)output->span.line, "type", type_name(node->type),
                                          "max_error", comparison->largest_error, "relative_l2_error",
                                          comparison->relative_error, "max_value", comparison->largest_value,
                                          "non_finite_mismatches", (json_int_t)comparison->unlike_specials));
    return read;
}

/* Quantisation errs by design, by as much as the model's author accepts, so such errors are only shown. */
static bool is_quantised(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes) {
        if (!node->operands[0]) continue;
        bool from_float = type_is_float(node->operands[0]->type), to_float = type_is_float(node->type);
        if (from_float && !to_float) return true;
        if (node->op == OP_LINEAR && to_float && !type_is_float(node->operands[1]->type)) return true;
    }
    return false;
}

static bool has_tabled_activation(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes)
        if (is_table_function(node->op)) return true;
    return false;
}

static bool judge(struct verifier *verifier, const struct output *output, const struct comparison *comparison,
                  bool quantised) {
    if (comparison->unlike_specials)
        return DIAG_FAIL(verifier->diag, output->span,
                         "output '%s' has %lld elements that are NaN or infinite where the reference's are "
                         "not, or the reverse",
                         output->name, (long long)comparison->unlike_specials);
    if (quantised) return true;
    if (!type_is_float(output->value->type) && comparison->largest_error > 0)
        return DIAG_FAIL(verifier->diag, output->span, "output '%s' should be exact, but is off by up to %g",
                         output->name, comparison->largest_error);
    bool tabled = verifier->what->options->optimise && has_tabled_activation(verifier->what->graph);
    if (comparison->relative_error <= gross_error || (tabled && comparison->largest_error <= table_error))
        return true;
    diag_error(verifier->diag, output->span,
               "output '%s' has a relative L2 error of %.3g, more than the %g that rounding explains",
               output->name, comparison->relative_error, gross_error);
    if (tabled)
        diag_hint(verifier->diag, "on the NPU an activation may be off by %g; -O0 computes it on the host",
                  table_error);
    return false;
}

static bool check_outputs(struct verifier *verifier, const ork_model *model, json_t *list) {
    const struct graph *graph = verifier->what->graph;
    const struct node *overflow = verifier->reference.overflow;
    if (overflow) {
        diag_error(verifier->diag, overflow->span, "'%s' is the first value that overflows f16",
                   overflow->name ? overflow->name : op_infos[overflow->op].name);
        bool is_product = overflow->op == OP_LINEAR || overflow->op == OP_MATMUL;
        diag_hint(verifier->diag, "f16 holds magnitudes up to 65504; %s",
                  is_product ? "for larger operands or results, give both sides of this product as bf16"
                             : "compute it in f32 or bf16");
    }
    bool passed = !overflow, quantised = is_quantised(graph);
    VEC_EACH (output, &graph->outputs) {
        struct comparison comparison;
        if (!compare_output(verifier, model, &output, output.name, list, &comparison)) return false;
        if (!overflow) passed &= judge(verifier, &output, &comparison, quantised);
    }
    return passed;
}

/* The graph, with the result of each NPU operation as a further output. Those results exist anyway, so
 * nothing that was fused comes apart. */
static struct graph with_probes(const struct verification *what) {
    struct graph probed = *what->graph;
    memset(&probed.outputs, 0, sizeof probed.outputs);
    VEC_EACH (output, &what->graph->outputs) VEC_PUSH(probed.pool, &probed.outputs, output);
    bool *wanted = POOL_ARRAY(probed.pool, bool, probed.nodes.count);
    const struct schedule *largest = what->program->schedules.items[what->program->schedules.count - 1];
    VEC_EACH (operation, &largest->operations)
        if (operation->on_npu)
            wanted[node_origin(operation->purposes.items[operation->purposes.count - 1].node)->id] = true;
    VEC_EACH (node, &probed.nodes)
        if (wanted[node->id])
            VEC_PUSH(probed.pool, &probed.outputs,
                     (struct output){pool_printf(probed.pool, "\x01%zu", node->id), node, node->span});
    return probed;
}

static const char *layer_label(struct pool *pool, const struct node *node) {
    const struct node *product = node;
    while (product->op != OP_LINEAR && product->operands[0] &&
           (op_infos[product->op].traits & TRAIT_ELEMENTWISE || product->op == OP_QUANTIZE))
        product = product->operands[0];
    const char *label = pool_printf(pool, "%s%s%s", node->name ? node->name : "", node->name ? " = " : "",
                                    op_infos[node->op].name);
    return product->op == OP_LINEAR
               ? pool_printf(pool, "%s (%s)", label, product->operands[1]->weight.data->name)
               : label;
}

static bool run_again(struct verifier *verifier, ork_model *model) {
    const struct program *program = verifier->what->program;
    for (int dim = 0; dim < program->graph->dim_count; dim++)
        if (!succeeded(verifier,
                       ork_set_dim(model, program->graph->dims[dim].name, verifier->reference.dims[dim])))
            return false;
    for (size_t i = 0; i < program->inputs.count; i++) {
        const struct node *node = program->inputs.items[i].node;
        size_t size = shape_count_at(&node->shape, verifier->reference.dims) * type_bytes(node->type);
        if (!succeeded(verifier, ork_set_input(model, node->name, verifier->inputs[i], size))) return false;
    }
    return succeeded(verifier, ork_run(model));
}

static bool check_layers(struct verifier *verifier, json_t *list) {
    struct graph probed = with_probes(verifier->what);
    struct compile_options options = *verifier->what->options;
    options.dump_after = NULL;
    struct output_file file = {0};
    struct program program;
    ork_model *model = NULL;
    bool going = output_open(&file, NULL, verifier->diag) &&
                 compile_graph(&probed, &options,
                               &(struct blob_sink){.fd = fileno(file.stream), .name = "a temporary file"},
                               &program, verifier->diag) &&
                 load(verifier, fileno(file.stream), &model) && run_again(verifier, model);
    for (size_t i = verifier->what->graph->outputs.count; going && i < probed.outputs.count; i++) {
        struct comparison comparison;
        going = compare_output(verifier, model, &probed.outputs.items[i],
                               layer_label(verifier->pool, probed.outputs.items[i].value), list, &comparison);
    }
    ork_model_free(model);
    output_discard(&file);
    return going;
}

static json_t *add_list(json_t *errors, const char *key) {
    json_object_set_new(errors, key, json_array());
    return json_object_get(errors, key);
}

bool verify_blob(const struct verification *verification, int blob_fd, json_t *errors, struct diag *diag) {
    struct verifier verifier = {.what = verification, .pool = verification->graph->pool, .diag = diag};
    ork_model *model = NULL;
    bool ran = succeeded(&verifier, ork_sim_open(&verifier.device)) && load(&verifier, blob_fd, &model) &&
               inputs_set(model, verification->inputs, verification->input_count, verifier.pool, diag,
                          &verifier.inputs) &&
               run_reference(&verifier, model) && check_promises(&verifier) &&
               succeeded(&verifier, ork_run(model));
    bool passed = ran && check_outputs(&verifier, model, add_list(errors, "outputs"));
    ork_model_free(model);
    if (ran && verification->each_layer) passed &= check_layers(&verifier, add_list(errors, "layers"));
    ork_device_close(verifier.device);
    return passed;
}

static void print_list(FILE *stream, const json_t *list, const char *kind) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        fprintf(stream, "%s %s, line %lld: max error %.4g, relative L2 error %.4g (values up to %.4g)", kind,
                json_string_value(json_object_get(entry, "name")),
                json_integer_value(json_object_get(entry, "line")),
                json_real_value(json_object_get(entry, "max_error")),
                json_real_value(json_object_get(entry, "relative_l2_error")),
                json_real_value(json_object_get(entry, "max_value")));
        json_int_t unlike = json_integer_value(json_object_get(entry, "non_finite_mismatches"));
        if (unlike) fprintf(stream, ", leaving out %lld that are NaN or infinite on one side", unlike);
        fputc('\n', stream);
    }
}

void print_errors(FILE *stream, const json_t *errors) {
    if (!json_object_size(errors)) return;
    fputs("The blob on the simulator, against the fp32 reference:\n", stream);
    print_list(stream, json_object_get(errors, "layers"), "layer");
    print_list(stream, json_object_get(errors, "outputs"), "output");
}
