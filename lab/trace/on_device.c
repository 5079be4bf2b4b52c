#include "lab/trace/on_device.h"

#include "npu/cost.h"
#include "npu/rk3588/print.h"
#include "npu/rk3588/work.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "tools/support/process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

struct replay {
    struct trace *trace;
    ork_device *device;
    struct rk3588_task *decoded;
    struct device_task *tasks; /* In the same order. */
    struct device_buffer commands, *buffers, **listed;
    struct device_submit *submits;
    size_t allocated, submit_count;
};

double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static uint64_t relocate(const struct replay *replay, uint64_t word, enum rk3588_register reg) {
    const struct trace_buffer *buffer =
        rk3588_register_is_address(reg) ? trace_buffer_at(replay->trace, rk3588_word_value(word), 1) : NULL;
    if (!buffer) return word;
    return rk3588_word(reg, replay->buffers[buffer - replay->trace->buffers].address +
                                (rk3588_word_value(word) - buffer->address));
}

/* The mainline driver starts DPU_RDMA with every convolution, and hangs unless it is told to read nothing. */
static void add_idle_rdma(struct rk3588_task *task) {
    struct rk3588_regs *regs = &task->regs;
    task->enable |= RK3588_ENABLE_RDMA;
    for (enum rk3588_register reg = REG_RDMA_S_POINTER; reg <= REG_RDMA_EW_SURF_NOTCH; reg++) {
        regs->value[reg] = 0;
        task->written[reg] = false;
    }
    regs->value[REG_RDMA_S_POINTER] = regs->value[REG_DPU_S_POINTER];
    regs->value[REG_RDMA_WEIGHT] = 0x01010101;
    rk3588_set(regs, RDMA_WIDTH, rk3588_get(regs, DPU_WIDTH));
    rk3588_set(regs, RDMA_HEIGHT, rk3588_get(regs, DPU_HEIGHT));
    rk3588_set(regs, RDMA_CHANNEL, rk3588_get(regs, DPU_CHANNEL));
    rk3588_set(regs, RDMA_BURST_LEN, rk3588_get(regs, DPU_BURST_LEN));
    rk3588_set(regs, RDMA_MRDMA_DISABLE, 1);
    rk3588_set(regs, RDMA_ERDMA_DISABLE, 1);
}

/* A device's registers hold whatever ran last, so what the task inherits on the simulator is written out too.
 * The device adds its own trailer. */
static struct device_task copy_task(const struct replay *replay, const uint64_t *from,
                                    const struct rk3588_task *decoded, size_t offset) {
    uint64_t *start = (uint64_t *)(replay->commands.cpu + offset), *next = start;
    for (uint32_t i = 0; i < decoded->word_count; i++) {
        enum rk3588_register reg = rk3588_word_register(from[i]);
        if (reg != RK3588_REGISTER_COUNT) *next++ = relocate(replay, from[i], reg);
    }
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        bool opens_table = reg == REG_DPU_LUT_ACCESS_CFG || reg == REG_DPU_LUT_ACCESS_DATA;
        if (!decoded->written[reg] && rk3588_register_is_required(reg) &&
            rk3588_block_enabled(decoded->enable, rk3588_registers[reg].block))
            *next++ = relocate(replay, rk3588_word(reg, opens_table ? 0 : decoded->regs.value[reg]), reg);
    }
    struct device_task task = {.offset = (uint32_t)offset,
                               .word_count = next - start + RK3588_TRAILER_WORDS,
                               .enable = decoded->enable};
    /* A cautious guess: 256 MACs or 8 bytes a cycle, one after the other. */
    struct task_work work = rk3588_task_work(decoded);
    uint64_t bytes = work.feature_bytes + work.weight_bytes + work.operand_bytes + work.written_bytes;
    task.cycles = (uint32_t)MIN(work.macs / 256 + bytes / 8, UINT32_MAX);
    return task;
}

static size_t task_room(const struct rk3588_task *task) {
    return roundup((task->word_count + RK3588_REGISTER_COUNT + RK3588_TRAILER_WORDS) * sizeof(uint64_t),
                   NPU_ATOM_BYTES);
}

static bool touches_output(const struct rk3588_task *task, const struct rk3588_task *writer) {
    struct rk3588_region output, region;
    if (!rk3588_stream_region(writer, RK3588_STREAM_OUTPUT, &output)) return false;
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++)
        if (rk3588_stream_region(task, stream, &region) && rk3588_regions_overlap(&output, &region))
            return true;
    return false;
}

