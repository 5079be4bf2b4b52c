/* The task that ends each job on rocket, and whose result shows that the job reached its end. It is an int8
 * product, so it may end a chain as well as a job of unchained tasks. */
#ifndef ORK_NPU_RK3576_SENTINEL_H
#define ORK_NPU_RK3576_SENTINEL_H

#include "npu/isa.h"

enum {
    RK3576_SENTINEL_WORDS = 143, /* With the trailer. */
    RK3576_SENTINEL_OPERAND_BYTES = 8512,
    RK3576_SENTINEL_RESULT_BYTES = 32,
};

/* The members of struct npu_sentinel. */
void rk3576_sentinel_write_operands(uint8_t *operands);
void rk3576_sentinel_write_task(uint64_t *words, uint32_t operands, uint32_t result, struct npu_words before,
                                uint32_t window);
bool rk3576_sentinel_has_run(const uint8_t *result);

#endif
