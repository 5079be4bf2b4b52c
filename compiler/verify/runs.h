/* The runs that --verify makes, and their inputs. The first is the user's, at the sizes of the given files or
 * else at the bounds. The others take every schedule in turn, largest first, so a language model decodes
 * after a prefill; and then each version of an attention that the largest schedule has for other positions.
 */
#ifndef ORK_COMPILER_VERIFY_RUNS_H
#define ORK_COMPILER_VERIFY_RUNS_H

#include "ir/schedule/module.h"

struct verify_run {
    int64_t dims[MAX_DIMS];
    int64_t position; /* Of the first input that is one; -1 if there is none. */
    void **inputs;    /* By input index. */
};

typedef VEC(struct verify_run) run_list;

/* The later runs take their inputs from the first's, so that those suit the model as well as the user's do.
 */
run_list select_runs(const struct graph *graph, const struct module *module, struct verify_run first);

/* " at T = 4 and position 128", or "" for a model with no dims and no position. */
const char *run_text(const struct graph *graph, const struct verify_run *run);

#endif
