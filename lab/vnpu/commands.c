/* Follows a submit's commands as the chip's fetcher will. */
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"
#include "lab/vnpu/submission.h"
#include "npu/words.h"

#include <inttypes.h>

enum { LARGEST_AMOUNT = 0xffff }; /* The fetcher's count has 16 bits. */

struct sim_start make_start(uint64_t address, uint64_t word_count, uint32_t task_count) {
    uint64_t amount = (word_count + 1) / 2 - 1; /* Pairs of words, less one. */
    if (address > UINT32_MAX)
        violation(KERNEL_ACCESS, "a task's address, %#" PRIx64 ", is cut to 32 bits", address);
    if (amount > LARGEST_AMOUNT)
        violation(KERNEL_ACCESS, "a task of %" PRIu64 " words overflows the 16-bit fetch amount", word_count);
    return (struct sim_start){(uint32_t)address, 2 * ((amount & LARGEST_AMOUNT) + 1), task_count};
}

bool ends_with_trailer(const uint64_t *words, uint32_t word_count) {
    return word_count >= 2 && words[word_count - 2] == npu_word(NPU_TARGET_SYNC, 0, 0) &&
           npu_word_is_enable(words[word_count - 1]);
}

static void check_ending(const uint64_t *words, struct sim_start fetch, const struct fetched_task *task,
                         bool by_link) {
    uint32_t extra = fetch.word_count - task->word_count;
    if (by_link && (!task->enable || extra > 1))
        violation(KERNEL_CHAIN, "a link asks for %u words, which is not the length of the task at %#x",
                  fetch.word_count, fetch.address);
    else if (!task->enable || !task->has_sound_ending || extra > 1 || (extra && words[task->word_count]))
        violation(KERNEL_TRAILER,
                  "the %u words fetched at %#x do not end with %s, and at most one zero; rknpu's count "
                  "leaves the trailer out, and rocket's includes it",
                  fetch.word_count, fetch.address, vnpu_chip()->endings);
}

/* False if the fetch faults, which the simulator will report. */
static bool fetch_task(const struct space *space, struct sim_start fetch, bool by_link,
                       struct fetched_task *task) {
    if (fetch.address % NPU_ATOM_BYTES) {
        violation(KERNEL_ACCESS, "the task at %#x does not start on a multiple of 16", fetch.address);
        return false;
    }
    size_t size = fetch.word_count * sizeof(uint64_t);
    const uint64_t *words = (const uint64_t *)space_map(space, fetch.address, size);
    if (!words) return false;
    struct vnpu_buffer *buffer = space_find(space, fetch.address);
    cache_check(buffer, fetch.address - buffer->address, size, false);
    *task = vnpu_chip()->check_task(words, fetch);
    check_ending(words, fetch, task, by_link);
    return true;
}

static bool fetch_chain(struct submission *submission, size_t job, struct sim_start fetch) {
    uint32_t last_enable = 0;
    for (uint32_t i = 0; i < fetch.task_count && fetch.word_count; i++) {
        struct fetched_task task;
        bool fetched = fetch_task(submission->space, fetch, i > 0, &task);
        struct trace_writer_task place = {fetch.address, fetched ? task.word_count : fetch.word_count};
        if (!LIST_ADD(&submission->tasks, place)) return false;
        if (!fetched || !task.enable) break;
        if (task.is_for_another_chip) submission->fetched[job].is_for_another_chip = true;
        if (task.next_words && !job_follows_links(&submission->jobs[job]))
            violation(
                KERNEL_TASK,
                "the task at %#x is linked to another; rocket starts each itself, and links may stall it",
                fetch.address);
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
            if (!fetch_chain(submission, j, submission->jobs[j].starts[i])) return false;
        fetched->task_count = submission->tasks.count - fetched->first_task;
    }
    return true;
}

uint32_t submission_last_enable(const struct submission *submission, size_t job, size_t start) {
    return submission->last_enables.items[submission->fetched[job].first_start + start];
}
