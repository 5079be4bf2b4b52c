/* The order of the steps that give the later passes less to do. */
#include "passes/graph/simplify/steps.h"

static void tidy(struct graph *graph) {
    drop_idle_conversions(graph);
    absorb_transposes(graph);
    narrow_right_sides(graph);
    /* So that no value is merged into an unused one, and takes its name and its line. */
    sweep_graph(graph);
    merge_equal_values(graph);
}

bool simplify(struct graph *graph, bool optimise, struct diag *diag) {
    if (optimise) tidy(graph);
    sweep_graph(graph);
    if (!fold_quantised_weights(graph, diag)) return false;
    sweep_graph(graph);
    if (!optimise) return true;

    if (!fold_constants(graph, diag)) return false;
    make_linears(graph);
    sweep_graph(graph);
    absorb_neighbours(graph);
    sweep_graph(graph);
    return true;
}
