/* From one of the compiler's tasks to one of the chip's forms. */
#ifndef ORK_BACKEND_RK3576_TASK_FORM_H
#define ORK_BACKEND_RK3576_TASK_FORM_H

#include "ir/chip.h"
#include "npu/rk3576/form.h"

/* A form without its addresses and its CBUF window, and where each stream that it has starts. */
struct rk3576_filled {
    struct rk3576_form form;
    struct tile places[RK3576_STREAM_COUNT];
};

/* Its form is completed. */
struct rk3576_filled rk3576_fill_task(const struct task *task);

/* `filled` starts as zeros. */
void rk3576_fill_product(const struct task *task, struct rk3576_filled *filled);
void rk3576_fill_spatial(const struct task *task, struct rk3576_filled *filled);

#endif
