#include "lab/vnpu/rocket_series.h"

#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"
#include "npu/abi/rocket.h"
#include "npu/words.h"

#include <inttypes.h>

const struct vnpu_rocket *rocket_series(void) {
    return has_fault(FAULT_USERSPACE) ? vnpu_chip()->userspace_rocket : &vnpu_chip()->rocket;
}

bool rocket_has(enum rocket_addition addition) {
    return fault_value(FAULT_USERSPACE, 0) >= addition;
}

bool rocket_loses_tails(void) {
    return is_rocket() && has_fault(FAULT_USERSPACE) && !rocket_has(ADDS_WHOLE_OUTPUTS);
}

uint32_t rocket_heeded_flags(uint32_t flags) {
    uint32_t known = 0;
    if (rocket_has(ADDS_CHAINS)) known |= ROCKET_JOB_BATCHED;
    if (rocket_has(ADDS_DPU_HINT)) known |= ROCKET_JOB_NO_DPU_DONE;
    if (rocket_has(ADDS_POOLING)) known |= ROCKET_JOB_PPU_DONE;
    return flags & known;
}

bool rocket_takes_flags(uint32_t flags) {
    if (!rocket_has(ADDS_CHAINS)) {
        if (flags) violation(KERNEL_TASK, "a job has flags %#x, which a stock kernel ignores", flags);
        return true;
    }
    if (flags != rocket_heeded_flags(flags)) return false;
    if (flags & ROCKET_JOB_NO_DPU_DONE)
        violation(KERNEL_TASK, "a job has flag 0x2, so it may end before the DPU has written its results");
    return true;
}

bool rocket_notices_end(uint32_t flags, size_t start, uint32_t enable) {
    bool pools = enable & NPU_ENABLE_PPU;
    bool awaits_ppu = flags & ROCKET_JOB_PPU_DONE;
    if (!enable) return true; /* The simulator says what is wrong with it. */
    if (awaits_ppu ? pools : enable & NPU_ENABLE_DPU) return true;
    if (pools && has_fault(FAULT_PPU_PATCH)) return true;
    if (rocket_has(ADDS_POOLING))
        violation(KERNEL_TASK,
                  "start %zu of a job ends with enable mask %#x, but flag 0x4 is %s; the kernel waits for "
                  "the wrong block, and drops the job",
                  start, enable, awaits_ppu ? "set" : "clear");
    else
        violation(KERNEL_TASK,
                  "task %zu has enable mask %#x; only the DPU can complete a task, so the job times out and "
                  "its later tasks never run",
                  start, enable);
    return false;
}

void rocket_check_time(const struct sim_job *job, const struct sim_result *result) {
    const struct vnpu_rocket *series = rocket_series();
    uint64_t us = result->cycles / series->clock_mhz + job->start_count * series->task_us;
    /* The modelled time is a floor, so a job that comes this near the limit is already reported. */
    if (us >= series->limit_us * 9 / 10)
        violation(KERNEL_TASK,
                  "a job of %zu tasks is modelled to take at least %" PRIu64 " ms at %u MHz; the kernel "
                  "silently cancels one after %u",
                  result->tasks_done, us / 1000, series->clock_mhz, series->limit_us / 1000);
}
