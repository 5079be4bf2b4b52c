/* The stages of blob_read, after the sections are in memory. */
#ifndef ORK_RUNTIME_BLOB_CHECK_H
#define ORK_RUNTIME_BLOB_CHECK_H

#include "runtime/blob.h"
#include "runtime/error.h"
#include "runtime/host/host.h"

#define BLOB_DAMAGED(...) ork_fail(ORK_ERROR_BLOB, "the blob is damaged: " __VA_ARGS__)
/* For what a checksum covers, so that a newer compiler is as likely a cause as any. */
#define BLOB_NOT_UNDERSTOOD(format, ...) \
    ork_fail(ORK_ERROR_BLOB, "the blob is damaged, or newer than this runtime: " format, __VA_ARGS__)
#define BLOB_NO_MEMORY() ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the blob's records")

/* One arena in the NPU's window, all those of one address domain, and all that only the host uses. */
#define BLOB_MAX_DEVICE_ARENA_BYTES ((UINT64_C(1) << 31) - 1)
#define BLOB_MAX_DEVICE_BYTES (UINT64_C(1) << 32)
#define BLOB_MAX_HOST_BYTES (UINT64_C(1) << 38)

enum { BLOB_CACHE_LINE = 64 }; /* On every CPU that these NPUs come with. */

static inline bool range_fits(uint64_t offset, uint64_t size, uint64_t limit) {
    return offset <= limit && size <= limit - offset;
}

/* Marks `count` of `total` items as taken. False if any is out of range, or was taken before. */
static inline bool take_range(bool *taken, size_t total, uint64_t first, uint64_t count) {
    if (!range_fits(first, count, total)) return false;
    for (uint64_t i = first; i < first + count; i++) {
        if (taken[i]) return false;
        taken[i] = true;
    }
    return true;
}

static inline bool blob_has_string(const struct blob *blob, uint32_t string) {
    return string < blob->string_bytes;
}

/* What host routines may do with an arena. */
static inline struct host_arena blob_host_arena(const struct blob_arena *arena) {
    return (struct host_arena){.size = arena->size,
                               .readable = arena->kind != ARENA_SCRATCH,
                               .writable = arena->kind == ARENA_TO_NPU || arena->kind == ARENA_HOST ||
                                           arena->kind == ARENA_STATE,
                               .is_cache = arena->kind == ARENA_CACHE};
}

/* The arena that a word of the task is relocated into, or BLOB_NONE. */
uint32_t blob_arena_of_word(const struct blob *blob, const struct blob_task *task, uint32_t word);

/* The stages, in order. Each relies on those before it. */

/* The strings, dims, arenas, tensors and states, and that the schedules divide the steps among them. */
ork_status blob_check_records(struct blob *blob);
/* Only for a blob of format 1: gives its steps their waits. */
ork_status blob_migrate_format_1(struct blob *blob);
/* Each step's queue, wait, guard and host call, and that the submits divide the tasks among them. */
ork_status blob_check_steps(struct blob *blob);
/* Proves that each task stays inside the blob's arenas, and fills in the footprints. */
ork_status blob_check_tasks(struct blob *blob);
/* Proves that steps which may overlap keep out of each other's way, and notes in each submit's footprint
 * which host steps the executor can run meanwhile. */
ork_status blob_check_overlaps(struct blob *blob);

#endif
