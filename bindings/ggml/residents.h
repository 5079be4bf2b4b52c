/* The subgraphs that the process has compiled. A weight belongs to at most one, which serves every batch size
 * and every context. Any thread may make these calls, and they take turns. */
#ifndef ORK_GGML_RESIDENTS_H
#define ORK_GGML_RESIDENTS_H

#include "bindings/ggml/subgraph.h"

/* Whether the NPU should compute so many rows of a product with this weight. All weights of a subgraph get
 * the same answer. It is yes for a weight that is in none yet, so that its whole subgraph comes into view. */
bool residents_want(const struct ggml_tensor *weight, int64_t rows);

/* Compiles a subgraph ahead of its use. It replaces any that has one of its weights, unless that one is from
 * the same graph. */
void residents_prepare(const struct subgraph *subgraph, uint64_t graph_number);

/* `results` is as for rows_run. Returns false if the CPU must compute the subgraph. */
bool residents_run(const struct subgraph *subgraph, float *const *results);

/* Frees every subgraph that has a weight in these bytes. */
void residents_forget(const void *bytes, size_t size);

void residents_log_totals(void);
/* Waits for any run, frees everything and closes the NPU. */
void residents_close(void);

#endif
