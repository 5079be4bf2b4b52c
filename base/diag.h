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

struct diag {
    FILE *stream; /* NULL only counts the errors. */
    bool colour;
    int errors, warnings;
    bool hides_hint; /* The message that a hint would follow was not shown. */
};

#define NO_SPAN ((struct span){0})

/* Prints the place, the message, the line with a caret, and the chain of calls. */
void diag_error(struct diag *diag, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Only the first few are shown, since a program may have thousands of outputs with one flaw. */
void diag_warning(struct diag *diag, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void diag_hint(struct diag *diag, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* An error, as an expression that is false. */
#define DIAG_FAIL(diag, span, ...) (diag_error(diag, span, __VA_ARGS__), false)

#endif
