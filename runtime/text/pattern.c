#include "runtime/text/pattern.h"

/* The real patterns pass over a run of characters a few times. One that backtracks much more is refused. */
enum { MATCH_STEPS = 10000, MATCH_STEPS_PER_BYTE = 16 };
enum { PCRE2_MESSAGE_BYTES = 128, QUOTED_PATTERN_BYTES = 200 };

ork_status pattern_compile(struct utf8 source, pcre2_code **pattern) {
    int error;
    PCRE2_SIZE where;
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    *pattern = pcre2_compile((PCRE2_SPTR)source.bytes, source.size, options, &error, &where, NULL);
    if (*pattern) {
        /* Where this fails, as without executable memory, PCRE2 interprets the pattern. */
        pcre2_jit_compile(*pattern, PCRE2_JIT_COMPLETE);
        return ORK_OK;
    }
    if (error == PCRE2_ERROR_HEAP_FAILED) return TEXT_NO_MEMORY();
    PCRE2_UCHAR message[PCRE2_MESSAGE_BYTES];
    pcre2_get_error_message(error, message, sizeof message);
    return ork_fail(ORK_ERROR_BLOB, "the pattern '%.*s' cannot be used: %s, at byte %zu",
                    source.size < QUOTED_PATTERN_BYTES ? (int)source.size : QUOTED_PATTERN_BYTES,
                    source.bytes, (const char *)message, where);
}

static ork_status prepare_matcher(struct matcher *matcher, size_t text_size) {
    if (!matcher->data) matcher->data = pcre2_match_data_create(1, NULL);
    if (!matcher->context) matcher->context = pcre2_match_context_create(NULL);
    if (!matcher->data || !matcher->context) return TEXT_NO_MEMORY();
    uint64_t steps = MATCH_STEPS + (uint64_t)MATCH_STEPS_PER_BYTE * text_size;
    pcre2_set_match_limit(matcher->context, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    return ORK_OK;
}

/* The first match from `walk->end` on, but for an empty one just there. Without one, both are the text's end.
 */
static ork_status find_match(struct matcher *matcher, const struct pattern_walk *walk, size_t *begin,
                             size_t *end) {
    TRY(prepare_matcher(matcher, walk->text.size));
    int result = pcre2_match(walk->pattern, (PCRE2_SPTR)walk->text.bytes, walk->text.size, walk->end,
                             PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART, matcher->data, matcher->context);
    *begin = walk->text.size;
    *end = walk->text.size;
    if (result == PCRE2_ERROR_NOMATCH) return ORK_OK;
    if (result == PCRE2_ERROR_NOMEMORY) return TEXT_NO_MEMORY();
    if (result < 0) {
        PCRE2_UCHAR message[PCRE2_MESSAGE_BYTES];
        pcre2_get_error_message(result, message, sizeof message);
        return ork_fail(ORK_ERROR_RANGE, "the vocabulary's pattern cannot cut this text: %s",
                        (const char *)message);
    }
    const PCRE2_SIZE *match = pcre2_get_ovector_pointer(matcher->data);
    if (match[0] < walk->end || match[1] < match[0] || match[1] == walk->end)
        return ork_fail(ORK_ERROR_BLOB, "the vocabulary's pattern makes no progress through the text");
    *begin = match[0];
    *end = match[1];
    return ORK_OK;
}

ork_status pattern_advance(struct matcher *matcher, struct pattern_walk *walk) {
    size_t match_begin = walk->end;
    if (!walk->has_match_ahead) TRY(find_match(matcher, walk, &match_begin, &walk->match_end));
    walk->begin = walk->end;
    walk->is_match = match_begin == walk->begin;
    walk->end = walk->is_match ? walk->match_end : match_begin;
    walk->has_match_ahead = walk->match_end > walk->end;
    return ORK_OK;
}

void matcher_free(struct matcher *matcher) {
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
}
