/* Any bytes as a source: refused with one error, or a sound graph that prints and, if small, evaluates. */
#include "ir/graph/reference.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/built_graph.h"

enum { MOST_ELEMENTS_EVALUATED = 20000 };

static void evaluate_if_small(struct built_graph *built) {
    const struct graph *graph = &built->graph;
    struct reference_run run = {.values =
                                    POOL_ARRAY(&built->pool, struct reference_value, graph->nodes.count)};
    for (int i = 0; i < graph->dim_count; i++) run.dims[i] = min_i64(graph->dims[i].bound, 2 + i);
    int64_t total = 0;
    VEC_EACH (node, &graph->nodes) {
        int64_t count = shape_count_at(&node->shape, run.dims);
        total += count;
        if (total > MOST_ELEMENTS_EVALUATED) return;
        if (node->op != OP_INPUT) continue;
        run.values[node->id].count = count;
        if (type_is_float(node->type))
            run.values[node->id].floats = POOL_ARRAY(&built->pool, float, count);
        else
            run.values[node->id].integers = POOL_ARRAY(&built->pool, int32_t, count);
    }
    reference_evaluate(graph, &run, &built->pool, &built->diag);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* With this, no source opens a path of its own making. */
    struct frontend_options options = {.weights_path = ORK_SOURCE_DIR "/tests/language/weights.npz"};
    struct built_graph *built = build_bytes((const char *)data, size, options);
    if (built->diag.errors != (built->accepted ? 0 : 1)) {
        fputs(built_messages(built), stderr);
        abort();
    }
    if (built->accepted) {
        graph_print(&built->graph, built->diag.stream, NULL, NULL);
        evaluate_if_small(built);
    }
    built_free(built);
    return 0;
}
