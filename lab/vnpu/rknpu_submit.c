/* rknpu's SUBMIT: from slots and task entries to what the kernel writes into each core's registers. */
#include "lab/vnpu/file.h"
#include "lab/vnpu/machine.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rknpu_domains.h"
#include "lab/vnpu/settings.h"
#include "npu/abi/rknpu.h"
#include "npu/words.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { THREE_CORES = 0x7, FIRST_OF_THREE_SLOTS = 2, RESET_US = 100000 };

struct rknpu_jobs {
    struct sim_job jobs[NPU_MAX_CORES];
    struct rknpu_task *last_entries[NPU_MAX_CORES];
    size_t count;
};

static int check_flags(const struct rknpu_submit *request) {
    if (!(request->flags & RKNPU_JOB_PC) || request->task_count == 0) {
        warn_of(KERNEL_SUBMIT, "SUBMIT needs the PC flag, and a task_number that is not 0");
        return -EINVAL;
    }
    if (request->core_mask >> core_count()) return -EINVAL;
    if (request->flags & (RKNPU_JOB_NONBLOCK | RKNPU_JOB_FENCE_IN | RKNPU_JOB_FENCE_OUT))
        violation(KERNEL_SUBMIT,
                  "SUBMIT has flags %#x: NONBLOCK can reset the NPU under another job, and not every "
                  "kernel has fences",
                  request->flags);
    if (request->flags & RKNPU_JOB_FENCE_IN && fcntl(request->fence_fd, F_GETFD) < 0) return -EINVAL;
    if (request->task_base_address)
        violation(KERNEL_SUBMIT, "task_base_addr is not 0; its effect is disputed, and is not modelled");
    if (request->core_mask == 0x5 || request->core_mask == 0x6) {
        violation(KERNEL_SUBMIT, "driver 0.9.8 never starts a job with core mask %u", request->core_mask);
        if (!has_fault(FAULT_OLD)) return -EINVAL;
    }
    if (request->core_mask == 0 && vnpu_chip()->rknpu.needs_own_mask)
        violation(KERNEL_SUBMIT,
                  "core mask 0 lets the kernel start the job on any core, beside any other job");
    if (request->timeout_ms == 0 && !(request->flags & RKNPU_JOB_NONBLOCK)) {
        violation(KERNEL_SUBMIT, "a timeout of 0 expires at once");
        return -ETIMEDOUT;
    }
    return 0;
}

static struct space *space_of(const struct rknpu_submit *request) {
    /* Before 0.9.6 these eight bytes were regcfg_obj_addr. */
    if (!rknpu_object((uint64_t)request->reserved << 32 | request->domain))
        return select_domain_for_job(request->domain);
    violation(KERNEL_SUBMIT, "iommu_domain_id holds a buffer's obj_addr, as it did before driver 0.9.6");
    return select_domain_for_job(0);
}

static struct vnpu_buffer *task_array_of(const struct rknpu_submit *request) {
    struct vnpu_buffer *array = rknpu_object(request->task_object);
    if (!array && request->task_object)
        violation(KERNEL_OBJECT,
                  "task_obj_addr %#" PRIx64 " is no live buffer's obj_addr; a kernel would crash",
                  request->task_object);
    if (!array || array->rknpu_flags & RKNPU_MEM_KERNEL_MAPPING) return array;
    violation(KERNEL_MEMORY_FLAGS,
              "the task array was made without flag 0x8, KERNEL_MAPPING; a kernel would crash");
    return NULL;
}

/* The kernel starts each batch from its first entry, and leaves the rest to the trailers. */
static int plan_core(const struct rknpu_submit *request, const struct vnpu_buffer *array, int core,
                     struct rknpu_jobs *plan) {
    int index = core + (request->core_mask == THREE_CORES ? FIRST_OF_THREE_SLOTS : 0);
    struct rknpu_slot slot = request->slots[index];
    if (slot.count == 0 || (uint64_t)slot.start + slot.count > array->size / sizeof(struct rknpu_task)) {
        violation(KERNEL_SLOTS,
                  "with core mask %u, core %d reads subcore_task[%d] = {%u, %u}, which is empty or outside "
                  "the task array; a kernel would crash",
                  request->core_mask, core, index, slot.start, slot.count);
        return -EINVAL;
    }
    uint32_t most = vnpu_chip()->most_chained;
    if (slot.count > most && has_fault(FAULT_OLD)) {
        violation(KERNEL_VARIANT, "driver 0.8 does not cut a range of %u tasks, and the count wraps at %u",
                  slot.count, most + 1);
        return -ETIMEDOUT;
    }
    struct rknpu_task *entries = (struct rknpu_task *)array->cpu + slot.start;
    size_t batches = (slot.count - 1) / most + 1;
    struct sim_start *starts = calloc(batches, sizeof *starts);
    if (!starts) return -ENOMEM;
    for (size_t i = 0; i < batches; i++) {
        const struct rknpu_task *first = &entries[i * most];
        uint32_t left = slot.count - i * most;
        starts[i] = make_start(first->address, (uint64_t)first->body_words + NPU_TRAILER_WORDS,
                               left < most ? left : most);
    }
    plan->last_entries[plan->count] = &entries[slot.count - 1];
    plan->jobs[plan->count++] = (struct sim_job){core, request->flags & RKNPU_JOB_PINGPONG, starts, batches};
    return 0;
}

