/* Fetches a job's tasks one by one, checks and maps each, and runs it. */
#include "npu/rk3588/sim/runner.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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

static void take_finding(void *user, const struct rk3588_finding *finding) {
    struct sim_runner *runner = user;
    runner->result->findings++;
    if (finding->effect != RK3588_RISKY) {
        char text[sizeof runner->result->message];
        rk3588_finding_text(finding, text, sizeof text);
        stop(runner, finding->effect == RK3588_HANGS ? SIM_HANG : SIM_UNMODELLED, "%s", text);
    }
    if (!runner->observer || !runner->observer->finding) return;
    pthread_mutex_lock(runner->observer_lock);
    runner->observer->finding(runner->observer->user, runner->job->core, finding);
    pthread_mutex_unlock(runner->observer_lock);
}

void rk3588_sim_runner_start(struct sim_runner *runner) {
    *runner->result = (struct sim_result){.outcome = SIM_DONE};
    runner->rules = (struct rk3588_rule_context){runner->job->pingpong, NULL, take_finding, runner};
    runner->core->checker = (struct rk3588_checker){.context = &runner->rules};
    if (runner->log) runner->log->count = 0;
}

static uint8_t *map(const struct sim_runner *runner, int64_t begin, int64_t end, bool write) {
    if (begin < 0 || end > INT64_C(1) << 32) return NULL;
    return runner->memory->map(runner->memory->user, (uint32_t)begin, end - begin, write);
}

static bool break_chain(struct sim_runner *runner, const char *why) {
    rk3588_report(&runner->core->checker, RULE_CHAIN, RK3588_HANGS, RK3588_FIELD_COUNT, "%s", why);
    return false;
}

static bool fetch_words(struct sim_runner *runner) {
    const struct sim_start *start = &runner->job->starts[runner->start];
    const struct rk3588_task *before = &runner->core->task;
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
                    address, rk3588_rule_name(RULE_ADDRESSES));
    if (!first &&
        !map(runner, MIN(address, runner->address), (int64_t)MAX(address, runner->address) + 1, false))
        return break_chain(runner, "the chain leads into another buffer");
    runner->address = address;
    if (runner->memory->touch)
        runner->memory->touch(runner->memory->user, runner->job->core, address, (uint32_t)(end - address),
                              false);
    rk3588_register_file_run(&runner->core->registers, runner->words, count, &runner->core->task);
    return true;
}

static bool is_fetched(const struct rk3588_regs *regs, enum rk3588_stream stream) {
    if (stream == RK3588_STREAM_FEATURE) return !rk3588_get(regs, CNA_DATA_REUSE);
    return stream != RK3588_STREAM_WEIGHTS || !rk3588_get(regs, CNA_WEIGHT_REUSE);
}

static bool map_streams(struct sim_runner *runner) {
    static const char *const names[RK3588_STREAM_COUNT] = {"feature", "weights", "input", "bias",
                                                           "norm",    "operand", "output"};
    struct sim_core *core = runner->core;
    for (enum rk3588_stream index = 0; index < RK3588_STREAM_COUNT; index++) {
        struct sim_stream *stream = &core->streams[index];
        const struct rk3588_region *region = &stream->region;
        stream->active = is_fetched(&core->task.regs, index) &&
                         rk3588_stream_region(&core->task, index, &stream->region) &&
                         region->begin < region->end;
        if (!stream->active) continue;
        int64_t begin = region->begin * NPU_ATOM_BYTES;
        int64_t end = region->end * NPU_ATOM_BYTES;
        uint8_t *bytes = map(runner, begin, end, index == RK3588_STREAM_OUTPUT);
        if (!bytes)
            return stop(runner, SIM_FAULT,
                        "%s.%s: no buffer holds all of the %s, %" PRId64 " bytes around 0x%08" PRIx32 " [%s]",
                        rk3588_block_name(rk3588_registers[region->walk.base].block),
                        rk3588_register_name(region->walk.base), names[index], end - begin,
                        core->task.regs.value[region->walk.base], rk3588_rule_name(RULE_ADDRESSES));
        stream->origin = bytes + (region->origin - region->begin) * NPU_ATOM_BYTES;
    }
    return true;
}

static uint64_t count_macs(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (!(task->enable & NPU_ENABLE_CNA)) return 0;
    return rk3588_dpu_pixels(regs) * rk3588_get(regs, CNA_WEIGHT_WIDTH) *
           rk3588_get(regs, CNA_WEIGHT_HEIGHT) * rk3588_get(regs, CNA_DATAIN_CHANNEL) *
           rk3588_get(regs, CNA_WEIGHT_KERNELS);
}