/* Whether the `count` tasks from `first` on may run beside the submit's own, which lie just before them. */
static bool can_join(const struct replay *replay, const struct device_submit *submit, size_t first,
                     size_t count) {
    enum { MOST_PAIRS = 1 << 20 };
    size_t earliest = submit->lanes->tasks - replay->tasks;
    if ((first - earliest) * count > MOST_PAIRS) return false;
    for (const struct rk3588_task *a = replay->decoded + earliest; a < replay->decoded + first; a++)
        for (const struct rk3588_task *b = replay->decoded + first; b < replay->decoded + first + count; b++)
            if (touches_output(a, b) || touches_output(b, a)) return false;
    return true;
}

static void build_submits(struct replay *replay) {
    const struct trace *trace = replay->trace;
    struct device_submit *submit = NULL;
    size_t next = 0, offset = 0;
    memset(replay->commands.cpu, 0, replay->commands.size);
    for (const struct trace_job *job = trace->jobs; job < trace->jobs + trace->job_count; job++) {
        if (!submit || job->core <= job[-1].core || job->pingpong != submit->pingpong ||
            !can_join(replay, submit, next, job->task_count)) {
            submit = &replay->submits[replay->submit_count++];
            *submit = (struct device_submit){.commands = &replay->commands,
                                             .pingpong = job->pingpong,
                                             .written = replay->listed,
                                             .written_count = (uint32_t)trace->buffer_count};
        }
        submit->lanes[submit->lane_count++] =
            (struct device_lane){&replay->tasks[next], (uint32_t)job->task_count};
        for (size_t i = 0; i < job->task_count; i++, next++) {
            replay->tasks[next] = copy_task(replay, job->tasks[i].words, &replay->decoded[next], offset);
            replay->tasks[next].may_start_job = i == 0;
            offset += task_room(&replay->decoded[next]);
        }
    }
}

static ork_status upload(struct replay *replay) {
    const struct trace *trace = replay->trace;
    ork_device *device = replay->device;
    size_t task_count, command_bytes = 0;
    replay->decoded = trace_decode(trace, &task_count);
    replay->tasks = calloc(task_count, sizeof *replay->tasks);
    replay->buffers = calloc(trace->buffer_count, sizeof *replay->buffers);
    replay->listed = calloc(trace->buffer_count, sizeof *replay->listed);
    replay->submits = calloc(trace->job_count, sizeof *replay->submits);
    if (!replay->decoded || !replay->tasks || !replay->buffers || !replay->listed || !replay->submits)
        return ork_fail(ORK_ERROR_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < trace->buffer_count; i++) {
        struct device_buffer *buffer = replay->listed[i] = &replay->buffers[i];
        TRY(device->ops->allocate(device, trace->buffers[i].size, buffer));
        replay->allocated++;
        memcpy(buffer->cpu, trace->buffers[i].bytes, trace->buffers[i].size);
        TRY(device->ops->to_device(device, buffer, 0, trace->buffers[i].size));
    }
    for (struct rk3588_task *task = replay->decoded; task < replay->decoded + task_count; task++) {
        if (strcmp(device->ops->name, "rocket") == 0 &&
            !(task->enable & (RK3588_ENABLE_RDMA | RK3588_ENABLE_PPU)))
            add_idle_rdma(task);
        command_bytes += task_room(task);
    }
    TRY(device->ops->allocate(device, command_bytes, &replay->commands));
    build_submits(replay);
    return ORK_OK;
}

static ork_status run_submits(struct replay *replay) {
    size_t first_job = 0;
    for (size_t i = 0; i < replay->submit_count; first_job += replay->submits[i++].lane_count) {
        struct device_failure failure = {0};
        process_begin_jobs(replay->device);
        ork_status status = replay->device->ops->run(replay->device, &replay->submits[i], &failure);
        process_end_jobs();
        if (status != ORK_OK && failure.later_lanes)
            return ork_fail(status, "one of jobs %zu to %zu: %s", first_job + failure.lane,
                            first_job + failure.lane + failure.later_lanes, ork_error_message());
        if (status != ORK_OK)
            return ork_fail(status, "job %zu, task %u%s: %s", first_job + failure.lane, failure.task,
                            failure.exact ? "" : " or later", ork_error_message());
    }
    return ORK_OK;
}

static ork_status run_rounds(struct replay *replay, int rounds, double *best_us) {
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
    struct replay replay = {.trace = trace, .device = device};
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
