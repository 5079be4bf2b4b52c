#include "bindings/ggml/subgraph.h"

#include "bindings/ggml/buffer.h"

#include <ggml-impl.h>

struct search {
    struct subgraph *subgraph;
    /* Members from this one on have no other node between them. Only those may feed a new member, so that the
     * CPU can take over at any node without finding an operand missing. */
    int first_adjacent;
};

bool is_computed(const struct ggml_tensor *node) {
    return !is_view_or_leaf(node) && !ggml_is_empty(node) && (node->flags & GGML_TENSOR_FLAG_COMPUTE);
}

static bool read_computed_product(const struct ggml_tensor *node, struct operation *product) {
    return is_computed(node) && operation_read(node, product) && product->kind == OPERATION_PRODUCT;
}

/* 0 if the graph does not say. */
static int count_uses(const struct ggml_cgraph *graph, const struct ggml_tensor *tensor) {
    const struct ggml_hash_set *tensors = &graph->visited_hash_set;
    if (!graph->use_counts || !tensors->size) return 0;
    size_t slot = ggml_hash_find(tensors, tensor);
    return slot != GGML_HASHSET_FULL && ggml_bitset_get(tensors->used, slot) ? graph->use_counts[slot] : 0;
}

static bool find_member(const struct search *search, const struct ggml_tensor *tensor, int *index) {
    for (*index = search->first_adjacent; *index < search->subgraph->count; ++*index)
        if (search->subgraph->members[*index].node == tensor) return true;
    return false;
}

static bool can_join(const struct search *search, struct member *member) {
    const struct subgraph *subgraph = search->subgraph;
    const struct operation *operation = &member->operation;
    member->left = member->right = FROM_INPUT;
    if (operation->kind == OPERATION_PRODUCT) {
        if (operation->experts != subgraph->experts) return false;
        if (subgraph->count && operation->weight->ne[2] != subgraph_expert_count(subgraph)) return false;
        if (operation->left.tensor == subgraph->input) return true;
    }
    /* A row that goes to no expert would miss the bias. */
    if (operation->kind == OPERATION_BIAS && subgraph->experts) return false;
    return find_member(search, operation->left.tensor, &member->left) &&
           (!operation->right.tensor || find_member(search, operation->right.tensor, &member->right));
}

/* Returns false at the product that starts the next subgraph. */
static bool search_split(struct search *search, struct split split, int first) {
    struct subgraph *subgraph = search->subgraph;
    for (int i = first; i < split.count; i++) {
        if (!is_computed(split.nodes[i])) continue;
        struct member member = {.node = split.nodes[i], .is_late = search->first_adjacent > 0};
        bool is_known = operation_read(member.node, &member.operation);
        if (is_known && subgraph->count < MOST_MEMBERS && can_join(search, &member))
            subgraph->members[subgraph->count++] = member;
        else if (is_known && member.operation.kind == OPERATION_PRODUCT)
            return false;
        else
            search->first_adjacent = subgraph->count;
    }
    search->first_adjacent = subgraph->count;
    return true;
}

/* A product ends a subgraph on whichever side it is computed. Otherwise the subgraph would change with the
 * batch size, and be compiled again. */
static bool has_product_between(const struct split *earlier, const struct split *later) {
    struct operation operation;
    for (struct ggml_tensor **node = earlier->nodes + earlier->count; node < later->nodes; node++)
        if (read_computed_product(*node, &operation)) return true;
    return false;
}

static bool is_private_view(const struct ggml_cgraph *graph, const struct ggml_tensor *view,
                            const struct ggml_tensor *tensor) {
    return view->op == GGML_OP_VIEW && view->src[0] == tensor && count_uses(graph, view) == 1 &&
           !(view->flags & GGML_TENSOR_FLAG_OUTPUT);
}

static bool is_used_outside(const struct ggml_cgraph *graph, const struct subgraph *subgraph,
                            const struct ggml_tensor *tensor) {
    int uses_inside = 0;
    for (int i = 0; i < subgraph->count; i++) {
        for (int j = 0; j < GGML_MAX_SRC; j++) {
            const struct ggml_tensor *source = subgraph->members[i].node->src[j];
            uses_inside += source && (source == tensor || is_private_view(graph, source, tensor));
        }
    }
    return uses_inside == 0 || uses_inside != count_uses(graph, tensor);
}

bool subgraph_find(const struct ggml_cgraph *graph, const struct split *splits, size_t split_count, int first,
                   struct subgraph *subgraph) {
    struct operation product;
    if (!read_computed_product(splits->nodes[first], &product)) return false;
    *subgraph = (struct subgraph){.input = product.left.tensor, .experts = product.experts, .may_grow = true};
    struct search search = {.subgraph = subgraph};
    for (size_t i = 0; i < split_count && subgraph->may_grow; i++)
        subgraph->may_grow = (i == 0 || !has_product_between(&splits[i - 1], &splits[i])) &&
                             search_split(&search, splits[i], i == 0 ? first : 0) &&
                             is_used_outside(graph, subgraph, subgraph->input);
    for (struct member *member = subgraph->members; member < subgraph->members + subgraph->count; member++)
        member->is_result =
            (member->node->flags & GGML_TENSOR_FLAG_OUTPUT) || is_used_outside(graph, subgraph, member->node);
    return true;
}

bool subgraph_has_member(const struct subgraph *subgraph, const struct ggml_tensor *node) {
    for (int i = 0; i < subgraph->count; i++)
        if (subgraph->members[i].node == node) return true;
    return false;
}

bool subgraph_is_of_model(const struct subgraph *subgraph) {
    for (int i = 0; i < subgraph->count; i++) {
        const struct operation *operation = &subgraph->members[i].operation;
        if (operation->kind == OPERATION_PRODUCT && !is_watched(operation->weight)) return false;
    }
    return true;
}

int64_t subgraph_expert_count(const struct subgraph *subgraph) {
    return subgraph->members[0].operation.weight->ne[2];
}

const void *weight_of_expert(const struct ggml_tensor *weight, int64_t expert, size_t *bytes) {
    *bytes = ggml_row_size(weight->type, weight->ne[0]) * weight->ne[1];
    return (const char *)weight->data + expert * *bytes;
}

const char *subgraph_name(const struct subgraph *subgraph) {
    return subgraph->members[0].operation.weight->name;
}
