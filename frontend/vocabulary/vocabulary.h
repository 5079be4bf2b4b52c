/* Reads a tokenizer's files into the vocabulary that a blob carries. */
#ifndef ORK_FRONTEND_VOCABULARY_VOCABULARY_H
#define ORK_FRONTEND_VOCABULARY_VOCABULARY_H

#include "frontend/weights/weights.h"
#include "ir/graph/graph.h"

struct vocabulary_request {
    const char *path;          /* A GGUF file, a tokenizer.json, or a folder that holds one. */
    const char *pre_tokenizer; /* In place of a GGUF file's tokenizer.ggml.pre, or NULL. */
    struct span span;          /* Where to report a failure. */
};

/* The bytes lie in `pool`. Each file that is read is listed in `files`. */
bool vocabulary_read(struct pool *pool, struct weight_files *files, struct vocabulary_request request,
                     struct packed_vocabulary *packed, struct diag *diag);

struct vocabulary_survey {
    bool is_usable;
    /* What could be read of these, even if it is not usable. */
    int32_t bos;       /* Or -1. */
    VEC(int32_t) ends; /* Each id that ends a text or a turn. */
};

/* What an importer asks of a model whose embedding table has `rows`. It says nothing if the model has no
 * vocabulary, and warns if it has one that cannot be used. */
struct vocabulary_survey vocabulary_survey(struct weight_files *files, const char *path, int64_t rows,
                                           struct diag *diag);

#endif
