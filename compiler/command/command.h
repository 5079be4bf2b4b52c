/* What orkc does once its options are read. It is a client of <ork/compiler.h> like any other: of the
 * compiler it includes nothing else, and a test links it with the shared library. */
#ifndef ORK_COMPILER_COMMAND_COMMAND_H
#define ORK_COMPILER_COMMAND_COMMAND_H

#include "base/diag.h"

#include <ork/compiler.h>

enum report_format { REPORT_NONE, REPORT_TEXT, REPORT_JSON };

struct compile_request {
    const char *source;
    const char *output;
    const char *plot;
    const char *depfile;
    const char *text;             /* To score while verifying, or NULL. */
    ork_compiler_options options; /* Without the callbacks. */
    VEC(const char *) inputs;     /* Each "NAME=FILE.npy". */
    bool lists;
    size_t listed_step;
    bool verifies;
    bool emits_source;
    enum report_format report;
    const char *compiling_option; /* The first one that makes no sense for a blob. */
};

/* Does all that the request asks, and returns the exit status. */
int run_compile_command(const struct compile_request *request, struct diag *diag);

#endif
