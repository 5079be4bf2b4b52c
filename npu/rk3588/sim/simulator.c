/* Puts the simulated RK3588 behind the interface that libork-sim uses. */
#include "npu/rk3588/sim/simulator.h"

#include "npu/rk3588/sim/machine.h"

#include <stdio.h>

/* By core. */
struct first_findings {
    bool found[NPU_MAX_CORES];
    struct rk3588_finding findings[NPU_MAX_CORES];
};

static void *create(void) {
    return rk3588_sim_create();
}

static void destroy(void *machine) {
    rk3588_sim_destroy(machine);
}

static bool reserve(void *machine, size_t tasks) {
    return rk3588_sim_reserve(machine, tasks);
}

static void keep_first_finding(void *user, int core, const struct rk3588_finding *finding) {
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
    rk3588_finding_text(&first->findings[core], report->text, sizeof report->text);
    return NPU_SIM_RISKY;
}

static enum npu_sim_verdict run(void *machine, const struct npu_sim_submit *submit,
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
    const struct rk3588_sim_observer observer = {.finding = keep_first_finding, .user = &first};
    struct sim_result results[NPU_MAX_CORES];
    rk3588_sim_run(machine, &memory, jobs, submit->chain_count, &observer, results);
    for (uint32_t i = 0; i < submit->chain_count; i++) {
        report->chain = i;
        enum npu_sim_verdict verdict = judge(&results[i], &first, jobs[i].core, report);
        if (verdict != NPU_SIM_GOOD) return verdict;
    }
    return NPU_SIM_GOOD;
}

const struct npu_simulator rk3588_simulator = {
    .chip = "rk3588", .create = create, .destroy = destroy, .reserve = reserve, .run = run};
