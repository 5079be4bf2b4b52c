/* WordPiece, as in BERT: the longest token that fits, from left to right. A word that cannot be spelt so is
 * unknown as a whole. */
#include "runtime/text/tokenizer.h"

static size_t count_characters(struct utf8 word) {
    size_t count = 0;
    for (size_t at = 0; at < word.size; count++) utf8_next(word, &at);
    return count;
}

/* The longest token at `*at`, which moves past it; or NO_ID. */
static ork_status take_longest(struct tokenizer *tokenizer, struct utf8 word, size_t *at, int32_t *id) {
    const ork_vocabulary *vocabulary = tokenizer->vocabulary;
    struct utf8_buffer *sought = &tokenizer->word_piece;
    sought->size = 0;
    if (*at) TRY(utf8_append(sought, vocabulary_text(vocabulary, vocabulary->header->continuation)));
    size_t prefix = sought->size;
    TRY(utf8_append(sought, utf8_part(word, *at, word.size)));
    *id = NO_ID;
    for (size_t end = sought->size; end > prefix; utf8_previous(utf8_of(sought), &end)) {
        *id = vocabulary_find(vocabulary, utf8_part(utf8_of(sought), 0, end));
        if (*id != NO_ID && is_kept_from_text(tokenizer, *id)) *id = NO_ID;
        if (*id == NO_ID) continue;
        *at += end - prefix;
        break;
    }
    return ORK_OK;
}

ork_status encode_word_pieces(struct tokenizer *tokenizer, struct utf8 word) {
    const struct vocabulary_header *header = tokenizer->vocabulary->header;
    if (count_characters(word) > header->longest_word) return id_list_push(&tokenizer->ids, header->unknown);
    size_t count_before = tokenizer->ids.count;
    for (size_t at = 0; at < word.size;) {
        int32_t id = NO_ID;
        TRY(take_longest(tokenizer, word, &at, &id));
        if (id == NO_ID) {
            tokenizer->ids.count = count_before;
            return id_list_push(&tokenizer->ids, header->unknown);
        }
        TRY(id_list_push(&tokenizer->ids, id));
    }
    return ORK_OK;
}
