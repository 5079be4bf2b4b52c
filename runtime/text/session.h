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

/* Runs one more id, for which the context must have room. */
ork_status session_append(ork_session *session, int32_t id);

/* Forgets the text. */
ork_status session_restart(ork_session *session);

#endif
