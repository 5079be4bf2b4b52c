/* A small blob for the RK3576, put together from forms, so that tests need no compiler and can change any
 * task.
 *
 * The input x is a cube of 4 x 4 x 32 int8. The output y has a part for each task's result. The first
 * schedule has all tasks of the plan, and the second leaves out those that pool or use the table. */
#ifndef ORK_TESTS_RUNTIME_RK3576_SAMPLE_H
#define ORK_TESTS_RUNTIME_RK3576_SAMPLE_H

#include "npu/rk3576/form.h"
#include "runtime/blob_format.h"
#include "runtime/host_format.h"

/* The plan's tasks. The last two are in lane 1. */
enum rk3576_sample_task {
    TASK_TO_SCRATCH, /* A conv that copies x, for the next three. */
    TASK_POOL,
    TASK_LOAD,
    TASK_NEGATE, /* A depthwise with that table. */
    TASK_SUMS,   /* int32, of the first pixel. */
    TASK_FLOAT,  /* Adds up the start of x as fp16. */
    TASK_HALVE,  /* A conv. */
    PLAN_TASKS
};

struct rk3576_planned_task {
    struct rk3576_form form;
    uint32_t lane, flags, cycles;
};

struct rk3576_plan {
    struct rk3576_planned_task tasks[PLAN_TASKS];
    uint32_t task_count;
    bool has_plain_schedule;
};

/* The blob is the first `header.file_size` bytes. */
struct rk3576_sample {
    struct blob_header header;
    struct blob_section sections[SECTION_DATA];
    char strings[16];
    struct blob_tensor tensors[2];
    struct blob_arena arenas[5];
    struct blob_schedule schedules[2];
    struct blob_step steps[6];
    struct blob_task tasks[2 * PLAN_TASKS];
    struct blob_relocation relocations[2 * PLAN_TASKS * RK3576_STREAM_COUNT];
    struct {
        struct host_call call;
        struct host_view views[2];
        struct host_rows rows;
        struct row_instruction load, store;
    } host[2];
    uint64_t words[3 * RK3576_MOST_WORDS];
    _Alignas(BLOB_PAGE) uint8_t weights[2 * BLOB_PAGE + RK3576_BYTES_AFTER_FLOAT_RECORDS];
};

struct rk3576_plan rk3576_sample_plan(void);
void rk3576_sample_make(const struct rk3576_plan *plan, struct rk3576_sample *sample);

/* These two assert nothing, so that any thread may call them. */
ork_status rk3576_sample_set_input(ork_model *model, int seed);
/* Of the unchanged plan. `is_plain` says which schedule must have run. */
bool rk3576_sample_is_right(const ork_model *model, int seed, bool is_plain);

#endif
