/* A chip's instruction set, as the runtime needs it: to bound a task, to place and end it, and to say what it
 * wrote. Each chip fills in one struct npu_isa, and the runtime names no register. */
#ifndef ORK_NPU_ISA_H
#define ORK_NPU_ISA_H

#include "base/type.h"
#include "npu/npu.h"
#include "npu/region.h"

enum { NPU_MAX_STREAMS = 7, NPU_REASON_BYTES = 128 };

/* Command words. */
struct npu_words {
    const uint64_t *items;
    uint32_t count;
};

/* What one stream of a task touches. Places are from address 0, by the address in the task's own words. */
struct npu_stream {
    uint32_t address_word; /* The index of the word that holds its address. */
    bool written;
    int64_t begin, end; /* In bytes. A wrong task may reach outside 32 bits. */
    struct npu_region region;
};

/* All that a task touches, and how much it does. */
struct npu_task_bounds {
    struct npu_stream streams[NPU_MAX_STREAMS];
    int stream_count;
    uint64_t macs, bytes_read, bytes_written;
};

/* What a task writes. The region is empty if it writes nothing. */
struct npu_output {
    struct npu_region region;
    ork_type type;
};

/* A tiny task whose result shows that a job reached its end. */
struct npu_sentinel {
    uint32_t word_count; /* With the trailer. */
    uint32_t operand_bytes, result_bytes;
    void (*write_operands)(uint8_t *operands);
    /* `before` is the job's last task, some of whose settings may have to stay. */
    void (*write_task)(uint64_t *words, uint32_t operands, uint32_t result, struct npu_words before);
    /* A result is cleared to zeros before its job. */
    bool (*has_run)(const uint8_t *result);
};

struct npu_isa {
    const char *name;
    const char *family; /* The start of the name of each processor that has this NPU. */
    uint32_t max_task_words, trailer_words;
    uint32_t dpu_enable, pooling_enable; /* The bits of an enable mask for the blocks that can end a task. */

    /* Proves that a task, without its trailer and trusted in nothing, touches only what `bounds` says. If it
     * cannot, `reason` completes the sentence "The task ...". */
    bool (*bound_task)(struct npu_words task, uint32_t enable, bool starts_job,
                       struct npu_task_bounds *bounds, char reason[NPU_REASON_BYTES]);

    /* These take a word of a task that has been bounded. A task writes each address register just once. */
    bool (*holds_address)(uint64_t word);
    uint32_t (*register_offset)(uint64_t word);
    uint32_t (*word_value)(uint64_t word);
    uint64_t (*add_to_address)(uint64_t word, uint32_t base);

    /* Rewrites a task so that it needs nothing from those before it, and returns how many words it then has;
     * `words` may be NULL. Give it a lane's tasks in order, with one `upload` that starts empty, in which it
     * remembers the task that loaded the table. */
    uint32_t (*isolate_task)(struct npu_words task, struct npu_words *upload, uint64_t *words);

    /* Ends a task. `next_words` counts the next task with its trailer; 0 leaves the task unlinked. */
    void (*write_trailer)(uint64_t *trailer, uint32_t enable, uint32_t next_address, uint32_t next_words);
    bool (*trailer_links)(const uint64_t *trailer);

    /* Of a task with its trailer, which writes all of its registers. */
    struct npu_output (*task_output)(struct npu_words task);

    struct npu_sentinel sentinel;
};

/* By a chip's name, as a blob gives it; NULL if there is none. */
const struct npu_isa *npu_find_isa(const char *chip);
/* By a processor's name, as the device tree gives it; NULL if there is none. */
const struct npu_isa *npu_find_processor_isa(const char *processor);
/* For where nothing names the chip. */
const struct npu_isa *npu_default_isa(void);

#endif