/* Whether the kernel's handler ever sees the interrupt that a batch's last entry waits for. */
static bool interrupt_arrives(const struct rknpu_task *entry, uint32_t enable) {
    static const uint32_t convolution_stages[] = {0x3, 0xc, 0x30, 0xc0};
    uint32_t last_stage = enable & NPU_ENABLE_PPU ? RKNPU_INTERRUPT_PPU : RKNPU_INTERRUPT_DPU;
    if (entry->interrupt_mask == last_stage) return true;
    violation(KERNEL_CHAIN,
              "a batch's last entry has int_mask %#x, but its task (enable mask %#x) ends with %#x; the job "
              "ends too soon or never",
              entry->interrupt_mask, enable, last_stage);
    for (size_t i = 0; i < sizeof convolution_stages / sizeof *convolution_stages; i++)
        if (entry->interrupt_mask == convolution_stages[i]) return enable & NPU_ENABLE_CNA;
    return false;
}

static bool core_finishes(const struct submission *submission, const struct rknpu_jobs *plan, size_t index) {
    const struct sim_job *job = &plan->jobs[index];
    const struct rknpu_task *entry = plan->last_entries[index];
    for (size_t i = job->start_count; i-- > 0; entry -= job->starts[i].task_count)
        if (!interrupt_arrives(entry, submission_last_enable(submission, index, i))) return false;
    return true;
}

/* The chip's counter: the tasks done since the last start, and 0 again once the core has done them all. */
static uint32_t task_counter(const struct sim_job *job, const struct sim_result *result) {
    size_t tasks = 0;
    for (size_t i = 0; i < job->start_count; i++) tasks += job->starts[i].task_count;
    return result->tasks_done == tasks ? 0 : result->tasks_done % vnpu_chip()->most_chained;
}

static int run_plan(struct rknpu_submit *request, struct space *space, const struct rknpu_jobs *plan) {
    struct submission submission = {
        .space = space,
        .jobs = plan->jobs,
        .job_count = plan->count,
        .window_user = {.cores = request->core_mask, .sent_ns = kernel_arrival_ns()}};
    struct sim_result results[NPU_MAX_CORES];
    if (!submission_begin(&submission)) return -ENOMEM;
    bool finished = submission_run(&submission, 0, plan->count, results);
    for (size_t i = 0; i < plan->count; i++) finished = finished && core_finishes(&submission, plan, i);
    double us = submission_end(&submission, finished);
    windows_leave(NULL, 0);
    if (!finished) {
        request->tasks_done = task_counter(&plan->jobs[0], &results[0]);
        machine_power_down();
        return -ETIMEDOUT;
    }
    request->tasks_done = request->task_count;
    if (!has_fault(FAULT_OLD)) request->elapsed_ns = (int64_t)(us * 1000);
    plan->last_entries[0]->interrupt_status = plan->last_entries[0]->interrupt_mask;
    /* The job is over, so its fence is any descriptor that polls as ready. */
    if (request->flags & RKNPU_JOB_FENCE_OUT) request->fence_fd = eventfd(1, EFD_CLOEXEC);
    return 0;
}

static int injected_error(void) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (has_fault(FAULT_OLD) && has_fault(FAULT_SIGNAL) && !sigismember(&blocked, SIGALRM)) return -EINTR;
    if (switch_drops_job()) {
        violation(KERNEL_SWITCH, "a job starts within 1 ms of a switch of address domain, and never runs");
        return -ETIMEDOUT;
    }
    if (!fault_is_due(FAULT_RESET)) return 0;
    usleep(RESET_US);
    machine_power_down();
    return -EINVAL;
}

int rknpu_submit(struct vnpu_file *file, void *argument) {
    (void)file;
    struct rknpu_submit *request = argument;
    int result = check_flags(request);
    if (result < 0) return result;
    struct space *space = space_of(request);
    const struct vnpu_buffer *array = task_array_of(request);
    if (!space || !array) return -EINVAL;
    /* All cores are idle, so the kernel would pick the first; under load it may be any. */
    if (request->core_mask == 0)
        request->core_mask = 1U << (settings()->strict ? random_below(core_count()) : 0);

    struct rknpu_jobs plan = {0};
    for (int core = 0; core < NPU_MAX_CORES && result == 0; core++)
        if (request->core_mask & 1U << core) result = plan_core(request, array, core, &plan);
    if (result == 0) result = injected_error();
    note_job_running(true);
    if (result == 0 && plan.count > 0) result = run_plan(request, space, &plan);
    note_job_running(false);
    for (size_t i = 0; i < plan.count; i++) free((void *)plan.jobs[i].starts);
    return result;
}
