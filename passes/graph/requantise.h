#ifndef ORK_PASSES_GRAPH_REQUANTISE_H
#define ORK_PASSES_GRAPH_REQUANTISE_H

#include "passes/compiler.h"

/* Gives a QUANTIZE node its requantisation, if the DPU can do all of it to within a count. */
void plan_requantisation(struct compiler *compiler, const struct node *quantize);

#endif
