/* What the compiler decided for an emitted program, and what the cost model expects of it. */
#ifndef ORK_BACKEND_INSPECT_REPORT_H
#define ORK_BACKEND_INSPECT_REPORT_H

#include "passes/passes.h"

#include <jansson.h>

/* docs/commands.md lists the members. Times are modelled with every position input at `position`. */
json_t *build_report(const struct program *program, const struct compile_options *options, int64_t position);

/* The same facts, as tables. */
void print_report(FILE *stream, const json_t *report);

/* The largest schedule's timeline and arenas, as SVG. */
void draw_plot(FILE *stream, const struct program *program, const struct compile_options *options,
               int64_t position);

/* Bytes that are not UTF-8 become question marks. */
json_t *json_text(const char *text);

#endif
