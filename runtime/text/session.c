#include "runtime/text/session.h"

#include "base/half.h"

#include <stdlib.h>

/* A list such as "2,32000". One that the blob lacks is empty. */
static ork_status read_meta_numbers(const ork_model *model, const char *key, struct id_list *numbers) {
    const char *list;
    if (ork_get_meta(model, key, &list) != ORK_OK) return ORK_OK;
    while (true) {
        list += strspn(list, ", \n");
        char *end;
        long number = strtol(list, &end, 10);
        if (end == list || number < 0 || number > INT32_MAX) return ORK_OK;
        TRY(id_list_push(numbers, (int32_t)number));
        list = end;
    }
}

static int32_t meta_number_or(const ork_model *model, const char *key, int32_t absent) {
    const char *text;
    if (ork_get_meta(model, key, &text) != ORK_OK) return absent;
    char *end;
    long number = strtol(text, &end, 10);
    return end == text || number < 0 || number > INT32_MAX ? absent : (int32_t)number;
}

#define NO_LANGUAGE_MODEL(lack) ork_fail(ORK_ERROR_ARGUMENT, "the blob is no language model: it has no " lack)

static bool find_input(const ork_model *model, const char *name, ork_tensor_info *info) {
    for (size_t i = 0; ork_input_at(model, i, info) == ORK_OK; i++)
        if (strcmp(info->name, name) == 0) return info->type == ORK_I32;
    return false;
}

static ork_status find_inputs(ork_session *session) {
    ork_tensor_info info = {.size = sizeof info};
    if (!find_input(session->model, "pos", &info)) return NO_LANGUAGE_MODEL("input 'pos' of type i32");
    if (!find_input(session->model, "ids", &info)) return NO_LANGUAGE_MODEL("input 'ids' of type i32");
    for (int axis = 0; axis < info.rank; axis++) {
        if (info.dim[axis] < 0) continue;
        ork_dim_info dim = {.size = sizeof dim};
        TRY(ork_dim_at(session->model, info.dim[axis], &dim));
        session->chunk_dim = dim.name;
        session->chunk = dim.bound;
        return ork_set_dim(session->model, dim.name, dim.bound);
    }
    return NO_LANGUAGE_MODEL("dim that counts its input 'ids'");
}

static size_t logit_bytes(ork_type type) {
    return type == ORK_F32 ? sizeof(float) : sizeof(uint16_t);
}

static ork_status find_logits(ork_session *session, ork_tensor_info *info) {
    for (size_t i = 0; ork_output_at(session->model, i, info) == ORK_OK; i++) {
        session->logits_output = i;
        if (strcmp(info->name, "logits") == 0 && info->rank > 0 && info->dim[info->rank - 1] < 0 &&
            (info->type == ORK_F32 || info->type == ORK_F16))
            return ORK_OK;
    }
    return NO_LANGUAGE_MODEL("output 'logits' of type f32 or f16");
}

static ork_status find_interface(ork_session *session) {
    ork_tensor_info info = {.size = sizeof info};
    const char *unused;
    if (ork_get_meta(session->model, "whole_texts", &unused) == ORK_OK)
        return ork_fail(
            ORK_ERROR_ARGUMENT,
            "the model reads each text whole, as one for embeddings does, so it cannot continue one");
    TRY(find_logits(session, &info));
    TRY(find_inputs(session));
    /* Again, now that the dim is at its bound. */
    TRY(ork_output_at(session->model, session->logits_output, &info));
    session->logit_count = info.shape[info.rank - 1];
    session->most_logit_rows = info.bytes / logit_bytes(info.type) / session->logit_count;
    session->logits = calloc(session->most_logit_rows * session->logit_count, sizeof *session->logits);
    session->output = malloc(info.bytes);
    return session->logits && session->output ? ORK_OK : TEXT_NO_MEMORY();
}

static ork_status survey_states(ork_session *session) {
    size_t count;
    size_t bytes;
    TRY(ork_state_count(session->model, &count));
    TRY(ork_state_size(session->model, &bytes));
    /* An older blob does not list its states. */
    session->is_by_position = count || !bytes;
    session->ring_rows = SIZE_MAX;
    session->rewind = meta_number_or(session->model, "ork.rewind", 0);
    for (size_t i = 0; i < count; i++) {
        ork_state_info state = {.size = sizeof state};
        TRY(ork_state_at(session->model, i, &state));
        if (!state_is_by_position(&state)) session->is_by_position = false;
        if (state.rows < state.positions && state.rows < session->ring_rows) session->ring_rows = state.rows;
    }
    return ORK_OK;
}

ork_status ork_session_create(ork_model *model, ork_session **session) {
    if (session) *session = NULL;
    REQUIRE(model && session);
    ork_session *made = malloc(sizeof *made);
    if (!made) return TEXT_NO_MEMORY();
    *made = (ork_session){.model = model,
                          .context = meta_number_or(model, "context", INT32_MAX),
                          .bos = meta_number_or(model, "bos", -1)};
    ork_status status = find_interface(made);
    if (status == ORK_OK) status = survey_states(made);
    if (status == ORK_OK) status = read_meta_numbers(model, "eos", &made->ends);
    if (status == ORK_OK) status = read_meta_numbers(model, "ork.version_starts", &made->version_starts);
    if (status == ORK_OK)
        *session = made;
    else
        ork_session_free(made);
    return status;
}

void ork_session_free(ork_session *session) {
    if (!session) return;
    free(session->ends.ids);
    free(session->version_starts.ids);
    free(session->held.ids);
    free(session->output);
    free(session->logits);
    free(session);
}

