/* Follows a submit's commands as the chip's fetcher will, and checks what the kernel's contract asks of them.
 */
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"
#include "lab/vnpu/submission.h"
#include "npu/rk3588/geometry.h"

#include <inttypes.h>

enum { LARGEST_AMOUNT = 0xffff, ALTERNATE_GROUPS = 0xe };

struct sim_start make_start(uint64_t address, uint64_t word_count, uint32_t task_count) {
    uint64_t amount = (word_count + 1) / 2 - 1; /* Pairs of words, less one. */
    if (address > UINT32_MAX)
        violation(KERNEL_ACCESS, "a task's address, %#" PRIx64 ", is cut to 32 bits", address);
    if (amount > LARGEST_AMOUNT)
        violation(KERNEL_ACCESS, "a task of %" PRIu64 " words overflows the 16-bit fetch amount", word_count);
    return (struct sim_start){(uint32_t)address, 2 * ((amount & LARGEST_AMOUNT) + 1), task_count};
}

static void check_ending(const uint64_t *words, struct sim_start fetch, const struct rk3588_task *task,
                         bool by_link) {
    uint32_t extra = fetch.word_count - task->word_count;
    bool has_sync = task->word_count >= 2 && words[task->word_count - 2] == (uint64_t)RK3588_TARGET_SYNC
                                                                                << 48;
    if (by_link && (!task->enable || extra > 1))
        violation(KERNEL_CHAIN, "a link asks for %u words, which is not the length of the task at %#x",
                  fetch.word_count, fetch.address);
    else if (!task->enable || !has_sync || extra > 1 || (extra && words[task->word_count]))
        violation(
            KERNEL_TRAILER,
            "the %u words fetched at %#x do not end with the sync word, the enable word and at most one "
            "zero; rknpu's count leaves the trailer out, and rocket's includes it",
            fetch.word_count, fetch.address);
}

static bool has_operand_set_up(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (!(task->enable & RK3588_ENABLE_RDMA)) return false;
    for (int reg = REG_RDMA_DATA_CUBE_WIDTH; reg <= REG_RDMA_EW_SURF_NOTCH; reg++)
        if (!task->written[reg]) return false;
    bool has_operand = rk3588_get(regs, DPU_EW_OP_SRC) && !rk3588_get(regs, DPU_EW_BYPASS);
    return has_operand || (rk3588_get(regs, RDMA_MRDMA_DISABLE) && rk3588_get(regs, RDMA_ERDMA_DISABLE));
}

static void check_registers(uint32_t address, const struct rk3588_task *task) {
    static const enum rk3588_register pointers[] = {REG_DPU_S_POINTER, REG_RDMA_S_POINTER, REG_PPU_S_POINTER,
                                                    REG_PPU_RDMA_S_POINTER};
    if (task->written[REG_CNA_S_POINTER] || task->written[REG_CORE_S_POINTER])
        violation(KERNEL_STATE, "the task at %#x writes 0x1004 or 0x3004, which belong to the kernel",
                  address);
    for (size_t i = 0; i < sizeof pointers / sizeof *pointers; i++) {
        const struct rk3588_register_info *pointer = &rk3588_registers[pointers[i]];
        if (rk3588_block_enabled(task->enable, pointer->block) &&
            task->regs.value[pointers[i]] != ALTERNATE_GROUPS)
            violation(KERNEL_STATE, "the task at %#x does not write 0xe to %#x, its block's group pointer",
                      address, pointer->offset);
    }
    if (task->enable & RK3588_ENABLE_CNA && !has_operand_set_up(task))
        violation(KERNEL_STATE,
                  "the convolution at %#x does not enable DPU_RDMA, write all its registers and turn off the "
                  "reads it does not use, so it depends on what ran before",
                  address);
    if (settings()->driver == NPU_DRIVER_ROCKET && task->next_words)
        violation(KERNEL_TASK,
                  "the task at %#x is linked to another; rocket starts each itself, and links may stall it",
                  address);
}

/* False if the fetch faults, which the simulator will report. */
static bool fetch_task(const struct space *space, struct sim_start fetch, bool by_link,
                       struct rk3588_task *task) {
    if (fetch.address % NPU_ATOM_BYTES) {
        violation(KERNEL_ACCESS, "the task at %#x does not start on a multiple of 16", fetch.address);
        return false;
    }
    size_t size = fetch.word_count * sizeof(uint64_t);
    const uint64_t *words = (const uint64_t *)space_map(space, fetch.address, size);
    if (!words) return false;
    struct buffer *buffer = space_find(space, fetch.address);
    cache_check(buffer, fetch.address - buffer->address, size, false);
    rk3588_decode(words, fetch.word_count, NULL, task);
    check_ending(words, fetch, task, by_link);
    check_registers(fetch.address, task);
    return true;
}

static bool fetch_chain(struct submission *submission, struct sim_start fetch) {
    uint32_t last_enable = 0;
    for (uint32_t i = 0; i < fetch.task_count && fetch.word_count; i++) {
        struct rk3588_task task;
        bool fetched = fetch_task(submission->space, fetch, i > 0, &task);
        struct trace_writer_task place = {fetch.address, fetched ? task.word_count : fetch.word_count};
        if (!LIST_ADD(&submission->tasks, place)) return false;
        if (!fetched || !task.enable) break;
        if (i + 1 == fetch.task_count) last_enable = task.enable;
        fetch.address = task.next_address;
        fetch.word_count = task.next_words;
    }
    return LIST_ADD(&submission->last_enables, last_enable);
}

bool fetch_commands(struct submission *submission) {
    submission->fetched = calloc(submission->job_count, sizeof *submission->fetched);
    if (!submission->fetched) return false;
    for (size_t j = 0; j < submission->job_count; j++) {
        struct fetched_job *fetched = &submission->fetched[j];
        fetched->first_task = submission->tasks.count;
        fetched->first_start = submission->last_enables.count;
        for (size_t i = 0; i < submission->jobs[j].start_count; i++)
            if (!fetch_chain(submission, submission->jobs[j].starts[i])) return false;
        fetched->task_count = submission->tasks.count - fetched->first_task;
    }
    return true;
}

uint32_t submission_last_enable(const struct submission *submission, size_t job, size_t start) {
    return submission->last_enables.items[submission->fetched[job].first_start + start];
}
