/* The modelled time of a language model's prompts. A run takes the smallest shape bucket that holds its rows,
 * and is priced at the size of that bucket. */
#ifndef ORK_BACKEND_INSPECT_PROMPTS_H
#define ORK_BACKEND_INSPECT_PROMPTS_H

#include "backend/inspect/inspection.h"

/* The most tokens that a run on this schedule takes. */
int64_t rows_of_schedule(const struct inspection *inspection, const struct schedule *schedule);
/* The most tokens that any run takes. */
int64_t chunk_rows(const struct inspection *inspection);
const struct schedule *schedule_for_rows(const struct inspection *inspection, int64_t rows);

struct prompt_time {
    int64_t runs;
    double us, npu_busy_us;
};

/* Of one run. */
struct prompt_time time_rows(const struct inspection *inspection, int64_t rows, int64_t position);
/* Of a whole prompt from position 0, cut into runs of `chunk` rows as libork-text cuts it. */
struct prompt_time time_prompt(const struct inspection *inspection, int64_t tokens, int64_t chunk);

#endif
