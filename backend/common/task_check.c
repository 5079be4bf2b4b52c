#include "backend/common/task_check.h"

#include <string.h>

/* The task's buffer that holds all of [begin, end), or NULL. `offset` gets where that starts in it. */
static const struct buffer *buffer_holding(const struct task_check *check, int64_t begin, int64_t end,
                                           int64_t *offset) {
    const struct lane_emission *emission = check->emission;
    for (size_t i = 0; i < check->buffer_count; i++) {
        const struct buffer *buffer = check->buffers[i];
        struct address address = address_of(emission->program, buffer);
        int64_t first = emission->arena_addresses[address.arena->index] + address.offset;
        *offset = begin - first;
        if (begin >= first && end <= first + buffer_bytes(emission->program->steps->plan, buffer))
            return buffer;
    }
    return NULL;
}

static bool is_inside_a_buffer(void *user, int64_t begin, int64_t end) {
    int64_t offset;
    return buffer_holding(user, begin, end, &offset) != NULL;
}

/* Records are literals. Most other constants are made only when the blob is written. */
static const uint8_t *read_literal(void *user, int64_t begin, int64_t end) {
    int64_t offset;
    const struct buffer *buffer = buffer_holding(user, begin, end, &offset);
    const struct storage *storage = buffer ? buffer->tensor->storage : NULL;
    return storage && storage->literal ? (const uint8_t *)storage->literal + offset : NULL;
}

static void report_finding(void *user, const struct npu_finding *finding) {
    struct task_check *check = user;
    if (check->failed) return;
    check->failed = true;

    struct diag *diag = check->emission->diag;
    char text[2 * sizeof finding->message];
    npu_finding_text(finding, text, sizeof text);
    diag_error(diag, check->task->span, "a task of form %s would break a rule of the chip: %s",
               form_name(&check->task->form).text, text);
    diag_hint(diag, "unless a target file has raised a limit, this is a fault in orkc; please report it");
}

struct npu_rule_context task_check_context(struct task_check *check) {
    return (struct npu_rule_context){.pingpong = check->emission->step->pingpong,
                                     .is_mapped = is_inside_a_buffer,
                                     .read = read_literal,
                                     .report = report_finding,
                                     .user = check};
}

void load_task_on_trial(const struct lane_emission *emission, const struct emitted_task *emitted,
                        uint64_t *words) {
    memcpy(words, emitted->words, emitted->word_count * sizeof *words);
    for (size_t i = 0; i < emitted->relocation_count; i++) {
        struct task_relocation relocation = emitted->relocations[i];
        words[relocation.word] =
            npu_word_plus(words[relocation.word], emission->arena_addresses[relocation.arena]);
    }
}
