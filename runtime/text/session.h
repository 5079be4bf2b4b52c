/* A language model, and the ids that its state holds. */
#ifndef ORK_RUNTIME_TEXT_SESSION_H
#define ORK_RUNTIME_TEXT_SESSION_H

#include "runtime/sized_struct.h"
#include "runtime/text/utf8.h"

#include <ork/text.h>

struct ork_session {
    ork_model *model;
    const char *chunk_dim;
    size_t chunk, context, logit_count;
    size_t logits_output; /* Its index among the outputs. */
    size_t most_logit_rows;
    int32_t bos;
    struct id_list ends;
    struct id_list version_starts; /* The positions at which a run of one id takes another attention. */

    /* What decides how far it can go back. */
    bool is_by_position; /* Each state has a row for each position, which running that position writes again.
                          */
    size_t ring_rows;    /* Of the shortest ring, or SIZE_MAX. */
    size_t rewind;       /* How many positions a ring that has wrapped can take back. */

    struct id_list held;
    size_t frontier; /* No position from this one on has been written since the text began. */
    uint64_t ids_run;
    void *output;
    float *logits;
    size_t logit_rows;
};

/* Whether the state's row for a position is written by running that position. */
static inline bool state_is_by_position(const ork_state_info *state) {
    return state->position_input && strcmp(state->position_input, "pos") == 0;
}

/* The row that scores the token after the held ids. */
static inline const float *session_last_logits(const ork_session *session) {
    return session->logits + (session->logit_rows - 1) * session->logit_count;
}

/* Runs the id that lies in `held` past its count, and the `guesses` after that. The context must have room.
 * The session then holds the first, and takes on the guesses one by one, through the next call. */
ork_status session_advance(ork_session *session, size_t guesses);
void session_accept_guess(ork_session *session);

/* Refuses a draft whose ids stand for other tokens than the session's. */
ork_status session_check_same_tokens(const ork_session *session, const ork_session *draft);

/* Forgets the text. */
ork_status session_restart(ork_session *session);

#endif
