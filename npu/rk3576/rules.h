/* The rules that keep a task inside what others have seen work on an RK3576. */
#ifndef ORK_NPU_RK3576_RULES_H
#define ORK_NPU_RK3576_RULES_H

#include "npu/finding.h"
#include "npu/rk3576/task.h"

#define RK3576_CBUF_WINDOWS_RULE "cbuf-windows"

/* The names are stable, and docs/rk3576.md says what each rule asks. Those from `multipliers` on need values,
 * which the context may supply. Only the simulator checks the last three. */
#define RK3576_RULES(X)                      \
    X(WHOLE_FORM, "whole-form")              \
    X(COMPLETE, "all-registers")             \
    X(MODELLED, "modelled-values")           \
    X(NO_FP16, "no-fp16-output")             \
    X(SUM_WORDS, "sum-words")                \
    X(FIELD_LIMITS, "field-limits")          \
    X(SIZES_AGREE, "sizes-agree")            \
    X(PAD_AFTER, "pad-after")                \
    X(PAD_VALUE, "pad-value")                \
    X(WHOLE_GROUPS, "whole-groups")          \
    X(SURFACES, "surface-strides")           \
    X(FEATURE_BANKS, "feature-banks")        \
    X(WEIGHT_BANKS, "weight-banks")          \
    X(CONV_SIZE, "conv-size")                \
    X(INT32_SHAPE, "int32-shape")            \
    X(FLOAT_SHAPE, "float-shape")            \
    X(W4_SHAPE, "w4-shape")                  \
    X(FLOATCONV_SHAPE, "floatconv-shape")    \
    X(IMAGE_SHAPE, "image-shape")            \
    X(POOL_WINDOW, "pool-window")            \
    X(POOL_INPUT, "pool-input")              \
    X(POOL_WIDTH, "pool-width")              \
    X(POOL_MODE, "pool-mode")                \
    X(SCALE, "scale")                        \
    X(ADDRESSES, NPU_RULE_ADDRESSES)         \
    X(SPARE_MAPPING, "spare-mapping")        \
    X(OVERLAP, "no-overlap")                 \
    X(CHAIN, NPU_RULE_CHAIN)                 \
    X(ENDING, "ending")                      \
    X(CHAINED_FORMS, "chained-forms")        \
    X(TABLE_JOB, "table-job")                \
    X(MULTIPLIERS, "multipliers")            \
    X(WEIGHT_OFFSETS, "weight-offsets")      \
    X(SHIFT_ZEROS, "shift-zeros")            \
    X(FINITE_PADDING, "finite-padding")      \
    X(CORE_CONFLICT, NPU_RULE_CORE_CONFLICT) \
    X(CBUF_WINDOWS, RK3576_CBUF_WINDOWS_RULE)

#define RK3576_RULE_ENUM(id, name) RK3576_RULE_##id,
enum rk3576_rule { RK3576_RULES(RK3576_RULE_ENUM) RK3576_RULE_COUNT };

extern const char *const rk3576_rule_names[RK3576_RULE_COUNT];

/* Takes a job's tasks in order. Start each job with all but `context` zero. */
struct rk3576_checker {
    const struct npu_rule_context *context;
    size_t index, findings;
    bool is_linked_to; /* The task before leads to the next. */
    bool table_loaded;
};

/* The task must have its ending, since that says whether it is in a chain, and its words must still be there.
 */
void rk3576_check_task(struct rk3576_checker *checker, const struct rk3576_task *task);

/* Reports a finding about the task at `checker->index`. `field` may be RK3576_FIELD_COUNT. */
void rk3576_report(struct rk3576_checker *checker, enum rk3576_rule rule, enum npu_effect effect,
                   enum rk3576_field field, const char *format, ...) __attribute__((format(printf, 5, 6)));

#endif
