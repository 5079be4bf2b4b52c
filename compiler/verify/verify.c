/* Makes each run on the blob and on the reference, and keeps how far apart they were. */
#include "compiler/verify/verify.h"

#include "compiler/runtime_status.h"
#include "compiler/tensors/elements.h"
#include "compiler/verify/probes.h"
#include "compiler/verify/simulated.h"
#include "compiler/verify/verdict.h"

#include <math.h>

/* The same program with probes. */
struct probed_blob {
    struct graph graph;
    ork_model *model; /* NULL if there is nothing to probe. */
};

struct verifier {
    const struct verification *what;
    const struct graph *graph; /* The prepared one, whose roundings are the blob's. */
    struct diag *diag;
    ork_device *device;
    ork_model *model;
    struct probed_blob roundings;
    const float *(*fixed_scales)[2];
    const bool *rounds_twice;
    struct reference_value *states; /* By node id: what the reference has left in each. */
    struct findings findings;
    json_t *run_list;
    json_t *layer_list;
};

/* A graph's values, by node id, with no weight or row quantised. */
struct float_values {
    const struct reference_value *floats;
    const struct reference_value
        *unquantised; /* Without the rounding and clipping of each `quantize`, too. */
};

/* What lasts for one run. */
struct current_run {
    size_t number;
    const struct verify_run *run;
    struct pool pool;
    /* In the first run only. The module's unrounded graph has the node ids of its prepared one. */
    struct float_values written, unrounded;
};

static bool succeeded(const struct verifier *verifier, ork_status status) {
    return runtime_succeeded(verifier->diag, status);
}

static bool load_probed(const struct verifier *verifier, const bool *wanted, struct pool *owner,
                        struct probed_blob *probed) {
    *probed = (struct probed_blob){.graph = with_probes(verifier->graph, wanted)};
    if (probed->graph.outputs.count == verifier->graph->outputs.count) return true;
    return load_variant(verifier->what, &probed->graph, verifier->device, owner, &probed->model,
                        verifier->diag);
}

static struct reference_value widen(struct pool *pool, ork_type type, int64_t count, const void *bytes) {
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

static ork_status run_blob(const struct verifier *verifier, ork_model *model, const struct verify_run *run) {
    const struct module *module = verifier->what->module;
    ork_status status = ORK_OK;
    for (int dim = 0; dim < module->graph->dim_count && status == ORK_OK; dim++)
        status = ork_set_dim(model, module->graph->dims[dim].name, run->dims[dim]);
    for (size_t i = 0; i < module->inputs.count && status == ORK_OK; i++) {
        const struct node *node = module->inputs.items[i].node;
        size_t size = shape_count_at(&node->shape, run->dims) * type_bytes(node->type);
        status = ork_set_input(model, node->name, run->inputs[i], size);
    }
    return status == ORK_OK ? ork_run(model) : status;
}

/* After a good run, which is all that ork_get_output needs. */
static struct reference_value read_output(const ork_model *model, const struct output *output,
                                          struct current_run *current) {
    const struct node *node = output->value;
    int64_t count = shape_count_at(&node->shape, current->run->dims);
    struct pool scratch = {0};
    void *bytes = pool_array(&scratch, count, type_bytes(node->type));
    ork_get_output(model, output->name, bytes, count * type_bytes(node->type));
    struct reference_value value = widen(&current->pool, node->type, count, bytes);
    pool_free(&scratch);
    return value;
}

/* `values` gets what each probe shows, by node id. */
static ork_status run_probed(const struct verifier *verifier, const struct probed_blob *probed,
                             struct current_run *current, struct reference_value **values) {
    *values = POOL_ARRAY(&current->pool, struct reference_value, verifier->graph->nodes.count);
    if (!probed->model) return ORK_OK;
    ork_status status = run_blob(verifier, probed->model, current->run);
    if (status != ORK_OK) return status;
    for (size_t i = verifier->graph->outputs.count; i < probed->graph.outputs.count; i++) {
        const struct output *probe = &probed->graph.outputs.items[i];
        (*values)[probe->value->id] = read_output(probed->model, probe, current);
    }
    return ORK_OK;
}

static bool check_promises(const struct reference_run *reference, struct diag *diag) {
    const struct node *broken = reference->broken_bound;
    if (!broken) return true;
    const struct reference_value *value = &reference->values[broken->id];
    double largest = 0;
    for (int64_t i = 0; value->floats && i < value->count; i++)
        largest = fmax(largest, fabsf(value->floats[i]));
    return DIAG_FAIL(diag, broken->span, "this bound of %g does not hold: the value's magnitude reaches %g",
                     broken->number, largest);
}

/* With every state at zero. */
static struct reference_run prepare_reference(const struct graph *graph, struct current_run *current) {
    struct reference_run reference = {
        .values = POOL_ARRAY(&current->pool, struct reference_value, graph->nodes.count)};
    memcpy(reference.dims, current->run->dims, sizeof reference.dims);
    void *const *input = current->run->inputs;
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_INPUT)
            reference.values[node->id] =
                widen(&current->pool, node->type, shape_count_at(&node->shape, reference.dims), *input++);
    return reference;
}

