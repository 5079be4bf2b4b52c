/* What the cost model needs to know of a decoded task. */
#ifndef ORK_NPU_RK3588_WORK_H
#define ORK_NPU_RK3588_WORK_H

#include "npu/cost.h"
#include "npu/rk3588/task.h"

struct task_work rk3588_task_work(const struct rk3588_task *task);

#endif
