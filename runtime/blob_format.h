/* The blob, as it lies in a file. Little-endian; every struct has no hidden padding and is a multiple of 8
 * bytes. Numbers in these enums are stored, so they never change. A "string" is an offset into
 * SECTION_STRINGS. Checksums are XXH64 with seed 0. */
#ifndef ORK_RUNTIME_BLOB_FORMAT_H
#define ORK_RUNTIME_BLOB_FORMAT_H

#include "base/type.h"
#include "npu/npu.h"

#include <ork/runtime.h>

#define BLOB_MAGIC "\x89ORK\r\n\x1a\n"
#define BLOB_NONE UINT32_MAX

enum { BLOB_VERSION = 2, BLOB_PAGE = 4096, BLOB_MAX_DIMS = 4, BLOB_MAX_SCHEDULES = 64 };
/* An address domain is one 4 GiB address space of the NPU's. rknpu has this many. */
enum { BLOB_MAX_DOMAINS = 16 };

/* Followed by the directory: a struct blob_section for each section. */
struct blob_header {
    char magic[8];
    uint32_t version, section_count;
    char target[32]; /* The chip whose words the tasks hold; NUL-terminated. */
    uint64_t file_size;
    uint64_t checksum; /* Of the header, with this member 0, and the directory. */
};

/* One of each, in any order, but for SECTION_DATA. */
enum blob_section_kind {
    SECTION_STRINGS = 1,      /* NUL-terminated; the first is empty. */
    SECTION_DIMS = 2,         /* struct blob_dim[] */
    SECTION_TENSORS = 3,      /* struct blob_tensor[] */
    SECTION_META = 4,         /* struct blob_meta[] */
    SECTION_ARENAS = 5,       /* struct blob_arena[] */
    SECTION_SCHEDULES = 6,    /* struct blob_schedule[] */
    SECTION_STEPS = 7,        /* struct blob_step[] */
    SECTION_TASKS = 8,        /* struct blob_task[] */
    SECTION_WORDS = 9,        /* uint64_t[] */
    SECTION_RELOCATIONS = 10, /* struct blob_relocation[] */
    SECTION_HOST = 11,        /* Host calls; see host_format.h. */
    SECTION_DATA = 12,        /* The contents of one constant arena; page-aligned. */
    /* These two are optional. */
    SECTION_VOCABULARY = 13, /* See text/vocabulary_format.h. The loader only keeps its bytes. */
    SECTION_STATES = 14,     /* struct blob_state[] */
};

enum { SECTION_OPTIONAL = 1 }; /* A reader that does not know the kind skips it. */

struct blob_section {
    uint32_t kind;
    uint16_t flags;
    /* Each record is followed by this many bytes of members that a later release added. A reader that does
     * not know them requires zeros there. */
    uint16_t added_bytes;
    uint64_t offset, size, checksum;
};

/* A capped dim has no name, and nobody sets it. Its `name` is BLOB_CAPPED_DIM plus the index of an earlier
 * dim, and its value is that dim's, or `bound` if that is less. Capped dims come last. */
#define BLOB_CAPPED_DIM UINT32_C(0xffffff00)
/* The same for the rows that are left for a pipelined schedule's last piece. Such a dim falls short of its
 * limit in the run's schedule by as much as the earlier dim does of its own, but is at least 1. */
#define BLOB_REST_DIM UINT32_C(0xfffffe00)
/* The same for a size such as T + 1, which is as far past the earlier dim as its bound is past that one's. */
#define BLOB_SUM_DIM UINT32_C(0xfffffd00)

struct blob_dim {
    uint32_t name, bound;
};

static inline bool blob_dim_is_rest(struct blob_dim dim) {
    return dim.name >= BLOB_REST_DIM && dim.name < BLOB_CAPPED_DIM;
}

static inline bool blob_dim_is_sum(struct blob_dim dim) {
    return dim.name >= BLOB_SUM_DIM && dim.name < BLOB_REST_DIM;
}

/* The index of the dim that one of those three kinds follows; for any other, -1. */
static inline int blob_dim_source(struct blob_dim dim) {
    return dim.name >= BLOB_SUM_DIM ? (int)(dim.name & UINT8_MAX) : -1;
}

/* factor * dim0^power[0] * dim1^power[1] ..., at the run's dims. */
struct blob_size {
    uint32_t factor;
    uint8_t power[BLOB_MAX_DIMS];
};

enum blob_tensor_role { TENSOR_INPUT = 0, TENSOR_OUTPUT = 1 };

/* Dense at the run's dims, in an ARENA_HOST, in bytes of its own. */
struct blob_tensor {
    uint32_t name, role;
    uint16_t type;
    int16_t zero_point;
    uint32_t rank;
    struct blob_size shape[ORK_MAX_RANK];
    uint32_t arena;
    float scale;
    uint64_t offset;
};

enum cache_role { NOT_A_CACHE = 0, CACHE_OF_KEYS = 1, CACHE_OF_VALUES = 2 };
enum { PACKED_CHANNEL_GROUP = 32, CACHE_FILTER_GROUP = 16, MIN_BLOCK_SHIFT = 5, MAX_BLOCK_SHIFT = 12 };

/* A packed cache is an f16 state that lies as the weights of an attention's products. Its rows are cut into
 * blocks, of which the last is padded, and each head of a block is a matrix:
 *
 *     [block][head][filters / 16][channels / 32][16][32]
 *
 * For keys, a row is a filter. For values, it is a channel. */
struct cache_layout {
    uint16_t head;       /* Its columns; whole channel groups. */
    uint8_t block_shift; /* A block has 2 to this power rows. */
    uint8_t role;
};

