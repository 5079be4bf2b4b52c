/* Describes a model's submits to the trace writer. */
#include "runtime/model.h"
#include "runtime/trace_writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct submit_recording {
    struct trace_writer_submit trace;
    struct trace_writer_buffer *buffers;
    struct trace_writer_job *jobs;
    struct trace_writer_task *tasks;
};

static bool is_listed(struct device_buffer *const *list, uint32_t count, const struct device_buffer *buffer) {
    for (uint32_t i = 0; i < count; i++)
        if (list[i] == buffer) return true;
    return false;
}

/* Lists the submit's buffers, and brings the CPU's view of those that the NPU writes up to date. */
static ork_status gather_buffers(const ork_model *model, const struct device_submit *submit,
                                 struct submit_recording *recording) {
    const struct device_buffer *commands = submit->commands;
    size_t count = 0;
    recording->buffers[count++] =
        (struct trace_writer_buffer){"regcmd", commands->address, commands->size, commands->cpu, false};
    for (uint32_t i = 0; i < model->blob->arena_count; i++) {
        const struct blob_arena *arena = &model->blob->arenas[i];
        struct device_buffer *buffer = &model_arena(model, i)->buffer;
        if (!is_listed(submit->read, submit->read_count, buffer) &&
            !is_listed(submit->written, submit->written_count, buffer))
            continue;
        if (arena_is_written_by_npu(arena->kind))
            TRY(model->device->ops->from_device(model->device, buffer, 0, buffer->size));
        recording->buffers[count++] =
            (struct trace_writer_buffer){blob_string(model->blob, arena->name), buffer->address, buffer->size,
                                         buffer->cpu, arena_is_constant(arena->kind)};
    }
    recording->trace.buffer_count = count;
    return ORK_OK;
}

static bool is_device(const ork_device *device, const char *name) {
    return strcmp(device->ops->name, name) == 0;
}

/* Whether the device runs the task in one job with the one before it in its lane. */
static bool continues_job(const ork_device *device, const struct device_buffer *commands,
                          const struct device_task *task) {
    if (device->starts_each_task) return true;
    if (task->unchained) return task[-1].unchained && !is_device(device, "rknpu");
    return npu_word_target(*device_trailer(commands, task - 1)) == NPU_TARGET_PC;
}

/* A job for each lane, or for each piece where the device cut a lane. On rocket, all use one core. */
static void gather_jobs(const ork_device *device, const struct device_submit *submit,
                        struct submit_recording *recording) {
    struct trace_writer_task *next = recording->tasks;
    struct trace_writer_job *job = NULL;
    for (uint32_t lane = 0; lane < submit->lane_count; lane++)
        for (uint32_t i = 0; i < submit->lanes[lane].count; i++) {
            const struct device_task *task = &submit->lanes[lane].tasks[i];
            if (i == 0 || !continues_job(device, submit->commands, task)) {
                int core = npu_has_windows(submit->isa) ? task->window : (int)lane;
                job = &recording->jobs[recording->trace.job_count++];
                *job = (struct trace_writer_job){.core = is_device(device, "rocket") ? 0 : core,
                                                 .chained = !device->starts_each_task && !task->unchained,
                                                 .pingpong = submit->pingpong,
                                                 .tasks = next};
            }
            *next++ = (struct trace_writer_task){submit->commands->address + task->offset, task->word_count};
            job->task_count++;
        }
}

static ork_status status_of(int error) {
    if (!error) return ORK_OK;
    return ork_fail(error == ENOMEM ? ORK_ERROR_NO_MEMORY : ORK_ERROR_IO, "cannot record the submit: %s",
                    strerror(error));
}

static ork_status run_recorded(const ork_model *model, const struct device_submit *submit,
                               struct submit_recording *recording, struct device_failure *failure) {
    ork_device *device = model->device;
    const struct npu_isa *isa = submit->isa;
    /* The simulator acts as the driver that can do the most. */
    bool simulated = is_device(device, "sim");
    bool rocket = simulated ? isa->rocket.has_polling_series : is_device(device, "rocket");
    recording->trace.driver = rocket ? "rocket" : "rknpu";
    recording->trace.chip = isa == npu_default_isa() ? NULL : isa->name;
    recording->trace.durable = !simulated;
    gather_jobs(device, submit, recording);
    TRY(gather_buffers(model, submit, recording));
    TRY(status_of(trace_writer_begin(model->shared->recorder, &recording->trace)));
    TRY(device_run(device, submit, failure));
    TRY(gather_buffers(model, submit, recording));
    return status_of(trace_writer_finish_decoding(model->shared->recorder, &recording->trace, isa));
}

ork_status record_submit(const ork_model *model, const char *what, const struct device_submit *submit,
                         struct device_failure *failure) {
    size_t tasks = 1;
    for (uint32_t lane = 0; lane < submit->lane_count; lane++) tasks += submit->lanes[lane].count;
    struct submit_recording recording = {.buffers =
                                             calloc(model->blob->arena_count + 1, sizeof *recording.buffers),
                                         .jobs = calloc(tasks, sizeof *recording.jobs),
                                         .tasks = calloc(tasks, sizeof *recording.tasks)};
    recording.trace = (struct trace_writer_submit){.what = what,
                                                   .source = "recorded by libork " ORK_VERSION,
                                                   .evidence = "own",
                                                   .buffers = recording.buffers,
                                                   .jobs = recording.jobs};
    ork_status status = recording.buffers && recording.jobs && recording.tasks
                            ? run_recorded(model, submit, &recording, failure)
                            : status_of(ENOMEM);
    free(recording.buffers);
    free(recording.jobs);
    free(recording.tasks);
    return status;
}
