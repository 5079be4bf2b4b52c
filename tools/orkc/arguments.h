#ifndef ORK_TOOLS_ORKC_ARGUMENTS_H
#define ORK_TOOLS_ORKC_ARGUMENTS_H

#include "passes/passes.h"
#include "tools/support/tensor_io.h"

enum report_format { REPORT_NONE, REPORT_TEXT, REPORT_JSON };

struct arguments {
    const char *source, *output, *weights, *target, *plot, *depfile;
    VEC(const char *) defines;
    VEC(struct named_file) inputs;
    struct compile_options options; /* Without the target; `cores` is 0 if not given. */
    bool dump, verify, emit_source;
    size_t dump_step;
    enum report_format report;
    int64_t position;
    const char *compiling_option; /* The first one that makes no sense for a blob. */
};

enum { KEEP_GOING = -1, EXIT_USAGE = 2 };

/* KEEP_GOING, or the exit status. */
int parse_arguments(struct pool *pool, int argc, char **argv, struct arguments *arguments, struct diag *diag);

#endif
