/* Guessing what a misspelt name should have been. Nothing here allocates. */
#ifndef ORK_BASE_SPELLING_H
#define ORK_BASE_SPELLING_H

#include <stddef.h>

/* Nobody mistypes a longer name, and the limit lets the comparison work on the stack. */
enum { LONGEST_COMPARED_NAME = 255 };

/* Counts insertions, deletions, replacements and swaps of neighbours, ignoring the case of ASCII letters.
 * Neither length may be above LONGEST_COMPARED_NAME. */
int edit_distance(const char *a, int a_length, const char *b, int b_length);

/* The candidate that `name` is most likely a misspelling of, or NULL if none is near. */
const char *nearest_name(const char *name, const char *const *candidates, size_t count);

#endif
