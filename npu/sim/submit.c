/* Runs a submit of libork-sim, and says what went wrong first. */
#include "npu/sim/machine.h"

#include <stdio.h>

/* By core. */
struct first_findings {
    bool found[NPU_MAX_CORES];
    struct npu_finding findings[NPU_MAX_CORES];
};

static void keep_first_finding(void *user, int core, const struct npu_finding *finding) {
    struct first_findings *first = user;
    if (!first->found[core]) first->findings[core] = *finding;
    first->found[core] = true;
}

static enum npu_sim_verdict judge(const struct sim_result *result, const struct first_findings *first,
                                  int core, struct npu_sim_report *report) {
    if (result->outcome != SIM_DONE) {
        report->task = (uint32_t)result->tasks_done;
        snprintf(report->text, sizeof report->text, "%s", result->message);
        return result->outcome == SIM_HANG ? NPU_SIM_HUNG : NPU_SIM_STOPPED;
    }
    if (!first->found[core]) return NPU_SIM_GOOD;
    report->task = (uint32_t)first->findings[core].task;
    npu_finding_text(&first->findings[core], report->text, sizeof report->text);
    return NPU_SIM_RISKY;
}

enum npu_sim_verdict npu_sim_run_submit(struct sim_machine *machine, const struct npu_sim_submit *submit,
                                        struct npu_sim_report *report) {
    struct sim_start starts[NPU_MAX_CORES];
    struct sim_job jobs[NPU_MAX_CORES];
    for (uint32_t i = 0; i < submit->chain_count; i++) {
        const struct npu_sim_chain *chain = &submit->chains[i];
        starts[i] = (struct sim_start){chain->address, chain->word_count, chain->task_count};
        jobs[i] = (struct sim_job){chain->core, submit->pingpong, &starts[i], chain->task_count != 0};
        if (chain->starts)
            jobs[i] = (struct sim_job){chain->core, submit->pingpong, chain->starts, chain->start_count};
    }
    struct first_findings first = {0};
    const struct sim_memory memory = {.map = submit->map, .user = submit->user};
    const struct sim_observer observer = {.finding = keep_first_finding, .user = &first};
    struct sim_result results[NPU_MAX_CORES];
    npu_sim_run(machine, &memory, jobs, submit->chain_count, &observer, results);
    for (uint32_t i = 0; i < submit->chain_count; i++) {
        report->chain = i;
        enum npu_sim_verdict verdict = judge(&results[i], &first, jobs[i].core, report);
        if (verdict != NPU_SIM_GOOD) return verdict;
    }
    return NPU_SIM_GOOD;
}
