/* The compiler's decisions in words, for the listing and the report. */
#ifndef ORK_BACKEND_INSPECT_DESCRIBE_H
#define ORK_BACKEND_INSPECT_DESCRIBE_H

#include "ir/schedule/schedule.h"

/* The source's file name without its folder, so that a blob does not depend on where it was made. */
const char *span_file(struct span span);

/* "128x512x704", or "128x704" for the DPU alone. */
const char *describe_tile(struct pool *pool, const struct npu_operation *npu);
/* Why a product has its mode. */
const char *describe_mode_choice(struct pool *pool, const struct npu_operation *npu);
/* A line for each operation of the step. */
const char *describe_step(struct pool *pool, const struct step *step);

struct task_note {
    char text[256];
};

struct task_note describe_task(const struct task *task, int data_banks, int banks);

#endif
