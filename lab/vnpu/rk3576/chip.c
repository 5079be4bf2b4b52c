/* The RK3576's drivers and decoder, behind the interface of lab/vnpu/chip.h. */
#include "lab/vnpu/rk3576/chip.h"

#include "npu/rk3576/form.h"
#include "npu/rk3576/rules.h"
#include "npu/rk3576/work.h"
#include "npu/sim/machine.h"

enum { TASK_US = 26 }; /* For each task that the kernel starts. */

static struct task_work task_work(const struct sim_task *fetched) {
    const struct rk3576_task *task = fetched->decoded;
    if (!rk3576_enable_is_known(task->enable)) return (struct task_work){.type = ORK_I8};
    struct rk3576_form form;
    rk3576_nearest_form(&task->regs, task->enable, &form);
    return rk3576_form_work(&form);
}

static struct npu_output task_output(const struct sim_task *fetched) {
    const struct rk3576_task *task = fetched->decoded;
    enum rk3576_kind kind = task->shape.kind;
    struct rk3576_place place;
    if (!rk3576_enable_is_known(task->enable) || kind == RK3576_LOAD ||
        !rk3576_find_stream(&task->regs, &task->shape, RK3576_STREAM_OUTPUT, &place))
        return (struct npu_output){.type = ORK_I8};
    ork_type sums = rk3576_reads_floats(kind) ? ORK_F32 : ORK_I32;
    return (struct npu_output){place.extent.region, rk3576_writes_sums(kind) ? sums : ORK_I8,
                               .within_one = task->shape.looks_up};
}

static bool task_reach(const uint64_t *words, uint32_t count,
                       void (*reach)(void *user, int64_t begin, int64_t end), void *user) {
    struct rk3576_task task;
    rk3576_decode(words, count, &task);
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        struct rk3576_place place;
        if (!rk3576_find_stream(&task.regs, &task.shape, stream, &place)) continue;
        int64_t address = place.extent.region.origin * NPU_ATOM_BYTES;
        reach(user, place.extent.begin * NPU_ATOM_BYTES, place.extent.end * NPU_ATOM_BYTES);
        if (place.wanted_bytes) reach(user, address, address + place.wanted_bytes);
    }
    return true;
}

const struct vnpu_chip rk3576_vnpu_chip = {
    .name = "rk3576",
    .cores = 2,
    .most_chained = 65535,
    .rknpu = {.clock_mhz = 786,
              .microvolts = 750000,
              .counts_traffic = true,
              .lends_cbuf = true,
              .needs_own_mask = true},
    .rocket = {.clock_mhz = 594, .task_us = TASK_US, .limit_us = 500000, .chip_number = 2},
    .userspace_rocket = &(const struct vnpu_rocket){.clock_mhz = 786, .task_us = TASK_US, .limit_us = 125000},
    .window_rule = RK3576_CBUF_WINDOWS_RULE,
    .endings = "the sync word and the enable word, or the four block starts",
    .check_task = rk3576_vnpu_check_task,
    .task_work = task_work,
    .task_output = task_output,
    .task_reach = task_reach,
};
