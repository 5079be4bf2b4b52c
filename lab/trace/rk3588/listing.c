/* The words of one task as text, and the differences between two tasks. */
#include "lab/trace/rk3588/trace.h"
#include "npu/rk3588/print.h"

#include <inttypes.h>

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
    if (!npu_word_value(word) || !(link || rk3588_register_is_address(rk3588_word_register(word))))
        return NULL;
    return name_address(symbols, npu_word_value(word));
}

void rk3588_trace_print_task(const struct trace *trace, const struct trace_task *task, const void *tasks,
                             size_t index) {
    rk3588_print_summary(stdout, (const struct rk3588_task *)tasks + index, "    ");
    struct trace_symbols symbols = {.trace = trace, .words = task->words};
    rk3588_print_words(stdout, task->words, task->word_count, "    ", name_word, &symbols);
}

struct diff_place {
    size_t job, task;
    size_t *differences;
};

static void start_difference(const struct diff_place *place) {
    printf("job %zu, task %zu: ", place->job, place->task);
    ++*place->differences;
}

static void diff_register(const struct diff_place *place, const struct rk3588_regs *a,
                          const struct rk3588_regs *b, enum rk3588_register reg) {
    const char *block = rk3588_block_name(rk3588_registers[reg].block);
    uint32_t unnamed = a->value[reg] ^ b->value[reg];
    for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++) {
        if (rk3588_fields[field].reg != reg || rk3588_get(a, field) == rk3588_get(b, field)) continue;
        unnamed &= ~(rk3588_field_max(field) << rk3588_fields[field].low);
        char left[RK3588_FIELD_TEXT_SIZE];
        char right[RK3588_FIELD_TEXT_SIZE];
        start_difference(place);
        printf("%s.%s: %s -> %s\n", block, rk3588_field_name(field), rk3588_field_text(a, field, left),
               rk3588_field_text(b, field, right));
    }
    if (!unnamed) return;
    start_difference(place);
    printf("%s.%s, unnamed bits: 0x%" PRIx32 " -> 0x%" PRIx32 "\n", block, rk3588_register_name(reg),
           a->value[reg] & unnamed, b->value[reg] & unnamed);
}

static void diff_words(const struct diff_place *place, const char *what, uint32_t a, uint32_t b) {
    if (a == b) return;
    start_difference(place);
    printf("words %s: %" PRIu32 " -> %" PRIu32 "\n", what, a, b);
}

/* Links differ with addresses and lengths, so only what one fails to fetch is compared. */
static uint32_t words_missed(const struct trace_job *job, size_t index, const struct rk3588_task *task) {
    if (!job->chained || index + 1 == job->task_count) return 0;
    const struct trace_task *next = &job->tasks[index + 1];
    uint32_t fetched = task->next_address == next->address ? task->next_words : 0;
    return fetched < next->word_count ? next->word_count - fetched : 0;
}

static void diff_task(const struct diff_place *place, const struct rk3588_task *a,
                      const struct rk3588_task *b) {
    diff_words(place, "that name no register", a->stray_words, b->stray_words);
    if (a->enable != b->enable) {
        start_difference(place);
        printf("enable mask: 0x%" PRIx32 " -> 0x%" PRIx32 "\n", a->enable, b->enable);
    }
    if (a->table_writes != b->table_writes || a->table_hash != b->table_hash) {
        start_difference(place);
        printf("the table's entries differ: %" PRIu32 " -> %" PRIu32 " are loaded\n", a->table_writes,
               b->table_writes);
    }
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        if (a->regs.value[reg] == b->regs.value[reg] || rk3588_register_is_address(reg) ||
            reg == REG_DPU_LUT_ACCESS_DATA)
            continue;
        if (rk3588_block_enabled(a->enable & b->enable, rk3588_registers[reg].block))
            diff_register(place, &a->regs, &b->regs, reg);
    }
}

size_t rk3588_trace_diff_tasks(size_t job, const struct trace_job *jobs[2], void *const tasks[2],
                               const size_t first[2]) {
    const struct rk3588_task *left = (const struct rk3588_task *)tasks[0] + first[0];
    const struct rk3588_task *right = (const struct rk3588_task *)tasks[1] + first[1];
    size_t differences = 0;
    for (size_t task = 0; task < jobs[0]->task_count && task < jobs[1]->task_count; task++) {
        struct diff_place place = {job, task, &differences};
        diff_task(&place, &left[task], &right[task]);
        diff_words(&place, "of the next task that the link misses", words_missed(jobs[0], task, &left[task]),
                   words_missed(jobs[1], task, &right[task]));
    }
    return differences;
}
