/* The machine's cores and their threads. */
#include "base/handoff.h"
#include "npu/sim/runner.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Only the pages that are used ever become real memory. The cores' states follow it in one allocation. */
struct sim_machine {
    const struct sim_model *model;
    void *cores[NPU_MAX_CORES];
    struct sim_settings settings;
    struct sim_access_log logs[NPU_MAX_CORES];
    struct handoff handoffs[NPU_MAX_CORES - 1];
    uint64_t task_limit;
    pthread_mutex_t observer_lock;
    /* Two submits cannot both have several of at most three cores, so one set is enough. */
    uint64_t written[NPU_ADDRESSABLE_ATOMS / 64];
};

const struct sim_loops *npu_sim_code_path(size_t index) {
    const struct sim_loops *paths[3];
    size_t count = 0;
#ifdef __x86_64__
    /* Every processor with AVX2 and FMA has F16C too. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        paths[count++] = &npu_sim_loops_avx512;
    if (avx2) paths[count++] = &npu_sim_loops_avx2;
#endif
    paths[count++] = &npu_sim_loops_portable;
    return index < count ? paths[index] : NULL;
}

void npu_sim_use_code_path(struct sim_machine *machine, const struct sim_loops *path) {
    machine->settings.loops = path;
}

void npu_sim_limit_tasks(struct sim_machine *machine, uint64_t cycles) {
    machine->task_limit = cycles;
}

void npu_sim_round_tables_to_nearest(struct sim_machine *machine) {
    machine->settings.rounds_tables_to_nearest = true;
}

struct sim_machine *npu_sim_create(const struct sim_model *model) {
    size_t core_bytes = roundup(model->core_bytes, SIM_CACHE_LINE);
    struct sim_machine *machine =
        calloc(1, sizeof *machine + SIM_CACHE_LINE + model->core_count * core_bytes);
    if (!machine) return NULL;
    machine->model = model;
    machine->settings.loops = npu_sim_code_path(0);
    machine->task_limit = SIM_TASK_LIMIT;
    pthread_mutex_init(&machine->observer_lock, NULL);
    uint8_t *states = (uint8_t *)(machine + 1);
    states += -(uintptr_t)states % SIM_CACHE_LINE;
    for (int core = 0; core < model->core_count; core++) {
        machine->cores[core] = states + core * core_bytes;
        if (model->reset) model->reset(machine->cores[core]);
    }
    return machine;
}

static void finish_handed_job(void *runner) {
    npu_sim_runner_advance(runner, UINT64_MAX);
}

bool npu_sim_reserve(struct sim_machine *machine, size_t tasks) {
    for (int core = 0; core < machine->model->core_count; core++)
        if (!npu_sim_log_reserve(&machine->logs[core], tasks * SIM_MOST_STREAMS)) return false;
    for (int i = 0; i < machine->model->core_count - 1; i++)
        if (handoff_start(&machine->handoffs[i], finish_handed_job, 0) != 0) return false;
    return true;
}

void npu_sim_destroy(struct sim_machine *machine) {
    if (!machine) return;
    for (int i = 0; i < NPU_MAX_CORES - 1; i++) handoff_stop(&machine->handoffs[i]);
    for (int core = 0; core < NPU_MAX_CORES; core++) free(machine->logs[core].entries);
    pthread_mutex_destroy(&machine->observer_lock);
    free(machine);
}

static bool on_distinct_cores(const struct sim_job *jobs, size_t count, int core_count) {
    unsigned taken = 0;
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].core < 0 || jobs[i].core >= core_count || (taken & 1U << jobs[i].core)) return false;
        taken |= 1U << jobs[i].core;
    }
    return true;
}

static void *finish_job(void *runner) {
    npu_sim_runner_advance(runner, UINT64_MAX);
    return NULL;
}

/* A job that ends sooner than a thread would start gets none, and the last long one keeps the caller's. */
static void run_together(struct handoff *handoffs, struct sim_runner *runners, size_t count) {
    enum { WORK_OF_A_THREAD = 8192 }; /* An allowance for starting one, in the unit of a runner's budget. */
    pthread_t threads[NPU_MAX_CORES];
    size_t thread_count = 0;
    size_t given = 0;
    struct sim_runner *waiting = NULL;
    for (size_t i = 0; i < count; i++) {
        if (npu_sim_runner_advance(&runners[i], WORK_OF_A_THREAD)) continue;
        if (waiting && handoffs[given].started)
            handoff_give(&handoffs[given++], waiting);
        else if (waiting && pthread_create(&threads[thread_count], NULL, finish_job, waiting) == 0)
            thread_count++;
        else if (waiting)
            finish_job(waiting);
        waiting = &runners[i];
    }
    if (waiting) finish_job(waiting);
    for (size_t i = 0; i < given; i++) handoff_wait(&handoffs[i]);
    for (size_t i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
}

void npu_sim_run(struct sim_machine *machine, const struct sim_memory *memory, const struct sim_job *jobs,
                 size_t count, const struct sim_observer *observer, struct sim_result *results) {
    int core_count = machine->model->core_count;
    if (!on_distinct_cores(jobs, count, core_count)) {
        for (size_t i = 0; i < count; i++) {
            results[i] = (struct sim_result){.outcome = SIM_UNMODELLED};
            snprintf(results[i].message, sizeof results[i].message,
                     "task 0: the jobs are not on distinct cores from 0 to %d", core_count - 1);
        }
        return;
    }
    struct sim_runner runners[NPU_MAX_CORES];
    for (size_t i = 0; i < count; i++) {
        runners[i] = (struct sim_runner){.model = machine->model,
                                         .core = machine->cores[jobs[i].core],
                                         .settings = &machine->settings,
                                         .job = &jobs[i],
                                         .memory = memory,
                                         .observer = observer,
                                         .observer_lock = &machine->observer_lock,
                                         .log = count > 1 ? &machine->logs[jobs[i].core] : NULL,
                                         .task_limit = machine->task_limit,
                                         .result = &results[i]};
        npu_sim_runner_start(&runners[i]);
    }
    /* The chip knows nothing of how the calling thread rounds. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    run_together(machine->handoffs, runners, count);
    fesetenv(&callers);
    if (count < 2) return;
    npu_sim_find_conflicts(runners, count,
                           &(struct npu_atom_set){machine->written, 0, NPU_ADDRESSABLE_ATOMS});
    npu_sim_find_shared_banks(runners, count);
}

void npu_sim_fill_with_junk(void *memory, size_t size, uint64_t seed) {
    enum { PERIOD = 257 }; /* Words; a prime, so that no row or group lines up with it. */
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t junk[PERIOD];
    for (size_t i = 0; i < PERIOD; i++) junk[i] = ((seed ^ size) * PERIOD + i) * golden;
    for (size_t done = 0; done < size; done += sizeof junk)
        memcpy((uint8_t *)memory + done, junk, MIN(sizeof junk, size - done));
}

void npu_sim_scramble(struct sim_machine *machine, int core, uint64_t seed) {
    if (core < machine->model->core_count) machine->model->scramble(machine->cores[core], seed);
}
