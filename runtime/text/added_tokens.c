/* Finds added and special tokens in a text: the leftmost, and of those the longest. */
#include "runtime/text/tokenizer.h"

#include <stdlib.h>
#include <utf8proc.h>

#define WIDE_BAR "\xef\xbd\x9c" /* U+FF5C */

enum { NEXT_LINE = 0x85, ZERO_WIDTH_NON_JOINER = 0x200c, ZERO_WIDTH_JOINER = 0x200d };

static int compare_added(const void *left, const void *right) {
    const struct added_token *a = left;
    const struct added_token *b = right;
    int order =
        memcmp(a->text.bytes, b->text.bytes, a->text.size < b->text.size ? a->text.size : b->text.size);
    if (order) return order;
    if (a->text.size != b->text.size) return a->text.size < b->text.size ? -1 : 1;
    return a->id < b->id ? -1 : a->id > b->id;
}

/* Lists them by id, with their texts one after another, and not yet pointed to. */
static ork_status list_added(ork_vocabulary *vocabulary, bool normalised, struct matcher *matcher,
                             struct utf8_buffer *scratch) {
    struct added_tokens *added = normalised ? &vocabulary->normalised_added : &vocabulary->raw_added;
    size_t capacity = 0;
    for (int32_t id = 0; (size_t)id < vocabulary->token_count; id++) {
        const struct vocabulary_token *token = &vocabulary->tokens[id];
        if (token->kind != TOKEN_IS_ADDED && token->kind != TOKEN_IS_SPECIAL) continue;
        if (((token->flags & TOKEN_IS_NORMALISED) != 0) != normalised) continue;
        struct utf8 text = vocabulary_token_text(vocabulary, id);
        if (normalised) {
            TRY(normalise_text(vocabulary, matcher, text, scratch));
            text = utf8_of(scratch);
        }
        if (!text.size) continue;
        TRY(grow_array(&added->tokens, &capacity, added->count + 1, sizeof *added->tokens));
        TRY(utf8_append(&added->texts, text));
        added->tokens[added->count++] = (struct added_token){.text.size = text.size, .id = id};
    }
    return ORK_OK;
}

static void sort_added(struct added_tokens *added) {
    size_t offset = 0;
    for (size_t i = 0; i < added->count; i++) {
        struct utf8 *text = &added->tokens[i].text;
        text->bytes = added->texts.bytes + offset;
        offset += text->size;
        added->first_bytes[(uint8_t)text->bytes[0]] = true;
    }
    if (added->count) qsort(added->tokens, added->count, sizeof *added->tokens, compare_added);
}

static bool is_enclosed(struct utf8 text, struct utf8 start, struct utf8 end) {
    return text.size >= start.size + end.size && utf8_starts_with(text, start) &&
           utf8_equal(utf8_part(text, text.size - end.size, text.size), end);
}

/* Some vocabularies, such as DeepSeek's, do not mark the tokens that begin a turn as special. */
static bool is_control(const ork_vocabulary *vocabulary, int32_t id) {
    enum token_kind kind = vocabulary->tokens[id].kind;
    if (kind != TOKEN_IS_ADDED) return kind == TOKEN_IS_SPECIAL;
    struct utf8 name = vocabulary_token_text(vocabulary, id);
    return is_enclosed(name, UTF8("<|"), UTF8("|>")) ||
           is_enclosed(name, UTF8("<" WIDE_BAR), UTF8(WIDE_BAR ">"));
}

bool is_kept_from_text(const struct tokenizer *tokenizer, int32_t id) {
    return tokenizer->is_chat && is_control(tokenizer->vocabulary, id);
}

static ork_status index_controls(ork_vocabulary *vocabulary) {
    struct added_tokens *controls = &vocabulary->controls;
    size_t capacity = 0;
    for (int32_t id = 0; (size_t)id < vocabulary->token_count; id++) {
        struct utf8 name = vocabulary_token_text(vocabulary, id);
        if (!name.size || !is_control(vocabulary, id)) continue;
        TRY(id_list_push(&vocabulary->control_ids, id));
        TRY(grow_array(&controls->tokens, &capacity, controls->count + 1, sizeof *controls->tokens));
        controls->tokens[controls->count++] = (struct added_token){name, id};
    }
    if (controls->count) qsort(controls->tokens, controls->count, sizeof *controls->tokens, compare_added);
    return ORK_OK;
}

