/* The RK3588's instruction set, for the runtime. */
#ifndef ORK_NPU_RK3588_ISA_H
#define ORK_NPU_RK3588_ISA_H

#include "npu/isa.h"
#include "npu/rk3588/task.h"

extern const struct npu_isa rk3588_isa;

/* Members of it, in bounds.c. */
bool rk3588_bound_task(struct npu_words task, uint32_t enable, bool starts_job,
                       struct npu_task_bounds *bounds, char reason[NPU_REASON_BYTES]);
bool rk3588_holds_address(uint64_t word);

/* What a decoded task writes, which may depend on registers that it inherited. */
struct npu_output rk3588_task_output(const struct rk3588_task *task);

#endif
