#include "passes/partition.h"

#include "passes/caches.h"

/* A weight is packed once for each way in which products read it. */
static size_t packing_index(const struct node *linear) {
    return 2 * linear->operands[PRODUCT_RIGHT]->id + linear->product.right_is_kn;
}

static int64_t packed_size(const struct target *target, const struct node *linear) {
    const struct node *weight = linear->operands[PRODUCT_RIGHT];
    bool is_kn = linear->product.right_is_kn;
    struct weights weights = weights_shaped(target, weight->type, weight->shape.axes[is_kn].factor,
                                            weight->shape.axes[!is_kn].factor);
    return weights_bytes(&weights);
}

matrix_list list_matrices(struct pool *pool, const struct graph *graph, const struct target *target) {
    matrix_list matrices = {0};
    bool *listed = POOL_ARRAY(pool, bool, 2 * graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_LINEAR || listed[packing_index(node)]) continue;
        listed[packing_index(node)] = true;
        VEC_PUSH(pool, &matrices, (struct packed_matrix){node, packed_size(target, node)});
    }
    return matrices;
}

int64_t matrices_bytes(const matrix_list *matrices) {
    int64_t bytes = 0;
    VEC_EACH (matrix, matrices) bytes += matrix.bytes;
    return bytes;
}

void count_caches_with_matrices(const struct compiler *compiler, matrix_list *matrices) {
    size_t before = 0;
    VEC_EACH (node, &compiler->graph->nodes) {
        if (before + 1 < matrices->count && matrices->items[before + 1].product == node) before++;
        const struct cache_choice *cache = cache_of(compiler, node);
        if (node->op == OP_ATTENTION && cache && matrices->count)
            matrices->items[before].bytes += 2 * cache_bytes(node->operands[ATTENTION_KEYS], cache->layout);
    }
}

static const struct node *input_of(const matrix_list *matrices, size_t index) {
    return matrices->items[index].product->operands[PRODUCT_LEFT];
}

/* The index after the last matrix of the domain that starts at `first`. Products of one input stay together
 * if they can, since they share a submit and that input's copy. */
static size_t domain_end(const matrix_list *matrices, size_t first, int64_t capacity) {
    size_t end = first + 1;
    int64_t bytes = matrices->items[first].bytes;
    while (end < matrices->count && bytes + matrices->items[end].bytes <= capacity)
        bytes += matrices->items[end++].bytes;
    if (end == matrices->count) return end;

    size_t cut = end;
    while (cut > first && input_of(matrices, cut - 1) == input_of(matrices, end)) cut--;
    return cut > first ? cut : end;
}

int count_domains(const matrix_list *matrices, int64_t capacity) {
    int count = 0;
    for (size_t first = 0; first < matrices->count; first = domain_end(matrices, first, capacity)) count++;
    return count;
}

/* An even share leaves every domain room for clones, for other models and for a fragmented window. */
static int64_t least_capacity(const matrix_list *matrices, int most_domains) {
    int64_t too_small = 0;
    int64_t enough = matrices_bytes(matrices);
    while (too_small + 1 < enough) {
        int64_t middle = too_small + (enough - too_small) / 2;
        if (count_domains(matrices, middle) <= most_domains)
            enough = middle;
        else
            too_small = middle;
    }
    return enough;
}

/* The operand that is computed last, or NULL if all are given. */
static const struct node *latest_operand(const struct node *node) {
    const struct node *latest = NULL;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const struct node *operand = node->operands[i];
        if (operand && operand->operands[OPERAND_X] && (!latest || operand->id > latest->id))
            latest = operand;
    }
    return latest;
}

struct partition partition_graph(const struct compiler *compiler, const matrix_list *matrices,
                                 int most_domains) {
    const struct graph *graph = compiler->graph;
    struct partition partition = {.domain_count = 1};
    struct pool scratch = {0};
    uint8_t *of_packing = POOL_ARRAY(&scratch, uint8_t, 2 * graph->nodes.count);
    int64_t capacity = least_capacity(matrices, most_domains);
    for (size_t index = 0, domain = 0; index < matrices->count; domain++) {
        size_t end = domain_end(matrices, index, capacity);
        partition.matrix_counts[domain] = (int)(end - index);
        partition.domain_count = (int)domain + 1;
        for (; index < end; index++)
            of_packing[packing_index(matrices->items[index].product)] = (uint8_t)domain;
    }

    /* Other work follows its operands, so that few values cross. */
    uint8_t *domains = POOL_ARRAY(compiler->pool, uint8_t, graph->nodes.count);
    uint8_t current = 0;
    VEC_EACH (node, &graph->nodes) {
        if (node->op == OP_LINEAR) current = of_packing[packing_index(node)];
        const struct node *leader = node->op == OP_LINEAR ? NULL : latest_operand(node);
        domains[node->id] = leader ? domains[leader->id] : current;
        if (compiler->numerics[node->id].map || compiler->fallback_numerics[node->id].map)
            domains[node->id] = SPATIAL_DOMAIN;
        if (node->op != OP_ATTENTION || !cache_of(compiler, node)) continue;
        domains[node->operands[ATTENTION_KEYS]->id] = domains[node->id];
        domains[node->operands[ATTENTION_VALUES]->id] = domains[node->id];
    }
    pool_free(&scratch);
    partition.domains = domains;
    return partition;
}
