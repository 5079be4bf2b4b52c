#include "base/process.h"
#include "compiler/runtime_status.h"
#include "lab/device_choice.h"
#include "lab/generate/prompt.h"
#include "npu/abi/rocket.h"
#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

struct generation {
    const struct generate_request *request;
    struct diag *diag;
    const ork_vocabulary *vocabulary;
    ork_vocabulary_info words; /* Of that, or zeros. */
    struct prompt prompt;
    ork_device *device;
    ork_model *model, *draft_model;
    ork_session *session, *draft_session;
    ork_drafter *drafter;
    ork_sampler *sampler;
    ork_detokenizer *detokenizer; /* Without one, ids are printed. */
    ork_status printing;
};

static void close_generation(void *argument) {
    struct generation *generation = argument;
    ork_detokenizer_free(generation->detokenizer);
    ork_sampler_free(generation->sampler);
    ork_drafter_free(generation->drafter);
    ork_session_free(generation->draft_session);
    ork_model_free(generation->draft_model);
    ork_session_free(generation->session);
    ork_model_free(generation->model);
    ork_device_close(generation->device);
}

static bool asks_for_text(const struct generate_request *request) {
    return request->prompt || request->prompt_file;
}

/* A request in ids alone is answered in ids, whether or not the blob has a vocabulary. */
static bool answers_in_text(const struct generation *generation) {
    const struct generate_request *request = generation->request;
    return generation->vocabulary && !request->prints_ids &&
           (request->vocabulary || asks_for_text(request) || (request->load_prefix && !request->has_ids));
}

static ork_status open_session(struct generation *generation) {
    TRY(device_choice_open(generation->request->device, &generation->device));
    TRY(ork_model_load_file(generation->device, generation->request->blob, &generation->model));
    return ork_session_create(generation->model, &generation->session);
}

static ork_status open_draft_session(struct generation *generation) {
    TRY(ork_model_load_file(generation->device, generation->request->draft, &generation->draft_model));
    return ork_session_create(generation->draft_model, &generation->draft_session);
}

static ork_status open_drafter(struct generation *generation) {
    const struct generate_request *request = generation->request;
    ork_status status =
        strcmp(request->draft, DRAFT_BY_LOOK_UP) == 0 ? ORK_OK : open_draft_session(generation);
    if (status != ORK_OK) return ork_fail(status, "cannot use the draft: %s", ork_error_message());
    ork_drafter_options options = {
        .size = sizeof options, .draft = generation->draft_session, .tokens = request->draft_tokens};
    return ork_drafter_create(generation->session, &options, &generation->drafter);
}

static ork_status prepare_session(struct generation *generation) {
    const struct generate_request *request = generation->request;
    TRY(ork_sampler_create(&request->sampling, &generation->sampler));
    if (generation->vocabulary)
        TRY(ork_session_check_vocabulary(generation->session, generation->vocabulary));
    if (request->draft) TRY(open_drafter(generation));
    if (answers_in_text(generation))
        TRY(ork_detokenizer_create(generation->vocabulary, 0, &generation->detokenizer));
    return request->load_prefix ? ork_session_load(generation->session, request->load_prefix) : ORK_OK;
}

static ork_session_info describe_session(const ork_session *session) {
    ork_session_info info = {.size = sizeof info};
    ork_session_describe(session, &info);
    return info;
}

/* Without a prompt, the text starts from the loaded prefix, or else from the BOS token. */
static bool settle_prompt(struct pool *pool, struct generation *generation) {
    if (generation->prompt.count) return true;
    ork_session_info info = describe_session(generation->session);
    int32_t bos = info.bos < 0 && generation->vocabulary ? generation->words.bos : info.bos;
    if (!info.count && bos < 0)
        return DIAG_FAIL(generation->diag, NO_SPAN,
                         "the prompt is empty, and the model has no BOS token to start from");
    size_t count = info.count ? info.count : 1;
    int32_t *ids = POOL_ARRAY(pool, int32_t, count);
    for (size_t i = 0; i < count; i++) ids[i] = info.count ? info.ids[i] : bos;
    generation->prompt = (struct prompt){ids, count};
    return true;
}

/* A chunk at a time, so that a signal which must wait for the NPU does not wait for the whole prompt. */
static ork_status run_in_chunks(const struct generation *generation, ork_session *session, size_t done) {
    struct prompt prompt = generation->prompt;
    size_t chunk = describe_session(session).chunk;
    ork_status status;
    do {
        done = prompt.count - done > chunk ? done + chunk : prompt.count;
        device_begin_jobs(generation->device);
        status = ork_session_run(session, prompt.ids, done);
        device_end_jobs(generation->device);
    } while (status == ORK_OK && done < prompt.count);
    return status;
}

static ork_status run_prompt(const struct generation *generation) {
    struct prompt prompt = generation->prompt;
    ork_session_info info = describe_session(generation->session);
    if (prompt.count > info.context) return ork_session_run(generation->session, prompt.ids, prompt.count);
    size_t done = 0;
    while (done < info.count && done < prompt.count && info.ids[done] == prompt.ids[done]) done++;
    if (done < info.count && done < prompt.count)
        diag_note(generation->diag, "the prompt starts with only %zu of the prefix's %zu tokens", done,
                  info.count);
    return run_in_chunks(generation, generation->session, done);
}

