#include "frontend/lang/text.h"

#include "base/system.h"
#include "frontend/lang/frontend.h"
#include "frontend/lang/syntax.h"

#include <errno.h>
#include <string.h>

enum { READ_BYTES = 16 << 10, NOT_A_CHARACTER = -1 };

static const char STRAIGHT_QUOTES[] = "write a string between straight double quotes (\")";

bool source_read(struct pool *pool, const char *path, struct source *source, struct diag *diag) {
    FILE *file = fopen(path, "rbe");
    if (!file) return DIAG_FAIL(diag, NO_SPAN, "cannot open '%s': %s", path, system_error(errno));
    struct pool scratch = {0};
    pool_own_stream(&scratch, file);
    /* In pieces, as it may be a pipe; and only far enough to know that it is too long. */
    VEC(char) text = {0};
    size_t got;
    do {
        VEC_RESERVE(pool, &text, text.count + READ_BYTES + 1);
        got = fread(text.items + text.count, 1, READ_BYTES, file);
        text.count += got;
    } while (got == READ_BYTES && text.count <= MAX_SOURCE_BYTES);
    int error = ferror(file) ? errno : 0;
    pool_free(&scratch);
    if (error) return DIAG_FAIL(diag, NO_SPAN, "cannot read '%s': %s", path, system_error(error));
    *source = (struct source){pool_printf(pool, "%s", path), text.items, text.count};
    return true;
}

static bool starts_with(const struct source *source, const char *prefix) {
    return source->size >= strlen(prefix) && memcmp(source->text, prefix, strlen(prefix)) == 0;
}

static bool is_utf16(const struct source *source) {
    if (starts_with(source, "\xff\xfe") || starts_with(source, "\xfe\xff")) return true;
    /* Without a mark, every other byte of ASCII text is zero. */
    const char *text = source->text;
    if (source->size < 4) return false;
    bool is_little_endian = text[0] && !text[1] && text[2] && !text[3];
    bool is_big_endian = !text[0] && text[1] && !text[2] && text[3];
    return is_little_endian || is_big_endian;
}

bool text_check_source(const struct source *source, struct diag *diag, size_t *start) {
    struct span file = {.source = source};
    if (is_utf16(source)) return DIAG_FAIL(diag, file, "the file is UTF-16; save it as UTF-8");
    if (source->size && memchr(source->text, 0, source->size))
        return DIAG_FAIL(diag, file, "the file holds a zero byte, so it is not source text in UTF-8");
    if (source->size > MAX_SOURCE_BYTES)
        return DIAG_FAIL(diag, file, "the source is larger than the limit of %d MiB", MAX_SOURCE_BYTES >> 20);
    *start = starts_with(source, "\xef\xbb\xbf") ? 3 : 0;
    return true;
}

/* Gives the character at `*cursor` and moves past it. */
static int32_t decode(const char **cursor, const char *end) {
    static const int32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    unsigned char lead = *(*cursor)++;
    if (lead < 0x80) return lead;
    if (lead < 0xc0 || lead >= 0xf8) return NOT_A_CHARACTER;
    int more = 1;
    if (lead >= 0xe0) more++;
    if (lead >= 0xf0) more++;
    int32_t character = lead & (0x3f >> more);
    for (int i = 0; i < more; i++) {
        if (*cursor == end || (**cursor & 0xc0) != 0x80) return NOT_A_CHARACTER;
        character = character << 6 | (**cursor & 0x3f);
        ++*cursor;
    }
    bool surrogate = character >= 0xd800 && character < 0xe000;
    return character < smallest[more] || character > 0x10ffff || surrogate ? NOT_A_CHARACTER : character;
}

bool text_is_utf8(const char *text, size_t size) {
    for (const char *end = text + size; text < end;)
        if (decode(&text, end) == NOT_A_CHARACTER) return false;
    return true;
}

struct span text_span_after(struct span span) {
    const char *text = span.source->text;
    for (; span.length; span.length--, span.offset++) {
        char byte = text[span.offset];
        if (byte == '\r' || byte == '\n') {
            span.line += byte == '\r' || span.offset == 0 || text[span.offset - 1] != '\r';
            span.column = 1;
        } else if ((byte & 0xc0) != 0x80) {
            span.column++;
        }
    }
    return span;
}

static bool is_curly_quote(int32_t character) {
    return character >= 0x2018 && character <= 0x201f;
}

static const char *advice_for(int32_t character) {
    static const struct {
        int32_t first, last;
        const char *advice;
    } strays[] = {
        {'\'', '\'', STRAIGHT_QUOTES},
        {'`', '`', STRAIGHT_QUOTES},
        {';', ';', "write one statement a line, with no semicolon"},
        {'\\', '\\', "to continue on the next line, put the expression in brackets"},
        {'&', '&', "'and' is written &&"},
        {'|', '|', "'or' is written ||"},
        {'.', '.', "a name has no dots; an output can have any name in quotes"},
        {0xd7, 0xd7, "write * or @"},
        {0x200b, 0x200f, "it is invisible; type that part of the line again"},
        {0xfeff, 0xfeff, "it is a byte-order mark, which belongs only at the start of a file"},
        {0x2010, 0x2015, "it is a dash; write a plain minus (-)"},
        {0x2212, 0x2212, "write a plain minus (-)"},
        {0x2264, 0x2265, "write <= or >="},
        {0x80, 0x10ffff, "outside strings and comments, a source is ASCII"},
    };
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        if (character >= strays[i].first && character <= strays[i].last) return strays[i].advice;
    return NULL;
}

void text_report_stray(struct diag *diag, struct span span) {
    const char *start = span.source->text + span.offset;
    const char *cursor = start;
    int32_t character = decode(&cursor, start + span.length);
    int length = (int)(cursor - start);
    if (character == NOT_A_CHARACTER)
        diag_error(diag, span, "the byte 0x%02x is not UTF-8; save the file as UTF-8", (unsigned char)*start);
    else if (is_curly_quote(character))
        diag_error(diag, span, "%.*s is a curly quote; %s", length, start, STRAIGHT_QUOTES);
    else if (character < ' ' || character == 0x7f)
        diag_error(diag, span, "unexpected control character U+%04X", character);
    else if (character < 0x80)
        diag_error(diag, span, "unexpected character '%c'", character);
    else
        diag_error(diag, span, "unexpected character '%.*s' (U+%04X)", length, start, character);
    if (!is_curly_quote(character) && advice_for(character)) diag_hint(diag, "%s", advice_for(character));
}

void text_report_unclosed_string(struct diag *diag, struct span quote, struct span end) {
    diag_error(diag, quote, "this string is not closed on its line");
    const char *cursor = quote.source->text + quote.offset;
    const char *stop = quote.source->text + end.offset;
    while (cursor < stop) {
        if (!is_curly_quote(decode(&cursor, stop))) continue;
        diag_hint(diag, "a curly quote does not close it; %s", STRAIGHT_QUOTES);
        return;
    }
}
