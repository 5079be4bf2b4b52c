/* The RK3576 behind the interface of lab/trace/chip.h. */
#include "lab/trace/rk3576/chip.h"

#include "base/numbers.h"
#include "npu/rk3576/form.h"
#include "npu/rk3576/print.h"
#include "npu/rk3576/rules.h"
#include "npu/rk3576/sim/simulator.h"
#include "npu/rk3576/work.h"

#include <stdlib.h>

_Static_assert((int)RK3576_RULE_COUNT <= TRACE_MOST_RULES, "raise TRACE_MOST_RULES");

struct rk3576_traced_task {
    struct rk3576_task task;
    bool is_in_chain;
    uint8_t window; /* A task that uses none has that of its job's first convolution, or else its core's. */
};

static const struct rk3576_traced_task *task_at(const void *tasks, size_t index) {
    return (const struct rk3576_traced_task *)tasks + index;
}

static void decode_job(const struct trace_job *job, struct rk3576_traced_task *tasks) {
    uint8_t window = (uint8_t)job->core;
    for (size_t i = job->task_count; i-- > 0;) {
        struct rk3576_task *task = &tasks[i].task;
        rk3576_decode(job->tasks[i].words, job->tasks[i].word_count, task);
        tasks[i].is_in_chain = job->chained && job->task_count > 1 && task->ending == RK3576_TRAILER;
        tasks[i].window = (uint8_t)rk3576_get(&task->regs, CNA_SECOND_WINDOW);
        if (rk3576_convolves(task->shape.kind)) window = tasks[i].window;
    }
    for (size_t i = 0; i < job->task_count; i++)
        if (!rk3576_convolves(tasks[i].task.shape.kind)) tasks[i].window = window;
}

/* Every driver gets the same words. */
static void *decode_trace(const struct trace *trace, const char *driver) {
    (void)driver;
    struct rk3576_traced_task *tasks = calloc(trace_task_count(trace) + 1, sizeof *tasks);
    size_t next = 0;
    for (size_t i = 0; tasks && i < trace->job_count; next += trace->jobs[i++].task_count)
        decode_job(&trace->jobs[i], &tasks[next]);
    return tasks;
}

static struct trace_task_view view_task(const void *tasks, size_t index) {
    static const char *const endings[] = {[RK3576_NO_ENDING] = "none",
                                          [RK3576_TRAILER] = "the trailer",
                                          [RK3576_BLOCK_STARTS] = "a start of each block"};
    const uint64_t fnv_prime = 0x100000001b3;
    const struct rk3576_task *task = &task_at(tasks, index)->task;
    struct trace_task_view view = {.values = task->regs.value,
                                   .enable = task->enable,
                                   .ending = endings[task->ending],
                                   .next_address = task->next_address,
                                   .next_words = task->next_words,
                                   .stray_words = task->stray_words,
                                   .table_writes = task->table_writes};
    for (int half = 0; half < 2; half++)
        for (int i = 0; i < RK3576_TABLE_ENTRIES; i++)
            view.table_hash = (view.table_hash ^ (uint16_t)task->table[half][i]) * fnv_prime;
    return view;
}

static void summarise_task(const void *tasks, size_t index, const char *indent) {
    rk3576_print_summary(stdout, &task_at(tasks, index)->task, indent);
}

static bool meets_output(const struct rk3576_task *task, const struct rk3576_task *writer) {
    struct rk3576_place output;
    struct rk3576_place place;
    rk3576_find_stream(&writer->regs, &writer->shape, RK3576_STREAM_OUTPUT, &output);
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++)
        if (rk3576_find_stream(&task->regs, &task->shape, stream, &place) &&
            npu_extents_overlap(&output.extent, &place.extent))
            return true;
    return false;
}

static bool tasks_conflict(const void *tasks, size_t index, size_t other) {
    const struct rk3576_traced_task *a = task_at(tasks, index);
    const struct rk3576_traced_task *b = task_at(tasks, other);
    return a->window == b->window || meets_output(&a->task, &b->task) || meets_output(&b->task, &a->task);
}

static size_t task_bytes(const void *tasks, size_t index) {
    int64_t words = task_at(tasks, index)->task.list_words + NPU_TRAILER_WORDS;
    return round_up(words * (int64_t)sizeof(uint64_t), NPU_ATOM_BYTES);
}

/* The task keeps its kind of ending, and the device links it only if the trace does. The exception is a pool,
 * whose end a driver may see only through a task that is linked after it. */
static struct device_task copy_task(const void *tasks, size_t index, const uint64_t *words,
                                    const struct trace_relocation *relocation, uint8_t *commands,
                                    size_t offset) {
    const struct rk3576_traced_task *traced = task_at(tasks, index);
    const struct rk3576_task *task = &traced->task;
    uint64_t *copy = (uint64_t *)(commands + offset);
    for (uint32_t i = 0; i < task->list_words; i++) copy[i] = trace_relocate_word(relocation, words[i]);
    if (task->ending == RK3576_BLOCK_STARTS)
        rk3576_write_ending(RK3576_FLOAT, copy + task->list_words, 0, 0);
    else
        npu_write_trailer(copy + task->list_words, task->enable, 0, 0);

    struct rk3576_form form;
    rk3576_nearest_form(&task->regs, task->enable, &form);
    bool needs_table = form.kind == RK3576_LOAD || rk3576_fetches_address_zero(&task->shape);
    return (struct device_task){.offset = (uint32_t)offset,
                                .word_count = task->list_words + NPU_TRAILER_WORDS,
                                .enable = task->enable,
                                .cycles = trace_guess_cycles(rk3576_form_work(&form)),
                                .unchained = !traced->is_in_chain && !rk3576_pools(form.kind),
                                .needs_table = needs_table,
                                .window = traced->window};
}

const struct trace_chip rk3576_trace_chip = {
    .name = "rk3576",
    .core_count = RK3576_SIM_CORES,
    .registers = &rk3576_register_map,
    .decode = decode_trace,
    .view = view_task,
    .print_summary = summarise_task,
    .tasks_conflict = tasks_conflict,
    .task_bytes = task_bytes,
    .copy_task = copy_task,
};
