/* A trace on a real device: its buffers are allocated anew, and its tasks copied with their addresses moved.
 */
#include "npu/print.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "tools/trace/commands.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct replay {
    struct trace *trace;
    ork_device *device;
    struct device_buffer commands, *buffers, **listed;
    struct device_task *tasks;
    struct device_submit *submits;
    size_t allocated;
};

static uint64_t relocate(const struct replay *replay, uint64_t word, enum npu_register reg) {
    const struct trace_buffer *buffer =
        npu_register_is_address(reg) ? trace_buffer_at(replay->trace, npu_word_value(word), 1) : NULL;
    if (!buffer) return word;
    return npu_word(reg, replay->buffers[buffer - replay->trace->buffers].address +
                             (npu_word_value(word) - buffer->address));
}

/* The device writes its own trailer, so only the register writes are kept. */
static struct device_task copy_task(const struct replay *replay, const struct trace_task *from,
                                    uint32_t offset) {
    struct device_task task = {.offset = offset};
    uint64_t *words = (uint64_t *)(replay->commands.cpu + offset);
    for (uint32_t i = 0; i < from->word_count && !task.enable; i++) {
        enum npu_register reg = npu_word_register(from->words[i]);
        if (reg != NPU_REGISTER_COUNT) words[task.word_count++] = relocate(replay, from->words[i], reg);
        if (npu_word_is_enable(from->words[i])) task.enable = npu_word_value(from->words[i]);
    }
    task.word_count += NPU_TRAILER_WORDS;
    return task;
}

static size_t task_room(const struct trace_task *task) {
    return roundup((task->word_count + NPU_TRAILER_WORDS) * sizeof(uint64_t), NPU_ATOM_BYTES);
}

static void build_submits(struct replay *replay) {
    const struct trace *trace = replay->trace;
    struct device_task *next = replay->tasks;
    size_t offset = 0;
    memset(replay->commands.cpu, 0, replay->commands.size);
    for (size_t index = 0; index < trace->job_count; index++) {
        const struct trace_job *job = &trace->jobs[index];
        replay->submits[index] = (struct device_submit){.commands = &replay->commands,
                                                        .lanes = {{next, (uint32_t)job->task_count}},
                                                        .lane_count = 1,
                                                        .pingpong = job->pingpong,
                                                        .written = replay->listed,
                                                        .written_count = (uint32_t)trace->buffer_count};
        for (size_t i = 0; i < job->task_count; offset += task_room(&job->tasks[i++]), next++) {
            *next = copy_task(replay, &job->tasks[i], (uint32_t)offset);
            next->may_start_job = i == 0;
        }
    }
}

static ork_status upload(struct replay *replay) {
    const struct trace *trace = replay->trace;
    ork_device *device = replay->device;
    size_t task_count = 0, command_bytes = 0;
    for (const struct trace_job *job = trace->jobs; job < trace->jobs + trace->job_count; job++)
        for (size_t i = 0; i < job->task_count; i++, task_count++) command_bytes += task_room(&job->tasks[i]);
    replay->buffers = calloc(trace->buffer_count, sizeof *replay->buffers);
    replay->listed = calloc(trace->buffer_count, sizeof *replay->listed);
    replay->tasks = calloc(task_count + 1, sizeof *replay->tasks);
    replay->submits = calloc(trace->job_count + 1, sizeof *replay->submits);
    if (!replay->buffers || !replay->listed || !replay->tasks || !replay->submits)
        return ork_fail(ORK_ERROR_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < trace->buffer_count; i++) {
        struct device_buffer *buffer = replay->listed[i] = &replay->buffers[i];
        TRY(device->ops->allocate(device, trace->buffers[i].size, buffer));
        replay->allocated++;
        memcpy(buffer->cpu, trace->buffers[i].bytes, trace->buffers[i].size);
        TRY(device->ops->to_device(device, buffer, 0, trace->buffers[i].size));
    }
    TRY(device->ops->allocate(device, command_bytes, &replay->commands));
    build_submits(replay);
    return ORK_OK;
}

static ork_status run_jobs(struct replay *replay) {
    const struct trace *trace = replay->trace;
    ork_device *device = replay->device;
    TRY(device->ops->to_device(device, &replay->commands, 0, replay->commands.size));
    for (size_t i = 0; i < trace->job_count; i++) {
        struct device_failure failure = {0};
        ork_status status = device->ops->run(device, &replay->submits[i], &failure);
        if (status != ORK_OK)
            return ork_fail(status, "job %zu, task %u%s: %s", i, failure.task,
                            failure.exact ? "" : " or later", ork_error_message());
    }
    for (size_t i = 0; i < trace->buffer_count; i++) {
        TRY(device->ops->from_device(device, &replay->buffers[i], 0, trace->buffers[i].size));
        memcpy(trace->buffers[i].bytes, replay->buffers[i].cpu, trace->buffers[i].size);
    }
    return ORK_OK;
}

ork_status replay_on_device(struct trace *trace, ork_device *device) {
    struct replay replay = {.trace = trace, .device = device};
    ork_status status = upload(&replay);
    if (status == ORK_OK) status = device->ops->prepare(device, replay.submits, trace->job_count);
    if (status == ORK_OK) {
        status = run_jobs(&replay);
        device->ops->forget(device, replay.submits, trace->job_count);
    }
    if (replay.commands.cpu) device->ops->release(device, &replay.commands);
    for (size_t i = 0; i < replay.allocated; i++) device->ops->release(device, &replay.buffers[i]);
    free(replay.buffers);
    free(replay.listed);
    free(replay.tasks);
    free(replay.submits);
    return status;
}
