/* The machine's cores and their threads. */
#include "base/handoff.h"
#include "npu/rk3588/sim/runner.h"

#include <fenv.h>
#include <stdlib.h>

#define ALL_ATOMS ((INT64_C(1) << 32) / NPU_ATOM_BYTES)

/* Only the pages that are used ever become real memory. */
struct rk3588_sim_machine {
    struct sim_core cores[NPU_MAX_CORES];
    struct sim_access_log logs[NPU_MAX_CORES];
    struct handoff handoffs[NPU_MAX_CORES - 1];
    uint64_t task_limit;
    pthread_mutex_t observer_lock;
    void *allocation;
    /* Two submits cannot both have several of the three cores, so one set is enough. */
    uint64_t written[ALL_ATOMS / 64];
};

const struct rk3588_sim_loops *rk3588_sim_code_path(size_t index) {
    const struct rk3588_sim_loops *paths[3];
    size_t count = 0;
#ifdef __x86_64__
    /* Every processor with AVX2 and FMA has F16C too. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        paths[count++] = &rk3588_sim_loops_avx512;
    if (avx2) paths[count++] = &rk3588_sim_loops_avx2;
#endif
    paths[count++] = &rk3588_sim_loops_portable;
    return index < count ? paths[index] : NULL;
}

void rk3588_sim_use_code_path(struct rk3588_sim_machine *machine, const struct rk3588_sim_loops *path) {
    for (int core = 0; core < NPU_MAX_CORES; core++) machine->cores[core].loops = path;
}

void rk3588_sim_limit_tasks(struct rk3588_sim_machine *machine, uint64_t cycles) {
    machine->task_limit = cycles;
}

void rk3588_sim_round_tables_to_nearest(struct rk3588_sim_machine *machine) {
    for (int core = 0; core < NPU_MAX_CORES; core++) machine->cores[core].rounds_tables_to_nearest = true;
}

struct rk3588_sim_machine *rk3588_sim_create(void) {
    const size_t alignment = _Alignof(struct rk3588_sim_machine);
    uint8_t *allocation = calloc(1, sizeof(struct rk3588_sim_machine) + alignment);
    if (!allocation) return NULL;
    struct rk3588_sim_machine *machine = (void *)(allocation + -(uintptr_t)allocation % alignment);
    machine->allocation = allocation;
    machine->task_limit = SIM_TASK_LIMIT;
    pthread_mutex_init(&machine->observer_lock, NULL);
    for (int core = 0; core < NPU_MAX_CORES; core++)
        rk3588_register_file_reset(&machine->cores[core].registers);
    rk3588_sim_use_code_path(machine, rk3588_sim_code_path(0));
    return machine;
}

static void finish_handed_job(void *runner) {
    rk3588_sim_runner_advance(runner, UINT64_MAX);
}

bool rk3588_sim_reserve(struct rk3588_sim_machine *machine, size_t tasks) {
    for (int core = 0; core < NPU_MAX_CORES; core++)
        if (!rk3588_sim_log_reserve(&machine->logs[core], tasks * RK3588_STREAM_COUNT)) return false;
    for (int i = 0; i < NPU_MAX_CORES - 1; i++)
        if (handoff_start(&machine->handoffs[i], finish_handed_job, 0) != 0) return false;
    return true;
}

void rk3588_sim_destroy(struct rk3588_sim_machine *machine) {
    if (!machine) return;
    for (int i = 0; i < NPU_MAX_CORES - 1; i++) handoff_stop(&machine->handoffs[i]);
    for (int core = 0; core < NPU_MAX_CORES; core++) free(machine->logs[core].entries);
    pthread_mutex_destroy(&machine->observer_lock);
    free(machine->allocation);
}

static bool on_distinct_cores(const struct sim_job *jobs, size_t count) {
    unsigned taken = 0;
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].core < 0 || jobs[i].core >= NPU_MAX_CORES || (taken & 1U << jobs[i].core)) return false;
        taken |= 1U << jobs[i].core;
    }
    return true;
}

static void *finish_job(void *runner) {
    rk3588_sim_runner_advance(runner, UINT64_MAX);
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
        if (rk3588_sim_runner_advance(&runners[i], WORK_OF_A_THREAD)) continue;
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

void rk3588_sim_run(struct rk3588_sim_machine *machine, const struct sim_memory *memory,
                    const struct sim_job *jobs, size_t count, const struct rk3588_sim_observer *observer,
                    struct sim_result *results) {
    if (!on_distinct_cores(jobs, count)) {
        for (size_t i = 0; i < count; i++)
            results[i] = (struct sim_result){
                SIM_UNMODELLED, .message = "task 0: the jobs are not on distinct cores from 0 to 2"};
        return;
    }
    struct sim_runner runners[NPU_MAX_CORES];
    for (size_t i = 0; i < count; i++) {
        runners[i] = (struct sim_runner){.core = &machine->cores[jobs[i].core],
                                         .job = &jobs[i],
                                         .memory = memory,
                                         .observer = observer,
                                         .observer_lock = &machine->observer_lock,
                                         .log = count > 1 ? &machine->logs[jobs[i].core] : NULL,
                                         .task_limit = machine->task_limit,
                                         .result = &results[i]};
        rk3588_sim_runner_start(&runners[i]);
    }
    /* The chip knows nothing of how the calling thread rounds. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    run_together(machine->handoffs, runners, count);
    fesetenv(&callers);
    if (count > 1)
        rk3588_sim_find_conflicts(runners, count, &(struct rk3588_atom_set){machine->written, 0, ALL_ATOMS});
}

static void fill_with_junk(void *memory, size_t size, uint64_t seed) {
    enum { PERIOD = 257 }; /* Words; a prime, so that no row or group lines up with it. */
    const uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t junk[PERIOD];
    for (size_t i = 0; i < PERIOD; i++) junk[i] = ((seed ^ size) * PERIOD + i) * golden;
    for (size_t done = 0; done < size; done += sizeof junk)
        memcpy((uint8_t *)memory + done, junk, MIN(sizeof junk, size - done));
}

void rk3588_sim_scramble(struct rk3588_sim_machine *machine, int core, uint64_t seed) {
    struct sim_core *state = &machine->cores[core];
    struct rk3588_register_file *registers = &state->registers;
    rk3588_register_file_reset(registers);
    fill_with_junk(registers->groups, sizeof registers->groups, seed);
    fill_with_junk(state->table, sizeof state->table, seed);
    fill_with_junk(state->cbuf, sizeof state->cbuf, seed);
    state->table_access = 0;
    memset(registers->ever_written, true, sizeof registers->ever_written);
}
