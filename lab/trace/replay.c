/* Running a trace on the simulator, and judging the result. */
#include "base/half.h"
#include "lab/trace/trace.h"
#include "npu/rk3588/register_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct trace_buffer *trace_buffer_at(const struct trace *trace, uint32_t address, uint64_t size) {
    size_t low = 0, high = trace->buffer_count;
    while (low < high) {
        struct trace_buffer *buffer = &trace->buffers[(low + high) / 2];
        if (address < buffer->address)
            high = (low + high) / 2;
        else if (address - buffer->address >= buffer->size)
            low = (low + high) / 2 + 1;
        else
            return size <= buffer->size - (address - buffer->address) ? buffer : NULL;
    }
    return NULL;
}

static uint8_t *map(void *user, uint32_t address, uint64_t size, bool write) {
    (void)write;
    const struct trace_buffer *buffer = trace_buffer_at(user, address, size);
    return buffer ? buffer->bytes + (address - buffer->address) : NULL;
}

struct listener {
    void (*finding)(void *user, size_t job, const struct rk3588_finding *finding);
    void *user;
    size_t job;
    const struct trace_task *listed; /* The task that should come next. */
    bool strayed;
};

static void follow_task(void *user, int core, uint32_t address, const struct rk3588_task *task) {
    (void)core;
    struct listener *listener = user;
    listener->strayed |=
        address != listener->listed->address || task->word_count > listener->listed->word_count;
    listener->listed++;
}

static void pass_finding(void *user, int core, const struct rk3588_finding *finding) {
    (void)core;
    const struct listener *listener = user;
    if (listener->finding) listener->finding(listener->user, listener->job, finding);
}

bool trace_simulate(struct trace *trace, struct rk3588_sim_machine *machine,
                    void (*finding)(void *user, size_t job, const struct rk3588_finding *finding), void *user,
                    char message[TRACE_MESSAGE_SIZE]) {
    static const char *const outcomes[] = {
        [SIM_FAULT] = "faults", [SIM_HANG] = "hangs", [SIM_UNMODELLED] = "is not modelled"};
    for (size_t index = 0; index < trace->job_count; index++) {
        const struct trace_job *job = &trace->jobs[index];
        size_t count = job->chained ? 1 : job->task_count;
        struct sim_start *starts = calloc(count, sizeof *starts);
        if (!starts) {
            snprintf(message, TRACE_MESSAGE_SIZE, "out of memory");
            return false;
        }
        for (size_t i = 0; i < count; i++)
            starts[i] = (struct sim_start){job->tasks[i].address, job->tasks[i].word_count,
                                           job->chained ? job->task_count : 1};
        struct sim_result result;
        struct listener listener = {finding, user, index, job->tasks, false};
        rk3588_sim_run(machine, &(struct sim_memory){map, NULL, trace},
                       &(struct sim_job){job->core, job->pingpong, starts, count}, 1,
                       &(struct rk3588_sim_observer){pass_finding, follow_task, &listener}, &result);
        free(starts);
        if (result.outcome != SIM_DONE)
            snprintf(message, TRACE_MESSAGE_SIZE, "job %zu %s at %s", index, outcomes[result.outcome],
                     result.message);
        else if (listener.strayed)
            snprintf(message, TRACE_MESSAGE_SIZE,
                     "the links of job %zu lead to other tasks than those listed", index);
        if (result.outcome != SIM_DONE || listener.strayed) return false;
    }
    return true;
}

static double element(const uint8_t *bytes, enum rk3588_precision type, size_t index) {
    size_t size = rk3588_precision_bits(type) / 8;
    uint32_t bits = 0;
    memcpy(&bits, bytes + index * size, size);
    switch (type) {
    case RK3588_INT8: return (int8_t)bits;
    case RK3588_INT16: return (int16_t)bits;
    case RK3588_INT32: return (int32_t)bits;
    case RK3588_FP16: return f16_to_float((uint16_t)bits);
    case RK3588_BF16: return bf16_to_float((uint16_t)bits);
    default: return float_from_bits(bits);
    }
}

static bool is_close(const struct trace_expectation *expected, double got, double want) {
    if (!isfinite(want)) return isnan(want) ? isnan(got) : got == want;
    return fabs(got - want) <= expected->atol + expected->rtol * fabs(want);
}

bool trace_compare(const struct trace *trace, char message[TRACE_MESSAGE_SIZE]) {
    for (size_t index = 0; index < trace->expectation_count; index++) {
        const struct trace_expectation *expected = &trace->expectations[index];
        const uint8_t *bytes = expected->buffer->bytes + expected->offset;
        size_t wrong = 0, compared = 0, first = 0;
        for (size_t i = 0; i < expected->count; i++) {
            if (expected->mask && !expected->mask[i]) continue;
            compared++;
            if (!is_close(expected, element(bytes, expected->type, i),
                          element(expected->bytes, expected->type, i)) &&
                wrong++ == 0)
                first = i;
        }
        if (!wrong) continue;
        snprintf(
            message, TRACE_MESSAGE_SIZE,
            "%zu of %zu values in '%.100s' are wrong; the first, at byte %zu, is %.10g and should be %.10g",
            wrong, compared, expected->buffer->name,
            expected->offset + first * rk3588_precision_bits(expected->type) / 8,
            element(bytes, expected->type, first), element(expected->bytes, expected->type, first));
        return false;
    }
    return true;
}

struct rk3588_task *trace_decode(const struct trace *trace, size_t *count) {
    struct rk3588_register_file files[NPU_MAX_CORES];
    for (int core = 0; core < NPU_MAX_CORES; core++) rk3588_register_file_reset(&files[core]);
    *count = 0;
    for (size_t i = 0; i < trace->job_count; i++) *count += trace->jobs[i].task_count;
    struct rk3588_task *tasks = calloc(*count + 1, sizeof *tasks), *next = tasks;
    for (const struct trace_job *job = trace->jobs; tasks && job < trace->jobs + trace->job_count; job++)
        for (size_t i = 0; i < job->task_count; i++)
            rk3588_register_file_run(&files[job->core], job->tasks[i].words, job->tasks[i].word_count,
                                     next++);
    return tasks;
}
