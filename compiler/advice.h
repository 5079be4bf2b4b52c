/* What a user should hear about a graph, though the passes accept it. */
#ifndef ORK_COMPILER_ADVICE_H
#define ORK_COMPILER_ADVICE_H

#include "ir/schedule/module.h"

/* Refuses to model a report at a position past the keys of every attention. */
bool check_position(const struct graph *graph, int64_t position, struct diag *diag);

/* Weights with scale groups are slow. */
void warn_of_groups(const struct graph *graph, struct diag *diag);

/* Says what a model needs of a board, if that is more than 4 GiB or one address domain. */
void note_large_model(struct pool *pool, const struct module *module, struct diag *diag);

#endif
