/* rocket reports success for a job that it dropped or cancelled. So each job ends with a sentinel: a tiny
 * product whose result shows that the job reached its end. */
#ifndef ORK_NPU_RK3588_SENTINEL_H
#define ORK_NPU_RK3588_SENTINEL_H

#include "npu/rk3588/task.h"

enum {
    RK3588_SENTINEL_WORDS = 126, /* With the trailer. */
    RK3588_SENTINEL_OPERAND_BYTES = 4096,
    RK3588_SENTINEL_RESULT_BYTES = 256,
};

/* The same bytes serve as the feature and as the weights. */
void rk3588_sentinel_write_operands(uint8_t operands[RK3588_SENTINEL_OPERAND_BYTES]);

/* `before` is the job's last task. Both register groups share the table's settings, so they are kept. */
void rk3588_sentinel_write_task(uint64_t words[RK3588_SENTINEL_WORDS], uint32_t operands, uint32_t result,
                                const struct rk3588_task *before);

/* A result is cleared to zeros before its job. */
bool rk3588_sentinel_has_run(const uint8_t result[RK3588_SENTINEL_RESULT_BYTES]);

#endif