/* The values of all nodes, or NULL. Only the first run's failure is reported: the user did not choose the
 * others' inputs. */
static struct reference_value *evaluate(const struct verifier *verifier, const struct graph *graph,
                                        struct current_run *current, struct reference_run *reference) {
    struct diag *diag = current->number == 0 ? verifier->diag : &(struct diag){0};
    if (!reference_evaluate(graph, reference, &current->pool, diag)) return NULL;
    return check_promises(reference, diag) ? reference->values : NULL;
}

static struct reference_value *run_quantised(const struct verifier *verifier, struct current_run *current,
                                             const struct reference_quantising *quantising) {
    struct reference_run reference = prepare_reference(verifier->graph, current);
    reference.quantising = quantising;
    VEC_EACH (node, &verifier->graph->nodes)
        if (node->op == OP_STATE) reference.values[node->id] = verifier->states[node->id];
    return evaluate(verifier, verifier->graph, current, &reference);
}

static bool run_floats(const struct verifier *verifier, const struct graph *graph,
                       struct current_run *current, struct float_values *found) {
    struct reference_run reference = prepare_reference(graph, current);
    found->floats = evaluate(verifier, graph, current, &reference);
    found->unquantised = found->floats;
    bool has_quantize = false;
    VEC_EACH (node, &graph->nodes) has_quantize |= node->op == OP_QUANTIZE;
    if (!found->floats || !has_quantize) return found->floats != NULL;

    reference = prepare_reference(graph, current);
    reference.skips_quantize = true;
    struct diag silent = {0};
    if (reference_evaluate(graph, &reference, &current->pool, &silent)) found->unquantised = reference.values;
    return true;
}

static bool is_prepared_as_written(const struct verifier *verifier) {
    return verifier->what->module->prepared->nodes.items == verifier->what->graph->nodes.items;
}

static bool run_float_references(const struct verifier *verifier, struct current_run *current) {
    if (!run_floats(verifier, verifier->what->graph, current, &current->written)) return false;
    current->unrounded = current->written;
    if (is_prepared_as_written(verifier)) return true;
    struct graph unrounded = *verifier->what->module->unrounded;
    unrounded.pool = verifier->graph->pool;
    return run_floats(verifier, &unrounded, current, &current->unrounded);
}

static void keep_states(struct verifier *verifier, const struct reference_value *values) {
    struct pool scratch = {0};
    const struct node **states = POOL_ARRAY(&scratch, const struct node *, verifier->graph->nodes.count);
    VEC_EACH (node, &verifier->graph->nodes) {
        if (node->op == OP_STATE) states[node->id] = node;
        if (node->op != OP_STORE) continue;
        states[node->id] = states[node->operands[STORE_STATE]->id];
        struct reference_value *kept = &verifier->states[states[node->id]->id];
        const struct reference_value *stored = &values[node->id];
        kept->count = stored->count;
        if (stored->floats) {
            if (!kept->floats) kept->floats = POOL_ARRAY(verifier->graph->pool, float, kept->count);
            memcpy(kept->floats, stored->floats, kept->count * sizeof *kept->floats);
        } else {
            if (!kept->integers) kept->integers = POOL_ARRAY(verifier->graph->pool, int32_t, kept->count);
            memcpy(kept->integers, stored->integers, kept->count * sizeof *kept->integers);
        }
    }
    pool_free(&scratch);
}

/* A product of constants is rounded as it is folded, so the unrounded graph is not free of that rounding. */
static bool folds_a_quantised_product(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes)
        if (node->is_constant && quantises_rows(node)) return true;
    return false;
}

static void compare_outputs(struct verifier *verifier, struct current_run *current,
                            const struct reference_value *quantised) {
    bool can_compare_floats = !folds_a_quantised_product(verifier->what->graph);
    for (size_t i = 0; i < verifier->graph->outputs.count; i++) {
        const struct output *output = &verifier->graph->outputs.items[i];
        struct output_findings *found = &verifier->findings.outputs[i];
        struct reference_value got = read_output(verifier->model, output, current);
        size_t id = output->value->id, written_id = verifier->what->graph->outputs.items[i].value->id;
        found->by_run[current->number] = compare(&got, &quantised[id]);
        if (current->number > 0) continue;
        const struct reference_value *unquantised = &current->written.unquantised[written_id];
        found->against_float = compare(&got, &current->written.floats[written_id]);
        found->loss = compare(&quantised[id], unquantised);
        if (can_compare_floats)
            found->preparation = compare(&current->unrounded.unquantised[id], unquantised);
    }
}

