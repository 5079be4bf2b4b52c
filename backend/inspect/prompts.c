#include "backend/inspect/prompts.h"

#include "ir/schedule/timeline.h"

/* A prompt of more whole chunks is priced from this many, evenly spread, so that a report stays quick. */
enum { MOST_TIMED_CHUNKS = 32 };

int64_t rows_of_schedule(const struct inspection *inspection, const struct schedule *schedule) {
    return inspection->tokens.dim == NO_DIM ? 1 : schedule->limit[inspection->tokens.dim];
}

int64_t chunk_rows(const struct inspection *inspection) {
    return rows_of_schedule(inspection, module_largest_schedule(inspection->module));
}

const struct schedule *schedule_for_rows(const struct inspection *inspection, int64_t rows) {
    VEC_EACH (schedule, &inspection->module->schedules)
        if (rows_of_schedule(inspection, schedule) >= rows) return schedule;
    return module_largest_schedule(inspection->module);
}

struct prompt_time time_rows(const struct inspection *inspection, int64_t rows, int64_t position) {
    struct pool scratch = {0};
    const struct program *program = schedule_for_rows(inspection, rows)->program;
    struct timeline timeline = model_timeline(&scratch, inspection->module, program, position);
    struct prompt_time time = {1, timeline.us, timeline.npu_busy_us};
    pool_free(&scratch);
    return time;
}

static void add_time(struct prompt_time *sum, struct prompt_time part, double times) {
    sum->us += times * part.us;
    sum->npu_busy_us += times * part.npu_busy_us;
}

struct prompt_time time_prompt(const struct inspection *inspection, int64_t tokens, int64_t chunk) {
    int64_t whole_chunks = tokens / chunk;
    int64_t rest = tokens % chunk;
    bool rest_goes_first = inspection->tokens.logit_rows > 1;
    struct prompt_time sum = {.runs = divide_up(tokens, chunk)};
    if (rest) add_time(&sum, time_rows(inspection, rest, rest_goes_first ? 0 : tokens - rest), 1);

    int64_t start = rest_goes_first ? rest : 0;
    int64_t timed = min_i64(whole_chunks, MOST_TIMED_CHUNKS);
    for (int64_t i = 0; i < timed; i++) {
        int64_t middle = (2 * i + 1) * whole_chunks / (2 * timed);
        add_time(&sum, time_rows(inspection, chunk, start + middle * chunk),
                 (double)whole_chunks / (double)timed);
    }
    return sum;
}
