/* A lane's tasks as words and relocations. Each task is decoded again, and checked as a board gets it. */
#include "backend/common/task_check.h"
#include "backend/rk3576/chip.h"
#include "backend/rk3576/task_form.h"
#include "npu/rk3576/rules.h"
#include "npu/rk3576/work.h"

/* Each address counts from the start of its arena. */
static void place_form(const struct lane_emission *emission, struct rk3576_filled *filled) {
    /* Lanes run at once, so each has a CBUF window of its own. */
    filled->form.cbuf_window = (int)(emission->lane - emission->step->lanes);
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        struct tile place = filled->places[stream];
        if (place.buffer)
            filled->form.addresses[stream] =
                (uint32_t)(address_of(emission->program, place.buffer).offset + place.offset);
    }
}

/* The buffer whose address the word holds, or NULL. */
static const struct buffer *buffer_of_word(const struct rk3576_filled *filled, uint64_t word) {
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        enum rk3576_register reg = rk3576_address_register(filled->form.kind, stream);
        if (reg != RK3576_REGISTER_COUNT && npu_word_offset(word) == rk3576_register_offsets[reg])
            return filled->places[stream].buffer;
    }
    return NULL;
}

static void check_as_loaded(struct rk3576_checker *checker, const struct lane_emission *emission,
                            enum rk3576_kind kind, const struct emitted_task *emitted) {
    uint64_t words[RK3576_MOST_WORDS + NPU_TRAILER_WORDS];
    load_task_on_trial(emission, emitted, words);
    rk3576_write_ending(kind, words + emitted->word_count, 0, 0);
    struct rk3576_task decoded;
    rk3576_decode(words, emitted->word_count + NPU_TRAILER_WORDS, &decoded);
    rk3576_check_task(checker, &decoded);
}

static bool emit_task(struct task_check *check, struct rk3576_checker *checker) {
    const struct lane_emission *emission = check->emission;
    struct rk3576_filled filled = rk3576_fill_task(check->task);
    const struct rk3576_form *form = &filled.form;
    place_form(emission, &filled);

    struct rk3576_regs regs;
    enum rk3576_field overflow = rk3576_encode(form, &regs);
    if (overflow != RK3576_FIELD_COUNT)
        return DIAG_FAIL(emission->diag, check->task->span,
                         "a task of form %s has a value that does not fit %s",
                         form_name(&check->task->form).text, rk3576_field_name(overflow));
    uint64_t words[RK3576_MOST_WORDS];
    struct task_relocation relocations[RK3576_STREAM_COUNT];
    struct emitted_task emitted = {.words = words,
                                   .word_count = rk3576_write_words(form, &regs, words),
                                   .enable = rk3576_enable_mask(form->kind),
                                   .relocations = relocations,
                                   .work = rk3576_form_work(form),
                                   .remark = form->cbuf_window ? "CBUF window 1" : "CBUF window 0"};
    for (size_t word = 0; word < emitted.word_count; word++) {
        const struct buffer *buffer = buffer_of_word(&filled, words[word]);
        if (!buffer) continue;
        check->buffers[emitted.relocation_count] = buffer;
        relocations[emitted.relocation_count++] =
            (struct task_relocation){word, address_of(emission->program, buffer).arena->index};
    }
    check->buffer_count = emitted.relocation_count;

    check_as_loaded(checker, emission, form->kind, &emitted);
    if (!check->failed) emission->take(emission->user, check->task, &emitted);
    return !check->failed;
}

bool rk3576_emit_lane(const struct lane_emission *emission) {
    struct task_check check = {.emission = emission};
    struct npu_rule_context context = task_check_context(&check);
    struct rk3576_checker checker = {.context = &context};
    for (size_t i = 0; i < emission->lane->tasks.count; i++) {
        check.task = &emission->lane->tasks.items[i];
        if (check.task->may_start_job) checker = (struct rk3576_checker){.context = &context};
        if (!emit_task(&check, &checker)) return false;
    }
    return true;
}
