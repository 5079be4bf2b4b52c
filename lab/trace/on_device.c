/* Runs a trace through the device interface. */
#include "lab/trace/on_device.h"

#include "lab/device_choice.h"
#include "lab/trace/chip.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct device_replay {
    struct trace *trace;
    ork_device *device;
    const struct trace_chip *chip;
    void *decoded;
    struct device_task *tasks; /* In the same order. */
    struct device_buffer commands;
    struct device_buffer *buffers;
    struct device_buffer **listed;
    struct device_submit *submits;
    size_t allocated, submit_count;
};

double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Whether the `count` tasks from `first` on may run beside the submit's own, which lie just before them. */
static bool can_join(const struct device_replay *replay, const struct device_submit *submit, size_t first,
                     size_t count) {
    /* Each pair is compared, so beyond this a submit of its own is the quicker way. */
    enum { MOST_PAIRS = 1 << 20 };
    size_t earliest = submit->lanes->tasks - replay->tasks;
    if ((first - earliest) * count > MOST_PAIRS) return false;
    for (size_t earlier = earliest; earlier < first; earlier++)
        for (size_t later = first; later < first + count; later++)
            if (replay->chip->tasks_conflict(replay->decoded, earlier, later)) return false;
    return true;
}

static void build_submits(struct device_replay *replay) {
    const struct trace *trace = replay->trace;
    struct device_submit *submit = NULL;
    struct trace_relocation relocation = {trace, replay->buffers};
    size_t next = 0;
    size_t offset = 0;
    memset(replay->commands.cpu, 0, replay->commands.size);
    for (const struct trace_job *job = trace->jobs; job < trace->jobs + trace->job_count; job++) {
        if (!submit || job->core <= job[-1].core || job->pingpong != submit->pingpong ||
            !can_join(replay, submit, next, job->task_count)) {
            submit = &replay->submits[replay->submit_count++];
            *submit = (struct device_submit){.commands = &replay->commands,
                                             .isa = npu_find_isa(replay->chip->name),
                                             .pingpong = job->pingpong,
                                             .written = replay->listed,
                                             .written_count = (uint32_t)trace->buffer_count};
        }
        submit->lanes[submit->lane_count++] =
            (struct device_lane){&replay->tasks[next], (uint32_t)job->task_count};
        for (size_t i = 0; i < job->task_count; i++, next++) {
            replay->tasks[next] = replay->chip->copy_task(replay->decoded, next, job->tasks[i].words,
                                                          &relocation, replay->commands.cpu, offset);
            replay->tasks[next].may_start_job = i == 0;
            offset += replay->chip->task_bytes(replay->decoded, next);
        }
    }
}

static ork_status upload(struct device_replay *replay) {
    const struct trace *trace = replay->trace;
    ork_device *device = replay->device;
    size_t task_count = trace_task_count(trace);
    replay->decoded = replay->chip->decode(trace, device->ops->name);
    replay->tasks = calloc(task_count, sizeof *replay->tasks);
    replay->buffers = calloc(trace->buffer_count, sizeof *replay->buffers);
    replay->listed = calloc(trace->buffer_count, sizeof *replay->listed);
    replay->submits = calloc(trace->job_count, sizeof *replay->submits);
    if (!replay->decoded || !replay->tasks || !replay->buffers || !replay->listed || !replay->submits)
        return ork_fail(ORK_ERROR_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < trace->buffer_count; i++) {
        struct device_buffer *buffer = &replay->buffers[i];
        replay->listed[i] = buffer;
        TRY(device->ops->allocate(device, 0, trace->buffers[i].size, buffer));
        replay->allocated++;
        memcpy(buffer->cpu, trace->buffers[i].bytes, trace->buffers[i].size);
        TRY(device->ops->to_device(device, buffer, 0, trace->buffers[i].size));
    }
    size_t command_bytes = 0;
    for (size_t i = 0; i < task_count; i++) command_bytes += replay->chip->task_bytes(replay->decoded, i);
    TRY(device->ops->allocate(device, 0, command_bytes, &replay->commands));
    build_submits(replay);
    return ORK_OK;
}

static ork_status run_submits(struct device_replay *replay) {
    size_t first_job = 0;
    for (size_t i = 0; i < replay->submit_count; first_job += replay->submits[i++].lane_count) {
        struct device_failure failure = {0};
        device_begin_jobs(replay->device);
        ork_status status = device_run(replay->device, &replay->submits[i], &failure);
        device_end_jobs(replay->device);
        if (status != ORK_OK && failure.later_lanes)
            return ork_fail(status, "one of jobs %zu to %zu: %s", first_job + failure.lane,
                            first_job + failure.lane + failure.later_lanes, ork_error_message());
        if (status != ORK_OK)
            return ork_fail(status, "job %zu, task %u%s: %s", first_job + failure.lane, failure.task,
                            failure.exact ? "" : " or later", ork_error_message());
    }
    return ORK_OK;
}

static ork_status run_rounds(struct device_replay *replay, int rounds, double *best_us) {
    const struct trace *trace = replay->trace;
    ork_device *device = replay->device;
    TRY(device->ops->to_device(device, &replay->commands, 0, replay->commands.size));
    for (int round = 0; round < rounds; round++) {
        double began = now_us();
        TRY(run_submits(replay));
        if (best_us) *best_us = fmin(now_us() - began, round ? *best_us : INFINITY);
    }
    for (size_t i = 0; i < trace->buffer_count; i++) {
        TRY(device->ops->from_device(device, &replay->buffers[i], 0, trace->buffers[i].size));
        memcpy(trace->buffers[i].bytes, replay->buffers[i].cpu, trace->buffers[i].size);
    }
    return ORK_OK;
}

ork_status replay_on_device(struct trace *trace, ork_device *device, int rounds, double *best_us) {
    struct device_replay replay = {.trace = trace, .device = device, .chip = trace->chip};
    ork_status status = upload(&replay);
    if (status == ORK_OK) status = device->ops->prepare(device, replay.submits, replay.submit_count);
    if (status == ORK_OK) {
        status = run_rounds(&replay, rounds, best_us);
        device->ops->forget(device, replay.submits, replay.submit_count);
    }
    if (replay.commands.cpu) device->ops->release(device, &replay.commands);
    for (size_t i = 0; i < replay.allocated; i++) device->ops->release(device, &replay.buffers[i]);
    free(replay.decoded);
    free(replay.tasks);
    free(replay.buffers);
    free(replay.listed);
    free(replay.submits);
    return status;
}
