/* Recordings from the first release's simulator, whose expected values can be one step of a table too high.
 */
#include "lab/trace/trace.h"

#include <string.h>

bool trace_has_old_rounding(const char *folder, const struct trace *simulated) {
    char message[TRACE_MESSAGE_SIZE];
    struct trace again;
    if (!simulated->may_be_from_first_release || trace_compare(simulated, message) ||
        !trace_load(folder, &again, message))
        return false;
    struct rk3588_sim_machine *machine = rk3588_sim_create();
    if (machine) rk3588_sim_round_tables_to_nearest(machine);
    bool matches =
        machine && trace_simulate(&again, machine, NULL, NULL, message) && trace_compare(&again, message);
    rk3588_sim_destroy(machine);
    trace_free(&again);
    return matches;
}

void trace_expect_results(struct trace *trace, const struct trace *simulated) {
    for (size_t i = 0; i < trace->expectation_count; i++) {
        const struct trace_expectation *region = &simulated->expectations[i];
        memcpy(trace->expectations[i].bytes, region->buffer->bytes + region->offset,
               region->count * rk3588_precision_bits(region->type) / 8);
    }
}
