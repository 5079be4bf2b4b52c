/* What a trace's buffers hold, beside what the trace expects. */
#include "base/half.h"
#include "lab/trace/trace.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

size_t trace_task_count(const struct trace *trace) {
    size_t count = 0;
    for (size_t i = 0; i < trace->job_count; i++) count += trace->jobs[i].task_count;
    return count;
}

struct trace_buffer *trace_buffer_at(const struct trace *trace, uint32_t address, uint64_t size) {
    size_t low = 0;
    size_t high = trace->buffer_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct trace_buffer *buffer = &trace->buffers[middle];
        if (address < buffer->address)
            high = middle;
        else if (address - buffer->address >= buffer->size)
            low = middle + 1;
        else
            return size <= buffer->size - (address - buffer->address) ? buffer : NULL;
    }
    return NULL;
}

static double element(const uint8_t *bytes, ork_type type, size_t index) {
    size_t size = type_bytes(type);
    uint32_t bits = 0;
    memcpy(&bits, bytes + index * size, size);
    switch (type) {
    case ORK_I8: return (int8_t)bits;
    case ORK_I16: return (int16_t)bits;
    case ORK_I32: return (int32_t)bits;
    case ORK_F16: return f16_to_float((uint16_t)bits);
    case ORK_BF16: return bf16_to_float((uint16_t)bits);
    default: return float_from_bits(bits);
    }
}

static bool is_close(const struct trace_expectation *expected, double got, double want) {
    if (!isfinite(want)) return isnan(want) ? isnan(got) : got == want;
    return fabs(got - want) <= expected->atol + expected->rtol * fabs(want);
}

static bool is_met(const struct trace_expectation *expected, char message[TRACE_MESSAGE_SIZE]) {
    const uint8_t *bytes = expected->buffer->bytes + expected->offset;
    size_t compared = 0;
    size_t wrong = 0;
    size_t first = 0;
    for (size_t i = 0; i < expected->count; i++) {
        if (expected->mask && !expected->mask[i]) continue;
        compared++;
        double got = element(bytes, expected->type, i);
        if (is_close(expected, got, element(expected->bytes, expected->type, i))) continue;
        if (!wrong) first = i;
        wrong++;
    }
    if (!wrong) return true;
    snprintf(message, TRACE_MESSAGE_SIZE,
             "%zu of %zu values in '%.100s' are wrong; the first, at byte %zu, is %.10g and should be %.10g",
             wrong, compared, expected->buffer->name, expected->offset + first * type_bytes(expected->type),
             element(bytes, expected->type, first), element(expected->bytes, expected->type, first));
    return false;
}

bool trace_compare(const struct trace *trace, char message[TRACE_MESSAGE_SIZE]) {
    for (size_t i = 0; i < trace->expectation_count; i++)
        if (!is_met(&trace->expectations[i], message)) return false;
    return true;
}
