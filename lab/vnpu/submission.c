/* Runs a submit's jobs on the chip, with the faults that the settings ask for, and counts its work. */
#include "lab/vnpu/submission.h"

#include "lab/vnpu/machine.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"

#include <inttypes.h>
#include <string.h>

static struct target target;

/* On rocket, only a chain has a task's registers fetched while another task runs. */
bool job_follows_links(const struct sim_job *job) {
    return !is_rocket() || job->pingpong;
}

void submission_add_task(struct submission *submission, int core, struct task_work work,
                         const struct npu_output *output) {
    work.may_chain &= submission->follows_links;
    cost_add_task(&target, &work, &submission->costs[core]);
    totals.weight_bytes += work.weight_bytes;
    record_task(submission, output);
}

static bool power_up(void) {
    char error[256];
    if (!target.cores && !target_load(vnpu_chip()->name, &target, error, sizeof error)) {
        target.cores = 0;
        return false;
    }
    return machine_power_up();
}

static void free_submission(struct submission *submission) {
    free(submission->tasks.items);
    free(submission->last_enables.items);
    free(submission->fetched);
}

bool submission_begin(struct submission *submission) {
    if (!power_up() || !fetch_commands(submission)) {
        free_submission(submission);
        return false;
    }
    totals.submits++;
    record_begin(submission);
    return true;
}

/* Cuts a job short before the task that is to hang, if it has that one. `cut` takes the start that it is in.
 */
static bool inject_hang(struct sim_job *job, struct sim_start *cut) {
    for (size_t i = 0; has_fault(FAULT_HANG) && i < job->start_count; i++) {
        for (uint32_t task = 0; task < job->starts[i].task_count; task++) {
            if (!fault_is_due(FAULT_HANG)) continue;
            memcpy(cut, job->starts, (i + 1) * sizeof *cut);
            cut[i].task_count = task;
            job->starts = cut;
            job->start_count = i + (task > 0);
            return true;
        }
    }
    return false;
}

static void report_failure(const struct submission *submission, int core, const struct sim_result *result) {
    uint64_t submit = totals.submits - 1;
    if (result->outcome == SIM_FAULT && submission->strayed)
        violation(KERNEL_FOREIGN_ADDRESS,
                  "submit %" PRIu64 ", core %d uses an address of another %s, and the job times out: %s",
                  submit, core, is_rocket() ? "open" : "address domain", result->message);
    else if (result->outcome == SIM_FAULT)
        violation(KERNEL_ACCESS, "submit %" PRIu64 ", core %d faults, and the job times out: %s", submit,
                  core, result->message);
    else if (result->outcome == SIM_UNMODELLED)
        violation(KERNEL_STATE,
                  "submit %" PRIu64 ", core %d cannot be simulated, and is made to time out: %s", submit,
                  core, result->message);
    else if (is_rocket())
        violation(KERNEL_SILENT_TIMEOUT, "submit %" PRIu64 " hangs, and the kernel will report success: %s",
                  submit, result->message);
    else
        warn_of(KERNEL_CHAIN, "submit %" PRIu64 ", core %d hangs, and the job times out: %s", submit, core,
                result->message);
}

bool submission_run(struct submission *submission, size_t first, size_t count, struct sim_result *results) {
    memset(results, 0, count * sizeof *results);
    if (count == 0 || fault_is_due(FAULT_TIMEOUT)) return false;
    struct sim_job jobs[NPU_MAX_CORES];
    struct sim_start *cuts[NPU_MAX_CORES] = {0};
    bool finished = true;
    for (size_t i = 0; i < count; i++) {
        jobs[i] = submission->jobs[first + i];
        if (submission->fetched[first + i].is_for_another_chip) jobs[i].start_count = 0;
        if (has_fault(FAULT_HANG)) cuts[i] = calloc(jobs[i].start_count + 1, sizeof *cuts[i]);
        if (cuts[i] && inject_hang(&jobs[i], cuts[i])) finished = false;
    }
    if (count > totals.cores) totals.cores = count;
    submission->follows_links = job_follows_links(jobs);
    machine_run(submission, jobs, count, results);
    for (size_t i = 0; i < count; i++) {
        free(cuts[i]);
        totals.tasks += results[i].tasks_done;
        totals.macs += results[i].macs;
        totals.bytes_read += results[i].bytes_read;
        totals.bytes_written += results[i].bytes_written;
        if (results[i].outcome == SIM_DONE) continue;
        report_failure(submission, jobs[i].core, &results[i]);
        finished = false;
    }
    return finished;
}

double submission_end(struct submission *submission, bool finished) {
    record_end(submission, finished);
    free_submission(submission);
    struct lane_cost lanes[NPU_MAX_CORES];
    int count = 0;
    for (int core = 0; core < NPU_MAX_CORES; core++)
        if (submission->costs[core].tasks) lanes[count++] = submission->costs[core];
    if (count == 0) return 0;
    double us = cost_submit_us(&target, settings()->driver, lanes, count);
    totals.modelled_us += us;
    totals.roofline_us += cost_submit_roofline_us(&target, lanes, count);
    return us;
}