static bool is_int8_network(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes)
        if (node->op == OP_CONV && node->operands[CONV_INPUT]->type == ORK_I8) return true;
    return false;
}

/* One count's difference in an early layer draws all later rounding errors anew. So only the blob whose
 * roundings the reference has followed can be held to it closely. The real blob is held to that one, by the
 * measure of how far two right runs are apart. */
static bool compare_through_probes(struct verifier *verifier, struct current_run *current,
                                   const struct reference_value *quantised) {
    const struct graph *graph = verifier->graph;
    struct reference_quantising alone = {
        .fixed_scales = verifier->fixed_scales,
        .in_blob = POOL_ARRAY(&current->pool, struct reference_value, graph->nodes.count)};
    const struct reference_value *redrawn = run_quantised(verifier, current, &alone);
    for (size_t i = 0; redrawn && i < graph->outputs.count; i++) {
        const struct output *output = &graph->outputs.items[i];
        struct output_findings *found = &verifier->findings.outputs[i];
        struct reference_value got = read_output(verifier->model, output, current);
        struct reference_value probed = read_output(verifier->roundings.model, output, current);
        found->by_run[current->number] = compare(&probed, &quantised[output->value->id]);
        found->drifts[current->number] = compare(&got, &probed);
        found->redraws[current->number] = compare(&redrawn[output->value->id], &quantised[output->value->id]);
    }
    return redrawn || current->number > 0;
}

static bool compare_layers(struct verifier *verifier, struct current_run *current) {
    const struct reference_value *floats = current->unrounded.floats;
    struct probed_blob layers;
    struct reference_value *in_blob = NULL;
    const bool *wanted = find_layers(verifier->graph, verifier->what->module);
    if (!load_probed(verifier, wanted, &current->pool, &layers)) return false;
    if (!succeeded(verifier, run_probed(verifier, &layers, current, &in_blob))) return false;
    for (size_t i = verifier->graph->outputs.count; i < layers.graph.outputs.count; i++) {
        const struct output *probe = &layers.graph.outputs.items[i];
        struct comparison comparison = compare(&in_blob[probe->value->id], &floats[probe->value->id]);
        const char *label = layer_label(verifier->graph->pool, probe->value);
        describe_comparison(verifier->layer_list, label, probe, &comparison);
    }
    return true;
}

static void list_run(struct verifier *verifier, const struct verify_run *run) {
    json_t *entry = json_push_object(verifier->run_list);
    json_t *dims = json_put_object(entry, "dims");
    for (int dim = 0; dim < verifier->graph->dim_count; dim++)
        json_put_integer(dims, verifier->graph->dims[dim].name, run->dims[dim]);
    if (run->position >= 0) json_put_integer(entry, "position", run->position);
}

/* Whether the reference has to round, or to choose, as the blob did. */
static bool follows_blob(const struct graph *graph) {
    VEC_EACH (node, &graph->nodes) {
        if (quantises_rows(node) || rounds_to_integers(node) || node_is_quantised_weight(node)) return true;
        if (jumps_with(node, OPERAND_X)) return true;
    }
    return false;
}

/* Puts all three sides back to the states that they start with. */
static void leave_out(struct verifier *verifier, const struct verify_run *run) {
    diag_warning(verifier->diag, NO_SPAN,
                 "the run%s is left out, since its inputs break a bound, or index past a matrix or a state",
                 run_text(verifier->graph, run));
    memset(verifier->states, 0, verifier->graph->nodes.count * sizeof *verifier->states);
    ork_reset_state(verifier->model);
    if (verifier->roundings.model) ork_reset_state(verifier->roundings.model);
}

/* The reference's complaint comes before the blob's, since the simulator also refuses an index beyond a
 * matrix that relies on a broken promise, and explains it less well. */
