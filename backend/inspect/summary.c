#include "backend/inspect/summary.h"

#include "backend/inspect/profile.h"
#include "backend/inspect/prompts.h"

static const double us_per_second = 1e6;

static void put_speed(json_t *entry, int64_t tokens, double us, double busy_us) {
    json_put_real(entry, "modelled_us", us);
    json_put_real(entry, "tokens_per_second", (double)tokens * us_per_second / us);
    json_put_real(entry, "npu_busy_share", busy_us / us);
}

static void put_prompt(const struct inspection *inspection, int64_t tokens, json_t *entry) {
    struct prompt_time time = time_prompt(inspection, tokens, chunk_rows(inspection));
    json_put_integer(entry, "tokens", tokens);
    json_put_integer(entry, "runs", time.runs);
    put_speed(entry, tokens, time.us, time.npu_busy_us);
}

static void put_decode(const struct inspection *inspection, int64_t position, json_t *entry) {
    struct pool scratch = {0};
    const struct module *module = inspection->module;
    const struct schedule *schedule = schedule_for_rows(inspection, 1);
    struct timeline timeline = model_timeline(&scratch, module, schedule->program, position);
    struct needed_bytes needed = count_needed_bytes(&scratch, module, schedule, &timeline, position);
    int64_t read = (int64_t)(timeline.npu.bytes_read + timeline.host_bytes);

    json_put_integer(entry, "position", position);
    put_speed(entry, 1, timeline.us, timeline.npu_busy_us);
    json_put_integer(entry, "bytes_read", read);
    json_put_integer(entry, "weight_bytes", needed.weights);
    json_put_integer(entry, "cache_bytes", needed.cache);
    json_put_real(entry, "read_ratio", (double)read / (double)(needed.weights + needed.cache));
    pool_free(&scratch);
}

/* The least length above `after` that gets a row: a usual one, the position, or the whole context. */
static int64_t next_length(const struct inspection *inspection, int64_t after) {
    const int64_t lengths[] = {128, 512, 4096, inspection->position};
    int64_t next = inspection->tokens.context;
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        if (lengths[i] > after) next = min_i64(next, lengths[i]);
    return next;
}

static void put_lengths(const struct inspection *inspection, json_t *summary) {
    int64_t context = inspection->tokens.context;
    json_t *prompts = json_put_list(summary, "prefill");
    json_t *decodes = json_put_list(summary, "decode");
    for (int64_t tokens = 0; tokens < context;) {
        tokens = next_length(inspection, tokens);
        put_prompt(inspection, tokens, json_push_object(prompts));
        put_decode(inspection, min_i64(tokens, context - 1), json_push_object(decodes));
    }
}

void summarise(struct pool *pool, const struct inspection *inspection, json_t *summary) {
    (void)pool;
    if (inspects_language_model(inspection)) put_lengths(inspection, summary);
}
