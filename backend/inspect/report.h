/* What the compiler decided for a blob, and what the cost model expects of it. */
#ifndef ORK_BACKEND_INSPECT_REPORT_H
#define ORK_BACKEND_INSPECT_REPORT_H

#include "backend/inspect/inspection.h"
#include "base/json.h"

/* docs/report.md lists the members. The report lasts as long as the pool. */
json_t *build_report(struct pool *pool, const struct inspection *inspection);

/* The same facts, as tables. */
void print_report(FILE *stream, const json_t *report);

/* The largest schedule's timeline and arenas, as SVG. */
void draw_plot(FILE *stream, const struct module *module, const struct compile_options *options,
               int64_t position);

#endif
