/* The work of ork-generate. */
#ifndef ORK_LAB_GENERATE_GENERATE_H
#define ORK_LAB_GENERATE_GENERATE_H

#include "base/diag.h"

#include <ork/text.h>

#define DRAFT_BY_LOOK_UP "lookup"

enum generate_task { GENERATE_TEXT, GENERATE_TOKENIZE, GENERATE_TEMPLATE };

struct generate_request {
    enum generate_task task;
    const char *blob, *device;
    const char *vocabulary, *pre_tokenizer; /* In place of the blob's. */

    /* At most one of these three gives the prompt. */
    const char *prompt, *prompt_file;
    VEC(int32_t) ids;
    bool has_ids;
    bool is_plain; /* The names of special tokens in the prompt stay text. */

    size_t tokens;
    ork_sampler_options sampling;
    const char *draft; /* A blob, or DRAFT_BY_LOOK_UP. */
    size_t draft_tokens;
    const char *load_prefix, *save_prefix;
    bool prints_ids;
};

/* Gives the exit status. */
int generate_as_requested(const struct generate_request *request, struct diag *diag);

#endif
