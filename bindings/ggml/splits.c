#include "bindings/ggml/splits.h"

#include "bindings/ggml/residents.h"

#include <ggml-impl.h>

/* A graph's splits are parts of one array of nodes, and come in its order. */
static bool continues_graph(const struct splits *splits, const struct ggml_cgraph *graph) {
    if (splits->count == 0 || splits->graph_tensors != graph->visited_hash_set.keys) return false;
    const struct split *last = &splits->items[splits->count - 1];
    return (uintptr_t)graph->nodes >= (uintptr_t)(last->nodes + last->count);
}

static void start_graph(struct splits *splits, const struct ggml_cgraph *graph) {
    static _Atomic uint64_t graphs;
    *splits = (struct splits){.items = splits->items,
                              .capacity = splits->capacity,
                              .graph_tensors = graph->visited_hash_set.keys,
                              .graph_number = ++graphs};
}

static bool append(struct splits *splits, struct split split) {
    if (splits->count == splits->capacity) {
        size_t capacity = 2 * splits->capacity + 1;
        struct split *items = reallocarray(splits->items, capacity, sizeof *items);
        if (!items) return false;
        splits->items = items;
        splits->capacity = capacity;
    }
    splits->items[splits->count++] = split;
    return true;
}

/* llama.cpp also schedules graphs whose weights have no values, to learn how much memory they would take. */
static bool has_values(const struct subgraph *subgraph) {
    for (int i = 0; i < subgraph->count; i++) {
        const struct ggml_tensor *weight = subgraph->members[i].operation.weight;
        if (weight && !weight->data) return false;
    }
    return true;
}

static void prepare_whole_subgraphs(struct splits *splits, const struct ggml_cgraph *graph) {
    for (; splits->next_split < splits->count; splits->next_split++, splits->next_node = 0) {
        const struct split *split = &splits->items[splits->next_split];
        for (; splits->next_node < split->count; splits->next_node++) {
            struct subgraph found;
            if (subgraph_has_member(&splits->last, split->nodes[splits->next_node]) ||
                !subgraph_find(graph, split, splits->count - splits->next_split, splits->next_node, &found))
                continue;
            if (found.may_grow) return;
            if (subgraph_is_of_model(&found) && has_values(&found))
                residents_prepare(&found, splits->graph_number);
            splits->last = found;
        }
    }
}

void splits_add(struct splits *splits, const struct ggml_cgraph *graph) {
    if (!continues_graph(splits, graph)) start_graph(splits, graph);
    if (append(splits, (struct split){graph->nodes, graph->n_nodes})) prepare_whole_subgraphs(splits, graph);
}

static int compare_splits(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const struct split *)left)->nodes;
    uintptr_t b = (uintptr_t)((const struct split *)right)->nodes;
    return (a > b) - (a < b);
}

const struct split *splits_from(const struct splits *splits, const struct ggml_cgraph *graph, size_t *count) {
    /* A graph that is no view has not come from the scheduler, even if it lies where an earlier one did. */
    if (graph->size != 0 || splits->count == 0 || splits->graph_tensors != graph->visited_hash_set.keys)
        return NULL;
    struct split wanted = {graph->nodes, graph->n_nodes};
    const struct split *found = bsearch(&wanted, splits->items, splits->count, sizeof wanted, compare_splits);
    if (!found || found->count != wanted.count) return NULL;
    *count = splits->items + splits->count - found;
    return found;
}

void splits_free(struct splits *splits) {
    free(splits->items);
}