ork_status index_added_tokens(ork_vocabulary *vocabulary) {
    struct matcher matcher = {0};
    struct utf8_buffer scratch = {0};
    ork_status status = list_added(vocabulary, false, &matcher, &scratch);
    if (status == ORK_OK) status = list_added(vocabulary, true, &matcher, &scratch);
    matcher_free(&matcher);
    free(scratch.bytes);
    if (status != ORK_OK) return status;
    sort_added(&vocabulary->raw_added);
    sort_added(&vocabulary->normalised_added);
    return index_controls(vocabulary);
}

/* Of tokens that agree before `depth`, the first whose byte there is at least `least`. */
static size_t first_with_byte(const struct added_tokens *added, size_t low, size_t high, size_t depth,
                              int least) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct utf8 text = added->tokens[middle].text;
        if (text.size <= depth || (uint8_t)text.bytes[depth] < least)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The longest that starts the text, or NULL. Each byte narrows the range of those that still could. */
static const struct added_token *longest_at_start(const struct added_tokens *added, struct utf8 text) {
    const struct added_token *longest = NULL;
    size_t low = 0;
    size_t high = added->count;
    for (size_t depth = 0; depth < text.size && low < high; depth++) {
        int byte = (uint8_t)text.bytes[depth];
        low = first_with_byte(added, low, high, depth, byte);
        high = first_with_byte(added, low, high, depth, byte + 1);
        if (low < high && added->tokens[low].text.size == depth + 1) longest = &added->tokens[low];
    }
    return longest;
}

static bool is_space(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || character == NEXT_LINE ||
           category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP;
}

/* A letter, a mark, a digit or a connector. */
static bool is_word_character(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || character == ZERO_WIDTH_NON_JOINER ||
           character == ZERO_WIDTH_JOINER;
}

static bool touches_word(struct utf8 text, size_t begin, size_t end) {
    return (begin > 0 && is_word_character(utf8_previous(text, &begin))) ||
           (end < text.size && is_word_character(utf8_next(text, &end)));
}

static void take_spaces(struct utf8 text, size_t from, unsigned flags, struct added_match *match) {
    for (size_t at = match->begin; (flags & TOKEN_TAKES_LEFT_SPACE) && at > from; match->begin = at)
        if (!is_space(utf8_previous(text, &at))) break;
    for (size_t at = match->end; (flags & TOKEN_TAKES_RIGHT_SPACE) && at < text.size; match->end = at)
        if (!is_space(utf8_next(text, &at))) break;
}

struct added_match find_added_token(const struct tokenizer *tokenizer, const struct added_tokens *added,
                                    struct utf8 text, size_t from) {
    for (size_t at = from; at < text.size;) {
        const struct added_token *found = NULL;
        if (added->first_bytes[(uint8_t)text.bytes[at]])
            found = longest_at_start(added, utf8_part(text, at, text.size));
        if (!found) {
            at++;
            continue;
        }
        struct added_match match = {at, at + found->text.size, found->id};
        const struct vocabulary_token *token = &tokenizer->vocabulary->tokens[found->id];
        at = match.end;
        if (token->kind == TOKEN_IS_SPECIAL && !(tokenizer->flags & ORK_TOKENIZE_SPECIAL)) continue;
        if (is_kept_from_text(tokenizer, found->id)) continue;
        if ((token->flags & TOKEN_IS_WHOLE_WORD) && touches_word(text, match.begin, match.end)) continue;
        take_spaces(text, from, token->flags, &match);
        return match;
    }
    return (struct added_match){text.size, text.size, NO_ID};
}

struct added_match control_token_at(const ork_vocabulary *vocabulary, struct utf8 text, size_t from,
                                    size_t place) {
    const struct added_token *found =
        longest_at_start(&vocabulary->controls, utf8_part(text, place, text.size));
    if (!found) return (struct added_match){place, place, NO_ID};
    struct added_match match = {place, place + found->text.size, found->id};
    take_spaces(text, from, vocabulary->tokens[found->id].flags, &match);
    return match;
}
