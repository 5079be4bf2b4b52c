/* Checks a vocabulary's bytes, and trusts nothing in them. */
#include "runtime/text/byte_level.h"
#include "runtime/text/vocabulary.h"

#include <math.h>

#define DAMAGED(...) ork_fail(ORK_ERROR_BLOB, "the vocabulary is damaged: " __VA_ARGS__)

static bool is_id(const ork_vocabulary *vocabulary, int32_t id) {
    return id >= 0 && (size_t)id < vocabulary->token_count;
}

static bool is_text(const ork_vocabulary *vocabulary, struct vocabulary_text text) {
    uint64_t end = (uint64_t)text.offset + text.size;
    return end < vocabulary->header->counts[VOCABULARY_TEXTS] && vocabulary->texts[end] == '\0';
}

static bool is_utf8(const ork_vocabulary *vocabulary, struct vocabulary_text text) {
    return is_text(vocabulary, text) && utf8_valid_size(vocabulary_text(vocabulary, text)) == text.size;
}

static ork_status find_parts(ork_vocabulary *vocabulary, size_t size) {
    const struct vocabulary_header *header = vocabulary->bytes;
    if (size < sizeof *header || memcmp(header->magic, VOCABULARY_MAGIC, sizeof header->magic) != 0)
        return DAMAGED("it does not start with its header");
    if (header->version != VOCABULARY_VERSION)
        return ork_fail(ORK_ERROR_BLOB,
                        "the vocabulary's format version is %u, and this library reads version %d; update "
                        "libork-text, or compile the model again",
                        header->version, VOCABULARY_VERSION);
    const void *parts[VOCABULARY_PART_COUNT];
    uint64_t end = sizeof *header;
    for (enum vocabulary_part part = 0; part < VOCABULARY_PART_COUNT; part++) {
        parts[part] = (const char *)vocabulary->bytes + end;
        end += (uint64_t)header->counts[part] * vocabulary_item_bytes(part);
        if (end > size) return DAMAGED("its %zu bytes do not hold all its parts", size);
    }
    if (end != size) return DAMAGED("it goes on after its last part");
    vocabulary->header = header;
    vocabulary->tokens = parts[VOCABULARY_TOKENS];
    vocabulary->token_count = header->counts[VOCABULARY_TOKENS];
    vocabulary->scores = parts[VOCABULARY_SCORES];
    vocabulary->merges = parts[VOCABULARY_MERGES];
    vocabulary->normalisers.steps = parts[VOCABULARY_NORMALISERS];
    vocabulary->normalisers.count = header->counts[VOCABULARY_NORMALISERS];
    vocabulary->pre_tokenizers.steps = parts[VOCABULARY_PRE_TOKENIZERS];
    vocabulary->pre_tokenizers.count = header->counts[VOCABULARY_PRE_TOKENIZERS];
    vocabulary->before = parts[VOCABULARY_BEFORE];
    vocabulary->after = parts[VOCABULARY_AFTER];
    vocabulary->ends = parts[VOCABULARY_ENDS];
    vocabulary->texts = parts[VOCABULARY_TEXTS];
    return ORK_OK;
}

static ork_status check_header(const ork_vocabulary *vocabulary) {
    const struct vocabulary_header *header = vocabulary->header;
    if (header->method >= METHOD_COUNT || header->spelling >= SPELLING_COUNT ||
        (header->flags & ~VOCABULARY_KNOWN_FLAGS))
        return DAMAGED("its method, spelling or flags are unknown");
    if (!vocabulary->token_count || vocabulary->token_count > VOCABULARY_MAX_TOKENS)
        return DAMAGED("it has %zu tokens, not 1 to %d", vocabulary->token_count, VOCABULARY_MAX_TOKENS);
    if (header->counts[VOCABULARY_SCORES] !=
            (header->method == METHOD_SCORES ? vocabulary->token_count : 0) ||
        (header->counts[VOCABULARY_MERGES] && header->method != METHOD_MERGES))
        return DAMAGED("its scores or merges do not suit its method");
    const int32_t named[] = {header->bos, header->eos, header->unknown};
    for (size_t i = 0; i < sizeof named / sizeof *named; i++)
        if (named[i] != NO_ID && !is_id(vocabulary, named[i])) return DAMAGED("it has no token %d", named[i]);
    if (!is_utf8(vocabulary, header->continuation) || !is_text(vocabulary, header->chat_template) ||
        header->continuation.size > VOCABULARY_MAX_TOKEN_BYTES)
        return DAMAGED("a text of its header lies outside it");
    if (header->method == METHOD_WORD_PIECE &&
        (header->unknown == NO_ID || header->longest_word > VOCABULARY_MAX_WORD_CHARACTERS))
        return DAMAGED("WordPiece needs an unknown token, and words of at most %d characters",
                       VOCABULARY_MAX_WORD_CHARACTERS);
    return ORK_OK;
}

