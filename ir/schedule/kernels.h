/* The first schedule IR. Kernels say what runs where, for one shape bucket: a convolution or an element-wise
 * pass on the NPU, each with its epilogue, a spatial kernel there, or a routine on the host. Nothing here has
 * a tile or an address.
 */
#ifndef ORK_IR_SCHEDULE_KERNELS_H
#define ORK_IR_SCHEDULE_KERNELS_H

#include "ir/graph/window.h"
#include "ir/schedule/placement.h"
#include "ir/schedule/row_program.h"
#include "ir/schedule/spatial.h"

enum kernel_kind { KERNEL_CONVOLUTION, KERNEL_ELEMENTWISE, KERNEL_SPATIAL, KERNEL_HOST };

/* A product with a packed cache has a batch for each block of the cache and each of some key heads, in that
 * order. It runs only the blocks that its queries can see from the position of its guard. */
struct cache_batches {
    int64_t block_rows; /* 0 in any other convolution. */
    int64_t first_head, heads, all_heads;
    int64_t rows_of_query; /* The query heads that share a key head. */
    bool shares_input; /* Its input has a batch for each of all heads, which all blocks read: the queries. */
};

struct convolution {
    struct window window;
    const struct weights *weights;
    VEC(const struct tensor *) parts; /* The packed weights. */
    const struct tensor *bias;        /* The biases, or a requantisation's records; or NULL. */
    /* What its tasks fetch in place of records, if they leave wide sums and the chip needs any; or NULL. */
    const struct tensor *blank_records;
    bool wide_sums; /* Its output is sums for the host to finish, not results. */
    /* Or NULL. With these weights a join adds up the slices and each row's two nibbles, so the output has one
     * plane, and half the rows of the input. */
    const struct tensor *joiner;
    bool requantises;
    int requantise_shift;
    struct cache_batches cache;
};

struct npu_kernel {
    const struct tensor *input, *output;
    struct convolution convolution; /* All zeros in a KERNEL_ELEMENTWISE. */
    struct epilogue epilogue;
};

/* The rows of the output that so many of the input give. A tile's height counts the input's. */
static inline int64_t output_rows_of(const struct npu_kernel *npu, int64_t input_rows) {
    return npu->convolution.joiner ? input_rows / 2 : input_rows;
}

/* The places of a routine's views. A copy, a reduction and a packing have a source and a result. */
enum { VIEW_SOURCE, VIEW_RESULT, VIEW_PACK_POSITION };
enum { VIEW_CONVERT_TABLE = VIEW_RESULT + 1 };
enum { VIEW_UNPACK_IDS = VIEW_RESULT + 1, VIEW_UNPACK_SCALES };
enum { VIEW_QUERIES, VIEW_KEYS, VIEW_VALUES, VIEW_ATTENDED, ATTENTION_VIEWS };
enum { MAX_ROUTINE_VIEWS = BLOCKS_SCALES + 1, NO_WRITTEN_VIEW = -1 };

struct host_kernel {
    enum host_routine routine;
    struct view views[MAX_ROUTINE_VIEWS]; /* A row program has its own in its nodes. */
    int view_count, written_view;
    struct blob_size rows; /* These two are ROUTINE_ROWS's. */
    row_program program;
    union {
        struct host_copy copy;
        struct host_convert convert;
        struct host_reduce reduce;
        struct host_scan scan;
        struct host_gather gather;
        struct host_pooling pooling;
        struct host_pack pack;     /* Its slice is the plan's to choose, and is not here. */
        struct host_unpack unpack; /* Nor is its slice here: the products choose that. */
        struct host_attention attention;
        struct host_check check;
        struct host_append append;
        struct host_blocks blocks;
    };
};

/* Only one routine has a second result. */
static inline bool routine_writes_view(const struct host_kernel *host, int view) {
    return view == host->written_view || (host->routine == ROUTINE_SHARES && view == BLOCKS_WEIGHTS);
}

/* Kernels under a guard run only while low <= position <= high. */
struct guard {
    const struct tensor *position;
    int32_t low, high;
};

/* What a kernel computes, and for one on the host why it is not on the NPU. */
struct purpose {
    const struct node *node;
    const char *what, *reason;
    bool prepares; /* It only makes an operand ready for the node. */
};

struct kernel {
    size_t id; /* Its index in the list. */
    enum kernel_kind kind;
    int domain;              /* The address domain of one on the NPU; 0 on the host. */
    int piece;               /* Of a pipelined schedule's rows; otherwise 0. */
    int64_t position_offset; /* How far the position that it reads is past the run's. */
    struct span span;
    VEC(struct purpose) purposes;
    const struct guard *guard;  /* Or NULL. */
    const struct kernel *after; /* A dependency that no tensor shows; or NULL. */
    kernel_list dependencies;   /* The kernels that must have ended before it starts, `after` among them. */
    size_t stretch; /* Neighbours in the list of one queue and piece form a stretch; this numbers them. */
    union {
        struct host_kernel host;
        struct npu_kernel npu; /* Of a kernel on matrices. */
        struct spatial_kernel spatial;
    };
};

struct kernels {
    int64_t limit[MAX_DIMS]; /* The bucket's largest sizes. */
    int piece_count;         /* Of the rows. With more than 1, the schedule is pipelined. */
    VEC(struct tensor *) tensors;
    VEC(struct kernel *) list; /* Each comes after its dependencies. */
};

static inline bool kernels_are_pipelined(const struct kernels *kernels) {
    return kernels->piece_count > 1;
}

static inline enum queue kernel_queue(const struct kernel *kernel) {
    return kernel->kind == KERNEL_HOST ? ON_HOST : ON_NPU;
}

static inline bool kernel_on_npu(const struct kernel *kernel) {
    return kernel_queue(kernel) == ON_NPU;
}

/* Whether it is a `struct npu_kernel`. */
static inline bool kernel_on_matrices(const struct kernel *kernel) {
    return kernel->kind == KERNEL_CONVOLUTION || kernel->kind == KERNEL_ELEMENTWISE;
}

/* It is the host that reads a guard's position, even for a kernel on the NPU. */
static inline bool guards_kernel(const struct tensor *tensor, const struct kernel *kernel) {
    return kernel->guard && kernel->guard->position == tensor;
}

struct access {
    size_t id; /* Of a tensor, or in a plan of a buffer. */
    bool writes;
};

/* A row program has the most: its nodes' views, and a guard's position. */
enum { MAX_ACCESSES = ROW_VIEWS * ROW_MAX_INSTRUCTIONS + 1 };

/* Every tensor that the kernel touches, once for each use. On the NPU, the output comes last. */
int kernel_accesses(const struct kernel *kernel, struct access accesses[MAX_ACCESSES]);

/* Call it after any change to the list. It numbers the kernels, drops the tensors that none touches, and
 * works out the readers, writers, dependencies and stretches. */
void kernels_link(struct pool *pool, struct kernels *kernels);

/* "linear, silu, multiply" */
const char *kernel_text(struct pool *pool, const struct kernel *kernel);
/* The name that the source gave to its last result, or "". */
const char *kernel_name(const struct kernel *kernel);

void pooling_print(const struct host_pooling *pooling, FILE *stream);
void kernels_print(const struct graph *graph, const struct kernels *kernels, FILE *stream);
/* Reports a broken invariant as an internal error that names `after`. */
bool kernels_verify(const struct kernels *kernels, struct diag *diag, const char *after);

#endif
