/* The RK3576's instruction set, for the runtime. */
#ifndef ORK_NPU_RK3576_ISA_H
#define ORK_NPU_RK3576_ISA_H

#include "npu/isa.h"

extern const struct npu_isa rk3576_isa;

/* A member of it, in bounds.c. */
bool rk3576_bound_task(struct npu_words task, uint32_t enable, bool starts_job,
                       struct npu_task_bounds *bounds, char reason[NPU_REASON_BYTES]);

#endif
