/* Reads a blob's sections and checks them, for the loader and for the listing. */
#ifndef ORK_RUNTIME_BLOB_H
#define ORK_RUNTIME_BLOB_H

#include "npu/isa.h"
#include "runtime/blob_format.h"

/* A file if `bytes` is NULL. */
struct blob_source {
    const uint8_t *bytes;
    int fd;
    uint64_t size;
};

/* Bytes of an arena, from the first that some tasks touch to the last. */
struct blob_use {
    uint32_t arena, begin, end;
    bool written;
};

/* What a submit does at the positions from `least_position` up to that of its next prefix. */
struct blob_prefix {
    int32_t least_position;
    uint32_t lane_tasks[NPU_MAX_CORES]; /* It runs only so many. No lane in use is left empty. */
    uint32_t read_end;                  /* It reads no ARENA_TO_NPU from this offset on, */
    uint32_t written_end;               /* and writes no ARENA_FROM_NPU from this one on. */
    uint64_t macs, bytes_read, bytes_written;
};

/* What a submit's tasks do, by their registers. Its uses are ordered by arena, then reads before writes, then
 * by offset; two of one kind never touch. */
struct blob_footprint {
    size_t first_use, use_count;
    size_t first_prefix, prefix_count; /* It has none unless some task has a least position. */
    uint64_t macs, bytes_read, bytes_written;
    uint32_t overlapped; /* How many host steps come straight after it and do not wait for it. */
    bool uses_window;    /* The step, even one on the host, touches an arena in the NPU's window. */
};

/* Every index, offset and string in these records has been checked. They are in the newest format, whatever
 * version the header gives. */
struct blob {
    struct blob_header header;
    const struct npu_isa *isa;
    struct blob_section *sections;
    char *strings;
    struct blob_dim *dims;
    struct blob_tensor *tensors;
    struct blob_meta *meta;
    struct blob_arena *arenas;
    struct blob_schedule *schedules;
    struct blob_step *steps;
    struct blob_task *tasks;
    uint64_t *words;
    struct blob_relocation *relocations;
    uint8_t *host;
    uint8_t *vocabulary; /* Not checked, but for its checksum. */
    struct blob_state *states;
    size_t string_bytes, dim_count, tensor_count, meta_count, arena_count;
    size_t schedule_count, step_count, task_count, word_count, relocation_count, host_bytes;
    size_t vocabulary_bytes, state_count, host_scratch_bytes;
    /* One for each task. All of a job from a table's load on count as unchained. */
    struct npu_task_traits *traits;
    struct blob_footprint *footprints; /* One for each step. */
    struct blob_use *uses;
    size_t use_count;
    struct blob_prefix *prefixes;
    size_t prefix_count;
    const struct blob_state **caches; /* By arena: the state that fills an ARENA_CACHE, or NULL. */
};

/* Reads all but the constant arenas' contents. On failure there is nothing to free. */
ork_status blob_read(const struct blob_source *source, struct blob *blob);
/* The same, but first refuses a blob for any chip but this one, unless that is NULL. */
ork_status blob_read_for(const struct blob_source *source, const char *chip, struct blob *blob);
void blob_free(struct blob *blob);

/* Drops the schedules that no run on a device will take, and the ends of working arenas that only they use.
 * Their steps stay, without tasks. It fails if some dims are left with no schedule. Needs are bits of enum
 * npu_need. */
ork_status blob_choose_schedules(struct blob *blob, uint32_t lacked_needs);
uint32_t blob_schedule_needs(const struct blob *blob, const struct blob_schedule *schedule);

/* Reads a constant arena's contents to `destination` and verifies their checksum. */
ork_status blob_read_arena(const struct blob_source *source, const struct blob *blob, uint32_t arena,
                           void *destination);

static inline const char *blob_string(const struct blob *blob, uint32_t string) {
    return blob->strings + string;
}

static inline struct npu_words blob_task_words(const struct blob *blob, const struct blob_task *task) {
    return (struct npu_words){blob->words + task->first_word, task->word_count};
}

/* 0 for a host step. */
static inline uint32_t blob_step_tasks(const struct blob_step *step) {
    uint32_t count = 0;
    for (int lane = 0; step->queue == STEP_ON_NPU && lane < NPU_MAX_CORES; lane++)
        count += step->lane_tasks[lane];
    return count;
}

static inline uint32_t blob_schedule_end(const struct blob_schedule *schedule) {
    return schedule->first_step + schedule->step_count;
}

/* The part of a submit that runs when its guard reads `position`; NULL if all of it does. */
const struct blob_prefix *blob_prefix_at(const struct blob *blob, size_t step, int32_t position);

/* One more than the highest address domain of an arena. */
uint32_t blob_domain_count(const struct blob *blob);

/* The dim that an axis of a checked tensor is a multiple of, or -1. */
int blob_axis_dim(struct blob_size axis);
/* UINT64_MAX if it overflows. */
uint64_t blob_tensor_bytes(const struct blob_tensor *tensor, const uint32_t dims[BLOB_MAX_DIMS]);

#endif
