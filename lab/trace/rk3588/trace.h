/* Traces for the RK3588. */
#ifndef ORK_LAB_TRACE_RK3588_TRACE_H
#define ORK_LAB_TRACE_RK3588_TRACE_H

#include "lab/trace/rk3588/chip.h"
#include "lab/trace/simulate.h"
#include "npu/rk3588/rules.h"
#include "npu/rk3588/sim/simulator.h"

/* Every task in order, with what it inherits. The caller frees the array; NULL without memory. */
struct rk3588_task *rk3588_trace_decode(const struct trace *trace, size_t *count);

/* These fill the members of the same names in rk3588_trace_chip. */
bool rk3588_trace_tasks_conflict(const void *tasks, size_t index, size_t other);
size_t rk3588_trace_task_bytes(const void *tasks, size_t index);
struct device_task rk3588_trace_copy_task(const void *tasks, size_t index, const uint64_t *words,
                                          const struct trace_relocation *relocation, uint8_t *commands,
                                          size_t offset);

/* Changes a task so that it does not hang the mainline driver. */
void rk3588_trace_adapt_to_rocket(struct rk3588_task *task);

#endif
