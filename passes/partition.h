/* Shares a graph out among the NPU's address domains. Each weight lies in one domain, and every product that
 * uses it runs there. */
#ifndef ORK_PASSES_PARTITION_H
#define ORK_PASSES_PARTITION_H

#include "passes/compiler.h"

/* A weight as the NPU holds it, with the first product that uses it. */
struct packed_matrix {
    const struct node *product;
    int64_t bytes;
};

typedef VEC(struct packed_matrix) matrix_list;

struct partition {
    int domain_count;
    const uint8_t *domains;              /* By node id. */
    int matrix_counts[BLOB_MAX_DOMAINS]; /* By domain. */
};

/* In the order of their first use. It reads no weight. */
matrix_list list_matrices(struct pool *pool, const struct graph *graph, const struct target *target);
int64_t matrices_bytes(const matrix_list *matrices);

/* Adds each packed cache to the bytes of the matrix before its attention, whose domain it will share. */
void count_caches_with_matrices(const struct compiler *compiler, matrix_list *matrices);

/* How many domains they take, if one holds `capacity` bytes. A larger matrix takes a domain of its own. */
int count_domains(const matrix_list *matrices, int64_t capacity);

/* Gives consecutive matrices to each of at most `most_domains`, as evenly as it can. */
struct partition partition_graph(const struct compiler *compiler, const matrix_list *matrices,
                                 int most_domains);

#endif