ork_status ork_session_describe(const ork_session *session, ork_session_info *info) {
    REQUIRE(session && info);
    ork_session_info whole = {.context = session->context,
                              .chunk = session->chunk,
                              .logit_count = session->logit_count,
                              .bos = session->bos,
                              .ids = session->held.ids,
                              .count = session->held.count,
                              .logits = session->logit_rows ? session->logits : NULL,
                              .logit_rows = session->logit_rows,
                              .ids_run = session->ids_run,
                              .ends = session->ends.ids,
                              .end_count = session->ends.count};
    return give_struct(info, &whole, sizeof whole, FIRST_SIZE(ork_session_info, ids_run));
}

/* Keeps the rows of the last `ran` ids, as far as the output has them. */
static ork_status fetch_logits(ork_session *session, size_t ran) {
    ork_tensor_info info = {.size = sizeof info};
    TRY(ork_output_at(session->model, session->logits_output, &info));
    size_t given = info.bytes / logit_bytes(info.type);
    if (given > session->most_logit_rows * session->logit_count)
        return ork_fail(ORK_ERROR_ARGUMENT, "a dim of the model was changed behind its session");
    TRY(ork_get_output(session->model, info.name, session->output, info.bytes));
    size_t rows = given / session->logit_count < ran ? given / session->logit_count : ran;
    size_t kept = rows * session->logit_count;
    for (size_t i = 0, from = given - kept; i < kept; i++, from++)
        session->logits[i] = info.type == ORK_F32 ? ((const float *)session->output)[from]
                                                  : f16_to_float(((const uint16_t *)session->output)[from]);
    session->logit_rows = rows;
    return ORK_OK;
}

/* Runs the next `rows` ids, which lie in `held` past its count. */
static ork_status run_chunk(ork_session *session, size_t rows) {
    struct id_list *held = &session->held;
    int32_t position = (int32_t)held->count;
    session->logit_rows = 0;
    TRY(ork_set_dim(session->model, session->chunk_dim, (int64_t)rows));
    TRY(ork_set_input(session->model, "ids", held->ids + held->count, rows * sizeof *held->ids));
    TRY(ork_set_input(session->model, "pos", &position, sizeof position));
    /* Before the run, since one that fails may have written some of its rows. */
    if (session->frontier < held->count + rows) session->frontier = held->count + rows;
    TRY(ork_run(session->model));
    held->count += rows;
    session->ids_run += rows;
    return ORK_OK;
}

/* Whether the state is still as the first `count` ids left it, in all that a later run reads. */
static bool can_keep(const ork_session *session, size_t count) {
    if (count == session->frontier) return true;
    if (!session->is_by_position) return false;
    return session->frontier <= session->ring_rows || session->frontier - count <= session->rewind;
}

ork_status session_restart(ork_session *session) {
    session->held.count = 0;
    session->frontier = 0;
    session->logit_rows = 0;
    return session->is_by_position ? ORK_OK : ork_reset_state(session->model);
}

/* The first `count` ids lie in `held`, and the state holds those up to its count. */
static ork_status run_up_to(ork_session *session, size_t count) {
    if (!can_keep(session, session->held.count)) TRY(session_restart(session));
    size_t rows = 0;
    while (session->held.count < count) {
        size_t left = count - session->held.count;
        rows = left < session->chunk ? left : session->chunk;
        /* The short chunk goes first where the last one's every row of logits may be wanted. */
        if (session->most_logit_rows > 1 && left % session->chunk) rows = left % session->chunk;
        TRY(run_chunk(session, rows));
    }
    return fetch_logits(session, rows);
}

ork_status session_advance(ork_session *session, size_t guesses) {
    TRY(run_up_to(session, session->held.count + 1 + guesses));
    if (session->logit_rows <= guesses)
        return ork_fail(ORK_ERROR_ARGUMENT, "a run of %zu tokens gave only %zu rows of logits", guesses + 1,
                        session->logit_rows);
    session->held.count -= guesses;
    session->logit_rows -= guesses;
    return ORK_OK;
}

void session_accept_guess(ork_session *session) {
    session->held.count++;
    session->logit_rows++;
}

ork_status ork_session_run(ork_session *session, const int32_t *ids, size_t count) {
    REQUIRE(session && (ids || !count));
    if (count > session->context)
        return ork_fail(ORK_ERROR_RANGE,
                        "the prompt has %zu tokens, but the blob was compiled with CONTEXT = %zu", count,
                        session->context);
    if (!count) return session_restart(session);
    struct id_list *held = &session->held;
    size_t shared = 0;
    while (shared < count && shared < held->count && held->ids[shared] == ids[shared]) shared++;
    if (shared == count && count == held->count && session->logit_rows) return ORK_OK;
    /* If the ids are the session's own, there is room already, so they do not move. */
    TRY(grow_array(&held->ids, &held->capacity, count, sizeof *ids));
    memmove(held->ids + shared, ids + shared, (count - shared) * sizeof *ids);
    /* The last id runs in any case, for its logits. */
    held->count = shared < count ? shared : count - 1;
    session->logit_rows = 0;
    return run_up_to(session, count);
}

ork_status ork_session_truncate(ork_session *session, size_t count) {
    REQUIRE(session);
    if (count < session->held.count) {
        session->held.count = count;
        session->logit_rows = 0;
    }
    return can_keep(session, session->held.count) ? ORK_OK : session_restart(session);
}
