/* The checks behind npu/rk3588/rules.h. Each is called only for tasks that enable the blocks that it looks
 * at. */
#ifndef ORK_NPU_RK3588_RULES_CHECKS_H
#define ORK_NPU_RK3588_RULES_CHECKS_H

#include "base/numbers.h"
#include "npu/rk3588/rules.h"
#include "npu/rk3588/stages.h"

#include <inttypes.h>

void rk3588_check_convolution(struct rk3588_checker *checker, const struct rk3588_task *task);
/* Of a spatial convolution: its filter's size, stride, dilation and padding. */
void rk3588_check_window(struct rk3588_checker *checker, const struct rk3588_task *task);
void rk3588_check_dpu(struct rk3588_checker *checker, const struct rk3588_task *task);
void rk3588_check_pooling(struct rk3588_checker *checker, const struct rk3588_task *task);
/* What depends on the tasks before: reuse, and the table. */
void rk3588_check_sequence(struct rk3588_checker *checker, const struct rk3588_task *task);

/* Reports a value whose effect nobody knows, if `condition` holds. */
void rk3588_check_unknown_if(struct rk3588_checker *checker, const struct rk3588_task *task, bool condition,
                             enum rk3588_field field);

/* Reports a field that does not hold `expected`. */
void rk3588_check_value(struct rk3588_checker *checker, const struct rk3588_task *task, enum rk3588_rule rule,
                        enum npu_effect effect, enum rk3588_field field, int64_t expected);

/* Reports a field that holds more than is known to work `where`. */
void rk3588_check_at_most(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                          enum rk3588_rule rule, enum rk3588_field field, int64_t most, const char *where);

/* The lowest field of a register that has one of `bits`, to name in a finding; or RK3588_FIELD_COUNT. */
enum rk3588_field rk3588_field_of_bits(enum rk3588_register reg, uint32_t bits);

static inline enum rk3588_field field_of_register(enum rk3588_register reg) {
    return rk3588_field_of_bits(reg, UINT32_MAX);
}

#endif
