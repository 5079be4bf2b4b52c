/* A lane's tasks as words and relocations. */
#include "backend/rk3576/chip.h"
#include "backend/rk3576/task_form.h"
#include "npu/rk3576/work.h"

static bool emit_task(const struct lane_emission *emission, const struct task *task) {
    struct rk3576_filled filled = rk3576_fill_task(task);
    struct rk3576_form *form = &filled.form;
    /* Lanes run at once, so each has a window of its own. */
    form->cbuf_window = (int)(emission->lane - emission->step->lanes);
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
        struct tile place = filled.places[stream];
        if (place.buffer)
            form->addresses[stream] =
                (uint32_t)(address_of(emission->program, place.buffer).offset + place.offset);
    }

    struct rk3576_regs regs;
    enum rk3576_field overflow = rk3576_encode(form, &regs);
    if (overflow != RK3576_FIELD_COUNT)
        return DIAG_FAIL(emission->diag, task->span, "a task of form %s has a value that does not fit %s",
                         form_name(&task->form).text, rk3576_field_name(overflow));
    uint64_t words[RK3576_MOST_WORDS];
    uint32_t count = rk3576_write_words(form, &regs, words);

    struct task_relocation relocations[RK3576_STREAM_COUNT];
    size_t relocation_count = 0;
    for (uint32_t word = 0; word < count; word++)
        for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT; stream++) {
            enum rk3576_register reg = rk3576_address_register(form->kind, stream);
            if (reg == RK3576_REGISTER_COUNT || npu_word_offset(words[word]) != rk3576_register_offsets[reg])
                continue;
            uint32_t arena = address_of(emission->program, filled.places[stream].buffer).arena->index;
            relocations[relocation_count++] = (struct task_relocation){word, arena};
        }

    struct emitted_task emitted = {.words = words,
                                   .word_count = count,
                                   .enable = rk3576_enable_mask(form->kind),
                                   .relocations = relocations,
                                   .relocation_count = relocation_count,
                                   .work = rk3576_form_work(form),
                                   .remark = form->cbuf_window ? "CBUF window 1" : "CBUF window 0"};
    emission->take(emission->user, task, &emitted);
    return true;
}

bool rk3576_emit_lane(const struct lane_emission *emission) {
    for (size_t i = 0; i < emission->lane->tasks.count; i++)
        if (!emit_task(emission, &emission->lane->tasks.items[i])) return false;
    return true;
}
