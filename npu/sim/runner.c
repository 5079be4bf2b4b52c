/* Fetches a job's tasks one by one, checks and maps each, and runs it. */
#include "npu/sim/runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

__attribute__((format(printf, 3, 4))) static bool stop(struct sim_runner *runner, enum sim_outcome outcome,
                                                       const char *format, ...) {
    struct sim_result *result = runner->result;
    if (result->outcome != SIM_DONE) return false;
    result->outcome = outcome;
    int used = snprintf(result->message, sizeof result->message, "task %zu: ", result->tasks_done);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result->message + used, sizeof result->message - used, format, arguments);
    va_end(arguments);
    return false;
}

static void take_finding(void *user, const struct npu_finding *finding) {
    struct sim_runner *runner = user;
    runner->result->findings++;
    if (finding->effect != NPU_RISKY) {
        char text[sizeof runner->result->message];
        npu_finding_text(finding, text, sizeof text);
        stop(runner, finding->effect == NPU_HANGS ? SIM_HANG : SIM_UNMODELLED, "%s", text);
    }
    if (!runner->observer || !runner->observer->finding) return;
    pthread_mutex_lock(runner->observer_lock);
    runner->observer->finding(runner->observer->user, runner->job->core, finding);
    pthread_mutex_unlock(runner->observer_lock);
}

void npu_sim_runner_report(struct sim_runner *runner, size_t task, const char *rule, enum npu_effect effect,
                           const char *format, ...) {
    struct npu_finding finding = {.task = task, .rule = rule, .effect = effect};
    va_list arguments;
    va_start(arguments, format);
    npu_report(&runner->rules, &finding, format, arguments);
    va_end(arguments);
}

static uint8_t *map(const struct sim_runner *runner, int64_t begin, int64_t end, bool write) {
    if (begin < 0 || end > INT64_C(1) << 32) return NULL;
    return runner->memory->map(runner->memory->user, (uint32_t)begin, end - begin, write);
}

static const uint8_t *read_for_rules(void *user, int64_t begin, int64_t end) {
    return map(user, begin, end, false);
}

void npu_sim_runner_start(struct sim_runner *runner) {
    *runner->result = (struct sim_result){.outcome = SIM_DONE};
    runner->rules = (struct npu_rule_context){
        .pingpong = runner->job->pingpong, .read = read_for_rules, .report = take_finding, .user = runner};
    runner->model->start_job(runner->core, &runner->rules, runner->settings);
    if (runner->log) runner->log->count = 0;
}

static bool break_chain(struct sim_runner *runner, const char *why) {
    npu_sim_runner_report(runner, runner->result->tasks_done, NPU_RULE_CHAIN, NPU_HANGS, "%s", why);
    return false;
}

static bool fetch_words(struct sim_runner *runner) {
    const struct sim_start *start = &runner->job->starts[runner->start];
    const struct sim_task *before = &runner->task;
    bool first = runner->started == 0;
    runner->started++;
    uint32_t address = first ? start->address : before->next_address;
    int64_t count = first ? start->word_count : before->next_words;
    if (!count)
        return break_chain(runner,
                           first ? "it is started with no words" : "the task before has no link to it");
    if (address % NPU_ATOM_BYTES) return break_chain(runner, "its address is no multiple of 16");
    /* The fetcher reads pairs of words. */
    int64_t end = address + roundup(count, 2) * (int64_t)sizeof(uint64_t);
    runner->words = (const void *)map(runner, address, end, false);
    if (!runner->words)
        return stop(runner, SIM_FAULT, "no buffer holds its %" PRId64 " words at 0x%08" PRIx32 " [%s]", count,
                    address, NPU_RULE_ADDRESSES);
    if (!first &&
        !map(runner, MIN(address, before->address), (int64_t)MAX(address, before->address) + 1, false))
        return break_chain(runner, "the chain leads into another buffer");
    if (runner->memory->touch)
        runner->memory->touch(runner->memory->user, runner->job->core, address, (uint32_t)(end - address),
                              false);
    runner->model->decode(runner->core, runner->words, count, &runner->task);
    runner->task.address = address;
    return true;
}

static bool map_stream(struct sim_runner *runner, struct sim_access *access) {
    const struct npu_extent *extent = &access->extent;
    int64_t begin = extent->begin * NPU_ATOM_BYTES;
    int64_t end = extent->end * NPU_ATOM_BYTES;
    uint8_t *bytes = map(runner, begin, end, access->use == SIM_WRITTEN);
    if (!bytes)
        return stop(runner, SIM_FAULT,
                    "%s.%s: no buffer holds all of the %s, %" PRId64 " bytes around 0x%08" PRIx32 " [%s]",
                    access->block, access->address_register, access->what, end - begin,
                    (uint32_t)(extent->region.origin * NPU_ATOM_BYTES), NPU_RULE_ADDRESSES);
    access->origin = bytes + (extent->region.origin - extent->begin) * NPU_ATOM_BYTES;
    return true;
}

