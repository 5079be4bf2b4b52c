/* ork-trace dump. */
#include "lab/trace/chip.h"
#include "lab/trace/commands.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct trace_symbols {
    const struct trace *trace;
    const uint64_t *words;
    char text[TRACE_MESSAGE_SIZE];
};

static const char *name_address(struct trace_symbols *symbols, uint32_t address) {
    const struct trace_buffer *buffer = trace_buffer_at(symbols->trace, address, 1);
    if (!buffer) return NULL;
    snprintf(symbols->text, sizeof symbols->text, "%s + 0x%" PRIx32, buffer->name, address - buffer->address);
    return symbols->text;
}

/* An address of 0 is nearly always a register that is not in use. */
static const char *name_word(void *user, size_t index) {
    struct trace_symbols *symbols = user;
    uint64_t word = symbols->words[index];
    bool link = npu_word_target(word) == NPU_TARGET_PC && npu_word_offset(word) == NPU_PC_BASE_ADDRESS;
    const struct npu_register_map *map = symbols->trace->chip->registers;
    if (!npu_word_value(word) || !(link || npu_register_is_address(map, map->word_register(word))))
        return NULL;
    return name_address(symbols, npu_word_value(word));
}

bool dump_trace(const struct trace *trace) {
    void *tasks = trace->chip->decode(trace, NULL);
    if (!tasks) return false;
    size_t next = 0;
    if (*trace->what) printf("%s\n", trace->what);
    for (const struct trace_buffer *buffer = trace->buffers; buffer < trace->buffers + trace->buffer_count;
         buffer++)
        printf("buffer %s: %zu bytes at 0x%08" PRIx32 "\n", buffer->name, buffer->size, buffer->address);
    for (size_t index = 0; index < trace->job_count; index++) {
        const struct trace_job *job = &trace->jobs[index];
        printf("job %zu: core %d, %s, ping-pong %s\n", index, job->core,
               job->chained ? "chained" : "each task started by itself", job->pingpong ? "on" : "off");
        for (size_t i = 0; i < job->task_count; i++) {
            const struct trace_task *task = &job->tasks[i];
            const struct trace_buffer *buffer = trace_buffer_at(trace, task->address, 0);
            printf("  task %zu: %" PRIu32 " words at %s + 0x%" PRIx32 "\n", i, task->word_count, buffer->name,
                   task->address - buffer->address);
            trace->chip->print_summary(tasks, next++, "    ");
            struct trace_symbols symbols = {.trace = trace, .words = task->words};
            npu_print_words(trace->chip->registers, stdout, task->words, task->word_count, "    ", name_word,
                            &symbols);
        }
    }
    free(tasks);
    return true;
}
