/* --verify --text: how well a language model's blob predicts a text, beside the graph in floats. */
#ifndef ORK_COMPILER_VERIFY_SCORE_H
#define ORK_COMPILER_VERIFY_SCORE_H

#include "compiler/verify/language_model.h"
#include "compiler/verify/verify.h"
#include "frontend/vocabulary/tokenise.h"

struct scored_text {
    struct language_model model;
    struct text_tokens tokens;
};

/* Reads a text into the graph's pool. False, with a message, if this graph cannot be scored on it. */
bool read_scored_text(const struct graph *graph, const char *path, struct scored_text *text,
                      struct diag *diag);

struct score_progress {
    void (*report)(void *user, double fraction); /* Or NULL. */
    void *user;
};

/* `verdict` gets the object "text". False if it could not run, or a prediction is not finite. */
bool score_text(const struct verification *verification, const struct scored_text *text,
                struct score_progress progress, json_t *verdict, struct diag *diag);

#endif
