/* The RK3588's simulator and decoder, behind the interface of lab/vnpu/chip.h. */
#include "lab/vnpu/rk3588/chip.h"

#include "lab/vnpu/report.h"
#include "npu/rk3588/isa.h"
#include "npu/rk3588/sim/simulator.h"
#include "npu/rk3588/work.h"

#include <string.h>

static struct sim_machine *machine;

static bool power_up(void) {
    if (!machine) machine = rk3588_sim_create();
    return machine != NULL;
}

static void power_down(void) {
    if (machine) npu_sim_destroy(machine);
    machine = NULL;
}

static void scramble(int core, uint64_t seed) {
    npu_sim_scramble(machine, core, seed);
}

static void observe_finding(void *user, int core, const struct npu_finding *finding) {
    (void)user;
    if (strcmp(finding->rule, NPU_RULE_CORE_CONFLICT) == 0) {
        report_race(core, finding->task, finding->message);
        return;
    }
    char text[REPORT_MESSAGE_BYTES];
    npu_finding_text(finding, text, sizeof text);
    report_finding(core, finding->task, finding->rule, text);
}

static void observe_task(void *user, int core, const struct sim_task *fetched) {
    const struct rk3588_task *task = fetched->decoded;
    struct task_work work = rk3588_task_work(task);
    struct npu_output output = rk3588_task_output(task);
    submission_add_task(user, core, &work, &output);
}

static void run(struct submission *submission, const struct sim_memory *memory, const struct sim_job *jobs,
                size_t count, struct sim_result *results) {
    struct sim_observer observer = {observe_finding, observe_task, submission};
    npu_sim_run(machine, memory, jobs, count, &observer, results);
}

static int list_accesses(const uint64_t *words, uint32_t count, const struct rk3588_regs *inherited,
                         struct rk3588_access accesses[RK3588_STREAM_COUNT]) {
    struct rk3588_task task;
    rk3588_decode(words, count, inherited, &task);
    return rk3588_task_accesses(&task, accesses);
}

/* A short task inherits registers. It shows by reaching elsewhere when it inherits other values. */
static bool task_reach(const uint64_t *words, uint32_t count,
                       void (*reach)(void *user, int64_t begin, int64_t end), void *user) {
    struct rk3588_regs ones;
    memset(&ones, 0xff, sizeof ones);
    struct rk3588_access accesses[RK3588_STREAM_COUNT];
    struct rk3588_access others[RK3588_STREAM_COUNT];
    int streams = list_accesses(words, count, NULL, accesses);
    if (streams != list_accesses(words, count, &ones, others)) return false;
    for (int i = 0; i < streams; i++) {
        if (accesses[i].begin != others[i].begin || accesses[i].end != others[i].end) return false;
        reach(user, accesses[i].begin, accesses[i].end);
    }
    return true;
}

const struct vnpu_chip rk3588_vnpu_chip = {
    .target = "rk3588",
    .trailer_words = NPU_TRAILER_WORDS,
    .enables_convolution = NPU_ENABLE_CNA,
    .enables_dpu = NPU_ENABLE_DPU,
    .enables_pooling = NPU_ENABLE_PPU,
    .power_up = power_up,
    .power_down = power_down,
    .scramble = scramble,
    .check_task = rk3588_vnpu_check_task,
    .run = run,
    .task_reach = task_reach,
};
