/* Where ork-generate gets its vocabulary and its prompt. */
#ifndef ORK_LAB_GENERATE_PROMPT_H
#define ORK_LAB_GENERATE_PROMPT_H

#include "lab/generate/generate.h"

struct prompt {
    const int32_t *ids;
    size_t count;
};

/* From --vocab, or else the blob's own, for which `model` may be NULL. It lasts as long as the pool, and is
 * NULL if there is none. */
bool open_vocabulary(struct pool *pool, const struct generate_request *request, const ork_model *model,
                     const ork_vocabulary **vocabulary, struct diag *diag);

/* Empty if the request has none. */
bool make_prompt(struct pool *pool, const struct generate_request *request, const ork_vocabulary *vocabulary,
                 struct prompt *prompt, struct diag *diag);

#endif
