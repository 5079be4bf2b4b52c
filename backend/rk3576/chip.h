/* The RK3576's answers to the compiler's questions. ir/chip.h says what each function does. */
#ifndef ORK_BACKEND_RK3576_CHIP_H
#define ORK_BACKEND_RK3576_CHIP_H

#include "ir/chip.h"

extern const struct chip rk3576_chip;

/* products.c */
int64_t rk3576_most_filters(const struct target *target, const struct weights *weights, enum npu_mode mode,
                            int64_t rows, int64_t slice);
const void *rk3576_make_blank_records(struct pool *pool, int64_t *bytes);

/* jobs.c */
bool rk3576_link_tasks(const struct chip_context *context, struct lane *lane);

/* task_form.c */
struct task_work rk3576_work_of_task(const struct target *target, const struct task *task);

/* emit_lane.c */
bool rk3576_emit_lane(const struct lane_emission *emission);

#endif
