/* The rules that keep a task inside what others have seen work. The chip itself checks nothing. */
#ifndef ORK_NPU_RK3588_RULES_H
#define ORK_NPU_RK3588_RULES_H

#include "npu/finding.h"
#include "npu/rk3588/runs.h"
#include "npu/rk3588/task.h"

/* The names are stable, and docs/chip.md says what each rule asks. The last five need values or several
 * cores, so only the simulator checks them. */
#define RK3588_RULES(X)                 \
    X(MODELLED, "modelled-values")      \
    X(FIELD_LIMITS, "field-limits")     \
    X(SIZES_AGREE, "sizes-agree")       \
    X(WHOLE_GROUPS, "whole-groups")     \
    X(TASK_WIDTH, "task-width")         \
    X(FEATURE_BANKS, "feature-banks")   \
    X(LINE_LENGTH, "line-length")       \
    X(GRAINS, "feature-grains")         \
    X(WEIGHT_BANKS, "weight-banks")     \
    X(ENVELOPE, "tested-shapes")        \
    X(WINDOW, "tested-windows")         \
    X(DECONV, "deconv")                 \
    X(PAD_VALUE, "pad-value")           \
    X(POOL_WINDOW, "pool-window")       \
    X(POOL_INPUT, "pool-input")         \
    X(POOL_WIDTH, "pool-width")         \
    X(SHIFTS, "equal-shifts")           \
    X(WRITER, "writer-groups")          \
    X(REUSE, "reuse")                   \
    X(COMPLETE, "all-registers")        \
    X(FIXED_VALUES, "fixed-values")     \
    X(FORBIDDEN, "forbidden-registers") \
    X(DMA, "operand-dma")               \
    X(EW_WORD, "ew-settings")           \
    X(COMBINATION, "type-combinations") \
    X(NARROWING, "narrowing")           \
    X(OVERLAP, "no-overlap")            \
    X(TABLE_JOB, "table-job")           \
    X(ADDRESSES, NPU_RULE_ADDRESSES)    \
    X(CHAIN, NPU_RULE_CHAIN)            \
    X(FINITE_PADDING, "finite-padding") \
    X(TABLE_RANGE, "table-range")       \
    X(ZERO_TO_FP16, "zero-to-fp16")     \
    X(FP16_EXPONENT, "fp16-exponent")   \
    X(CORE_CONFLICT, NPU_RULE_CORE_CONFLICT)

#define RK3588_RULE_ENUM(id, name) RULE_##id,
enum rk3588_rule { RK3588_RULES(RK3588_RULE_ENUM) RK3588_RULE_COUNT };

const char *rk3588_rule_name(enum rk3588_rule rule);

/* Whether a task that enables the register's block must write it. */
bool rk3588_register_is_required(enum rk3588_register reg);

/* What CBUF holds of one operand. */
struct rk3588_held {
    bool valid;
    struct rk3588_region region;
    uint32_t format[3];
};

/* The same a task at a time: start each job with all but `context` zero. */
struct rk3588_checker {
    const struct npu_rule_context *context;
    size_t index, findings;
    struct rk3588_held feature, weights;
    uint32_t bank_split;
    bool table_loaded, table_settings_seen, table_fault_waits;
    bool table_loaded_apart; /* By a task that does not use it. */
    uint64_t table_hash;
    uint32_t table_settings[REG_DPU_LUT_LO_SLOPE_SHIFT - REG_DPU_LUT_CFG + 1];
    size_t table_fault_task;
    enum rk3588_register table_fault_register;
};

void rk3588_check_task(struct rk3588_checker *checker, const struct rk3588_task *task);

/* Reports a finding about the task at `checker->index`. */
void rk3588_report(struct rk3588_checker *checker, enum rk3588_rule rule, enum npu_effect effect,
                   enum rk3588_field field, const char *format, ...) __attribute__((format(printf, 5, 6)));

#endif
