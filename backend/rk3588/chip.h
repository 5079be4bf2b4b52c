/* The RK3588's answers to the compiler's questions. ir/chip.h says what each function does. */
#ifndef ORK_BACKEND_RK3588_CHIP_H
#define ORK_BACKEND_RK3588_CHIP_H

#include "ir/chip.h"

extern const struct chip rk3588_chip;

/* fusion.c */
struct fusion rk3588_fuse(const struct target *target, const struct epilogue *epilogue, int64_t rows,
                          int64_t slices);
bool rk3588_accumulates(const struct target *target, ork_type result, int64_t rows);

/* layouts.c */
bool rk3588_takes_layouts(const struct target *target, const struct plan *plan, const struct kernel *kernel);

/* jobs.c */
bool rk3588_may_reuse_input(const struct chip_context *context, struct form form, int64_t input_bytes);
bool rk3588_link_tasks(const struct chip_context *context, struct lane *lane);

/* emit_lane.c */
struct task_work rk3588_work_of_task(const struct target *target, const struct task *task);
bool rk3588_emit_lane(const struct lane_emission *emission);

#endif
