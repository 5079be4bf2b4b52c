/* Runs a loaded subgraph: sends each row to its expert's model, and each result back to the row's place. */
#ifndef ORK_GGML_ROWS_H
#define ORK_GGML_ROWS_H

#include "bindings/ggml/compiled.h"

struct work_counts {
    uint64_t runs, submits, macs; /* The MACs are those of the real rows, without padding. */
};

/* Of all runs so far. */
extern struct work_counts work_counts;

/* Writes each result, as dense rows, where `results` says by the member's number. Returns NULL, or the reason
 * for a failure. Calls must not overlap. */
const char *rows_run(const struct subgraph *subgraph, const struct compiled *compiled, float *const *results);

#endif
