/* The pre-tokenizers, which cut a text into the words that no token reaches across. */
#include "runtime/text/byte_level.h"
#include "runtime/text/tokenizer.h"

static ork_status apply_from(struct tokenizer *tokenizer, size_t index, struct utf8 piece, bool is_first);

static bool joins_previous(enum split_rule rule, bool was_match, bool is_match) {
    switch (rule) {
    case SPLIT_CONTIGUOUS: return is_match == was_match;
    case SPLIT_WITH_PREVIOUS: return is_match && !was_match;
    case SPLIT_WITH_NEXT: return was_match && !is_match;
    default: return false;
    }
}

static ork_status split_piece(struct tokenizer *tokenizer, size_t index, struct utf8 piece, bool is_first) {
    const struct step_list *list = &tokenizer->vocabulary->pre_tokenizers;
    enum split_rule rule = list->steps[index].option;
    struct pattern_walk walk = {.pattern = list->patterns[index], .text = piece};
    size_t start = 0; /* Of what has not been passed on yet. */
    bool was_match = false;
    while (walk.end < piece.size) {
        TRY(pattern_advance(&tokenizer->matcher, &walk));
        bool is_match = walk.is_match != (list->steps[index].kind == PRE_SPLIT_REST);
        if (!joins_previous(rule, was_match, is_match)) {
            TRY(apply_from(tokenizer, index + 1, utf8_part(piece, start, walk.begin), is_first && !start));
            start = is_match && rule == SPLIT_REMOVED ? walk.end : walk.begin;
        }
        was_match = is_match;
    }
    return apply_from(tokenizer, index + 1, utf8_part(piece, start, piece.size), is_first && !start);
}

static ork_status append_respelt(enum pre_tokenizer_kind kind, struct utf8 text, struct utf8_buffer *result) {
    for (size_t i = 0; i < text.size; i++) {
        if (kind == PRE_BYTE_LEVEL)
            TRY(utf8_append_character(result, byte_level_character((uint8_t)text.bytes[i])));
        else if (kind == PRE_SPACE_MARK && text.bytes[i] == ' ')
            TRY(utf8_append(result, UTF8(SPACE_MARK)));
        else
            TRY(utf8_append(result, utf8_part(text, i, i + 1)));
    }
    return ORK_OK;
}

static ork_status respell_piece(struct tokenizer *tokenizer, size_t index, struct utf8 piece, bool is_first) {
    const struct vocabulary_step *step = &tokenizer->vocabulary->pre_tokenizers.steps[index];
    bool wants_space = step->option == PREFIX_ALWAYS || (step->option == PREFIX_FIRST && is_first);
    bool has_space =
        piece.bytes[0] == ' ' || (step->kind == PRE_SPACE_MARK && utf8_starts_with(piece, UTF8(SPACE_MARK)));
    struct utf8_buffer *respelt = &tokenizer->respelt[step->kind];
    respelt->size = 0;
    if (wants_space && !has_space) TRY(append_respelt(step->kind, UTF8(" "), respelt));
    TRY(append_respelt(step->kind, piece, respelt));
    return apply_from(tokenizer, index + 1, utf8_of(respelt), is_first);
}

/* Passes the piece through the steps from `index` on, and encodes each word that they give. */
static ork_status apply_from(struct tokenizer *tokenizer, size_t index, struct utf8 piece, bool is_first) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    if (!piece.size) return ORK_OK;
    if (index == vocabulary->pre_tokenizers.count)
        return vocabulary->header->method == METHOD_WORD_PIECE ? encode_word_pieces(tokenizer, piece)
                                                               : encode_by_merging(tokenizer, piece);
    const struct vocabulary_step *step = &vocabulary->pre_tokenizers.steps[index];
    if (step->kind == PRE_SPLIT || step->kind == PRE_SPLIT_REST)
        return split_piece(tokenizer, index, piece, is_first);
    return respell_piece(tokenizer, index, piece, is_first);
}

ork_status pre_tokenize(struct tokenizer *tokenizer, struct utf8 piece, bool is_first) {
    return apply_from(tokenizer, 0, piece, is_first);
}
