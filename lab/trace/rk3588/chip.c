/* The RK3588 behind the interface of lab/trace/chip.h. */
#include "lab/trace/rk3588/trace.h"
#include "npu/rk3588/print.h"
#include "npu/rk3588/register_file.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)RK3588_RULE_COUNT <= TRACE_MOST_RULES, "raise TRACE_MOST_RULES");

struct rk3588_task *rk3588_trace_decode(const struct trace *trace, size_t *count) {
    struct rk3588_register_file files[NPU_MAX_CORES];
    for (int core = 0; core < NPU_MAX_CORES; core++) rk3588_register_file_reset(&files[core]);
    *count = trace_task_count(trace);
    struct rk3588_task *tasks = calloc(*count + 1, sizeof *tasks);
    if (!tasks) return NULL;
    struct rk3588_task *next = tasks;
    for (const struct trace_job *job = trace->jobs; job < trace->jobs + trace->job_count; job++)
        for (size_t i = 0; i < job->task_count; i++)
            rk3588_register_file_run(&files[job->core], job->tasks[i].words, job->tasks[i].word_count,
                                     next++);
    return tasks;
}

static void *decode(const struct trace *trace, const char *driver) {
    size_t count;
    struct rk3588_task *tasks = rk3588_trace_decode(trace, &count);
    if (!tasks || !driver || strcmp(driver, "rocket") != 0) return tasks;
    for (size_t i = 0; i < count; i++) rk3588_trace_adapt_to_rocket(&tasks[i]);
    return tasks;
}

static struct trace_task_view view(const void *tasks, size_t index) {
    const struct rk3588_task *task = (const struct rk3588_task *)tasks + index;
    return (struct trace_task_view){.values = task->regs.value,
                                    .enable = task->enable,
                                    .next_address = task->next_address,
                                    .next_words = task->next_words,
                                    .stray_words = task->stray_words,
                                    .table_writes = task->table_writes,
                                    .table_hash = task->table_hash};
}

static void print_summary(const void *tasks, size_t index, const char *indent) {
    rk3588_print_summary(stdout, (const struct rk3588_task *)tasks + index, indent);
}

const struct trace_chip rk3588_trace_chip = {
    .name = "rk3588",
    .core_count = NPU_MAX_CORES,
    .registers = &rk3588_register_map,
    .decode = decode,
    .view = view,
    .print_summary = print_summary,
    .tasks_conflict = rk3588_trace_tasks_conflict,
    .task_bytes = rk3588_trace_task_bytes,
    .copy_task = rk3588_trace_copy_task,
};
