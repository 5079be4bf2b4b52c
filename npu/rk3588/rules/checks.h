/* The checks behind npu/rk3588/rules.h. Each is called only for tasks that enable the blocks that it looks
 * at. */
#ifndef ORK_NPU_RK3588_RULES_CHECKS_H
#define ORK_NPU_RK3588_RULES_CHECKS_H

#include "npu/rk3588/rules.h"
#include "npu/rk3588/stages.h"

#include <inttypes.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

void check_convolution(struct npu_checker *checker, const struct npu_task *task);
void check_dpu(struct npu_checker *checker, const struct npu_task *task);
void check_pooling(struct npu_checker *checker, const struct npu_task *task);
/* What depends on the tasks before: reuse, and the table. */
void check_sequence(struct npu_checker *checker, const struct npu_task *task);

/* Reports a value whose effect nobody knows, if `condition` holds. */
void check_unknown_if(struct npu_checker *checker, const struct npu_task *task, bool condition,
                      enum npu_field field);

/* Reports a field that does not hold `expected`. */
void check_value(struct npu_checker *checker, const struct npu_task *task, enum npu_rule rule,
                 enum npu_effect effect, enum npu_field field, int64_t expected);

/* The lowest field of a register that has one of `bits`, to name in a finding; or NPU_FIELD_COUNT. */
enum npu_field field_of_bits(enum npu_register reg, uint32_t bits);

static inline enum npu_field field_of_register(enum npu_register reg) {
    return field_of_bits(reg, UINT32_MAX);
}

#endif
