/* The figures that a report leads with. */
#ifndef ORK_BACKEND_INSPECT_SUMMARY_H
#define ORK_BACKEND_INSPECT_SUMMARY_H

#include "backend/inspect/inspection.h"
#include "backend/inspect/profile.h"
#include "base/json.h"

/* docs/report.md lists the members that it puts in `summary`. */
void summarise(struct pool *pool, const struct inspection *inspection, const struct label *node_labels,
               json_t *summary);

/* For the summary's own files. A language model has a prefill and then a decode, or only a decode if its runs
 * take one token. Any other program has one run. */
enum { MAX_RUNS = 2 };
struct summarised_runs {
    struct profile profiles[MAX_RUNS];
    int count;
};

void advise(struct pool *pool, const struct inspection *inspection, const struct summarised_runs *runs,
            json_t *list);

#endif
