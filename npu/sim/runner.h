/* A job on its core: fetches each task, checks it, and runs it. */
#ifndef ORK_NPU_SIM_RUNNER_H
#define ORK_NPU_SIM_RUNNER_H

#include "npu/sim/model.h"

#include <pthread.h>

struct sim_logged_access {
    struct sim_access access;
    size_t task;
    uint32_t shared_banks; /* Of its task. */
};

/* What a job touched, kept to compare cores. It keeps its memory from job to job. */
struct sim_access_log {
    struct sim_logged_access *entries;
    size_t count, capacity;
};

/* Makes room for `count` entries in all. False without memory. */
bool npu_sim_log_reserve(struct sim_access_log *log, size_t count);

struct sim_runner {
    const struct sim_model *model;
    void *core;
    const struct sim_settings *settings;
    const struct sim_job *job;
    const struct sim_memory *memory;
    const struct sim_observer *observer;
    pthread_mutex_t *observer_lock;
    struct sim_access_log *log; /* May be NULL. */
    uint64_t task_limit;
    struct sim_result *result;

    struct npu_rule_context rules;
    size_t start;     /* Of the job's starts, the current one. */
    uint32_t started; /* Tasks fetched since then. */
    const uint64_t *words;
    struct sim_task task;
    struct sim_plan plan;
    bool fetched; /* The task is ready to run. */
    uint64_t task_work;
    uint32_t shared_banks; /* Of all tasks that have run. */
};

/* The caller fills in the members down to `result`, and zeroes the rest. */
void npu_sim_runner_start(struct sim_runner *runner);

/* Runs tasks while their work, in cycles, stays within `budget`. Returns whether the job has ended. */
bool npu_sim_runner_advance(struct sim_runner *runner, uint64_t budget);

void npu_sim_runner_report(struct sim_runner *runner, size_t task, const char *rule, enum npu_effect effect,
                           const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Reports tasks that touch what another runner's tasks write. `written` spans all of memory, and is empty
 * before and after. */
void npu_sim_find_conflicts(struct sim_runner *runners, size_t count, struct npu_atom_set *written);

/* Reports tasks that fill a bank which another runner's tasks fill too, and spoils their results. */
void npu_sim_find_shared_banks(struct sim_runner *runners, size_t count);

#endif
