/* --verify: the blob on the simulator, against the graph on the reference interpreter. */
#ifndef ORK_COMPILER_VERIFY_VERIFY_H
#define ORK_COMPILER_VERIFY_VERIFY_H

#include "base/json.h"
#include "compiler/tensors/inputs.h"
#include "passes/passes.h"

struct verification {
    const struct graph *graph;
    const struct module *module;
    const struct compile_options *options;
    const struct named_file *inputs;
    size_t input_count;
    bool each_layer;
    bool on_disk; /* Where the blobs with probes go; they are as large as the blob itself. */
};

/* `verdict` gets the arrays "runs", "outputs" and, if asked for, "layers". False if it could not run, or a
 * check failed. */
bool verify_blob(const struct verification *verification, int blob_fd, json_t *verdict, struct diag *diag);

void print_verdict(FILE *stream, const json_t *verdict);

#endif
