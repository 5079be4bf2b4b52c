/* Runs a built case on the simulator and on the device, compares them, and saves a failure. */
#include "lab/selftest/selftest.h"
#include "lab/trace/chip.h"
#include "lab/trace/on_device.h"
#include "lab/trace/simulate.h"
#include "runtime/device.h"
#include "runtime/trace_writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAVED = 16 };

static void keep_first_finding(void *user, size_t job, const struct npu_finding *finding) {
    (void)job;
    char *text = user;
    if (!*text) npu_finding_text(finding, text, TRACE_MESSAGE_SIZE);
}

/* All of a trace's buffers, one after another. NULL without memory. */
static uint8_t *copy_buffers(const struct trace *trace) {
    size_t size = 1;
    for (size_t i = 0; i < trace->buffer_count; i++) size += trace->buffers[i].size;
    uint8_t *copy = calloc(size, 1), *next = copy;
    for (size_t i = 0; copy && i < trace->buffer_count; i++)
        next = mempcpy(next, trace->buffers[i].bytes, trace->buffers[i].size);
    return copy;
}

static void restore_buffers(const struct trace *trace, const uint8_t *copy) {
    for (size_t i = 0; i < trace->buffer_count; copy += trace->buffers[i++].size)
        memcpy(trace->buffers[i].bytes, copy, trace->buffers[i].size);
}

/* Whether every byte but the results' is as it was. */
static bool has_no_stray_write(const struct trace *trace, const uint8_t *initial, char *message) {
    const struct trace_expectation *results = trace->expectations;
    for (size_t i = 0; i < trace->buffer_count; initial += trace->buffers[i++].size) {
        const struct trace_buffer *buffer = &trace->buffers[i];
        size_t at = buffer == results->buffer ? results->count * type_bytes(results->type) : 0;
        if (memcmp(buffer->bytes + at, initial + at, buffer->size - at) == 0) continue;
        while (buffer->bytes[at] == initial[at]) at++;
        snprintf(message, TRACE_MESSAGE_SIZE, "a stray write changed byte %zu of '%s', outside the results",
                 at, buffer->name);
        return false;
    }
    return true;
}

/* Fills in the expectation, and leaves the buffers as they were. */
static bool simulate(struct sim_machine *machine, struct trace *trace, const uint8_t *initial,
                     char *message) {
    const struct trace_buffer *output = trace->expectations->buffer;
    char finding[TRACE_MESSAGE_SIZE] = "";
    bool finished = trace_simulate(trace, machine, keep_first_finding, finding, message) &&
                    has_no_stray_write(trace, initial, message);
    memcpy(trace->expectations->bytes, output->bytes, output->size);
    restore_buffers(trace, initial);
    if (*finding) snprintf(message, TRACE_MESSAGE_SIZE, "%s", finding);
    return finished && !*finding;
}

/* What the simulator computed goes in as the expected values. */
static int write_trace(struct selftest *test, const struct trace *trace, struct trace_writer_submit *submit) {
    struct trace_writer *writer = NULL;
    const struct trace_expectation *expected = trace->expectations;
    int error = trace_writer_open(test->trace_folder, &writer);
    if (!error) error = trace_writer_begin(writer, submit);
    memcpy(expected->buffer->bytes, expected->bytes, expected->buffer->size);
    if (!error) error = trace_writer_finish_decoding(writer, submit, npu_find_isa(trace->chip->name));
    trace_writer_close(writer);
    return error;
}

static void save(struct selftest *test, const char *name, const struct trace *trace, const uint8_t *initial) {
    if (test->saved == MOST_SAVED) return;
    size_t chain = trace->jobs->task_count;
    struct trace_writer_job jobs[NPU_MAX_CORES];
    struct trace_writer_buffer *buffers = calloc(trace->buffer_count, sizeof *buffers);
    struct trace_writer_task *tasks = calloc(trace->job_count * chain, sizeof *tasks);
    for (size_t i = 0; buffers && i < trace->buffer_count; i++) {
        const struct trace_buffer *buffer = &trace->buffers[i];
        buffers[i] =
            (struct trace_writer_buffer){buffer->name, buffer->address, buffer->size, buffer->bytes, false};
    }
    for (size_t i = 0; tasks && i < trace->job_count; i++) {
        const struct trace_job *job = &trace->jobs[i];
        jobs[i] = (struct trace_writer_job){job->core, job->chained, job->pingpong, tasks + i * chain, chain};
        for (size_t t = 0; t < chain; t++)
            tasks[i * chain + t] =
                (struct trace_writer_task){job->tasks[t].address, job->tasks[t].word_count};
    }
    restore_buffers(trace, initial);
    const char *driver = runs_on_rocket(test) ? "rocket" : "rknpu";
    struct trace_writer_submit submit = {name,
                                         "ork-selftest " ORK_VERSION,
                                         "own",
                                         driver,
                                         buffers,
                                         trace->buffer_count,
                                         jobs,
                                         trace->job_count,
                                         .durable = true,
                                         .chip =
                                             trace->chip == trace_default_chip() ? NULL : trace->chip->name};
    int error = buffers && tasks ? write_trace(test, trace, &submit) : ENOMEM;
    if (error)
        say(test, "  cannot save a trace in %s: %s\n", test->trace_folder, strerror(error));
    else
        say(test, "  saved as %s/%04" PRIu32 "\n", test->trace_folder, submit.number);
    test->saved++;
    free(buffers);
    free(tasks);
}

static double judge(struct selftest *test, const char *name, struct trace *trace, const uint8_t *initial,
                    int rounds) {
    char message[TRACE_MESSAGE_SIZE];
    if (!simulate(test->machine, trace, initial, message)) {
        say(test, "FAILED before it reached the device: %s\n", message);
        return 0;
    }
    double us = 0;
    ork_status status = replay_on_device(trace, test->device, rounds, &us);
    if (status != ORK_OK || !trace_compare(trace, message) || !has_no_stray_write(trace, initial, message)) {
        say(test, "FAILED: %s\n", status != ORK_OK ? ork_error_message() : message);
        save(test, name, trace, initial);
        /* After a timeout the chip's state is unknown, and more work can hang the whole board. */
        test->stopped = status == ORK_ERROR_TIMEOUT || status == ORK_ERROR_DEVICE;
        return 0;
    }
    const struct trace_expectation *expected = trace->expectations;
    bool rounded = memcmp(expected->bytes, expected->buffer->bytes, expected->buffer->size) != 0;
    test->rounded += rounded;
    say(test, "ok%s", rounded ? ", within rounding" : "");
    if (rounds > 1) say(test, ", %.1f us", us);
    say(test, "\n");
    return us;
}

double run_built_case(struct selftest *test, const char *name, struct trace *trace, int rounds) {
    uint8_t *initial = trace ? copy_buffers(trace) : NULL;
    double us = initial ? judge(test, name, trace, initial, rounds) : 0;
    if (!initial) say(test, "FAILED: the case could not be built\n");
    ++*(us > 0 ? &test->passed : &test->failed);
    free(initial);
    if (trace) trace_free(trace);
    return us;
}
