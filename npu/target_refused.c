/* A second chance for a refused target file, and a better message if that fails too. */
#include "npu/target_refused.h"

#include "base/numbers.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The width that format 1 gives a tab, which is a terminal's. */
enum { TAB_WIDTH = 8 };

/* No YAML token starts with this and no name or value has it, so only a comment can hold it. */
static const char stand_in = '@';

static bool starts_with(const char *text, size_t size, const char *prefix) {
    return size >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static size_t byte_order_mark_size(const char *text, size_t size) {
    static const char mark[] = "\ufeff";
    return starts_with(text, size, mark) ? strlen(mark) : 0;
}

static bool is_line_break(char c) {
    return c == '\r' || c == '\n';
}

static bool is_plain(char c) {
    return (c >= ' ' && c <= '~') || c == '\t' || is_line_break(c);
}

char *target_text_as_ascii(const char *text, size_t size) {
    char *copy = malloc(size * TAB_WIDTH + 1);
    if (!copy) return NULL;
    size_t length = 0;
    size_t line_start = 0;
    for (size_t i = byte_order_mark_size(text, size); i < size; i++) {
        if (text[i] == '\t') {
            size_t spaces = TAB_WIDTH - (length - line_start) % TAB_WIDTH;
            memset(copy + length, ' ', spaces);
            length += spaces;
        } else if (is_plain(text[i])) {
            copy[length++] = text[i];
        } else {
            copy[length++] = stand_in;
        }
        if (is_line_break(text[i])) line_start = length;
    }
    copy[length] = '\0';
    return copy;
}

static bool is_utf16(const char *text, size_t size) {
    if (starts_with(text, size, "\xff\xfe") || starts_with(text, size, "\xfe\xff")) return true;
    return size >= 2 && (text[0] == '\0') != (text[1] == '\0');
}

static const char *describe(const char *text, size_t size) {
    /* In UTF-8, and then in Windows-1252. */
    static const char *const curly[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u201e",
                                        "\x91",   "\x92",   "\x93",   "\x94"};
    for (size_t i = 0; i < COUNT_OF(curly); i++)
        if (starts_with(text, size, curly[i])) return "a curly quote; use a straight one, or none";
    if (starts_with(text, size, "\u00a0")) return "a no-break space; use a plain space";
    if ((unsigned char)*text < 0x80) return "a control character; is this a text file?";
    return "a character that is not ASCII; those may only stand in comments";
}

const char *target_text_stray(const char *text, size_t size, size_t *line) {
    *line = 1;
    if (is_utf16(text, size)) return "the file is in UTF-16; save it as UTF-8";
    bool after_hash = false; /* Probably a comment, where anything goes. */
    for (size_t i = byte_order_mark_size(text, size); i < size; i++) {
        if (!after_hash && !is_plain(text[i])) return describe(text + i, size - i);
        if (text[i] == '#') after_hash = true;
        if (!is_line_break(text[i])) continue;
        after_hash = false;
        if (!starts_with(text + i, size - i, "\r\n")) ++*line;
    }
    return NULL;
}
