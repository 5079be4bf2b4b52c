/* One submit's way through the chip, for either driver. Under the kernel's lock. */
#ifndef ORK_LAB_VNPU_SUBMISSION_H
#define ORK_LAB_VNPU_SUBMISSION_H

#include "lab/vnpu/memory.h"
#include "lab/vnpu/windows.h"
#include "npu/cost.h"
#include "npu/sim_job.h"
#include "runtime/trace_writer.h"

struct submission {
    struct space *space;
    const struct sim_job *jobs;
    size_t job_count;
    struct window_user window_user;

    /* What the command fetcher will meet, job after job. */
    LIST(struct trace_writer_task) tasks;
    LIST(uint32_t) last_enables; /* Of each start; 0 if its chain breaks off. */
    struct fetched_job {
        size_t first_task, task_count, first_start;
        bool is_for_another_chip;
    } * fetched;

    _Atomic bool strayed; /* It has asked for an address that only another domain or open has. */
    bool follows_links;   /* The jobs that are running do. */
    struct lane_cost costs[NPU_MAX_CORES];
    struct vnpu_recording *recording;
};

/* Whether the kernel starts the job as a chain, and not task by task. */
bool job_follows_links(const struct sim_job *job);

/* What the kernel's writes to the command fetcher come to. */
struct sim_start make_start(uint64_t address, uint64_t word_count, uint32_t task_count);

/* Set the first four members. Checks the commands and starts any recording. False without memory. */
bool submission_begin(struct submission *submission);

uint32_t submission_last_enable(const struct submission *submission, size_t job, size_t start);

/* Runs jobs at once, on distinct cores. False if one never raises its interrupt. */
bool submission_run(struct submission *submission, size_t first, size_t count, struct sim_result *results);

/* For the machine to call before a task runs. */
void submission_add_task(struct submission *submission, int core, struct task_work work,
                         const struct npu_output *output);

/* Returns the modelled time, in microseconds. */
double submission_end(struct submission *submission, bool finished);

/* In commands.c. Fills `tasks`, `last_enables` and `fetched`; false without memory. */
bool fetch_commands(struct submission *submission);

/* In record.c. Each does nothing without ORK_VNPU_RECORD. */
void record_begin(struct submission *submission);
void record_task(struct submission *submission, const struct npu_output *output);
void record_end(struct submission *submission, bool finished);

#endif
