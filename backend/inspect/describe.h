/* The compiler's decisions in words, for the listing and the report. */
#ifndef ORK_BACKEND_INSPECT_DESCRIBE_H
#define ORK_BACKEND_INSPECT_DESCRIBE_H

#include "ir/schedule/steps.h"

/* The source's file name without its folder, so that a blob does not depend on where it was made. */
const char *span_file(struct span span);

/* "h = linear, silu" */
const char *describe_kernel(struct pool *pool, const struct kernel *kernel);

/* "128x512x704", or "128x704" for an element-wise kernel. */
const char *describe_tile(struct pool *pool, const struct plan *plan, const struct kernel *kernel);

/* Why a convolution has its mode. */
const char *describe_mode_choice(struct pool *pool, const struct kernel_plan *planned);

/* A line for each kernel of the step. */
const char *describe_step(struct pool *pool, const struct plan *plan, const struct step *step);

struct task_note {
    char text[256];
};

/* `remark` is the chip's own word on a convolution. */
struct task_note describe_task(const struct task *task, const char *remark);

#endif
