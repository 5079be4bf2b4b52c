/* A job on its core: fetches each task, checks it, and runs it. */
#ifndef ORK_NPU_RK3588_SIM_RUNNER_H
#define ORK_NPU_RK3588_SIM_RUNNER_H

#include "npu/rk3588/sim/core.h"

#include <pthread.h>

struct sim_access {
    struct rk3588_region region;
    size_t task;
    bool write;
};

/* What a job touched, kept to compare cores. It keeps its memory from job to job. */
struct sim_access_log {
    struct sim_access *entries;
    size_t count, capacity;
};

/* Makes room for `count` entries in all. False without memory. */
bool rk3588_sim_log_reserve(struct sim_access_log *log, size_t count);

struct sim_runner {
    struct sim_core *core;
    const struct sim_job *job;
    const struct sim_memory *memory;
    const struct rk3588_sim_observer *observer;
    pthread_mutex_t *observer_lock;
    struct sim_access_log *log; /* May be NULL. */
    uint64_t task_limit;
    struct sim_result *result;

    struct rk3588_rule_context rules;
    size_t start;     /* Of the job's starts, the current one. */
    uint32_t started; /* Tasks fetched since then. */
    uint32_t address;
    const uint64_t *words;
    bool fetched; /* The core's task is ready to run. */
    uint64_t task_work;
};

/* The caller fills in the members down to `result`, and zeroes the rest. */
void rk3588_sim_runner_start(struct sim_runner *runner);

/* Runs tasks while their work, in cycles, stays within `budget`. Returns whether the job has ended. */
bool rk3588_sim_runner_advance(struct sim_runner *runner, uint64_t budget);

/* Reports, through each runner's checker, tasks that touch what another runner's tasks write. `written` spans
 * all of memory, and is empty before and after. */
void rk3588_sim_find_conflicts(struct sim_runner *runners, size_t count, struct rk3588_atom_set *written);

#endif
