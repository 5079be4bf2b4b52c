/* What the virtual kernel says, on standard error. Any thread may call. */
#ifndef ORK_LAB_VNPU_REPORT_H
#define ORK_LAB_VNPU_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { REPORT_MESSAGE_BYTES = 640 };

/* As docs/vnpu.md numbers them. */
enum kernel_rule {
    KERNEL_NAME = 1,
    KERNEL_CACHE,
    KERNEL_ACCESS,
    KERNEL_TRAILER,
    KERNEL_STATE,
    KERNEL_LIFETIME,
    KERNEL_OBJECT,
    KERNEL_MEMORY_FLAGS,
    KERNEL_SUBMIT,
    KERNEL_SLOTS,
    KERNEL_CHAIN,
    KERNEL_RACE,
    KERNEL_VARIANT,
    KERNEL_ADDRESS_SPACE,
    KERNEL_JOB,
    KERNEL_PENDING,
    KERNEL_DEADLINE,
    KERNEL_TASK,
    KERNEL_SILENT_TIMEOUT,
    KERNEL_FOREIGN_ADDRESS,
    KERNEL_DOMAIN_ID,
    KERNEL_IMPORT,
    KERNEL_SWITCH,
    KERNEL_WINDOW,
    KERNEL_ADDRESS_ZERO,
    KERNEL_OTHER_CHIP,
    KERNEL_SERIES,
};

/* A board would crash, hang or silently go wrong. Aborts if strict; otherwise as `warn_of`. */
void violation(enum kernel_rule rule, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a mistake that the kernel answers with an error. Each format is printed only once. */
void warn_of(enum kernel_rule rule, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A broken rule for tasks; each rule is printed once. Aborts under STRICT_ALL. */
void report_finding(int core, size_t task, const char *rule, const char *text);

/* A task that touches what another core writes, in memory or in CBUF. */
void report_race(enum kernel_rule rule, int core, size_t task, const char *message);

void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Changed only under the kernel's lock. */
struct vnpu_totals {
    bool in_use; /* This process has opened the NPU. */
    uint64_t ioctls, switches, submits, tasks, macs, bytes_read, bytes_written;
    uint64_t weight_bytes; /* A part of bytes_read. */
    uint64_t cores;        /* The most that had jobs at once. */
    double modelled_us, roofline_us;
};

extern struct vnpu_totals totals;

struct leaks {
    size_t buffers, mappings, fds;
};

void report_at_exit(struct leaks leaks);

/* A forked child starts its own counts. */
void report_after_fork(void);

#endif
