/* The requests of Linux's rocket driver, as of 6.18, and what two series of patches add to it. */
#ifndef ORK_NPU_ABI_ROCKET_H
#define ORK_NPU_ABI_ROCKET_H

#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

enum {
    ROCKET_JOB_LIMIT_US = 500000, /* The kernel then cancels the job, and tells no one. */
    ROCKET_CLOCK_MHZ = 200,
    ROCKET_TASK_US = 50, /* Each task has its own start and interrupt. */
    ROCKET_STOCK_JOB_BYTES = 40,
    /* The kernel frees a job a little after it ends, and closing the fd before then corrupts the kernel.
     * Nothing tells when it has, so a program waits this long. The figure is a generous guess. */
    ROCKET_CLOSE_PAUSE_US = 50000,
};

/* rocket-userspace's series, which has a version from 1.0 on. Other rockets give 0.0. */
enum {
    ROCKET_FIRST_SOUND_MINOR = 6, /* Where it polls, earlier ones end a job before its output is written. */
    /* Where it polls, it then gives up on the tasks that it last started, and goes on as if they had ended.
     */
    ROCKET_POLL_LIMIT_US = 125000,
    ROCKET_POLLED_START_US = 200, /* A generous figure for starting a task and seeing it end. */
};

enum rocket_job_flag {
    ROCKET_JOB_BATCHED = 0x1,     /* The tasks lie one after another, and are linked as a chain. */
    ROCKET_JOB_NO_DPU_DONE = 0x2, /* Ends the job after a fixed time, whether or not it has finished. */
    ROCKET_JOB_PPU_DONE = 0x4,    /* The job ends in pooling. */
};

/* Only the series that was posted for Linux has it. To the other, its number means a sync of some ranges. */
struct rocket_get_param {
    uint32_t parameter, reserved;
    uint64_t value;
};

enum { ROCKET_PARAM_CHIP = 0 };

struct rocket_create_bo {
    uint32_t size, handle;
    uint64_t address, offset;
};

struct rocket_submit {
    uint64_t jobs;
    uint32_t job_count, job_stride;
    uint64_t reserved;
};

/* Waits for the jobs that write the buffer, then invalidates all of it. */
struct rocket_prep_bo {
    uint32_t handle, reserved;
    int64_t deadline_ns; /* On CLOCK_MONOTONIC. */
};

/* Writes all of the buffer back. */
struct rocket_fini_bo {
    uint32_t handle, reserved;
};

/* The same two for parts of a buffer, in rocket-userspace's series from 1.5 on. The ranges rise, and do not
 * overlap. None at all stands for the whole buffer. */
struct rocket_range {
    uint64_t offset, size;
};

struct rocket_prep_ranges {
    uint32_t handle, range_count;
    uint64_t ranges;
    int64_t deadline_ns;
    uint64_t reserved;
};

struct rocket_fini_ranges {
    uint32_t handle, range_count;
    uint64_t ranges, reserved;
};

struct rocket_job {
    uint64_t tasks, input_handles, output_handles;
    uint32_t task_count, task_stride, input_count, output_count;
    uint32_t flags, reserved; /* A stock kernel skips these; some patched ones insist on them. */
};

struct rocket_task {
    uint32_t address, word_count; /* With the trailer. */
};

#define ROCKET_CREATE_BO _IOWR('d', 0x40, struct rocket_create_bo)
#define ROCKET_SUBMIT _IOW('d', 0x41, struct rocket_submit)
#define ROCKET_PREP_BO _IOW('d', 0x42, struct rocket_prep_bo)
#define ROCKET_FINI_BO _IOW('d', 0x43, struct rocket_fini_bo)
#define ROCKET_GET_PARAM _IOWR('d', 0x44, struct rocket_get_param)
#define ROCKET_PREP_RANGES _IOW('d', 0x44, struct rocket_prep_ranges)
#define ROCKET_FINI_RANGES _IOW('d', 0x45, struct rocket_fini_ranges)

/* A request's number holds its struct's size. */
_Static_assert(ROCKET_CREATE_BO == 0xc0186440, "struct rocket_create_bo");
_Static_assert(ROCKET_SUBMIT == 0x40186441, "struct rocket_submit");
_Static_assert(ROCKET_PREP_BO == 0x40106442, "struct rocket_prep_bo");
_Static_assert(ROCKET_FINI_BO == 0x40086443, "struct rocket_fini_bo");
_Static_assert(ROCKET_GET_PARAM == 0xc0106444, "struct rocket_get_param");
_Static_assert(ROCKET_PREP_RANGES == 0x40206444, "struct rocket_prep_ranges");
_Static_assert(ROCKET_FINI_RANGES == 0x40186445, "struct rocket_fini_ranges");
_Static_assert(sizeof(struct rocket_job) == 48 &&
                   offsetof(struct rocket_job, flags) == ROCKET_STOCK_JOB_BYTES,
               "job");
_Static_assert(sizeof(struct rocket_task) == 8, "task");

#endif
