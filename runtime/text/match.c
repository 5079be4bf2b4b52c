/* Whether a vocabulary is the one that a model was trained with. */
#include "runtime/text/session.h"
#include "runtime/text/vocabulary.h"

#include <stdlib.h>

#define MISMATCH(...) ork_fail(ORK_ERROR_ARGUMENT, "the vocabulary does not match the blob: " __VA_ARGS__)
#define ANOTHER_VOCABULARY "the draft must be compiled from a model with the blob's vocabulary: "

/* A table is padded to a round size, or to leave room for more special tokens. DeepSeek LLM's gains the most,
 * a 43rd. */
enum { MOST_PADDING_PART = 32, USUAL_ROUNDING = 64 };

static bool may_be_padded_to(size_t count, size_t rows) {
    return rows - count < USUAL_ROUNDING || rows - count <= rows / MOST_PADDING_PART;
}

static ork_status check_size(const ork_session *session, const ork_vocabulary *vocabulary, bool is_foreign) {
    size_t rows = session->logit_count;
    size_t count = vocabulary->token_count;
    bool is_right = true;
    /* An added token may lie past the table, as one for images does in a model that has only text. */
    for (size_t id = rows; id < count; id++) is_right &= vocabulary->tokens[id].kind != TOKEN_IS_NORMAL;
    if (is_foreign && count < rows) is_right = may_be_padded_to(count, rows);
    return is_right ? ORK_OK : MISMATCH("it has %zu tokens, and the model has %zu", count, rows);
}

/* A model ends its text with a special token, so in another's vocabulary that id is likely to be a word. */
static ork_status check_ends(const ork_session *session, const ork_vocabulary *vocabulary) {
    const struct id_list *ends = &session->ends;
    for (size_t i = 0; i < ends->count; i++) {
        enum token_kind kind = vocabulary_kind(vocabulary, ends->ids[i]);
        if (kind == TOKEN_IS_SPECIAL || kind == TOKEN_IS_ADDED || ends->ids[i] == vocabulary->header->eos)
            return ORK_OK;
    }
    if (!ends->count) return ORK_OK;
    return MISMATCH("the model ends a text with token %d, which is no special token in it", ends->ids[0]);
}

static bool is_spelt_in_words(enum token_kind kind) {
    return kind == TOKEN_IS_NORMAL || kind == TOKEN_IS_BYTE;
}

/* By the bytes that they stand for, since a GGUF file and a tokenizer.json write some tokens differently.
 * They also differ in how they pad, and in which added tokens they list. */
static ork_status compare_tokens(const ork_vocabulary *given, const ork_vocabulary *own,
                                 struct utf8_buffer *ours, struct utf8_buffer *theirs) {
    size_t count = given->token_count > own->token_count ? given->token_count : own->token_count;
    for (int32_t id = 0; (size_t)id < count; id++) {
        enum token_kind given_kind = vocabulary_kind(given, id);
        enum token_kind own_kind = vocabulary_kind(own, id);
        if (given_kind == TOKEN_IS_UNUSED || own_kind == TOKEN_IS_UNUSED) {
            if ((size_t)id < given->token_count && (size_t)id < own->token_count) continue;
            if (!is_spelt_in_words(given_kind) && !is_spelt_in_words(own_kind)) continue;
            return MISMATCH("it has %zu tokens, and the blob's own has %zu", given->token_count,
                            own->token_count);
        }
        ours->size = 0;
        theirs->size = 0;
        TRY(vocabulary_spell(own, id, ours));
        TRY(vocabulary_spell(given, id, theirs));
        struct utf8 given_text = vocabulary_token_text(given, id);
        struct utf8 own_text = vocabulary_token_text(own, id);
        if (!utf8_equal(given_text, own_text) && !utf8_equal(utf8_of(ours), utf8_of(theirs)))
            return MISMATCH("its token %d is '%.64s', and the blob's is '%.64s'", id, given_text.bytes,
                            own_text.bytes);
    }
    return ORK_OK;
}

ork_status ork_session_check_vocabulary(const ork_session *session, const ork_vocabulary *vocabulary) {
    REQUIRE(session && vocabulary);
    const void *bytes;
    size_t size;
    TRY(ork_get_vocabulary(session->model, &bytes, &size));
    TRY(check_size(session, vocabulary, !size));
    if (!size) return check_ends(session, vocabulary);
    if (size == vocabulary->size && memcmp(bytes, vocabulary->bytes, size) == 0) return ORK_OK;

    ork_vocabulary *own;
    TRY(ork_vocabulary_load(bytes, size, &own));
    struct utf8_buffer ours = {0};
    struct utf8_buffer theirs = {0};
    ork_status status = compare_tokens(vocabulary, own, &ours, &theirs);
    free(ours.bytes);
    free(theirs.bytes);
    ork_vocabulary_free(own);
    return status;
}

static ork_status check_packed_vocabulary(const ork_session *session, const void *bytes, size_t size) {
    ork_vocabulary *vocabulary;
    TRY(ork_vocabulary_load(bytes, size, &vocabulary));
    ork_status status = ork_session_check_vocabulary(session, vocabulary);
    ork_vocabulary_free(vocabulary);
    return status;
}

ork_status session_check_same_tokens(const ork_session *session, const ork_session *draft) {
    size_t fewer = session->logit_count < draft->logit_count ? session->logit_count : draft->logit_count;
    size_t more = session->logit_count + draft->logit_count - fewer;
    if (!may_be_padded_to(fewer, more))
        return ork_fail(ORK_ERROR_ARGUMENT, ANOTHER_VOCABULARY "it has %zu tokens, and the blob has %zu",
                        draft->logit_count, session->logit_count);
    const void *bytes;
    size_t size;
    TRY(ork_get_vocabulary(draft->model, &bytes, &size));
    ork_status status = size ? check_packed_vocabulary(session, bytes, size) : ORK_OK;
    if (status != ORK_ERROR_ARGUMENT) return status;
    return ork_fail(status, ANOTHER_VOCABULARY "%s", ork_error_message());
}
