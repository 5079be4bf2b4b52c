/* What the cost model needs to know of a form. */
#ifndef ORK_NPU_RK3576_WORK_H
#define ORK_NPU_RK3576_WORK_H

#include "npu/cost.h"

struct rk3576_form;

/* The form must be completed. Its addresses do not matter. */
struct task_work rk3576_form_work(const struct rk3576_form *form);

#endif
