/* What the compiler decided for a blob, and what the cost model expects of it. */
#ifndef ORK_BACKEND_INSPECT_REPORT_H
#define ORK_BACKEND_INSPECT_REPORT_H

#include "backend/inspect/inspection.h"
#include "base/json.h"

/* docs/report.md lists the members. The report lasts as long as the pool. */
json_t *build_report(struct pool *pool, const struct inspection *inspection);

/* The same facts as text, with the detail folded. */
void print_report(FILE *stream, struct pool *pool, const json_t *report);

/* One schedule's timeline and arenas, as SVG. False, with nothing written, if no kernel is of the layer that
 * is asked for. */
bool draw_plot(FILE *stream, struct pool *pool, const struct inspection *inspection);

#endif