static ork_status check_tokens(const ork_vocabulary *vocabulary) {
    uint64_t bytes = 0;
    for (int32_t id = 0; is_id(vocabulary, id); id++) {
        const struct vocabulary_token *token = &vocabulary->tokens[id];
        /* Tokens that shared their bytes could make a small file slow to index. */
        bytes += token->text.size;
        if (token->text.size > VOCABULARY_MAX_TOKEN_BYTES ||
            bytes > vocabulary->header->counts[VOCABULARY_TEXTS] || !is_utf8(vocabulary, token->text))
            return DAMAGED("the text of token %d is too long, lies outside it or is not UTF-8", id);
        if (token->kind >= TOKEN_KIND_COUNT || (token->flags & ~TOKEN_KNOWN_FLAGS))
            return DAMAGED("the kind of token %d is unknown", id);
        struct utf8 text = vocabulary_token_text(vocabulary, id);
        if (token->kind == TOKEN_IS_BYTE && named_byte(text.bytes, text.size) == NO_BYTE)
            return DAMAGED("token %d names no byte", id);
        if (vocabulary->header->method == METHOD_SCORES && isnan(vocabulary->scores[id]))
            return DAMAGED("the score of token %d is not a number", id);
    }
    return ORK_OK;
}

static ork_status check_merges(const ork_vocabulary *vocabulary) {
    for (uint32_t i = 0; i < vocabulary->header->counts[VOCABULARY_MERGES]; i++) {
        const struct vocabulary_merge *merge = &vocabulary->merges[i];
        if (i == INT32_MAX || !is_id(vocabulary, merge->left) || !is_id(vocabulary, merge->right) ||
            !is_id(vocabulary, merge->joined))
            return DAMAGED("merge %u names a token that it lacks", i);
    }
    return ORK_OK;
}

static ork_status check_listed(const ork_vocabulary *vocabulary, const int32_t *ids,
                               enum vocabulary_part part) {
    uint32_t count = vocabulary->header->counts[part];
    if (count > VOCABULARY_MAX_LISTED) return DAMAGED("a list of its ids has %u items", count);
    for (uint32_t i = 0; i < count; i++)
        if (!is_id(vocabulary, ids[i])) return DAMAGED("it has no token %d", ids[i]);
    return ORK_OK;
}

static ork_status check_step_texts(const ork_vocabulary *vocabulary, const struct step_list *list) {
    if (list->count > VOCABULARY_MAX_STEPS) return DAMAGED("it has more than %d steps", VOCABULARY_MAX_STEPS);
    for (size_t i = 0; i < list->count; i++) {
        const struct vocabulary_step *step = &list->steps[i];
        if (!is_utf8(vocabulary, step->pattern) || !is_utf8(vocabulary, step->text) ||
            step->text.size > VOCABULARY_MAX_TOKEN_BYTES)
            return DAMAGED("a text of step %zu is too long, lies outside it or is not UTF-8", i);
    }
    return ORK_OK;
}

static ork_status check_normalisers(ork_vocabulary *vocabulary) {
    struct step_list *list = &vocabulary->normalisers;
    TRY(check_step_texts(vocabulary, list));
    for (size_t i = 0; i < list->count; i++) {
        const struct vocabulary_step *step = &list->steps[i];
        uint32_t options = step->kind == NORMALISE_UNICODE ? UNICODE_COMPOSED | UNICODE_COMPATIBLE : 0;
        if (step->kind >= NORMALISER_KIND_COUNT || (step->option & ~options))
            return DAMAGED("normaliser %zu is unknown", i);
        if (step->kind == NORMALISE_REPLACE || step->kind == NORMALISE_SURROUND)
            TRY(pattern_compile(vocabulary_text(vocabulary, step->pattern), &list->patterns[i]));
    }
    return ORK_OK;
}

static ork_status check_pre_tokenizers(ork_vocabulary *vocabulary) {
    struct step_list *list = &vocabulary->pre_tokenizers;
    TRY(check_step_texts(vocabulary, list));
    int uses[PRE_TOKENIZER_KIND_COUNT] = {0};
    for (size_t i = 0; i < list->count; i++) {
        const struct vocabulary_step *step = &list->steps[i];
        bool splits = step->kind == PRE_SPLIT || step->kind == PRE_SPLIT_REST;
        if (step->kind >= PRE_TOKENIZER_KIND_COUNT ||
            step->option >= (splits ? (uint32_t)SPLIT_RULE_COUNT : (uint32_t)PREFIX_RULE_COUNT))
            return DAMAGED("pre-tokenizer %zu is unknown", i);
        if (splits)
            TRY(pattern_compile(vocabulary_text(vocabulary, step->pattern), &list->patterns[i]));
        else if (++uses[step->kind] > 1)
            return ork_fail(ORK_ERROR_BLOB, "the vocabulary has two ByteLevel or two Metaspace steps");
    }
    return ORK_OK;
}

ork_status vocabulary_check_bytes(ork_vocabulary *vocabulary) {
    TRY(find_parts(vocabulary, vocabulary->size));
    TRY(check_header(vocabulary));
    TRY(check_tokens(vocabulary));
    TRY(check_merges(vocabulary));
    TRY(check_listed(vocabulary, vocabulary->before, VOCABULARY_BEFORE));
    TRY(check_listed(vocabulary, vocabulary->after, VOCABULARY_AFTER));
    TRY(check_listed(vocabulary, vocabulary->ends, VOCABULARY_ENDS));
    TRY(check_normalisers(vocabulary));
    return check_pre_tokenizers(vocabulary);
}
