#include "lab/selftest/rk3588/case_trace.h"

#include "backend/rk3588/emit.h"
#include "lab/trace/rk3588/chip.h"

#include <string.h>

enum { TASK_BYTES = (MAX_TASK_WORDS + NPU_TRAILER_WORDS + 1) / 2 * NPU_ATOM_BYTES };

bool rk3588_start_case_trace(struct case_layout layout, struct trace *trace) {
    layout.bytes[COMMANDS] = (int64_t)layout.cores * layout.chain * TASK_BYTES;
    return start_case_trace(&rk3588_trace_chip, &layout, trace);
}

/* Backwards, since each trailer gives the length of the next task. */
bool rk3588_emit_case_job(const struct target *target, const struct task *tasks, int core,
                          struct trace *trace) {
    const struct trace_buffer *commands = &trace->buffers[COMMANDS];
    struct trace_job *job = &trace->jobs[core];
    struct trace_task next = {0};
    for (size_t index = job->task_count; index-- > 0;) {
        struct rk3588_task_words emitted;
        if (!rk3588_emit_task(target, &tasks[index], &emitted, &(struct diag){.stream = stderr}))
            return false;
        size_t offset = (core * job->task_count + index) * TASK_BYTES;
        uint64_t *words = (void *)(commands->bytes + offset);
        memcpy(words, emitted.words, emitted.word_count * sizeof *words);
        npu_write_trailer(words + emitted.word_count, emitted.enable, next.address, next.word_count);
        next = job->tasks[index] =
            (struct trace_task){commands->address + offset, emitted.word_count + NPU_TRAILER_WORDS, words};
    }
    return true;
}
