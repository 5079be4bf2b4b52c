/* The third schedule IR. The program has the steps and their tasks, and an address for every buffer. The back
 * end only reads it. */
#ifndef ORK_IR_SCHEDULE_PROGRAM_H
#define ORK_IR_SCHEDULE_PROGRAM_H

#include "ir/schedule/steps.h"

/* One allocation of the runtime's. The schedules of all shape buckets share them. */
struct arena {
    enum blob_arena_kind kind;
    const char *name;
    uint32_t index;
    int domain; /* 0 for an arena of the host's. */
    int64_t size;
};

struct address {
    const struct arena *arena;
    int64_t offset;
};

/* Time in ticks, both ends included. Ticks count the steps in their order, and the kernels of a lone lane. A
 * buffer that the other queue uses stays live until the queue that writes it has waited for that use. */
struct live_range {
    int64_t first, last;
};

struct allocation {
    struct address address;
    /* The buffer itself, unless it takes over the bytes of one that its submit has finished with. */
    const struct buffer *owner;
    struct live_range live; /* Of the bytes. A stored buffer keeps them outside this range too. */
    bool
        in_place; /* Its bytes serve only buffers with the same tiles, so rocket may not need to copy them. */
};

struct program {
    const struct steps *steps;
    struct allocation *allocations; /* By buffer id. */
    struct live_range *step_ticks;  /* By step id: one tick, or one for each of its kernels. */
    /* Of the buffers that are not stored: the room that they take, and the most that is live at one tick.
     * Each is a sum over the address domains. */
    int64_t arena_bytes[ARENA_KIND_COUNT], peak_live_bytes[ARENA_KIND_COUNT];
};

static inline struct address address_of(const struct program *program, const struct buffer *buffer) {
    return program->allocations[buffer->id].address;
}

/* Whether the buffer has bytes of its own in one of the schedule's working arenas. */
static inline bool owns_working_bytes(const struct program *program, const struct buffer *buffer) {
    return !buffer->tensor->storage && program->allocations[buffer->id].owner == buffer;
}

/* When the kernel at that position of a step runs. */
static inline int64_t kernel_tick(const struct program *program, const struct step *step, size_t position) {
    struct live_range ticks = program->step_ticks[step->id];
    return min_i64(ticks.first + (int64_t)position, ticks.last);
}

/* Prints the steps too. */
void program_print(const struct program *program, FILE *stream);
/* Reports a broken invariant as an internal error that names `after`. steps_verify must have passed. */
bool program_verify(const struct program *program, struct diag *diag, const char *after);

#endif
