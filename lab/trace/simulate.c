/* Runs a trace on its chip's simulator. */
#include "lab/trace/simulate.h"

#include "lab/trace/chip.h"

#include <stdio.h>
#include <stdlib.h>

static uint8_t *map(void *user, uint32_t address, uint64_t size, bool write) {
    (void)write;
    const struct trace_buffer *buffer = trace_buffer_at(user, address, size);
    return buffer ? buffer->bytes + (address - buffer->address) : NULL;
}

struct job_listener {
    void (*finding)(void *user, size_t job, const struct npu_finding *finding);
    void *user;
    size_t job;
    const struct trace_task *listed; /* The task that should come next. */
    bool strayed;
};

static void follow_task(void *user, int core, const struct sim_task *task) {
    (void)core;
    struct job_listener *listener = user;
    listener->strayed |=
        task->address != listener->listed->address || task->word_count > listener->listed->word_count;
    listener->listed++;
}

static void pass_finding(void *user, int core, const struct npu_finding *finding) {
    (void)core;
    const struct job_listener *listener = user;
    if (listener->finding) listener->finding(listener->user, listener->job, finding);
}

bool trace_simulate(struct trace *trace, struct sim_machine *machine,
                    void (*finding)(void *user, size_t job, const struct npu_finding *finding), void *user,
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
        struct job_listener listener = {finding, user, index, job->tasks, false};
        struct sim_memory memory = {.map = map, .user = trace};
        struct sim_job simulated = {job->core, job->pingpong, starts, count};
        struct sim_observer observer = {pass_finding, follow_task, &listener};
        npu_sim_run(machine, &memory, &simulated, 1, &observer, &result);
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

bool trace_simulate_anew(struct trace *trace, const struct trace_simulation *how,
                         char message[TRACE_MESSAGE_SIZE]) {
    struct sim_machine *machine = npu_find_simulator(trace->chip->name)->create();
    if (!machine) {
        snprintf(message, TRACE_MESSAGE_SIZE, "no memory for the simulator");
        return false;
    }
    if (how->rounds_tables_to_nearest) npu_sim_round_tables_to_nearest(machine);
    bool finished = trace_simulate(trace, machine, how->finding, how->user, message);
    npu_sim_destroy(machine);
    return finished;
}