/* The drafter would run it too, but all at once. It leaves alone a text that the draft cannot read. */
static ork_status run_prompt_on_draft(const struct generation *generation) {
    struct prompt prompt = generation->prompt;
    ork_session_info info = describe_session(generation->draft_session);
    if (prompt.count >= info.context) {
        diag_warning(generation->diag, NO_SPAN,
                     "the draft is not used, since the prompt leaves no room in its context of %zu tokens",
                     info.context);
        return ORK_OK;
    }
    for (size_t i = 0; i < prompt.count; i++) {
        if ((size_t)prompt.ids[i] < info.logit_count) continue;
        diag_warning(generation->diag, NO_SPAN,
                     "the draft is not used, since the prompt has id %d, and it knows only %zu tokens",
                     prompt.ids[i], info.logit_count);
        return ORK_OK;
    }
    return run_in_chunks(generation, generation->draft_session, 0);
}

static ork_status print_piece(const struct generation *generation, int32_t id) {
    const char *text;
    size_t size;
    TRY(ork_detokenize(generation->detokenizer, id, &text, &size));
    fwrite(text, 1, size, stdout);
    return ORK_OK;
}

static int print_token(void *user, int32_t id) {
    struct generation *generation = user;
    device_end_jobs(generation->device);
    if (generation->detokenizer)
        generation->printing = print_piece(generation, id);
    else
        printf("%d\n", id);
    bool has_failed = fflush(stdout) != 0 || generation->printing != ORK_OK;
    device_begin_jobs(generation->device);
    return has_failed;
}

static ork_status print_continuation(struct generation *generation, ork_generate_result *result) {
    ork_generate_options options = {.size = sizeof options,
                                    .max_tokens = generation->request->tokens,
                                    .sampler = generation->sampler,
                                    .ends = generation->words.ends,
                                    .end_count = generation->words.end_count,
                                    .on_token = print_token,
                                    .user = generation,
                                    .drafter = generation->drafter};
    device_begin_jobs(generation->device);
    ork_status status =
        ork_generate(generation->session, generation->prompt.ids, generation->prompt.count, &options, result);
    device_end_jobs(generation->device);
    return status == ORK_OK ? generation->printing : status;
}

/* A signal waits, so that it leaves no half-written file behind. */
static ork_status save_prompt(const struct generation *generation) {
    process_hold_signals(ROCKET_CLOSE_PAUSE_US / 1000);
    ork_status status = ork_session_save(generation->session, generation->request->save_prefix);
    process_release_signals();
    return status;
}

static void note_drafts(struct diag *diag, const ork_generate_result *result) {
    diag_note(diag, "%.2f tokens a run: %zu runs, %zu with a draft; %zu tokens drafted, %zu accepted",
              (double)(result->runs + result->accepted) / (double)result->runs, result->runs, result->drafts,
              result->drafted, result->accepted);
}

static ork_status continue_prompt(struct generation *generation) {
    const struct generate_request *request = generation->request;
    TRY(run_prompt(generation));
    if (request->save_prefix) TRY(save_prompt(generation));
    if (generation->draft_session && request->tokens) TRY(run_prompt_on_draft(generation));
    for (size_t i = 0; generation->detokenizer && i < generation->prompt.count; i++)
        TRY(print_piece(generation, generation->prompt.ids[i]));
    ork_generate_result result = {.size = sizeof result};
    if (request->tokens) TRY(print_continuation(generation, &result));
    if (generation->detokenizer) {
        const char *rest;
        size_t size;
        TRY(ork_detokenize_end(generation->detokenizer, &rest, &size));
        puts(rest);
        fflush(stdout);
    }
    if (result.stop == ORK_STOP_CONTEXT)
        diag_note(generation->diag, "stopped, since the context of %zu tokens is full",
                  describe_session(generation->session).context);
    if (generation->drafter && result.runs) note_drafts(generation->diag, &result);
    return ORK_OK;
}

static bool carry_out(struct pool *pool, struct generation *generation) {
    const struct generate_request *request = generation->request;
    struct diag *diag = generation->diag;
    if (generation->vocabulary) ork_vocabulary_describe(generation->vocabulary, &generation->words);
    if (request->task == GENERATE_TEMPLATE) {
        if (!generation->words.chat_template)
            return DIAG_FAIL(diag, NO_SPAN, "the vocabulary has no chat template");
        fputs(generation->words.chat_template, stdout);
        return true;
    }
    if (!make_prompt(pool, request, generation->vocabulary, &generation->prompt, diag)) return false;
    if (request->task == GENERATE_TOKENIZE) {
        for (size_t i = 0; i < generation->prompt.count; i++) printf("%d\n", generation->prompt.ids[i]);
        return true;
    }
    return runtime_succeeded(diag, prepare_session(generation)) && settle_prompt(pool, generation) &&
           runtime_succeeded(diag, continue_prompt(generation));
}

static int open_and_carry_out(struct pool *pool, struct generation *generation) {
    const struct generate_request *request = generation->request;
    struct diag *diag = generation->diag;
    if (request->task == GENERATE_TEXT && !runtime_succeeded(diag, open_session(generation)))
        return EXIT_FAILURE;
    if (!open_vocabulary(pool, request, generation->model, &generation->vocabulary, diag))
        return EXIT_FAILURE;
    if (!generation->vocabulary && (asks_for_text(request) || request->task != GENERATE_TEXT)) {
        diag_error(diag, NO_SPAN, "'%s' has no vocabulary, so text needs --vocab", request->blob);
        diag_hint(diag, "give the model's GGUF file, tokenizer.json or folder; see ork-generate --help");
        return EXIT_USAGE;
    }
    return carry_out(pool, generation) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int generate_as_requested(const struct generate_request *request, struct diag *diag) {
    struct pool pool = {0};
    struct generation generation = {.request = request, .diag = diag, .words.size = sizeof generation.words};
    pool_defer(&pool, close_generation, &generation);
    int status = open_and_carry_out(&pool, &generation);
    pool_free(&pool);
    return status;
}
