/* Chooses how each product's operands and sums are represented, and how long a slice of K may be. */
#ifndef ORK_PASSES_GRAPH_QUANTISE_H
#define ORK_PASSES_GRAPH_QUANTISE_H

#include "passes/compiler.h"

/* Gives the compiler both of its numerics. False after an error. */
bool quantise(struct compiler *compiler);

#endif
