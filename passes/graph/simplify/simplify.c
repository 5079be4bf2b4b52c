/* The order of the steps that give the later passes less to do. */
#include "passes/graph/simplify/spatial/steps.h"
#include "passes/graph/simplify/steps.h"

static void tidy(struct graph *graph) {
    drop_idle_conversions(graph);
    absorb_transposes(graph);
    narrow_right_sides(graph);
    /* So that no value is merged into an unused one, and takes its name and its line. */
    sweep_graph(graph);
    merge_equal_values(graph);
}

static bool tidy_and_fold(struct graph *graph, struct diag *diag) {
    tidy(graph);
    sweep_graph(graph);
    if (!fold_constants(graph, diag)) return false;
    sweep_graph(graph);
    return true;
}

/* Each step finds its patterns only once those before it have cleared the way. */
static bool simplify_maps(struct graph *graph, bool optimise, bool has_f16_maps, struct diag *diag) {
    if (!has_spatial_operation(graph)) return true;
    move_layouts(graph, optimise, has_f16_maps);
    if (!optimise) return true;
    if (!tidy_and_fold(graph, diag)) return false;
    name_activations(graph);
    keep_maps_quantised(graph);
    fold_pads(graph);
    fold_channel_arithmetic(graph, has_f16_maps);
    narrow_maps(graph);
    factor_gates(graph);
    return tidy_and_fold(graph, diag);
}

bool simplify(struct graph *graph, bool optimise, bool has_f16_maps, struct diag *diag) {
    if (optimise) tidy(graph);
    sweep_graph(graph);
    if (!fold_quantised_weights(graph, diag)) return false;
    sweep_graph(graph);
    if (!optimise) return simplify_maps(graph, false, has_f16_maps, diag);

    if (!fold_constants(graph, diag)) return false;
    make_linears(graph);
    sweep_graph(graph);
    absorb_neighbours(graph);
    sweep_graph(graph);
    return simplify_maps(graph, true, has_f16_maps, diag);
}
