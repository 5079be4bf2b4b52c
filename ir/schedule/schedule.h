/* The schedule says how a graph is computed, for run-time sizes up to `limit`. It starts as a list of
 * operations on buffers; the passes give those their tiles, layouts and addresses, and gather them into
 * steps. */
#ifndef ORK_IR_SCHEDULE_SCHEDULE_H
#define ORK_IR_SCHEDULE_SCHEDULE_H

#include "ir/schedule/size.h"
#include "ir/schedule/task.h"
#include "npu/cost.h"
#include "npu/rk3588/task.h"
#include "runtime/host_format.h"

/* Channels come in groups of this many, for every type. */
enum { CHANNEL_GROUP = 32 };

struct arena {
    enum blob_arena_kind kind;
    const char *name;
    uint32_t index;
    int64_t size;
};

/* Bytes that all schedules share: a constant, a state, an input or an output. */
struct storage {
    enum blob_arena_kind kind;
    int64_t bytes;
    struct arena *arena; /* NULL while no schedule uses it. */
    int64_t offset;
    /* A constant's contents are `data` as `type` followed by zeros, or `literal`, or come from packing
     * `weights`. */
    const struct tensor_data *data;
    ork_type type;
    const void *literal;
    const struct weights *weights;
    int64_t first_kernel; /* Of that part of `weights`. */
    struct span span;
};

enum { MAX_WEIGHT_PARTS = 64 };

/* The right side of a product, as the NPU reads it. Its kernels are cut into parts that each fit an arena,
 * and a part has one packed block for each slice of K. */
struct weights {
    const struct tensor_data *data; /* NULL if the host packs a computed value. */
    bool is_kn;
    enum rk3588_precision precision;
    int64_t kernels, channels, padded_kernels, padded_channels, kernel_group;
    int64_t scale_group; /* Channels that share a scale: padded_channels if all do. */
    int64_t max_slice;
    int64_t slice; /* 0 until the largest schedule has chosen; the last slice may be shorter. */
    int users;
    const float *fixed_scales; /* For each kernel, where the DPU's multipliers decide them; or NULL. */
    int64_t part_kernels;      /* The last part may have fewer. */
    VEC(struct storage *) parts;
    struct storage *scales; /* f32 [groups, kernels], if the data is quantised. */
    struct storage
        *offsets; /* i32 [groups, kernels]: 8 * each group's sum, for int8 rows split into nibbles. */
    struct span span;
};

/* A matrix, or `batches` of them. host_format.h describes the layouts. */
struct buffer {
    size_t id;
    const char *name;
    ork_type type;
    struct blob_size batches, rows, columns;
    struct storage *storage; /* NULL if the schedule owns the bytes. */
    bool tiled;              /* In atoms, rather than dense. */
    enum npu_layout layout;
    int64_t panel_rows, padded_rows, padded_columns;
    int64_t strip_columns; /* 0 unless a result that only the host reads lies in strips. */
    int64_t planes, planes_per_group;
    /* Filled by schedule_link. */
    VEC(struct operation *) readers;
    VEC(struct operation *) writers;
    size_t npu_readers; /* Of `readers`. */
    /* Filled by the arena pass. */
    struct buffer *successor_of; /* It has that buffer's bytes, and prolongs its life. */
    struct arena *arena;
    int64_t offset;
    int64_t first_moment, last_moment;
};

/* A buffer's elements, in their order, as rows of `columns`. Only a dense buffer can be split in a new way.
 */
struct view {
    struct buffer *buffer;
    struct blob_size rows, columns;
};

/* A row instruction whose operands are earlier instructions, not yet registers. */
struct row_step {
    struct row_instruction instruction;
    struct row_step *a, *b;
    struct view views[3];
    struct row_step *replacement; /* Scratch for the passes that rewrite programs. */
    size_t last_use;
};

typedef VEC(struct row_step *) row_program;

struct host_operation {
    enum host_routine kernel;
    struct view views[6]; /* In the kernel's order; ROUTINE_ROWS has its own in its steps. */
    int view_count, written_view;
    struct blob_size rows;
    row_program program;
    const struct weights *packs;
    union {
        struct host_copy copy;
        struct host_reduce reduce;
        struct host_pack pack;
        struct host_attention attention;
        struct host_check check;
    };
};

enum stage_kind {
    STAGE_RELU,
    STAGE_OPERAND, /* x op operand, or operand op x if `reversed`. */
    STAGE_TABLE,
    STAGE_GATE, /* x * table(x) */
};

struct stage {
    enum stage_kind kind;
    enum form_operation operation;
    bool reversed;
    struct buffer *operand;
    const struct table *table;
    struct span span;
};

enum { MAX_STAGES = 8 };

/* How an operation's tiles are dealt to the cores. */
enum split { SPLIT_NONE, SPLIT_ROWS, SPLIT_COLUMNS, SPLIT_SLICES, SPLIT_COUNT };

