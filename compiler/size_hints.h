/* What to change in a model that is too large. Sizes depend on too much to be predicted, so each hint is a
 * change that has been compiled. */
#ifndef ORK_COMPILER_SIZE_HINTS_H
#define ORK_COMPILER_SIZE_HINTS_H

#include "frontend/lang/frontend.h"
#include "passes/passes.h"

struct refused_model {
    const struct source *source; /* NULL for a built graph, which needs neither of the next two. */
    const struct frontend_options *frontend;
    struct weight_files *files;
    const struct graph *graph;
    const struct compile_options *options;
    const struct module *module; /* As the passes left it. */
    bool has_fixed_types;        /* Calibration chooses them, so declaring others would not help. */
};

/* Follows the error of passes that set the module's `is_too_large`. */
void hint_at_sizes(const struct refused_model *model, struct diag *diag);

#endif
