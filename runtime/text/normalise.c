/* The normalisers, which rewrite a text before it is cut into words. */
#include "runtime/text/tokenizer.h"

#include <stdlib.h>
#include <utf8proc.h>

/* No character has a longer decomposition than U+FDFA's 18. */
enum { MAX_DECOMPOSED = 32 };
/* NFKD can make a text 11 times as long. Steps that feed each other could make it any length. */
enum { MAX_GROWTH = 32 };
enum { CAPITAL_I_WITH_DOT = 0x130, COMBINING_DOT_ABOVE = 0x307 };
enum { COMBINING_CLASSES = 256, LONGEST_SHORT_RUN = 8 };

static int combining_class(int32_t character) {
    return utf8proc_get_property(character)->combining_class;
}

static void sort_few_marks(int32_t *marks, size_t count) {
    for (size_t i = 1; i < count; i++) {
        int32_t mark = marks[i];
        size_t place = i;
        for (; place > 0 && combining_class(marks[place - 1]) > combining_class(mark); place--)
            marks[place] = marks[place - 1];
        marks[place] = mark;
    }
}

static ork_status sort_many_marks(int32_t *marks, size_t count) {
    size_t places[COMBINING_CLASSES + 1] = {0};
    int32_t *sorted = reallocarray(NULL, count, sizeof *sorted);
    if (!sorted) return TEXT_NO_MEMORY();
    for (size_t i = 0; i < count; i++) places[combining_class(marks[i]) + 1]++;
    for (int i = 1; i < COMBINING_CLASSES; i++) places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++) sorted[places[combining_class(marks[i])]++] = marks[i];
    memcpy(marks, sorted, count * sizeof *marks);
    free(sorted);
    return ORK_OK;
}

/* Unicode's canonical order. utf8proc_map has it too, but takes quadratic time over a long run of marks. */
static ork_status order_marks(int32_t *characters, size_t count) {
    for (size_t begin = 0, end; begin < count; begin = end + 1) {
        end = begin;
        while (end < count && combining_class(characters[end])) end++;
        if (end - begin <= LONGEST_SHORT_RUN)
            sort_few_marks(characters + begin, end - begin);
        else
            TRY(sort_many_marks(characters + begin, end - begin));
    }
    return ORK_OK;
}

static ork_status to_unicode_form(struct utf8 text, uint32_t form, struct id_list *characters,
                                  struct utf8_buffer *result) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form & UNICODE_COMPATIBLE ? UTF8PROC_COMPAT : 0);
    for (size_t at = 0; at < text.size;) {
        int32_t parts[MAX_DECOMPOSED];
        ssize_t count = utf8proc_decompose_char(utf8_next(text, &at), parts, MAX_DECOMPOSED, options, NULL);
        TRY(id_list_append(characters, parts, count));
    }
    if (!characters->ids) return ORK_OK;
    TRY(order_marks(characters->ids, characters->count));
    if (form & UNICODE_COMPOSED)
        characters->count = utf8proc_normalize_utf32(characters->ids, (ssize_t)characters->count,
                                                     UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (size_t i = 0; i < characters->count; i++) TRY(utf8_append_character(result, characters->ids[i]));
    return ORK_OK;
}

static ork_status to_lowercase(struct utf8 text, struct utf8_buffer *result) {
    for (size_t at = 0; at < text.size;) {
        int32_t character = utf8_next(text, &at);
        TRY(utf8_append_character(result, utf8proc_tolower(character)));
        /* The only character whose lower case is two. */
        if (character == CAPITAL_I_WITH_DOT) TRY(utf8_append_character(result, COMBINING_DOT_ABOVE));
    }
    return ORK_OK;
}

/* Stops once the result has passed `limit`. */
static ork_status rewrite_matches(struct matcher *matcher, struct pattern_walk walk, struct utf8 addition,
                                  bool surrounds, size_t limit, struct utf8_buffer *result) {
    while (walk.end < walk.text.size && result->size <= limit) {
        TRY(pattern_advance(matcher, &walk));
        if (walk.is_match) TRY(utf8_append(result, addition));
        if (!walk.is_match || surrounds) TRY(utf8_append(result, utf8_part(walk.text, walk.begin, walk.end)));
        if (walk.is_match && surrounds) TRY(utf8_append(result, addition));
    }
    return ORK_OK;
}

static ork_status apply_normaliser(const ork_vocabulary *vocabulary, size_t index, struct matcher *matcher,
                                   struct utf8 text, size_t limit, struct utf8_buffer *result) {
    const struct vocabulary_step *step = &vocabulary->normalisers.steps[index];
    struct utf8 addition = vocabulary_text(vocabulary, step->text);
    switch (step->kind) {
    case NORMALISE_UNICODE: {
        struct id_list characters = {0};
        ork_status status = to_unicode_form(text, step->option, &characters, result);
        free(characters.ids);
        return status;
    }
    case NORMALISE_LOWERCASE: return to_lowercase(text, result);
    case NORMALISE_PREPEND: TRY(utf8_append(result, addition)); return utf8_append(result, text);
    default: {
        struct pattern_walk walk = {.pattern = vocabulary->normalisers.patterns[index], .text = text};
        return rewrite_matches(matcher, walk, addition, step->kind == NORMALISE_SURROUND, limit, result);
    }
    }
}

ork_status normalise_text(const ork_vocabulary *vocabulary, struct matcher *matcher, struct utf8 text,
                          struct utf8_buffer *result) {
    size_t limit = (text.size + 1) * MAX_GROWTH;
    struct utf8_buffer spare = {0};
    result->size = 0;
    ork_status status = utf8_append(result, text);
    for (size_t i = 0; status == ORK_OK && result->size && i < vocabulary->normalisers.count; i++) {
        struct utf8_buffer before = *result;
        *result = spare;
        result->size = 0;
        spare = before;
        status = apply_normaliser(vocabulary, i, matcher, utf8_of(&before), limit, result);
        if (status == ORK_OK && result->size > limit)
            status = ork_fail(ORK_ERROR_BLOB,
                              "the vocabulary's normalisers make a text over %d times as long", MAX_GROWTH);
    }
    free(spare.bytes);
    return status;
}