static uint64_t count_cycles(const struct sim_core *core) {
    enum { BITS_A_CYCLE = 8192 }; /* The peak: 1024 MACs of int8. */
    if (!(core->task.enable & NPU_ENABLE_CNA))
        return rk3588_region_atoms(&core->streams[RK3588_STREAM_OUTPUT].region);
    return rk3588_divide_up((int64_t)count_macs(&core->task),
                            BITS_A_CYCLE / rk3588_get_bits(&core->task.regs, CNA_IN_PRECISION));
}

/* A measure of the simulator's own effort, in about the unit of a cycle. */
static uint64_t count_work(const struct sim_core *core) {
    const struct rk3588_regs *regs = &core->task.regs;
    uint64_t work = count_cycles(core);
    if (core->task.enable & NPU_ENABLE_PPU)
        work *= rk3588_get_size(regs, PPU_KERNEL_WIDTH) * rk3588_get_size(regs, PPU_KERNEL_HEIGHT);
    if (core->task.enable & NPU_ENABLE_CNA) {
        int64_t taps = rk3588_dpu_pixels(regs) * rk3588_get(regs, CNA_WEIGHT_WIDTH) *
                       rk3588_get(regs, CNA_WEIGHT_HEIGHT);
        int64_t strips = rk3588_divide_up(rk3588_get_size(regs, DPU_CHANNEL), SIM_STRIP);
        work = MAX(work, (uint64_t)(taps * (strips + rk3588_get(regs, CNA_DATAIN_CHANNEL) / SIM_STRIP)));
    }
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++)
        if (core->streams[stream].active) work += rk3588_region_atoms(&core->streams[stream].region);
    return work;
}

static bool fetch_task(struct sim_runner *runner) {
    struct sim_core *core = runner->core;
    core->checker.index = runner->result->tasks_done;
    if (!fetch_words(runner)) return false;
    if (runner->observer && runner->observer->task) {
        pthread_mutex_lock(runner->observer_lock);
        runner->observer->task(runner->observer->user, runner->job->core, runner->address, &core->task);
        pthread_mutex_unlock(runner->observer_lock);
    }
    rk3588_check_task(&core->checker, &core->task);
    /* Findings about its values still belong to this task. */
    core->checker.index = runner->result->tasks_done;
    if (runner->result->outcome != SIM_DONE || !map_streams(runner)) return false;
    runner->task_work = count_work(core);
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

bool rk3588_sim_log_reserve(struct sim_access_log *log, size_t count) {
    enum { FIRST_CAPACITY = 1024 }; /* A few hundred tasks, so that most logs never grow. */
    if (count <= log->capacity) return true;
    size_t capacity = MAX(MAX(2 * log->capacity, FIRST_CAPACITY), count);
    struct sim_access *entries = reallocarray(log->entries, capacity, sizeof *entries);
    if (!entries) return false;
    log->entries = entries;
    log->capacity = capacity;
    return true;
}

static bool log_access(struct sim_access_log *log, struct sim_access access) {
    if (!rk3588_sim_log_reserve(log, log->count + 1)) return false;
    log->entries[log->count++] = access;
    return true;
}

static bool account_streams(struct sim_runner *runner) {
    struct sim_result *result = runner->result;
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++) {
        if (!runner->core->streams[stream].active) continue;
        const struct rk3588_region *region = &runner->core->streams[stream].region;
        bool write = stream == RK3588_STREAM_OUTPUT;
        int64_t bytes = rk3588_region_atoms(region) * NPU_ATOM_BYTES;
        if (write)
            result->bytes_written += bytes;
        else
            result->bytes_read += bytes;
        if (runner->memory->touch) rk3588_region_runs(region, touch_run, &(struct toucher){runner, write});
        if (runner->log && !log_access(runner->log, (struct sim_access){*region, result->tasks_done, write}))
            return stop(runner, SIM_FAULT, "the simulator is out of memory");
    }
    return true;
}

static bool run_task(struct sim_runner *runner) {
    struct sim_core *core = runner->core;
    struct sim_result *result = runner->result;
    if (!account_streams(runner)) return false;
    if (core->task.written[REG_DPU_LUT_ACCESS_CFG] || core->task.written[REG_DPU_LUT_ACCESS_DATA])
        rk3588_sim_table_load(core, runner->words, core->task.word_count);
    if (core->task.enable & NPU_ENABLE_CNA)
        rk3588_sim_run_convolution(core);
    else if (rk3588_upsamples(&core->task))
        rk3588_sim_run_upsampling(core);
    else if (core->task.enable & NPU_ENABLE_DPU)
        rk3588_sim_run_dpu_alone(core);
    else
        rk3588_sim_run_pooling(core);
    result->macs += count_macs(&core->task);
    result->cycles += count_cycles(core);
    result->last_enable = core->task.enable;
    result->tasks_done++;
    return true;
}

bool rk3588_sim_runner_advance(struct sim_runner *runner, uint64_t budget) {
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
