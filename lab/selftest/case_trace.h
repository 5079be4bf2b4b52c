/* The trace of any case: its buffers, their seeded data, and room for its jobs. */
#ifndef ORK_LAB_SELFTEST_CASE_TRACE_H
#define ORK_LAB_SELFTEST_CASE_TRACE_H

#include "lab/trace/trace.h"

/* The buffers. No task uses the fence. It is there so that both neighbours of the output show a stray write.
 */
enum part { COMMANDS, INPUT, WEIGHTS, BIAS, OPERAND, OUTPUT, FENCE, PART_COUNT };

struct case_layout {
    int64_t bytes[PART_COUNT]; /* Of the parts up to OUTPUT. */
    int cores, chain;          /* A job for each core, of so many tasks. */
    bool has_table;
    ork_type result;
};

static inline uint32_t case_part_address(enum part part) {
    return (part + 1U) << 28;
}

/* Makes the buffers, with the output and the fence unwritten, and one expectation, for the results, whose
 * bytes are yet to be filled in. Each job is a chain, with ping-pong on unless it has a table. False, with a
 * message, if memory runs out. Free the trace either way. */
bool start_case_trace(const struct trace_chip *chip, const struct case_layout *layout, struct trace *trace);

uint32_t case_random(uint64_t *state);
/* Floats lie within `reach` of `middle`. Integers span their range, and int32 a quarter of it. */
void fill_case_buffer(const struct trace_buffer *buffer, uint64_t *random, ork_type type, float middle,
                      float reach);

#endif
