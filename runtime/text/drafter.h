/* Guesses how a text goes on, so that one run of the model can check several tokens. */
#ifndef ORK_RUNTIME_TEXT_DRAFTER_H
#define ORK_RUNTIME_TEXT_DRAFTER_H

#include "runtime/text/session.h"

enum { NO_GUESS = -1 };

struct ork_drafter {
    const ork_session *session; /* Whose tokens it guesses. */
    ork_session *draft;         /* NULL for look-up. */
    size_t tokens;              /* The most in one draft. */
    float *logits;              /* A row of the draft's, cut or padded to the length of the session's. */
    size_t misses;              /* The drafts since a guess was last accepted. */
    size_t plain_runs;          /* The runs since the last draft. */
};

/* The most tokens that a draft may have after the id at `position`. */
size_t drafter_room(const ork_drafter *drafter, size_t position);

/* These tell it how its guesses fare. A run without a draft has 0 guesses. */
void drafter_note_run(ork_drafter *drafter, size_t guesses);
void drafter_note_accepted(ork_drafter *drafter);

/* The id that is likely to follow these, or NO_GUESS. It may draw from the sampler. */
ork_status drafter_guess(ork_drafter *drafter, ork_sampler *sampler, const int32_t *ids, size_t count,
                         int32_t *guess);

#endif
