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
    int64_t position;       /* Times are modelled with every position input at this. */
    int64_t dims[MAX_DIMS]; /* Of the run that the report leads with, and that the plot draws. */
    const char *layer;      /* The plot shows only the time of the layers with these name parts; or NULL. */
    struct token_limits tokens;
    const char *const *settable; /* The names that -D may set, for advice. */
    size_t settable_count;
};

static inline bool inspects_language_model(const struct inspection *inspection) {
    return inspection->tokens.context > 0;
}

/* Of the smallest shape bucket that holds those sizes, as in the runtime. */
static inline size_t schedule_index_for(const struct module *module, const int64_t dims[MAX_DIMS]) {
    size_t index = 0;
    for (; index + 1 < module->schedules.count; index++) {
        bool holds = true;
        for (int dim = 0; dim < module->graph->dim_count; dim++)
            holds &= dims[dim] <= module->schedules.items[index]->limit[dim];
        if (holds) break;
    }
    return index;
}

#endif
