/* What a report or a plot is of. */
#ifndef ORK_BACKEND_INSPECT_INSPECTION_H
#define ORK_BACKEND_INSPECT_INSPECTION_H

#include "passes/passes.h"

/* How a language model takes its tokens. */
struct token_limits {
    int dim;            /* That counts a run's tokens; NO_DIM if a run has one. */
    int64_t context;    /* The most tokens in a text; 0 if the program is no language model. */
    int64_t logit_rows; /* The most tokens of a run that get logits. */
};

struct inspection {
    const struct module *module;
    const struct compile_options *options;
    int64_t position; /* Times are modelled with every position input at this. */
    struct token_limits tokens;
};

static inline bool inspects_language_model(const struct inspection *inspection) {
    return inspection->tokens.context > 0;
}

#endif
