#include "base/diag.h"

#include <string.h>

/* A long line is shown as a window about the caret, and a long chain of calls by its two ends. */
enum { BYTES_BEFORE_CARET = 100, BYTES_AFTER_CARET = 100, FRAMES_AT_EACH_END = 6 };

static const char BOLD[] = "\033[1m", RED[] = "\033[1;31m", GREEN[] = "\033[1;32m", YELLOW[] = "\033[1;33m",
                  CYAN[] = "\033[1;36m", PLAIN[] = "\033[0m";

static void set_colour(const struct diag *diag, const char *colour) {
    if (diag->colour) fputs(colour, diag->stream);
}

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static bool ends_line(char byte) {
    return byte == '\n' || byte == '\r';
}

/* Sources and weight files may hold control characters, which a terminal would obey. */
static void put_visible(FILE *stream, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = text[i];
        fputc((byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f ? '?' : byte, stream);
    }
}

static void print_heading(const struct diag *diag, struct span span, const char *colour, const char *label) {
    if (span.source) {
        set_colour(diag, BOLD);
        fputs(span.source->path, diag->stream);
        if (span.line) fprintf(diag->stream, ":%u", span.line);
        if (span.line && span.column) fprintf(diag->stream, ":%u", span.column);
        fputs(": ", diag->stream);
    }
    set_colour(diag, colour);
    fprintf(diag->stream, "%s: ", label);
    set_colour(diag, PLAIN);
}

static void print_text(const struct diag *diag, const char *format, va_list arguments) {
    struct pool scratch = {0};
    const char *text = pool_vprintf(&scratch, format, arguments);
    put_visible(diag->stream, text, strlen(text));
    fputc('\n', diag->stream);
    pool_free(&scratch);
}

static void print_excerpt(const struct diag *diag, struct span span) {
    if (!span.source || !span.source->text || !span.line || span.offset > span.source->size) return;
    const char *text = span.source->text;
    size_t size = span.source->size, caret = span.offset, start = caret, end = caret;
    while (start > 0 && !ends_line(text[start - 1]) && caret - start < BYTES_BEFORE_CARET) start--;
    while (end < size && !ends_line(text[end]) && end - caret < BYTES_AFTER_CARET) end++;
    while (start < caret && continues_character(text[start])) start++;
    while (end > caret && end < size && continues_character(text[end])) end--;
    bool cut_before = start > 0 && !ends_line(text[start - 1]);
    if (start == 0 && caret >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) start = 3;

    fputs(cut_before ? "  ..." : "  ", diag->stream);
    put_visible(diag->stream, text + start, end - start);
    fputs(end < size && !ends_line(text[end]) ? "...\n" : "\n", diag->stream);

    fputs(cut_before ? "     " : "  ", diag->stream);
    for (size_t i = start; i < caret; i++)
        if (!continues_character(text[i])) fputc(text[i] == '\t' ? '\t' : ' ', diag->stream);
    set_colour(diag, GREEN);
    fputc('^', diag->stream);
    for (size_t i = caret + 1; i < end && i < caret + span.length; i++)
        if (!continues_character(text[i])) fputc('~', diag->stream);
    set_colour(diag, PLAIN);
    fputc('\n', diag->stream);
}

static void print_frames(const struct diag *diag, const struct frame *innermost) {
    int count = 0, index = 0;
    for (const struct frame *frame = innermost; frame; frame = frame->span.frame) count++;
    for (const struct frame *frame = innermost; frame; frame = frame->span.frame, index++) {
        if (index < FRAMES_AT_EACH_END || index >= count - FRAMES_AT_EACH_END) {
            print_heading(diag, frame->span, CYAN, "note");
            fprintf(diag->stream, "%s\n", frame->what);
            print_excerpt(diag, frame->span);
        } else if (index == FRAMES_AT_EACH_END) {
            print_heading(diag, NO_SPAN, CYAN, "note");
            fprintf(diag->stream, "%d more calls and loops are not shown\n", count - 2 * FRAMES_AT_EACH_END);
        }
    }
}

static void report(const struct diag *diag, struct span span, const char *colour, const char *label,
                   const char *format, va_list arguments) {
    if (!diag->stream) return;
    print_heading(diag, span, colour, label);
    print_text(diag, format, arguments);
    print_excerpt(diag, span);
    print_frames(diag, span.frame);
}

void diag_error(struct diag *diag, struct span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    diag->errors++;
    diag->hides_hint = false;
    report(diag, span, RED, "error", format, arguments);
    va_end(arguments);
}

void diag_warning(struct diag *diag, struct span span, const char *format, ...) {
    enum { MOST_WARNINGS = 20 };
    diag->hides_hint = ++diag->warnings > MOST_WARNINGS;
    if (diag->warnings == MOST_WARNINGS + 1 && diag->stream) {
        print_heading(diag, NO_SPAN, CYAN, "note");
        fprintf(diag->stream, "there are more warnings; only the first %d are shown\n", MOST_WARNINGS);
    }
    if (diag->hides_hint) return;
    va_list arguments;
    va_start(arguments, format);
    report(diag, span, YELLOW, "warning", format, arguments);
    va_end(arguments);
}

void diag_hint(struct diag *diag, const char *format, ...) {
    if (diag->hides_hint) return;
    va_list arguments;
    va_start(arguments, format);
    report(diag, NO_SPAN, CYAN, "hint", format, arguments);
    va_end(arguments);
}
