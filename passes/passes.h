/* From a graph to the schedules of a blob. */
#ifndef ORK_PASSES_PASSES_H
#define ORK_PASSES_PASSES_H

#include "ir/schedule/module.h"

#define MODE_AUTO NPU_MODE_COUNT

struct compile_options {
    struct target target;
    int cores;
    enum npu_mode mode; /* Or MODE_AUTO. */
    bool recorded_only;
    bool optimise;
    const char *dump_after; /* A pass's name, "all", or NULL. */
    FILE *dump;
};

/* Works on a copy of the graph. The module lies in the graph's pool. */
bool passes_run(const struct graph *graph, const struct compile_options *options, const struct chip *chip,
                struct module *module, struct diag *diag);

/* NULL past the last. */
const char *pass_name(size_t index);

#endif
