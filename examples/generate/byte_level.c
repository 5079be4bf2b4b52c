/* Byte-level BPE, as in Llama 3, Qwen and SmolLM: a pattern cuts the text into words, each byte becomes a
 * visible character, and a ranked list of merges joins those. */
#include "merge.h"
#include "tokenizer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#ifdef HAVE_UTF8PROC
#include <utf8proc.h>
#endif

/* Unicode's White_Space. PCRE2's own \s has U+180E as well. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
#define WORDS(number)                                                                  \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" number "| ?[^" SPACE \
    "\\p{L}\\p{N}]+[\\r\\n]*"                                                          \
    "|[" SPACE "]*[\\r\\n]+|[" SPACE "]+(?![^" SPACE "])|[" SPACE "]+"
/* GPT-2's words, after each digit has been cut out. So the spaces before a digit stay together. */
#define DIGITS_THEN_WORDS                                                                          \
    "\\p{N}|'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?[^" SPACE "\\p{L}\\p{N}]+|[" SPACE "]+(?![^" SPACE \
    "\\p{N}])|[" SPACE "]+"

struct example_dialect {
    const char *names[3]; /* Values of tokenizer.ggml.pre. */
    const char *pattern;
    bool adds_bos;
    bool keeps_known_words; /* A word that is a token is not put together by merges. */
    bool composes;          /* The text is first brought to Unicode's NFC. */
};

static const struct example_dialect dialects[] = {
    {{"llama-bpe", "llama3", "llama-v3"}, WORDS("\\p{N}{1,3}"), .adds_bos = true, .keeps_known_words = true},
    {{"qwen2", "deepseek-r1-qwen"}, WORDS("\\p{N}"), .composes = true},
    {{"smollm"}, DIGITS_THEN_WORDS, .adds_bos = false},
};

const struct example_dialect *byte_level_dialect(struct vocabulary *vocabulary) {
    struct text wanted = vocabulary->pre_tokenizer;
    for (const struct example_dialect *dialect = dialects;
         dialect < dialects + sizeof dialects / sizeof *dialects; dialect++) {
        for (size_t i = 0; i < sizeof dialect->names / sizeof *dialect->names; i++) {
            if (!dialect->names[i] || !text_is(wanted, dialect->names[i])) continue;
            if (vocabulary->adds_bos == ABSENT) vocabulary->adds_bos = dialect->adds_bos;
            return dialect;
        }
    }
    die("the pre-tokenizer '%.*s' is not supported; 'llama-bpe', 'qwen2' and 'smollm' are", (int)wanted.size,
        wanted.size ? wanted.bytes : "");
}

/* A visible Latin-1 character stands for itself. The other bytes take U+0100 and on, in order. */
static unsigned code_point_of(unsigned byte) {
    if (byte <= ' ') return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0) return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

void byte_level_print(struct text piece, FILE *stream) {
    for (; piece.size; piece = text_after(piece, character_size(piece))) {
        unsigned point = (unsigned char)piece.bytes[0];
        if (character_size(piece) == 2) point = (point & 0x1f) << 6 | (piece.bytes[1] & 0x3f);
        for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
            if (code_point_of(byte) == point) fputc((int)byte, stream);
    }
}

/* The list spells a merge as its two sides with a space between. */
static float merit(const struct vocabulary *vocabulary, struct text left, struct text right) {
    struct text merge = {.size = left.size + 1 + right.size};
    char *bytes = allocate(merge.size, 1);
    memcpy(bytes, left.bytes, left.size);
    bytes[left.size] = ' ';
    memcpy(bytes + left.size + 1, right.bytes, right.size);
    merge.bytes = bytes;
    int32_t rank = text_list_find(&vocabulary->merges, merge);
    free(bytes);
    return rank == ABSENT ? -INFINITY : -(float)rank;
}

static void emit(const struct vocabulary *vocabulary, struct text piece, struct ids *ids) {
    int32_t id = text_list_find(&vocabulary->pieces, piece);
    if (id == ABSENT) die("the vocabulary has no token '%.*s'", (int)piece.size, piece.bytes);
    ids_push(ids, id);
}

static void encode_word(const struct vocabulary *vocabulary, const struct example_dialect *dialect,
                        struct text word, struct ids *ids) {
    char *spelt = allocate(word.size, 2);
    char *end = spelt;
    for (size_t i = 0; i < word.size; i++) {
        unsigned point = code_point_of((unsigned char)word.bytes[i]);
        if (point >= 0x80) *end++ = (char)(0xc0 | point >> 6);
        *end++ = (char)(point >= 0x80 ? 0x80 | (point & 0x3f) : point);
    }
    struct text visible = {spelt, end - spelt};
    if (dialect->keeps_known_words && text_list_find(&vocabulary->pieces, visible) != ABSENT)
        emit(vocabulary, visible, ids);
    else
        merge_pairs(vocabulary, &(struct merge_rules){merit, emit}, visible, ids);
    free(spelt);
}

static _Noreturn void cannot_split(int error) {
    PCRE2_UCHAR message[200];
    pcre2_get_error_message(error, message, sizeof message);
    die("cannot cut the prompt into words: %s", (const char *)message);
}

static void encode_words(const struct vocabulary *vocabulary, const struct example_dialect *dialect,
                         struct text text, struct ids *ids) {
    int error;
    PCRE2_SIZE where;
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR)dialect->pattern, PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &where, NULL);
    if (!pattern) cannot_split(error);
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(pattern, NULL);
    if (!match) die("out of memory");
    /* Every character starts some word. The first match checks that all of the text is UTF-8. */
    for (size_t at = 0, end; at < text.size; at = end) {
        error = pcre2_match(pattern, (PCRE2_SPTR)text.bytes, text.size, at, at ? PCRE2_NO_UTF_CHECK : 0,
                            match, NULL);
        if (error < 0) cannot_split(error);
        end = pcre2_get_ovector_pointer(match)[1];
        encode_word(vocabulary, dialect, (struct text){text.bytes + at, end - at}, ids);
    }
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
}

void byte_level_encode(const struct vocabulary *vocabulary, const struct example_dialect *dialect,
                       struct text text, struct ids *ids) {
    uint8_t *composed = NULL;
#ifdef HAVE_UTF8PROC
    if (dialect->composes) {
        ssize_t size = utf8proc_map((const uint8_t *)text.bytes, (ssize_t)text.size, &composed,
                                    UTF8PROC_STABLE | UTF8PROC_COMPOSE);
        if (size < 0) die("cannot normalise the prompt: %s", utf8proc_errmsg(size));
        text = (struct text){(const char *)composed, size};
    }
#endif
    encode_words(vocabulary, dialect, text, ids);
    free(composed);
}
