#include "frontend/vocabulary/patterns.h"

/* The blocks that BERT's tokenizer takes for Chinese. */
#define IDEOGRAPH                                                                                  \
    "[\\x{4e00}-\\x{9fff}\\x{3400}-\\x{4dbf}\\x{20000}-\\x{2a6df}\\x{2a700}-\\x{2b81f}\\x{2b920}-" \
    "\\x{2ceaf}\\x{f900}-\\x{faff}\\x{2f800}-\\x{2fa1f}]"

typedef VEC(char) pattern_text;

void add_bert_normalisers(struct draft *draft, struct bert_options options) {
    if (options.cleans) {
        draft_add_normaliser(draft, NORMALISE_REPLACE, 0, "(?![\\t\\n\\r])[\\p{Cc}\\p{Cf}\\p{Co}\\x{fffd}]",
                             UTF8(""));
        draft_add_normaliser(draft, NORMALISE_REPLACE, 0, "(?! )" A_SPACE, UTF8(" "));
    }
    if (options.isolates_ideographs) draft_add_normaliser(draft, NORMALISE_SURROUND, 0, IDEOGRAPH, UTF8(" "));
    if (options.strips_accents) {
        draft_add_normaliser(draft, NORMALISE_UNICODE, 0, "", UTF8(""));
        draft_add_normaliser(draft, NORMALISE_REPLACE, 0, "\\p{Mn}", UTF8(""));
    }
    if (options.lowercases) draft_add_normaliser(draft, NORMALISE_LOWERCASE, 0, "", UTF8(""));
}

void add_bert_pre_tokenizers(struct draft *draft) {
    draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_REMOVED, A_SPACE);
    draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_ISOLATED, PUNCTUATION);
}

static void append_string(struct pool *pool, pattern_text *text, const char *string) {
    for (; *string; string++) VEC_PUSH(pool, text, *string);
}

const char *literal_pattern(struct pool *pool, struct utf8 text) {
    pattern_text pattern = {0};
    for (size_t at = 0; at < text.size;)
        append_string(pool, &pattern, pool_printf(pool, "\\x{%x}", (unsigned)utf8_next(text, &at)));
    VEC_PUSH(pool, &pattern, '\0');
    return pattern.items;
}

struct translation {
    struct pool *pool;
    const char *rest;
    bool is_in_class;
    pattern_text result;
};

static void copy_bytes(struct translation *translation, size_t count) {
    for (size_t i = 0; i < count && *translation->rest; i++)
        VEC_PUSH(translation->pool, &translation->result, *translation->rest++);
}

static void substitute(struct translation *translation, size_t count, const char *replacement) {
    translation->rest += count;
    append_string(translation->pool, &translation->result, replacement);
}

/* False for one that means something else to PCRE2. */
static bool translate_escape(struct translation *translation) {
    enum { CODE_DIGITS = 4 };
    const char *escape = translation->rest;
    char letter = escape[1];
    if (letter && strchr("wWbBhHQ", letter)) return false;
    if (letter == 'S' && translation->is_in_class) return false;
    if (letter == 's')
        substitute(translation, 2, translation->is_in_class ? SPACES : A_SPACE);
    else if (letter == 'S')
        substitute(translation, 2, NO_SPACE);
    else if (letter == 'v')
        substitute(translation, 2, "\\x0b");
    else if (letter == 'u' && strspn(escape + 2, "0123456789abcdefABCDEF") >= CODE_DIGITS)
        substitute(translation, 2 + CODE_DIGITS, pool_printf(translation->pool, "\\x{%.4s}", escape + 2));
    else if (letter && escape[2] == '{' && strchr("pPx", letter))
        copy_bytes(translation, strcspn(escape, "}") + 1);
    else
        copy_bytes(translation, 2);
    return true;
}

/* Oniguruma has classes within classes and their intersection; and to it {1,3}+ repeats, {,3} counts from 0,
 * and (?m) lets a dot match a newline. */
static bool reads_differently(const struct translation *translation) {
    const char *rest = translation->rest;
    if (translation->is_in_class) return rest[0] == '[' || strncmp(rest, "&&", 2) == 0;
    return strncmp(rest, "}+", 2) == 0 || strncmp(rest, "{,", 2) == 0 || strncmp(rest, "(?m", 3) == 0;
}

const char *translate_pattern(const struct draft *draft, struct utf8 pattern) {
    if (utf8_equal(pattern, UTF8("\\s+$"))) return SPACES_AT_LINE_END;
    struct translation translation = {.pool = draft->pool, .rest = pattern.bytes};
    while (*translation.rest) {
        char first = *translation.rest;
        if (reads_differently(&translation) || (first == '\\' && !translate_escape(&translation))) break;
        if (first == '[' || first == ']') translation.is_in_class = first == '[';
        if (first != '\\') copy_bytes(&translation, 1);
    }
    if (translation.rest != pattern.bytes + pattern.size) {
        draft_error(draft, "has the pattern '%s', in which '%.2s' is not supported",
                    draft_quote(draft, pattern), printable(draft->pool, translation.rest));
        return NULL;
    }
    VEC_PUSH(draft->pool, &translation.result, '\0');
    return translation.result.items;
}
