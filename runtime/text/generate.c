/* Continues a text, a token at a time. */
#include "runtime/text/session.h"

static bool lists_id(const int32_t *ids, size_t count, int32_t id) {
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id) return true;
    return false;
}

static ork_status sample_next(ork_session *session, ork_sampler *sampler, int32_t *id) {
    const struct id_list *held = &session->held;
    const float *logits = session->logits + (session->logit_rows - 1) * session->logit_count;
    ork_status status = ork_sample(sampler, logits, session->logit_count, held->ids, held->count, id);
    if (status != ORK_ERROR_RANGE) return status;
    return ork_fail(status, "the logits at position %zu are not numbers", held->count - 1);
}

/* The last id is not run, since its logits may never be wanted. A later call runs it with its other new ids.
 */
static ork_status continue_text(ork_session *session, const ork_generate_options *options,
                                ork_generate_result *result) {
    while (true) {
        int32_t id;
        TRY(sample_next(session, options->sampler, &id));
        if (lists_id(session->ends.ids, session->ends.count, id) ||
            lists_id(options->ends, options->end_count, id)) {
            result->stop = ORK_STOP_END;
            result->end = id;
            return ORK_OK;
        }
        result->new_tokens++;
        if (options->on_token && options->on_token(options->user, id))
            result->stop = ORK_STOP_CALLBACK;
        else if (result->new_tokens == options->max_tokens)
            result->stop = ORK_STOP_MAX_TOKENS;
        else if (session->held.count == session->context)
            result->stop = ORK_STOP_CONTEXT;
        if (result->stop != ORK_STOP_END) return ORK_OK;
        TRY(session_append(session, id));
    }
}

ork_status ork_generate(ork_session *session, const int32_t *prompt, size_t count,
                        const ork_generate_options *options, ork_generate_result *result) {
    const size_t result_size = FIRST_SIZE(ork_generate_result, new_tokens);
    ork_generate_options own;
    TRY(take_struct(&own, options, sizeof own, FIRST_SIZE(ork_generate_options, user)));
    REQUIRE(session && (own.ends || !own.end_count));
    if (result) TRY(check_struct_size(result->size, result_size));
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
