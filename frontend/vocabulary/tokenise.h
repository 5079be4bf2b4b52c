/* Turns a text into ids with a graph's vocabulary, to calibrate or to verify a language model. */
#ifndef ORK_FRONTEND_VOCABULARY_TOKENISE_H
#define ORK_FRONTEND_VOCABULARY_TOKENISE_H

#include "ir/graph/graph.h"

#include <ork/text.h>

struct text_tokens {
    const int32_t *ids; /* The text's own: nothing is added, and a special token's name stays text. */
    size_t count;
    int32_t bos; /* What the vocabulary puts before a text, or -1. */
};

/* Both fail, with a message, if the graph has no vocabulary or the text is not UTF-8. */
bool tokenise_text(struct pool *pool, const struct graph *graph, const char *text, size_t size,
                   struct text_tokens *tokens, struct diag *diag);
/* A byte-order mark is dropped, and CR LF is read as LF. */
bool tokenise_file(struct pool *pool, const struct graph *graph, const char *path, struct text_tokens *tokens,
                   struct diag *diag);

/* Both last as long as the pool. */
ork_status load_vocabulary(struct pool *pool, struct packed_vocabulary packed,
                           const ork_vocabulary **vocabulary);
void pool_own_ids(struct pool *pool, int32_t *ids);

#endif
