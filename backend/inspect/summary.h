/* The figures that a report leads with. */
#ifndef ORK_BACKEND_INSPECT_SUMMARY_H
#define ORK_BACKEND_INSPECT_SUMMARY_H

#include "backend/inspect/inspection.h"
#include "base/json.h"

/* docs/report.md lists the members that it puts in `summary`. */
void summarise(struct pool *pool, const struct inspection *inspection, json_t *summary);

#endif
