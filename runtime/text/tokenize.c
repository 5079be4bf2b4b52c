/* From a text to ids: the order of the stages, and what is added around the result. */
#include "runtime/text/tokenizer.h"

#include <stdlib.h>

enum {
    KNOWN_FLAGS = ORK_TOKENIZE_SPECIAL | ORK_TOKENIZE_BEFORE | ORK_TOKENIZE_AFTER | ORK_TOKENIZE_LOSSLESS
};

typedef ork_status next_stage(struct tokenizer *tokenizer, struct utf8 piece, bool is_first);

/* What lies between the added tokens goes to `next`. */
static ork_status cut_out_added(struct tokenizer *tokenizer, const struct added_tokens *added,
                                struct utf8 text, bool is_first, next_stage *next) {
    for (size_t at = 0; at < text.size;) {
        struct added_match match = find_added_token(tokenizer, added, text, at);
        if (match.begin > at) TRY(next(tokenizer, utf8_part(text, at, match.begin), is_first && !at));
        if (match.id != NO_ID) TRY(id_list_push(&tokenizer->ids, match.id));
        at = match.end;
    }
    return ORK_OK;
}

static ork_status encode_raw(struct tokenizer *tokenizer, struct utf8 piece, bool is_first) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    TRY(normalise_text(vocabulary, &tokenizer->matcher, piece, &tokenizer->normalised));
    return cut_out_added(tokenizer, &vocabulary->normalised_added, utf8_of(&tokenizer->normalised), is_first,
                         pre_tokenize);
}

/* Where a control token may start. */
struct places {
    const size_t *offsets;
    size_t count;
};

static ork_status cut_out_controls(struct tokenizer *tokenizer, struct utf8 text, struct places places) {
    const struct added_tokens *added = &tokenizer->vocabulary->raw_added;
    size_t at = 0;
    for (size_t i = 0; i < places.count; i++) {
        if (places.offsets[i] < at) continue; /* It is inside the last token. */
        struct added_match match = control_token_at(tokenizer->vocabulary, text, at, places.offsets[i]);
        if (match.id == NO_ID) continue;
        TRY(cut_out_added(tokenizer, added, utf8_part(text, at, match.begin), at == 0, encode_raw));
        TRY(id_list_push(&tokenizer->ids, match.id));
        at = match.end;
    }
    return cut_out_added(tokenizer, added, utf8_part(text, at, text.size), at == 0, encode_raw);
}

static bool holds_at(const struct id_list *list, size_t at, const int32_t *ids, size_t count) {
    return count && at <= list->count && count <= list->count - at &&
           memcmp(list->ids + at, ids, count * sizeof *ids) == 0;
}

/* A text from a chat template has its BOS token already, and a model that is given two does worse. */
static ork_status encode_whole(struct tokenizer *tokenizer, struct utf8 text, struct places places) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    const uint32_t *counts = vocabulary->header->counts;
    size_t before = tokenizer->flags & ORK_TOKENIZE_BEFORE ? counts[VOCABULARY_BEFORE] : 0;
    size_t after = tokenizer->flags & ORK_TOKENIZE_AFTER ? counts[VOCABULARY_AFTER] : 0;
    struct id_list *list = &tokenizer->ids;
    TRY(id_list_append(list, vocabulary->before, before));
    TRY(cut_out_controls(tokenizer, text, places));
    if (holds_at(list, before, vocabulary->before, before)) {
        list->count -= before;
        memmove(list->ids, list->ids + before, list->count * sizeof *list->ids);
    }
    if (list->count >= before + after && holds_at(list, list->count - after, vocabulary->after, after))
        return ORK_OK;
    return id_list_append(list, vocabulary->after, after);
}

/* Whether every byte has a way to be spelt, and no step needs whole characters, as in SentencePiece. */
static bool takes_any_bytes(const ork_vocabulary *vocabulary) {
    for (size_t i = 0; i < vocabulary->normalisers.count; i++)
        if (vocabulary->normalisers.steps[i].kind != NORMALISE_PREPEND) return false;
    for (size_t i = 0; i < vocabulary->pre_tokenizers.count; i++)
        if (vocabulary->pre_tokenizers.steps[i].kind != PRE_SPACE_MARK) return false;
    return vocabulary->header->method != METHOD_WORD_PIECE &&
           (vocabulary->header->flags & VOCABULARY_BYTE_FALLBACK);
}

static ork_status tokenize(struct tokenizer tokenizer, struct utf8 whole, struct places places, int32_t **ids,
                           size_t *count) {
    if (tokenizer.flags & ~KNOWN_FLAGS)
        return ork_fail(ORK_ERROR_ARGUMENT, "ork_tokenize has no flag %#x", tokenizer.flags & ~KNOWN_FLAGS);
    size_t valid = utf8_valid_size(whole);
    if (valid < whole.size && !takes_any_bytes(tokenizer.vocabulary))
        return ork_fail(ORK_ERROR_ARGUMENT, "the text is not UTF-8 at byte %zu", valid);

    ork_status status = encode_whole(&tokenizer, whole, places);
    matcher_free(&tokenizer.matcher);
    free(tokenizer.normalised.bytes);
    for (int kind = 0; kind < PRE_TOKENIZER_KIND_COUNT; kind++) free(tokenizer.respelt[kind].bytes);
    free(tokenizer.word_piece.bytes);
    free(tokenizer.merging.symbols);
    free(tokenizer.merging.heap);
    if (status != ORK_OK) {
        free(tokenizer.ids.ids);
        return status;
    }
    *ids = tokenizer.ids.ids;
    *count = tokenizer.ids.count;
    return ORK_OK;
}

ork_status ork_tokenize(const ork_vocabulary *vocabulary, const char *text, size_t size, unsigned flags,
                        int32_t **ids, size_t *count) {
    if (ids) *ids = NULL;
    if (count) *count = 0;
    REQUIRE(vocabulary && (text || !size) && ids && count);
    struct tokenizer tokenizer = {.vocabulary = vocabulary, .flags = flags};
    return tokenize(tokenizer, (struct utf8){size ? text : "", size}, (struct places){0}, ids, count);
}

ork_status ork_tokenize_chat(const ork_vocabulary *vocabulary, const char *text, size_t size,
                             const size_t *places, size_t place_count, unsigned flags, int32_t **ids,
                             size_t *count) {
    if (ids) *ids = NULL;
    if (count) *count = 0;
    REQUIRE(vocabulary && (text || !size) && (places || !place_count) && ids && count);
    if (flags & ORK_TOKENIZE_SPECIAL)
        return ork_fail(ORK_ERROR_ARGUMENT, "ork_tokenize_chat takes places instead of ORK_TOKENIZE_SPECIAL");
    for (size_t i = 0; i < place_count; i++)
        if (places[i] > size || (i > 0 && places[i] < places[i - 1]))
            return ork_fail(ORK_ERROR_ARGUMENT,
                            "place %zu is past the text's end, or before the previous one", i);
    struct tokenizer tokenizer = {.vocabulary = vocabulary, .flags = flags, .is_chat = true};
    return tokenize(tokenizer, (struct utf8){size ? text : "", size}, (struct places){places, place_count},
                    ids, count);
}

void ork_ids_free(int32_t *ids) {
    free(ids);
}
