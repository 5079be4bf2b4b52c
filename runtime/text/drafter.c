#include "runtime/text/drafter.h"

#include <math.h>
#include <stdlib.h>

/* The rows of the smallest shape bucket above 1. They cost about as much as one row, and give its bits. */
enum { CHEAP_ROWS = 4 };
/* What followed one id alone is too seldom right to pay for the longer run. */
enum { SHORTEST_MATCH = 2 };
/* A longer match is hardly a better one, and the limit keeps a search linear in the text. */
enum { LONGEST_MATCH = 16 };
/* A draft model that is wholly wrong so often in a row is not just unlucky. Until it is right again, it
 * rests for so many runs between tries, which leaves little of its cost. */
enum { MOST_MISSES = 8, RESTING_RUNS = 15 };

static ork_status check_rows(const ork_session *session, size_t tokens) {
    size_t wanted = tokens < CHEAP_ROWS ? CHEAP_ROWS : tokens + 1;
    if (tokens >= session->chunk)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "a draft needs a run of %zu tokens, and the blob takes %zu; compile it with "
                        "-D CHUNK=%zu -D LOGITS=%zu",
                        tokens + 1, session->chunk, wanted, wanted);
    if (tokens >= session->most_logit_rows)
        return ork_fail(
            ORK_ERROR_ARGUMENT,
            "checking a draft needs logits for %zu tokens of a run, and the blob gives them for %zu; "
            "compile it with -D LOGITS=%zu",
            tokens + 1, session->most_logit_rows, wanted);
    return ORK_OK;
}

/* Otherwise each wrong guess would run the whole text again. */
static ork_status check_can_go_back(const ork_session *session, size_t tokens, const char *name) {
    if (!session->is_by_position)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "%s cannot take back a wrong guess: it has a state that is not stored at the input "
                        "'pos', or is from release 0.1.0 and must be compiled again",
                        name);
    if (session->ring_rows != SIZE_MAX && session->rewind < tokens)
        return ork_fail(
            ORK_ERROR_ARGUMENT,
            "%s cannot take back %zu wrong guesses: its rings go back by only %zu; compile it with "
            "a larger CHUNK",
            name, tokens, session->rewind);
    return ORK_OK;
}

static ork_status check_draft(const ork_session *session, const ork_session *draft, size_t tokens) {
    if (draft->model == session->model)
        return ork_fail(ORK_ERROR_ARGUMENT, "the draft needs a model of its own");
    TRY(session_check_same_tokens(session, draft));
    /* The last guess is not run. */
    return check_can_go_back(draft, tokens - 1, "the draft's blob");
}

static size_t default_tokens(const ork_session *session) {
    size_t rows = session->most_logit_rows;
    return rows > 1 && rows < CHEAP_ROWS ? rows - 1 : CHEAP_ROWS - 1;
}

ork_status ork_drafter_create(const ork_session *session, const ork_drafter_options *options,
                              ork_drafter **drafter) {
    if (drafter) *drafter = NULL;
    REQUIRE(session && drafter);
    ork_drafter_options own;
    TRY(take_struct(&own, options, sizeof own, FIRST_SIZE(ork_drafter_options, tokens)));
    if (own.tokens > INT32_MAX) return ork_fail(ORK_ERROR_ARGUMENT, "cannot draft %zu tokens", own.tokens);
    size_t tokens = own.tokens ? own.tokens : default_tokens(session);
    TRY(check_rows(session, tokens));
    TRY(check_can_go_back(session, tokens, "the blob"));
    if (own.draft) TRY(check_draft(session, own.draft, tokens));

    ork_drafter *made = malloc(sizeof *made);
    if (!made) return TEXT_NO_MEMORY();
    *made = (ork_drafter){.session = session, .draft = own.draft, .tokens = tokens};
    if (own.draft) made->logits = calloc(session->logit_count, sizeof *made->logits);
    if (own.draft && !made->logits) {
        ork_drafter_free(made);
        return TEXT_NO_MEMORY();
    }
    *drafter = made;
    return ORK_OK;
}

void ork_drafter_free(ork_drafter *drafter) {
    if (!drafter) return;
    free(drafter->logits);
    free(drafter);
}

void drafter_note_run(ork_drafter *drafter, size_t guesses) {
    drafter->misses += guesses > 0;
    drafter->plain_runs = guesses ? 0 : drafter->plain_runs + 1;
}

void drafter_note_accepted(ork_drafter *drafter) {
    drafter->misses = 0;
}

size_t drafter_room(const ork_drafter *drafter, size_t position) {
    const ork_session *session = drafter->session;
    if (drafter->draft && drafter->misses >= MOST_MISSES && drafter->plain_runs < RESTING_RUNS) return 0;
    /* All rows of a bucket take one version of attention, so a run across a change would round some of them
     * otherwise than runs of one row do. */
    for (size_t i = 0; i < session->version_starts.count; i++) {
        size_t start = session->version_starts.ids[i];
        if (position < start && start < position + CHEAP_ROWS) return 0;
    }
    size_t left = session->context - position - 1;
    return left < drafter->tokens ? left : drafter->tokens;
}

/* What followed the longest earlier match of the text's end; of equal matches, the latest. */
static int32_t look_up(const int32_t *ids, size_t count) {
    int32_t guess = NO_GUESS;
    size_t longest = SHORTEST_MATCH - 1;
    for (size_t next = count - 1; next > longest && longest < LONGEST_MATCH; next--) {
        size_t length = 0;
        while (length < next && length < LONGEST_MATCH && ids[next - 1 - length] == ids[count - 1 - length])
            length++;
        if (length <= longest) continue;
        longest = length;
        guess = ids[next];
    }
    return guess;
}

/* A draft may have a shorter context than the session, or less padding in its table. */
static bool can_read(const ork_session *draft, const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((size_t)ids[i] >= draft->logit_count) return false;
    return count <= draft->context;
}

/* The sampler draws a random number for each logit, so the row must be as long as the session's for each
 * token to get the same number from both. */
static ork_status ask_draft(ork_drafter *drafter, ork_sampler *sampler, const int32_t *ids, size_t count,
                            int32_t *guess) {
    ork_session *draft = drafter->draft;
    TRY(ork_session_run(draft, ids, count));
    const float *logits = session_last_logits(draft);
    size_t logit_count = drafter->session->logit_count;
    for (size_t id = 0; id < logit_count; id++)
        drafter->logits[id] = id < draft->logit_count ? logits[id] : -INFINITY;
    return ork_sample(sampler, drafter->logits, logit_count, ids, count, guess);
}

ork_status drafter_guess(ork_drafter *drafter, ork_sampler *sampler, const int32_t *ids, size_t count,
                         int32_t *guess) {
    *guess = drafter->draft ? NO_GUESS : look_up(ids, count);
    if (!drafter->draft || !can_read(drafter->draft, ids, count)) return ORK_OK;
    ork_status status = ask_draft(drafter, sampler, ids, count, guess);
    return status == ORK_OK ? ORK_OK : ork_fail(status, "the draft failed: %s", ork_error_message());
}
