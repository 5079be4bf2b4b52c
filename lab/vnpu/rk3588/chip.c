/* The RK3588's drivers and decoder, behind the interface of lab/vnpu/chip.h. */
#include "lab/vnpu/rk3588/chip.h"

#include "npu/abi/rknpu.h"
#include "npu/abi/rocket.h"
#include "npu/rk3588/isa.h"
#include "npu/rk3588/work.h"
#include "npu/sim/machine.h"

#include <string.h>

static struct task_work task_work(const struct sim_task *task) {
    return rk3588_task_work(task->decoded);
}

static struct npu_output task_output(const struct sim_task *task) {
    return rk3588_task_output(task->decoded);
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
    .name = "rk3588",
    .cores = 3,
    .most_chained = RKNPU_MAX_CHAIN,
    .rknpu = {.clock_mhz = 1000, .microvolts = 850000},
    .rocket = {.clock_mhz = ROCKET_CLOCK_MHZ, .task_us = ROCKET_TASK_US, .limit_us = ROCKET_JOB_LIMIT_US},
    .endings = "the sync word and the enable word",
    .check_task = rk3588_vnpu_check_task,
    .task_work = task_work,
    .task_output = task_output,
    .task_reach = task_reach,
};
