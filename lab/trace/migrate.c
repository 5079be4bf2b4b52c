/* Recordings from the first release's simulator, whose expected values can be one step of a table too high.
 */
#include "lab/trace/simulate.h"

#include <string.h>

bool trace_has_old_rounding(const char *folder, const struct trace *simulated) {
    char message[TRACE_MESSAGE_SIZE];
    if (!simulated->may_be_from_first_release || trace_compare(simulated, message)) return false;
    struct trace again;
    if (!trace_load(folder, &again, message)) return false;
    struct trace_simulation how = {.rounds_tables_to_nearest = true};
    bool matches = trace_simulate_anew(&again, &how, message) && trace_compare(&again, message);
    trace_free(&again);
    return matches;
}

void trace_expect_results(struct trace *trace, const struct trace *simulated) {
    for (size_t i = 0; i < trace->expectation_count; i++) {
        const struct trace_expectation *region = &simulated->expectations[i];
        memcpy(trace->expectations[i].bytes, region->buffer->bytes + region->offset,
               region->count * type_bytes(region->type));
    }
}
