/* A chip's instruction set, as the runtime needs it: to bound a task, to place and end it, and to say what it
 * wrote. Each chip fills in one struct npu_isa, and the runtime names no register. */
#ifndef ORK_NPU_ISA_H
#define ORK_NPU_ISA_H

#include "base/type.h"
#include "npu/npu.h"
#include "npu/region.h"
#include "npu/words.h"

enum { NPU_CHIP_COUNT = 2, NPU_MAX_STREAMS = 7, NPU_REASON_BYTES = 128 };

/* What only some drivers can do. */
enum npu_need {
    NPU_NEEDS_PPU = 1,   /* To finish a task that pools. */
    NPU_NEEDS_TABLE = 2, /* To run several unchained tasks as one job, with address 0 mapped. */
};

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

/* How a task must be run. All are 0 on a chip whose tasks may always be chained. */
struct npu_task_traits {
    uint8_t kind;         /* The chip's own number, for `write_ending`. */
    uint8_t window_mask;  /* Bit i is set if it uses CBUF window i. */
    bool unchained;       /* The driver must start it by itself. */
    bool loads_table;     /* It does nothing else. The table lasts until its job ends. */
    bool looks_up;        /* In the table of such a task. */
    bool reads_address_0; /* A load, a look-up or a copy. It has NPU_NEEDS_TABLE. */
};

/* All that a task touches, and how much it does. */
struct npu_task_bounds {
    struct npu_stream streams[NPU_MAX_STREAMS];
    int stream_count;
    uint64_t macs, bytes_read, bytes_written;
    struct npu_task_traits traits;
};

/* What a task writes. The region is empty if it writes nothing. */
struct npu_output {
    struct npu_region region;
    ork_type type;
    bool within_one; /* Its integers come from a table whose rounding is known only to that. */
};

/* A tiny task whose result shows that a job reached its end. */
struct npu_sentinel {
    uint32_t word_count; /* With the trailer. */
    uint32_t operand_bytes, result_bytes;
    void (*write_operands)(uint8_t *operands);
    /* `before` is the job's last task, some of whose settings may have to stay. */
    void (*write_task)(uint64_t *words, uint32_t operands, uint32_t result, struct npu_words before,
                       uint32_t window);
    /* A result is cleared to zeros before its job. */
    bool (*has_run)(const uint8_t *result);
};

struct npu_isa {
    const char *name;
    const char *family; /* The start of the name of each processor that has this NPU. */
    uint32_t cores, max_task_words;
    struct {
        uint32_t number;    /* What GET_PARAM calls the chip. */
        uint32_t clock_mhz; /* The slowest that any rocket runs it at. */
        /* From version 1.0 on, rocket is rocket-userspace's series, which polls for this chip's jobs. */
        bool has_polling_series;
    } rocket;

    /* Proves that a task, without its trailer and trusted in nothing, touches only what `bounds` says. If it
     * cannot, `reason` completes the sentence "The task ...". */
    bool (*bound_task)(struct npu_words task, uint32_t enable, bool starts_job,
                       struct npu_task_bounds *bounds, char reason[NPU_REASON_BYTES]);

    /* Takes a word of a task that has been bounded. A task writes each address register just once. It is NULL
     * if only the words of a task's streams may be relocated. */
    bool (*holds_address)(uint64_t word);

    /* Rewrites a task so that it needs nothing from those before it, and returns how many words it then has;
     * `words` may be NULL. Give it a lane's tasks in order, with one `upload` that starts empty, in which it
     * remembers the task that loaded the table. It is NULL if no task needs rewriting. */
    uint32_t (*isolate_task)(struct npu_words task, struct npu_words *upload, uint64_t *words);

    /* Rewrites a bounded task that uses a CBUF window for another. Its words keep their places. It is NULL if
     * each core has its own CBUF. */
    void (*move_to_window)(uint64_t *words, uint32_t count, uint32_t window);

    /* Writes the NPU_TRAILER_WORDS that end an unchained task. The others end with a trailer. */
    void (*write_ending)(uint32_t kind, uint64_t *ending);

    /* Of a task with its trailer, which writes all of its registers. */
    struct npu_output (*task_output)(struct npu_words task);

    struct npu_sentinel sentinel;
};

/* Whether the cores share one CBUF, with a window for each. */
static inline bool npu_has_windows(const struct npu_isa *isa) {
    return isa->move_to_window != NULL;
}

static inline uint32_t npu_all_cores(const struct npu_isa *isa) {
    return (1U << isa->cores) - 1;
}

/* By a chip's name, as a blob gives it; NULL if there is none. */
const struct npu_isa *npu_find_isa(const char *chip);
/* By a processor's name, as the device tree gives it; NULL if there is none. */
const struct npu_isa *npu_find_processor_isa(const char *processor);
/* By the number that rocket's GET_PARAM gives; NULL if there is none. */
const struct npu_isa *npu_find_rocket_isa(uint64_t number);
/* For where nothing names the chip. */
const struct npu_isa *npu_default_isa(void);

#endif