static bool fetch_task(struct sim_runner *runner) {
    if (!fetch_words(runner)) return false;
    if (runner->observer && runner->observer->task) {
        pthread_mutex_lock(runner->observer_lock);
        runner->observer->task(runner->observer->user, runner->job->core, &runner->task);
        pthread_mutex_unlock(runner->observer_lock);
    }
    runner->model->check(runner->core, runner->result->tasks_done);
    if (runner->result->outcome != SIM_DONE) return false;

    runner->plan = (struct sim_plan){0};
    runner->model->plan(runner->core, &runner->plan);
    runner->task_work = runner->plan.work;
    for (int i = 0; i < SIM_MOST_STREAMS; i++) {
        struct sim_access *access = &runner->plan.accesses[i];
        if (access->use == SIM_ABSENT) continue;
        if (!map_stream(runner, access)) return false;
        runner->task_work += npu_extent_atoms(&access->extent);
    }
    if (runner->task_work > runner->task_limit)
        return stop(runner, SIM_HANG,
                    "it would take some %" PRIu64 " cycles, far more than any task that works",
                    runner->task_work);
    return true;
}

struct toucher {
    const struct sim_runner *runner;
    bool write;
};

static bool touch_run(void *user, int64_t begin, int64_t end) {
    const struct toucher *toucher = user;
    const struct sim_memory *memory = toucher->runner->memory;
    memory->touch(memory->user, toucher->runner->job->core, (uint32_t)(begin * NPU_ATOM_BYTES),
                  (uint32_t)((end - begin) * NPU_ATOM_BYTES), toucher->write);
    return false;
}

bool npu_sim_log_reserve(struct sim_access_log *log, size_t count) {
    enum { FIRST_CAPACITY = 1024 }; /* A few hundred tasks, so that most logs never grow. */
    if (count <= log->capacity) return true;
    size_t capacity = MAX(MAX(2 * log->capacity, FIRST_CAPACITY), count);
    struct sim_logged_access *entries = reallocarray(log->entries, capacity, sizeof *entries);
    if (!entries) return false;
    log->entries = entries;
    log->capacity = capacity;
    return true;
}

static bool log_access(struct sim_runner *runner, const struct sim_access *access) {
    struct sim_access_log *log = runner->log;
    if (!npu_sim_log_reserve(log, log->count + 1)) return false;
    log->entries[log->count++] =
        (struct sim_logged_access){*access, runner->result->tasks_done, runner->task.shared_banks};
    return true;
}

static bool account_stream(struct sim_runner *runner, const struct sim_access *access) {
    if (access->use == SIM_ABSENT) return true;
    bool write = access->use == SIM_WRITTEN;
    int64_t bytes = npu_extent_atoms(&access->extent) * NPU_ATOM_BYTES;
    if (write)
        runner->result->bytes_written += bytes;
    else
        runner->result->bytes_read += bytes;
    if (access->use == SIM_IGNORED) return true;
    if (runner->memory->touch)
        npu_region_runs(&access->extent.region, INT64_MIN, INT64_MAX, touch_run,
                        &(struct toucher){runner, write});
    if (runner->log && !log_access(runner, access))
        return stop(runner, SIM_FAULT, "the simulator is out of memory");
    return true;
}

static bool run_task(struct sim_runner *runner) {
    struct sim_result *result = runner->result;
    for (int i = 0; i < SIM_MOST_STREAMS; i++)
        if (!account_stream(runner, &runner->plan.accesses[i])) return false;
    runner->model->run(runner->core, runner->words, &runner->plan);
    runner->shared_banks |= runner->task.shared_banks;
    result->macs += runner->plan.macs;
    result->cycles += runner->plan.cycles;
    result->last_enable = runner->task.enable;
    result->tasks_done++;
    return true;
}

bool npu_sim_runner_advance(struct sim_runner *runner, uint64_t budget) {
    enum { WORK_OF_A_TASK = 256 }; /* An allowance for fetching and checking even the smallest task. */
    while (runner->start < runner->job->start_count) {
        if (!runner->fetched && runner->started == runner->job->starts[runner->start].task_count) {
            runner->start++;
            runner->started = 0;
            continue;
        }
        if (!runner->fetched && !fetch_task(runner)) return true;
        runner->fetched = runner->task_work + WORK_OF_A_TASK > budget;
        if (runner->fetched) return false;
        budget -= runner->task_work + WORK_OF_A_TASK;
        if (!run_task(runner)) return true;
    }
    return true;
}
