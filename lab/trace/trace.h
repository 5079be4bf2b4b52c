/* Traces: register programs with their memory and their expected results. docs/simulator.md has the format.
 */
#ifndef ORK_LAB_TRACE_TRACE_H
#define ORK_LAB_TRACE_TRACE_H

#include "base/type.h"
#include "npu/npu.h"

#include <stddef.h>

enum { TRACE_MESSAGE_SIZE = 512 };

struct trace_buffer {
    char *name;
    uint32_t address;
    size_t size; /* Rounded up to whole atoms. */
    uint8_t *bytes;
};

struct trace_task {
    uint32_t address, word_count; /* Through the enable word. */
    const uint64_t *words;        /* In one of the buffers. */
};

struct trace_job {
    int core;
    bool chained, pingpong;
    struct trace_task *tasks;
    size_t task_count;
};

struct trace_expectation {
    const struct trace_buffer *buffer;
    size_t offset, count; /* Bytes; elements. */
    ork_type type;        /* Not int4. */
    double atol, rtol;
    uint8_t *bytes, *mask; /* The mask may be NULL. */
};

struct trace {
    const struct trace_chip *chip;
    char *what;
    bool may_be_from_first_release; /* By its `source`. */
    struct trace_buffer *buffers;   /* By rising address. */
    struct trace_job *jobs;
    struct trace_expectation *expectations;
    size_t buffer_count, job_count, expectation_count;
};

/* Reads a folder, trusting nothing in it. On failure there is nothing to free, and `message` says why. */
bool trace_load(const char *folder, struct trace *trace, char message[TRACE_MESSAGE_SIZE]);
void trace_free(struct trace *trace);

size_t trace_task_count(const struct trace *trace); /* Of all jobs. */

/* The buffer that holds all of [address, address + size), or NULL. */
struct trace_buffer *trace_buffer_at(const struct trace *trace, uint32_t address, uint64_t size);

/* Whether the buffers now hold what the trace expects. */
bool trace_compare(const struct trace *trace, char message[TRACE_MESSAGE_SIZE]);

/* Whether a simulated trace misses its expected values only because the first release's simulator recorded
 * them, which rounded tables to nearest. It runs the folder again in that way. */
bool trace_has_old_rounding(const char *folder, const struct trace *simulated);
/* Replaces the expected values with what `simulated`, a load of the same folder, holds there. */
void trace_expect_results(struct trace *trace, const struct trace *simulated);

#endif