struct tiling {
    int64_t rows, slice, kernels; /* The largest task. */
    enum npu_mode mode;
    enum split split;
    int lanes, first_lane;
    bool dpu_adds_partials;
    const char *sole_mode_reason;   /* Why no other mode was tried, if none was. */
    double mode_us[NPU_MODE_COUNT]; /* The best that each mode offered at this tile height; 0 if it offered
                                       none. */
};

/* A product, or without weights just its input, taken through element-wise stages tile by tile. */
struct npu_operation {
    struct buffer *input, *bias, *output;
    VEC(struct buffer *) packed; /* One for each part of the weights. */
    struct buffer *scratch[2];
    struct weights *weights;
    bool keeps_partials; /* The host adds the slices' sums, which are the output's planes. */
    bool requantises;
    int requantise_shift;
    struct stage stages[MAX_STAGES];
    int stage_count;
    struct tiling tiling;
    struct lane_cost cost[NPU_MAX_CORES];
    int wave; /* Which submit of its phase it is in. */
};

/* Operations under a guard run only while low <= position <= high. */
struct guard {
    struct buffer *position;
    int32_t low, high;
};

/* What an operation computes, and for a host operation why it is not on the NPU. */
struct purpose {
    const struct node *node;
    const char *what, *reason;
    bool prepares; /* It only makes an operand ready for the node. */
};

struct operation {
    size_t index;
    bool on_npu;
    struct span span;
    VEC(struct purpose) purposes;
    const struct guard *guard;
    struct operation *after; /* A dependency that no buffer shows. */
    struct operation *merged_into;
    int phase; /* Even on the host, odd on the NPU. */
    union {
        struct host_operation host;
        struct npu_operation npu;
    };
};

typedef VEC(struct operation *) operation_list;

struct lane {
    VEC(struct task) tasks;
    struct lane_cost cost; /* Filled when the tasks are emitted. */
};

/* One host operation, or a submit of NPU operations. */
struct step {
    operation_list operations;
    struct lane lanes[NPU_MAX_CORES];
    int lane_count; /* 0 for a host step. */
    bool pingpong;
    int overlapped; /* Host steps after this submit that may run during it. */
    size_t number;  /* In the blob. */
    int64_t first_moment, last_moment;
};

struct placement {
    bool on_npu;
    const char *reason;
    int64_t host_keys; /* Attention on the NPU: up to this many keys the host is still quicker. */
};

struct schedule {
    int64_t limit[MAX_DIMS];
    struct placement *placements; /* By node id. */
    VEC(struct buffer *) buffers;
    operation_list operations;
    VEC(struct step *) steps;
    int64_t arena_bytes[ARENA_KIND_COUNT], peak_live_bytes[ARENA_KIND_COUNT];
};

struct port {
    const char *name;
    const struct node *node;
    struct storage *storage;
};

/* All that goes into a blob. */
struct program {
    const struct graph *graph;
    VEC(struct port) inputs;
    VEC(struct port) outputs;
    VEC(struct schedule *) schedules; /* Smallest first. */
    VEC(struct arena *) arenas;
    VEC(struct storage *) storages; /* Those that have a place. */
};

struct access {
    struct buffer *buffer;
    bool writes;
};

enum { MAX_ACCESSES = 3 * ROW_MAX_INSTRUCTIONS + 1 };

/* Every buffer that the operation touches, once for each use. */
int operation_accesses(const struct operation *operation, struct access accesses[MAX_ACCESSES]);
bool row_step_writes(const struct row_step *step, int view);
bool row_step_is_store(const struct row_step *step);
/* Gives each step its registers, and returns how many the program needs. */
int row_program_allocate(const row_program *program);

/* Drops merged operations, renumbers the rest, and lists each buffer's readers and writers. */
void schedule_link(struct pool *pool, struct schedule *schedule);

const char *row_op_name(enum row_op op);
const char *host_routine_name(enum host_routine kernel);
const char *arena_kind_name(enum blob_arena_kind kind);
const char *layout_name(enum npu_layout layout);
const char *mode_name(enum npu_mode mode);
const char *split_name(enum split split);
enum rk3588_precision host_type_precision(ork_type type);

int64_t buffer_bytes(const struct buffer *buffer, const int64_t limit[MAX_DIMS]);
/* Of the strip that holds `column`. */
int64_t buffer_row_columns(const struct buffer *buffer, int64_t column);
int64_t weights_bytes(const struct weights *weights);
/* Of the part that starts at `first_kernel`. */
int64_t weights_part_kernels(const struct weights *weights, int64_t first_kernel);
int64_t weights_slice_count(const struct weights *weights, int64_t slice);
/* "linear, silu, multiply" */
const char *operation_text(struct pool *pool, const struct operation *operation);
/* The name that the source gave to its last result, or "". */
const char *operation_name(const struct operation *operation);

void schedule_print(struct pool *pool, const struct graph *graph, const struct schedule *schedule,
                    FILE *stream);
/* Reports a broken invariant as an internal error that names `after`. */
bool schedule_verify(const struct schedule *schedule, struct diag *diag, const char *after);

#endif
