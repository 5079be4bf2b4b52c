#include "base/diag.h"

#include <string.h>

/* A long line is shown as a window about the caret, and a long chain of calls by its two ends. */
enum { BYTES_BEFORE_CARET = 100, BYTES_AFTER_CARET = 100, FRAMES_AT_EACH_END = 6 };

/* More than a screenful helps nobody. */
enum { MOST_WARNINGS = 20 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static const char BOLD[] = "\033[1m";
static const char RED[] = "\033[1;31m";
static const char GREEN[] = "\033[1;32m";
static const char YELLOW[] = "\033[1;33m";
static const char CYAN[] = "\033[1;36m";
static const char PLAIN[] = "\033[0m";

static const struct {
    const char *label;
    const char *colour;
} severities[] = {
    [SEVERITY_ERROR] = {"error", RED},
    [SEVERITY_WARNING] = {"warning", YELLOW},
    [SEVERITY_NOTE] = {"note", CYAN},
    [SEVERITY_HINT] = {"hint", CYAN},
};

/* The text of one diagnostic, as it grows. */
struct rendering {
    struct pool pool;
    VEC(char) text;
    bool colour;
};

static void put_byte(struct rendering *out, char byte) {
    VEC_PUSH(&out->pool, &out->text, byte);
}

static void put(struct rendering *out, const char *text) {
    for (; *text; text++) put_byte(out, *text);
}

static void set_colour(struct rendering *out, const char *colour) {
    if (out->colour) put(out, colour);
}

/* In UTF-8. */
static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static bool ends_line(char byte) {
    return byte == '\n' || byte == '\r';
}

/* Sources and weight files may hold control characters, which a terminal would obey. */
static void put_visible(struct rendering *out, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = text[i];
        if ((byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f)
            put_byte(out, '?');
        else
            put_byte(out, text[i]);
    }
}

static void put_heading(struct rendering *out, struct span span, enum severity severity) {
    if (span.source) {
        set_colour(out, BOLD);
        put(out, span.source->path);
        if (span.line) put(out, pool_printf(&out->pool, ":%u", span.line));
        if (span.line && span.column) put(out, pool_printf(&out->pool, ":%u", span.column));
        put(out, ": ");
    }
    set_colour(out, severities[severity].colour);
    put(out, severities[severity].label);
    put(out, ": ");
    set_colour(out, PLAIN);
}

static void put_excerpt(struct rendering *out, struct span span) {
    if (!span.source || !span.source->text || !span.line || span.offset > span.source->size) return;
    const char *text = span.source->text;
    size_t size = span.source->size;
    size_t caret = span.offset;
    size_t start = caret;
    size_t end = caret;
    while (start > 0 && !ends_line(text[start - 1]) && caret - start < BYTES_BEFORE_CARET) start--;
    while (end < size && !ends_line(text[end]) && end - caret < BYTES_AFTER_CARET) end++;
    while (start < caret && continues_character(text[start])) start++;
    while (end > caret && end < size && continues_character(text[end])) end--;
    bool cut_before = start > 0 && !ends_line(text[start - 1]);
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (start == 0 && caret >= mark_size && memcmp(text, BYTE_ORDER_MARK, mark_size) == 0) start = mark_size;

    put(out, cut_before ? "  ..." : "  ");
    put_visible(out, text + start, end - start);
    put(out, end < size && !ends_line(text[end]) ? "...\n" : "\n");

    put(out, cut_before ? "     " : "  ");
    for (size_t i = start; i < caret; i++)
        if (!continues_character(text[i])) put(out, text[i] == '\t' ? "\t" : " ");
    set_colour(out, GREEN);
    put(out, "^");
    for (size_t i = caret + 1; i < end && i < caret + span.length; i++)
        if (!continues_character(text[i])) put(out, "~");
    set_colour(out, PLAIN);
    put(out, "\n");
}

static void put_frames(struct rendering *out, const struct frame *innermost) {
    int count = 0;
    for (const struct frame *frame = innermost; frame; frame = frame->span.frame) count++;
    int index = 0;
    for (const struct frame *frame = innermost; frame; frame = frame->span.frame, index++) {
        if (index < FRAMES_AT_EACH_END || index >= count - FRAMES_AT_EACH_END) {
            put_heading(out, frame->span, SEVERITY_NOTE);
            put(out, frame->what);
            put(out, "\n");
            put_excerpt(out, frame->span);
        } else if (index == FRAMES_AT_EACH_END) {
            put_heading(out, NO_SPAN, SEVERITY_NOTE);
            int hidden = count - 2 * FRAMES_AT_EACH_END;
            put(out, pool_printf(&out->pool, "%d more calls and loops are not shown\n", hidden));
        }
    }
}

static void report(const struct diag *diag, struct span span, enum severity severity, const char *format,
                   va_list arguments) {
    if (!diag->deliver && !diag->stream) return;
    struct rendering out = {.colour = diag->colour};
    const char *message = pool_vprintf(&out.pool, format, arguments);
    put_heading(&out, span, severity);
    put_visible(&out, message, strlen(message));
    put(&out, "\n");
    put_excerpt(&out, span);
    put_frames(&out, span.frame);
    put_byte(&out, '\0');

    struct diagnostic diagnostic = {.severity = severity, .message = message, .text = out.text.items};
    if (span.source) {
        diagnostic.file = span.source->path;
        diagnostic.line = span.line;
        diagnostic.column = span.column;
    }
    if (diag->deliver) diag->deliver(diag->user, &diagnostic);
    if (diag->stream) fputs(diagnostic.text, diag->stream);
    pool_free(&out.pool);
}

void diag_error(struct diag *diag, struct span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diag->errors++;
    diag->hides_hint = false;
    report(diag, span, SEVERITY_ERROR, format, arguments);
    va_end(arguments);
}

void diag_warning(struct diag *diag, struct span span, const char *format, ...) {
    diag->warnings++;
    diag->hides_hint = diag->warnings > MOST_WARNINGS;
    if (diag->warnings == MOST_WARNINGS + 1)
        diag_note(diag, "there are more warnings; only the first %d are shown", MOST_WARNINGS);
    if (diag->hides_hint) return;
    va_list arguments;
    va_start(arguments, format);
    report(diag, span, SEVERITY_WARNING, format, arguments);
    va_end(arguments);
}

void diag_note(struct diag *diag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report(diag, NO_SPAN, SEVERITY_NOTE, format, arguments);
    va_end(arguments);
}

void diag_hint(struct diag *diag, const char *format, ...) {
    if (diag->hides_hint) return;
    va_list arguments;
    va_start(arguments, format);
    report(diag, NO_SPAN, SEVERITY_HINT, format, arguments);
    va_end(arguments);
}
