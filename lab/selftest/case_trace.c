#include "lab/selftest/case_trace.h"

#include "base/half.h"
#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNWRITTEN = 0xaa, GUARD_BYTES = 256, PAGE_BYTES = 4096 };

uint32_t case_random(uint64_t *state) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*state >> 32);
}

void fill_case_buffer(const struct trace_buffer *buffer, uint64_t *random, ork_type type, float middle,
                      float reach) {
    size_t step = type == ORK_F16 || type == ORK_BF16 ? 2 : 4;
    for (size_t at = 0; at < buffer->size; at += step) {
        uint32_t bits = case_random(random);
        float value = middle + (float)(int32_t)bits * 0x1p-31f * reach;
        if (type == ORK_I32) bits = (uint32_t)((int32_t)bits / 4);
        if (type_is_float(type))
            bits = type == ORK_F16    ? f16_from_float(value)
                   : type == ORK_BF16 ? bf16_from_float(value)
                                      : float_bits(value);
        if (step == 2)
            memcpy(buffer->bytes + at, &bits, 2);
        else
            memcpy(buffer->bytes + at, &bits, 4);
    }
}

/* A board's float sums may differ in their last bits, and what its int8 table does is only inferred. */
static struct trace_expectation expectation_for(const struct case_layout *layout,
                                                const struct trace_buffer *output) {
    double tolerance = layout->result == ORK_F16    ? 0x1p-9
                       : layout->result == ORK_BF16 ? 0x1p-7
                       : layout->result == ORK_F32  ? 0x1p-14
                                                    : 0;
    return (struct trace_expectation){.buffer = output,
                                      .count = layout->bytes[OUTPUT] * 8 / type_bits(layout->result),
                                      .type = layout->result,
                                      .atol = layout->result == ORK_I8 && layout->has_table ? 1 : tolerance,
                                      .rtol = tolerance,
                                      .bytes = malloc(output->size)};
}

static bool allocate_trace(const struct trace_chip *chip, const struct case_layout *layout,
                           struct trace *trace) {
    static const char *const names[PART_COUNT] = {"commands", "input",  "weights", "bias",
                                                  "operand",  "output", "fence"};
    *trace = (struct trace){.chip = chip,
                            .buffers = calloc(PART_COUNT, sizeof *trace->buffers),
                            .jobs = calloc(layout->cores, sizeof *trace->jobs),
                            .expectations = calloc(1, sizeof *trace->expectations)};
    if (!trace->buffers || !trace->jobs || !trace->expectations) return false;
    for (enum part part = 0; part < PART_COUNT; part++) {
        /* Whole pages, since that is what a device maps. */
        size_t size = round_up(layout->bytes[part] + GUARD_BYTES, PAGE_BYTES);
        struct trace_buffer *buffer = &trace->buffers[trace->buffer_count++];
        *buffer = (struct trace_buffer){strdup(names[part]), case_part_address(part), size, calloc(size, 1)};
        if (!buffer->name || !buffer->bytes) return false;
        if (part == OUTPUT || part == FENCE) memset(buffer->bytes, UNWRITTEN, size);
    }
    for (int core = 0; core < layout->cores; core++) {
        struct trace_job *job = &trace->jobs[trace->job_count++];
        *job = (struct trace_job){core, true, !layout->has_table, calloc(layout->chain, sizeof *job->tasks),
                                  layout->chain};
        if (!job->tasks) return false;
    }
    trace->expectations[trace->expectation_count++] = expectation_for(layout, &trace->buffers[OUTPUT]);
    return trace->expectations->bytes != NULL;
}

bool start_case_trace(const struct trace_chip *chip, const struct case_layout *layout, struct trace *trace) {
    if (allocate_trace(chip, layout, trace)) return true;
    fputs("ork-selftest: out of memory\n", stderr);
    return false;
}
