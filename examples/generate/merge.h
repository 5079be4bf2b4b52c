/* What both kinds of vocabulary do: start from single characters, and join the best pair until none is left.
 */
#ifndef GENERATE_MERGE_H
#define GENERATE_MERGE_H

#include "vocabulary.h"

struct merge_rules {
    /* How good it is to join two neighbours, or -INFINITY if they cannot be. Of equals, the leftmost wins. */
    float (*merit)(const struct vocabulary *vocabulary, struct text left, struct text right);
    /* Appends the ids of a piece that is finished. */
    void (*emit)(const struct vocabulary *vocabulary, struct text piece, struct ids *ids);
};

void merge_pairs(const struct vocabulary *vocabulary, const struct merge_rules *rules, struct text text,
                 struct ids *ids);

#endif
