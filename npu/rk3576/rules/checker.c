/* The checker itself, and the rules that tie a task to the others in its job. */
#include "npu/rk3576/form.h"
#include "npu/rk3576/print.h"
#include "npu/rk3576/rules/checks.h"

#define RULE_NAME(id, name) name,
const char *const rk3576_rule_names[RK3576_RULE_COUNT] = {RK3576_RULES(RULE_NAME)};

static struct npu_finding new_finding(struct rk3576_checker *checker, enum rk3576_rule rule,
                                      enum npu_effect effect, enum rk3576_field field) {
    struct npu_finding finding = {.task = checker->index, .rule = rk3576_rule_names[rule], .effect = effect};
    checker->findings++;
    if (field == RK3576_FIELD_COUNT) return finding;
    finding.block = rk3576_block_name(rk3576_block_of(rk3576_fields[field].reg));
    finding.field = rk3576_field_name(field);
    return finding;
}

void rk3576_report(struct rk3576_checker *checker, enum rk3576_rule rule, enum npu_effect effect,
                   enum rk3576_field field, const char *format, ...) {
    struct npu_finding finding = new_finding(checker, rule, effect, field);
    va_list arguments;
    va_start(arguments, format);
    npu_report(checker->context, &finding, format, arguments);
    va_end(arguments);
}

void rk3576_report_bits(struct rk3576_checker *checker, enum rk3576_rule rule, enum npu_effect effect,
                        enum rk3576_register reg, uint32_t bits, const char *format, ...) {
    struct npu_finding finding =
        new_finding(checker, rule, effect, npu_field_of_bits(&rk3576_register_map, reg, bits));
    if (!finding.field) {
        finding.block = rk3576_block_name(rk3576_block_of(reg));
        finding.field = rk3576_register_name(reg);
    }
    va_list arguments;
    va_start(arguments, format);
    npu_report(checker->context, &finding, format, arguments);
    va_end(arguments);
}

void rk3576_check_range(struct rk3576_checker *checker, enum rk3576_rule rule, enum rk3576_field field,
                        const char *what, int64_t value, int64_t least, int64_t most) {
    if (value < least || value > most)
        rk3576_report(checker, rule, NPU_RISKY, field, "%s is %" PRId64 ", but must be at %s %" PRId64, what,
                      value, value < least ? "least" : "most", value < least ? least : most);
}

static void check_sequence(struct rk3576_checker *checker, const struct rk3576_task *task) {
    enum rk3576_kind kind = task->shape.kind;
    bool is_chained = checker->is_linked_to || task->next_words;
    bool has_table = kind == RK3576_LOAD || task->shape.looks_up;
    if (rk3576_is_float_product(kind) && task->ending != RK3576_BLOCK_STARTS)
        rk3576_report(checker, RK3576_RULE_ENDING, NPU_RISKY, RK3576_FIELD_COUNT,
                      "the %s form is not known to work with the trailer, and must start each block itself",
                      rk3576_kind_name(kind));
    if (is_chained && has_table)
        rk3576_report(
            checker, RK3576_RULE_TABLE_JOB, NPU_RISKY, RK3576_FIELD_COUNT,
            "a chain loses the table, so each task that loads or uses it must be started by itself");
    else if (is_chained && !rk3576_may_chain(&(struct rk3576_form){.kind = kind}))
        rk3576_report(checker, RK3576_RULE_CHAINED_FORMS, NPU_RISKY, RK3576_FIELD_COUNT,
                      "the %s form is not known to work in a chain", rk3576_kind_name(kind));
    else if (task->shape.looks_up && !checker->table_loaded)
        rk3576_report(checker, RK3576_RULE_TABLE_JOB, NPU_RISKY, DPU_EW_LUT_BYPASS,
                      "the table is used, but this job has not loaded it since its last chain");
    checker->table_loaded = !is_chained && (checker->table_loaded || kind == RK3576_LOAD);
}

void rk3576_check_task(struct rk3576_checker *checker, const struct rk3576_task *task) {
    if (!task->enable) {
        rk3576_report(checker, RK3576_RULE_CHAIN, NPU_HANGS, RK3576_FIELD_COUNT,
                      "the task's words enable no block");
    } else if (rk3576_check_modelled(checker, task)) {
        if (rk3576_convolves(task->shape.kind)) rk3576_check_convolution(checker, task);
        if (rk3576_pools(task->shape.kind)) rk3576_check_pool(checker, task);
        rk3576_check_sizes(checker, task);
        rk3576_check_memory(checker, task);
        check_sequence(checker, task);
        /* Last, since any other finding says more. */
        rk3576_check_whole_form(checker, task);
    }
    checker->is_linked_to = task->next_words != 0;
    checker->index++;
}