static bool make_run(struct verifier *verifier, struct current_run *current) {
    const struct graph *graph = verifier->graph;
    bool is_first = current->number == 0;
    if (is_first && !run_float_references(verifier, current)) return false;
    struct reference_value *in_blob;
    ork_status status = run_probed(verifier, &verifier->roundings, current, &in_blob);
    if (status == ORK_OK) status = run_blob(verifier, verifier->model, current->run);
    if (status == ORK_ERROR_NO_MEMORY) pool_out_of_memory();

    struct reference_quantising quantising = {.fixed_scales = verifier->fixed_scales,
                                              .in_blob = in_blob,
                                              .rounds_twice = verifier->rounds_twice,
                                              .losses = is_first ? verifier->findings.losses : NULL,
                                              .unrounded = verifier->what->module->unrounded};
    const struct reference_value *quantised = current->unrounded.floats;
    if (!is_first || follows_blob(graph)) quantised = run_quantised(verifier, current, &quantising);
    if (!quantised) {
        if (is_first) return false;
        leave_out(verifier, current->run);
        return true;
    }
    if (status != ORK_OK)
        return DIAG_FAIL(verifier->diag, NO_SPAN, "the run%s failed: %s", run_text(graph, current->run),
                         ork_error_message());

    list_run(verifier, current->run);
    compare_outputs(verifier, current, quantised);
    bool needs_probes = verifier->roundings.model && is_int8_network(graph);
    if (needs_probes && !compare_through_probes(verifier, current, quantised)) return false;
    VEC_EACH (node, &graph->nodes) verifier->findings.overflows[node->id] |= quantised[node->id].overflows;
    keep_states(verifier, quantised);
    if (is_first && verifier->what->each_layer) return compare_layers(verifier, current);
    return true;
}

static bool choose_runs(struct verifier *verifier) {
    const struct graph *graph = verifier->graph;
    const struct verification *what = verifier->what;
    struct verify_run first = {0};
    for (int dim = 0; dim < MAX_DIMS; dim++) first.dims[dim] = 1;
    if (!inputs_set(verifier->model, what->inputs, what->input_count, graph->pool, verifier->diag,
                    &first.inputs))
        return false;
    for (int dim = 0; dim < graph->dim_count; dim++) {
        ork_dim_info info = {.size = sizeof info};
        if (!succeeded(verifier, ork_dim_at(verifier->model, dim, &info))) return false;
        first.dims[dim] = info.value;
    }
    struct findings *findings = &verifier->findings;
    *findings =
        (struct findings){.runs = select_runs(graph, verifier->what->module, first),
                          .outputs = POOL_ARRAY(graph->pool, struct output_findings, graph->outputs.count),
                          .overflows = POOL_ARRAY(graph->pool, bool, graph->nodes.count),
                          .losses = POOL_ARRAY(graph->pool, double, graph->nodes.count)};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        findings->outputs[i].by_run = POOL_ARRAY(graph->pool, struct comparison, findings->runs.count);
        findings->outputs[i].drifts = POOL_ARRAY(graph->pool, struct comparison, findings->runs.count);
        findings->outputs[i].redraws = POOL_ARRAY(graph->pool, struct comparison, findings->runs.count);
    }
    return true;
}

static bool make_runs(struct verifier *verifier) {
    const struct graph *graph = verifier->graph;
    verifier->states = POOL_ARRAY(graph->pool, struct reference_value, graph->nodes.count);
    verifier->fixed_scales = pool_array(graph->pool, graph->nodes.count, sizeof *verifier->fixed_scales);
    VEC_EACH (node, &verifier->what->module->graph->nodes)
        for (int is_kn = 0; is_kn < 2; is_kn++)
            verifier->fixed_scales[node->origin->id][is_kn] =
                module_fixed_scales(verifier->what->module, node, is_kn);
    verifier->rounds_twice = find_double_roundings(graph, verifier->what->module);
    bool going = true;
    for (size_t i = 0; going && i < verifier->findings.runs.count; i++) {
        struct current_run current = {.number = i, .run = &verifier->findings.runs.items[i]};
        going = make_run(verifier, &current);
        pool_free(&current.pool);
    }
    return going;
}

bool verify_blob(const struct verification *verification, int blob_fd, json_t *verdict, struct diag *diag) {
    struct graph prepared = *verification->module->prepared;
    prepared.pool = verification->graph->pool;
    const struct graph *graph = &prepared;
    struct pool owner = {0}; /* Of the device, its models and the two lists. */
    struct verifier verifier = {.what = verification,
                                .graph = graph,
                                .diag = diag,
                                .run_list = json_new_list(&owner),
                                .layer_list = json_new_list(&owner)};
    bool passed =
        open_simulator(&owner, &verifier.device, diag) &&
        load_blob(blob_fd, verifier.device, &owner, &verifier.model, diag) && choose_runs(&verifier) &&
        load_probed(&verifier, find_roundings(graph), &owner, &verifier.roundings) && make_runs(&verifier);
    if (passed) {
        json_put(verdict, "runs", json_incref(verifier.run_list));
        json_t *outputs = json_put_list(verdict, "outputs");
        passed = judge_outputs(graph, verification->module, &verifier.findings, outputs, diag);
        if (verification->each_layer) json_put(verdict, "layers", json_incref(verifier.layer_list));
    }
    pool_free(&owner);
    return passed;
}
