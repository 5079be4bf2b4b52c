/* The checks behind npu/rk3576/rules.h.
 *
 * A task whose fields still say what it computes is only risky, and the simulator runs it. The simulator's
 * memory safety rests on the findings that hang or are unknown. */
#ifndef ORK_NPU_RK3576_RULES_CHECKS_H
#define ORK_NPU_RK3576_RULES_CHECKS_H

#include "base/numbers.h"
#include "npu/rk3576/rules.h"

#include <inttypes.h>

/* Whether every register is written, with a value of known effect. The other checks are only for such tasks.
 */
bool rk3576_check_modelled(struct rk3576_checker *checker, const struct rk3576_task *task);
void rk3576_check_sizes(struct rk3576_checker *checker, const struct rk3576_task *task);
void rk3576_check_convolution(struct rk3576_checker *checker, const struct rk3576_task *task);
void rk3576_check_pool(struct rk3576_checker *checker, const struct rk3576_task *task);
void rk3576_check_memory(struct rk3576_checker *checker, const struct rk3576_task *task);
void rk3576_check_whole_form(struct rk3576_checker *checker, const struct rk3576_task *task);

/* Names the register's lowest field that has one of `bits`, or if none does, the register. */
void rk3576_report_bits(struct rk3576_checker *checker, enum rk3576_rule rule, enum npu_effect effect,
                        enum rk3576_register reg, uint32_t bits, const char *format, ...)
    __attribute__((format(printf, 6, 7)));

/* Reports `what`, which comes from that field, as risky if it lies outside the range. */
void rk3576_check_range(struct rk3576_checker *checker, enum rk3576_rule rule, enum rk3576_field field,
                        const char *what, int64_t value, int64_t least, int64_t most);

/* The pixels from the start of the input to the end of the last window, which may lie in the padding. */
static inline int64_t rk3576_window_reach(struct rk3576_axis axis, int64_t outputs) {
    return (outputs - 1) * axis.stride + axis.size - axis.pad_before;
}

#endif
