/* Continues a text. The sampler picks every token, in order and from the session's own logits. A draft only
 * gets those logits sooner, so it changes neither the text nor how it stops. */
#include "runtime/text/drafter.h"
#include "runtime/text/sampler.h"

static bool lists_id(const int32_t *ids, size_t count, int32_t id) {
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id) return true;
    return false;
}

static bool ends_text(const ork_session *session, const ork_generate_options *options, int32_t id) {
    return lists_id(session->ends.ids, session->ends.count, id) ||
           lists_id(options->ends, options->end_count, id);
}

static ork_status sample_next(ork_session *session, ork_sampler *sampler, int32_t *id) {
    const struct id_list *held = &session->held;
    ork_status status =
        ork_sample(sampler, session_last_logits(session), session->logit_count, held->ids, held->count, id);
    if (status != ORK_ERROR_RANGE) return status;
    return ork_fail(status, "the logits at position %zu are not numbers", held->count - 1);
}

/* The last token of a text is never run, so guessing it would save nothing. */
static size_t most_guesses(const ork_session *session, const ork_generate_options *options,
                           size_t new_tokens) {
    if (!options->drafter) return 0;
    size_t room = drafter_room(options->drafter, session->held.count);
    if (!options->max_tokens) return room;
    size_t before_last = options->max_tokens - new_tokens - 1;
    return before_last < room ? before_last : room;
}

/* Writes them after the id that lies in `held` past its count. The draft draws the random numbers that the
 * session is about to draw, so two models that are alike pick alike at any temperature. */
static ork_status write_guesses(ork_session *session, const ork_generate_options *options, size_t most,
                                size_t *guesses) {
    int32_t *ids = session->held.ids;
    size_t first = session->held.count + 1;
    uint64_t random_state = sampler_random_state(options->sampler);
    ork_status status = ORK_OK;
    for (*guesses = 0; *guesses < most; ++*guesses) {
        int32_t guess;
        status = drafter_guess(options->drafter, options->sampler, ids, first + *guesses, &guess);
        if (status != ORK_OK || guess == NO_GUESS || ends_text(session, options, guess)) break;
        ids[first + *guesses] = guess;
    }
    sampler_set_random_state(options->sampler, random_state);
    return status;
}

/* Runs an id, and with it a draft of `guesses` more. */
static ork_status run_with_draft(ork_session *session, const ork_generate_options *options, int32_t id,
                                 size_t *guesses, ork_generate_result *result) {
    struct id_list *held = &session->held;
    size_t most = most_guesses(session, options, result->new_tokens);
    TRY(grow_array(&held->ids, &held->capacity, held->count + 1 + most, sizeof id));
    held->ids[held->count] = id;
    TRY(write_guesses(session, options, most, guesses));
    if (options->drafter) drafter_note_run(options->drafter, *guesses);
    result->runs++;
    result->drafts += *guesses > 0;
    result->drafted += *guesses;
    return session_advance(session, *guesses);
}

/* The last id is not run, since its logits may never be wanted. A later call runs it with its other new ids.
 */
static ork_status continue_text(ork_session *session, const ork_generate_options *options,
                                ork_generate_result *result) {
    const struct id_list *held = &session->held;
    size_t guesses = 0; /* Those that have run, and follow the held ids. */
    while (true) {
        int32_t id;
        TRY(sample_next(session, options->sampler, &id));
        if (ends_text(session, options, id)) {
            result->stop = ORK_STOP_END;
            result->end = id;
            return ORK_OK;
        }
        result->new_tokens++;
        if (options->on_token && options->on_token(options->user, id))
            result->stop = ORK_STOP_CALLBACK;
        else if (result->new_tokens == options->max_tokens)
            result->stop = ORK_STOP_MAX_TOKENS;
        else if (held->count == session->context)
            result->stop = ORK_STOP_CONTEXT;
        if (result->stop != ORK_STOP_END) return ORK_OK;

        if (guesses && held->ids[held->count] == id) {
            session_accept_guess(session);
            drafter_note_accepted(options->drafter);
            guesses--;
            result->accepted++;
        } else {
            TRY(run_with_draft(session, options, id, &guesses, result));
        }
    }
}

ork_status ork_generate(ork_session *session, const int32_t *prompt, size_t count,
                        const ork_generate_options *options, ork_generate_result *result) {
    const size_t result_size = FIRST_SIZE(ork_generate_result, new_tokens);
    ork_generate_options own;
    TRY(take_struct(&own, options, sizeof own, FIRST_SIZE(ork_generate_options, user)));
    REQUIRE(session && (own.ends || !own.end_count));
    if (result) TRY(check_struct_size(result->size, result_size));
    if (own.drafter && own.drafter->session != session)
        return ork_fail(ORK_ERROR_ARGUMENT, "the drafter was made for another session");
    if (!count)
        return ork_fail(ORK_ERROR_ARGUMENT, "the prompt is empty; a text starts from at least one id");
    TRY(ork_session_run(session, prompt, count));

    ork_sampler *greedy = NULL;
    if (!own.sampler) {
        TRY(ork_sampler_create(NULL, &greedy));
        own.sampler = greedy;
    }
    ork_generate_result whole = {.stop = ORK_STOP_END, .end = -1};
    ork_status status = continue_text(session, &own, &whole);
    ork_sampler_free(greedy);
    return status == ORK_OK && result ? give_struct(result, &whole, sizeof whole, result_size) : status;
}
