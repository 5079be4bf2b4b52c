/* A task must be, word for word, what the encoder writes for some form. This rule stops no simulation. */
#include "npu/rk3576/form.h"
#include "npu/rk3576/rules/checks.h"

static void report_word(struct rk3576_checker *checker, const char *kind, uint32_t index, uint64_t word,
                        uint64_t wanted) {
    enum rk3576_register reg = rk3576_word_register(wanted);
    if (rk3576_word_register(word) == reg)
        rk3576_report_bits(checker, RK3576_RULE_WHOLE_FORM, NPU_RISKY, reg, npu_word_value(word ^ wanted),
                           "the register is 0x%08" PRIx32 ", and the %s form has 0x%08" PRIx32,
                           npu_word_value(word), kind, npu_word_value(wanted));
    else
        rk3576_report_bits(checker, RK3576_RULE_WHOLE_FORM, NPU_RISKY, reg, 0,
                           "the %s form writes this register as word %" PRIu32 ", and the task does not",
                           kind, index);
}

void rk3576_check_whole_form(struct rk3576_checker *checker, const struct rk3576_task *task) {
    struct rk3576_form form;
    uint32_t wrong;
    bool is_form =
        rk3576_recognise((struct npu_words){task->words, task->list_words}, task->enable, &form, &wrong);
    if (is_form && !task->stray_words) return;

    struct rk3576_regs regs;
    uint64_t wanted[RK3576_MOST_WORDS];
    enum rk3576_field overflow = rk3576_encode(&form, &regs);
    uint32_t count = rk3576_write_words(&form, &regs, wanted);
    const char *kind = rk3576_kind_name(form.kind);
    if (overflow != RK3576_FIELD_COUNT)
        rk3576_report(checker, RK3576_RULE_WHOLE_FORM, NPU_RISKY, overflow,
                      "at these sizes, the %s form's value does not fit the field", kind);
    else if (wrong < count)
        report_word(checker, kind, wrong, wrong < task->list_words ? task->words[wrong] : 0, wanted[wrong]);
    else
        rk3576_report(checker, RK3576_RULE_WHOLE_FORM, NPU_RISKY, RK3576_FIELD_COUNT,
                      "words that the %s form does not have follow its last", kind);
}
