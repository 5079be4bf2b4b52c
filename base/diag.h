/* Messages for the user: where, what, and a way out. */
#ifndef ORK_BASE_DIAG_H
#define ORK_BASE_DIAG_H

#include "base/pool.h"

#include <stdio.h>

struct source {
    const char *path, *text;
    size_t size;
};

/* A call or a loop iteration that was being expanded. */
struct frame;

/* A span without a source stands for no place in particular. Line and column count from 1. */
struct span {
    const struct source *source;
    uint32_t line, column;
    uint32_t offset, length;
    const struct frame *frame;
};

struct frame {
    struct span span;
    const char *what; /* "in the call of 'project'" */
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE, SEVERITY_HINT };

/* Its texts last only as long as the call that delivers it. */
struct diagnostic {
    enum severity severity;
    const char *file; /* NULL if it is about no file. */
    uint32_t line;    /* These two count from 1; 0 if unknown. */
    uint32_t column;
    const char *message;
    const char
        *text; /* Whole lines: the place, the message, the line with a caret, and the chain of calls. */
};

/* With neither a callback nor a stream it only counts. */
struct diag {
    void (*deliver)(void *user, const struct diagnostic *diagnostic);
    void *user;
    FILE *stream; /* Gets each diagnostic's text; for the commands. */
    bool colour;
    int errors;
    int warnings;
    bool hides_hint; /* The message that a hint would follow was not shown. */
};

#define NO_SPAN ((struct span){0})

void diag_error(struct diag *diag, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Only the first few are shown, since a program may have thousands of outputs with one flaw. */
void diag_warning(struct diag *diag, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void diag_note(struct diag *diag, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A way out of the error or the warning before it. */
void diag_hint(struct diag *diag, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* An error, as an expression that is false. */
#define DIAG_FAIL(diag, span, ...) (diag_error(diag, span, __VA_ARGS__), false)

#endif