static inline uint32_t cache_block_rows(struct cache_layout layout) {
    return UINT32_C(1) << layout.block_shift;
}

static inline bool cache_layout_is_valid(struct cache_layout layout) {
    return (layout.role == CACHE_OF_KEYS || layout.role == CACHE_OF_VALUES) && layout.head &&
           layout.head % PACKED_CHANNEL_GROUP == 0 && layout.block_shift >= MIN_BLOCK_SHIFT &&
           layout.block_shift <= MAX_BLOCK_SHIFT;
}

/* Position p is in row p % rows. It is dense, at `offset` in an ARENA_STATE; or it is a packed cache, which
 * fills an ARENA_CACHE. ork_get_state gives the bytes of each ARENA_STATE in turn, and puts a cache's dense
 * rows in among them, so that they start at its `offset`. Those offsets rise with the arenas' numbers. */
struct blob_state {
    uint32_t name, type;
    uint32_t
        position_input; /* The name of the input that gives every store's position, or the empty string. */
    uint32_t arena;
    uint32_t positions, rows;
    uint64_t row_bytes, offset;
    /* Of a ring: the rows that a run stores, and the widest window that is read from their position, or 0. */
    struct blob_size run_rows;
    uint32_t window;
    struct cache_layout cache; /* Zeros in a dense state. */
};

struct blob_meta {
    uint32_t key, value;
};

/* Arenas without contents start as zeros, which only a state may count on. Clones share the constant ones. */
enum blob_arena_kind {
    ARENA_WEIGHTS = 0,   /* Constant; the NPU reads it, and the host may too. */
    ARENA_SCRATCH = 1,   /* Only the NPU reads and writes it. */
    ARENA_TO_NPU = 2,    /* Only the host writes it; both read it. */
    ARENA_FROM_NPU = 3,  /* Only the NPU writes it; both read it. */
    ARENA_CONSTANTS = 4, /* This kind and the next two lie outside the NPU's window. */
    ARENA_HOST = 5,
    ARENA_STATE = 6,
    ARENA_CACHE = 7, /* One packed cache. Only the host writes it; both read it. */
    ARENA_KIND_COUNT
};

static inline bool arena_is_constant(uint32_t kind) {
    return kind == ARENA_WEIGHTS || kind == ARENA_CONSTANTS;
}

static inline bool arena_is_on_device(uint32_t kind) {
    return kind == ARENA_WEIGHTS || kind == ARENA_SCRATCH || kind == ARENA_TO_NPU || kind == ARENA_FROM_NPU ||
           kind == ARENA_CACHE;
}

static inline bool arena_holds_states(uint32_t kind) {
    return kind == ARENA_STATE || kind == ARENA_CACHE;
}

static inline bool arena_is_written_by_npu(uint32_t kind) {
    return kind == ARENA_SCRATCH || kind == ARENA_FROM_NPU;
}

struct blob_arena {
    uint32_t name, kind;
    uint32_t section; /* The index of its SECTION_DATA, of just its size, or BLOB_NONE. */
    uint32_t domain;  /* The NPU's address space that holds it; 0 for an arena of the host's. */
    uint64_t size;    /* Never 0. */
};

/* Ordered by cost: a run takes the first whose limits hold its dims. The last has every dim's bound. */
struct blob_schedule {
    uint32_t limit[BLOB_MAX_DIMS]; /* 1 for dims that the blob does not have. */
    uint32_t first_step, step_count;
};

struct blob_origin {
    uint32_t file, line;
};

/* A step runs only while low <= the i32 at this place <= high, if `arena` is not BLOB_NONE. The host reads
 * a submit's guard once all the steps that are listed before it have finished. */
struct blob_guard {
    uint32_t arena, reserved;
    uint64_t offset;
    int32_t low, high;
};

/* A step on the host is a call of a routine, and one on the NPU is a submit. */
enum blob_queue { STEP_ON_HOST = 0, STEP_ON_NPU = 1, BLOB_QUEUE_COUNT };

enum { STEP_PINGPONG = 1 };

/* The steps of one queue run in the order of their numbers. Steps of different queues may overlap, unless a
 * wait orders them. Steps are numbered through the whole blob, and tasks through their step, lane after lane.
 */
struct blob_step {
    uint32_t queue;
    uint16_t flags;
    uint16_t domain; /* That of every arena that its tasks use; 0 on the host. */
    struct blob_origin origin;
    struct blob_guard guard;
    uint32_t note;      /* A string for the listing. */
    uint32_t host_call; /* On the host: an offset into SECTION_HOST. */
    uint32_t first_task;
    uint32_t lane_tasks[NPU_MAX_CORES]; /* Lanes in use come first. No two steps share a task. */
    uint32_t reserved;
    /* An earlier step of this schedule, on the other queue, or BLOB_NONE. That step, and so all before it on
     * its queue, finish before this one starts. The wait holds even if a guard skips either step. */
    uint32_t waits_for;
};

enum { TASK_MAY_START_JOB = 1 };

struct blob_task {
    uint32_t first_word, word_count; /* Without the trailer, which the loader writes. */
    uint32_t first_relocation, relocation_count;
    uint32_t enable, flags;
    uint32_t cycles;     /* Modelled. */
    uint32_t form, note; /* Strings for the listing. */
    /* If it is not 0, the task runs only when the i32 of its step's guard is at least this. It is 0 at the
     * start of a lane, and rises only at a task that may start a job. */
    int32_t least_position;
    struct blob_origin origin;
};

/* The word's value is an offset into the arena; the loader adds the arena's address. */
struct blob_relocation {
    uint32_t word; /* Counted within the task; rising. */
    uint32_t arena;
};

#endif
