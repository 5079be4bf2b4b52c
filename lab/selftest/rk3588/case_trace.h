/* The commands of any case's trace. */
#ifndef ORK_LAB_SELFTEST_RK3588_CASE_TRACE_H
#define ORK_LAB_SELFTEST_RK3588_CASE_TRACE_H

#include "ir/schedule/steps.h"
#include "lab/selftest/case_trace.h"
#include "lab/trace/rk3588/trace.h"

/* As start_case_trace, with room for the commands. */
bool rk3588_start_case_trace(struct case_layout layout, struct trace *trace);

/* Emits a core's tasks, whose offsets are addresses. False, with a message, if the emitter refuses. */
bool rk3588_emit_case_job(const struct target *target, const struct task *tasks, int core,
                          struct trace *trace);

#endif
