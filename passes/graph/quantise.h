/* Chooses how each product's operands and sums are represented, and how long a slice of K may be. */
#ifndef ORK_PASSES_GRAPH_QUANTISE_H
#define ORK_PASSES_GRAPH_QUANTISE_H

#include "passes/compiler.h"

/* Where the chip multiplies f16 by int4, rounding the rows to integers would only cost time and accuracy. A
 * product that names `act` still gets that, and so does a constant one, which `simplify` may have folded.
 * Returns whether there was any such product. */
bool keep_rows_in_halves(const struct chip *chip, struct graph *graph);

/* Sets the compiler's `numerics` and `fallback_numerics`. False after an error. */
bool quantise(struct compiler *compiler);

#endif
