/* What ork-trace needs from a chip: everything that depends on the meaning of a task's words. */
#ifndef ORK_LAB_TRACE_CHIP_H
#define ORK_LAB_TRACE_CHIP_H

#include "lab/trace/trace.h"
#include "npu/cost.h"
#include "npu/listing.h"
#include "runtime/device.h"

/* No chip has more rules. */
enum { TRACE_MOST_RULES = 64 };

/* What two tasks are compared by. */
struct trace_task_view {
    const uint32_t *values; /* Of each register. */
    uint32_t enable, next_address, next_words;
    const char *ending; /* NULL on a chip that has only the trailer. */
    uint32_t stray_words, table_writes;
    uint64_t table_hash;
};

/* Where a trace's buffers lie on a device. */
struct trace_relocation {
    const struct trace *trace;
    const struct device_buffer *buffers; /* In the trace's order. */
};

/* `tasks` is what `decode` gave, and an `index` counts through all jobs. */
struct trace_chip {
    const char *name;
    int core_count;
    const struct npu_register_map *registers;

    /* Every task with what it inherits, for the caller to free; NULL without memory. If `driver` is not NULL,
     * the tasks are adapted to the device of that name. */
    void *(*decode)(const struct trace *trace, const char *driver);

    struct trace_task_view (*view)(const void *tasks, size_t index);
    /* One line that says what the task computes. */
    void (*print_summary)(const void *tasks, size_t index, const char *indent);

    /* Whether the two may not run at once, as when either touches what the other writes. */
    bool (*tasks_conflict)(const void *tasks, size_t index, size_t other);
    /* The most that `copy_task` writes, with room for a trailer, in whole atoms. */
    size_t (*task_bytes)(const void *tasks, size_t index);
    /* Writes the task's `words` for a device, `offset` bytes into `commands`. */
    struct device_task (*copy_task)(const void *tasks, size_t index, const uint64_t *words,
                                    const struct trace_relocation *relocation, uint8_t *commands,
                                    size_t offset);
};

/* By the name that a trace gives; NULL if there is none. */
const struct trace_chip *trace_find_chip(const char *name);
/* For a trace that names none. */
const struct trace_chip *trace_default_chip(void);

/* For `copy_task`: the word, with any address in it moved, and a task's cycles for a driver's time limit. */
uint64_t trace_relocate_word(const struct trace_relocation *relocation, uint64_t word);
uint32_t trace_guess_cycles(struct task_work work);

#endif
