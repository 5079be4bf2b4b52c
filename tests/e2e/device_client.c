/* Drives a real device below the loader, with lanes of any length. Arguments are NAME=VALUE; see `settings`.
 * Prints a line for each failure, and exits with the last one's status. */
#include "npu/rk3588/sentinel.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TASK_BYTES = RK3588_SENTINEL_WORDS * sizeof(uint64_t), MAX_THREADS = 8 };

static uint32_t lanes = 3, tasks = 2, cut_every = 1, cycles, runs = 1, threads = 1, core_mask, driver,
                timeout_ms, skipped;

static const struct {
    const char *name;
    uint32_t *value;
} settings[] = {{"lanes=", &lanes},         {"tasks=", &tasks},   {"cut_every=", &cut_every},
                {"cycles=", &cycles},       {"runs=", &runs},     {"threads=", &threads},
                {"core_mask=", &core_mask}, {"driver=", &driver}, {"timeout_ms=", &timeout_ms},
                {"skipped=", &skipped}};

/* Each task is a small product with a result of its own. */
struct work {
    ork_device *device;
    struct device_buffer operands, results, commands;
    struct device_task *tasks;
    ork_status status;
};

static ork_status show(ork_status status) {
    if (status != ORK_OK) printf("%s\n", ork_error_message());
    return status;
}

static ork_status write_tasks(struct work *work) {
    const struct device_ops *ops = work->device->ops;
    TRY(ops->allocate(work->device, 0, RK3588_SENTINEL_OPERAND_BYTES, &work->operands));
    TRY(ops->allocate(work->device, 0, (size_t)lanes * tasks * RK3588_SENTINEL_RESULT_BYTES, &work->results));
    TRY(ops->allocate(work->device, 0, (size_t)lanes * tasks * TASK_BYTES, &work->commands));
    rk3588_sentinel_write_operands(work->operands.cpu);
    for (uint32_t i = 0; i < lanes * tasks; i++) {
        work->tasks[i] = (struct device_task){.offset = i * TASK_BYTES,
                                              .word_count = RK3588_SENTINEL_WORDS,
                                              .enable = NPU_ENABLE_CONVOLUTION,
                                              .cycles = cycles,
                                              .may_start_job = i % tasks % cut_every == 0,
                                              .may_be_skipped = i % tasks == tasks - skipped};
        rk3588_sentinel_write_task(
            (uint64_t *)(work->commands.cpu + work->tasks[i].offset), work->operands.address,
            work->results.address + i * RK3588_SENTINEL_RESULT_BYTES, &(struct rk3588_task){0});
    }
    return ops->to_device(work->device, &work->operands, 0, work->operands.size);
}

static ork_status run_once(struct work *work, const struct device_submit *submit) {
    const struct device_ops *ops = work->device->ops;
    TRY(ops->to_device(work->device, &work->commands, 0, work->commands.size));
    TRY(ops->from_device(work->device, &work->results, 0, work->results.size));
    memset(work->results.cpu, 0, work->results.size);
    TRY(ops->to_device(work->device, &work->results, 0, work->results.size));
    struct device_failure failure = {0};
    ork_status status = device_run(work->device, submit, &failure);
    if (status != ORK_OK)
        return ork_fail(status, "lane %u task %u%s%s: %s", failure.lane, failure.task,
                        failure.exact ? " exactly" : "", failure.later_lanes ? " or a later lane" : "",
                        ork_error_message());
    TRY(ops->from_device(work->device, &work->results, 0, work->results.size));
    for (size_t i = 0; i < (size_t)lanes * tasks; i++) {
        bool has_run = rk3588_sentinel_has_run(work->results.cpu + i * RK3588_SENTINEL_RESULT_BYTES);
        if (has_run != (i % tasks < tasks - skipped)) abort();
    }
    printf("ran\n");
    return ORK_OK;
}

static void run_all(struct work *work) {
    struct device_buffer *read = &work->operands, *written = &work->results;
    struct device_submit submit = {.commands = &work->commands,
                                   .lane_count = lanes,
                                   .pingpong = true,
                                   .read = &read,
                                   .read_count = 1,
                                   .written = &written,
                                   .written_count = 1};
    for (uint32_t l = 0; l < lanes; l++)
        submit.lanes[l] = (struct device_lane){work->tasks + l * tasks, tasks};
    work->status = show(work->device->ops->prepare(work->device, &submit, 1));
    if (work->status != ORK_OK) return;
    for (uint32_t l = 0; l < lanes; l++) {
        submit.lanes[l].count -= skipped;
        submit.skipped[l] = skipped;
    }
    for (uint32_t run = 0; run < runs; run++) {
        ork_status status = show(run_once(work, &submit));
        if (status != ORK_OK) work->status = status;
    }
    work->device->ops->forget(work->device, &submit, 1);
}

static void *do_work(void *argument) {
    struct work *work = argument;
    work->tasks = calloc((size_t)lanes * tasks, sizeof *work->tasks);
    if (!work->tasks) abort();
    work->status = show(write_tasks(work));
    if (work->status == ORK_OK) run_all(work);
    work->device->ops->release(work->device, &work->operands);
    work->device->ops->release(work->device, &work->results);
    work->device->ops->release(work->device, &work->commands);
    free(work->tasks);
    return NULL;
}

int main(int count, char **arguments) {
    ork_device_options options = {.size = sizeof options};
    for (int i = 1; i < count; i++) {
        const char *value = strchr(arguments[i], '=') + 1;
        if (strncmp(arguments[i], "path=", value - arguments[i]) == 0) options.path = value;
        for (size_t s = 0; s < sizeof settings / sizeof *settings; s++)
            if (strncmp(arguments[i], settings[s].name, value - arguments[i]) == 0)
                *settings[s].value = strtoul(value, NULL, 0);
    }
    options.driver = driver;
    options.core_mask = core_mask;
    options.timeout_ms = timeout_ms;
    ork_device *device;
    ork_status status = show(ork_device_open(&options, &device));
    if (status != ORK_OK) return status;

    struct work works[MAX_THREADS] = {0};
    pthread_t ids[MAX_THREADS];
    uint32_t started = 0;
    for (; started < threads && started < MAX_THREADS; started++) {
        works[started].device = device;
        if (pthread_create(&ids[started], NULL, do_work, &works[started]) != 0) abort();
    }
    for (uint32_t i = 0; i < started; i++) {
        pthread_join(ids[i], NULL);
        if (works[i].status != ORK_OK) status = works[i].status;
    }
    ork_device_close(device);
    return status;
}
