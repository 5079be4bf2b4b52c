/* The second schedule IR. The plan says how each kernel on the NPU is cut into tiles and dealt to the cores,
 * and how each tensor lies in memory. It has no tasks and no addresses yet. */
#ifndef ORK_IR_SCHEDULE_PLAN_H
#define ORK_IR_SCHEDULE_PLAN_H

#include "ir/schedule/kernels.h"
#include "ir/schedule/spatial_work.h"
#include "npu/cost.h"

/* How a tensor lies in memory; runtime/host_format.h draws the layouts. A dense tensor lies in rows. */
struct buffer {
    size_t id;                       /* Its tensor's. Scratch buffers are numbered after those. */
    const struct tensor *tensor;     /* A scratch buffer has the type and shape of its kernel's output. */
    const struct kernel *scratch_of; /* NULL unless it is scratch. */
    /* Scratch for a join. Each tile is one cube of int16, whose rows are those of all its slices in turn. */
    bool stacks_planes;
    bool is_paired; /* Its cubes lie as VIEW_PAIRED says. */
    enum npu_layout layout;
    int64_t panel_rows;       /* The rows that lie together: 1, a panel's, or a whole tile's. */
    int64_t padded_rows;      /* Of one batch. */
    int64_t strip_columns;    /* It may lie in strips of this many columns; 0 for one strip. */
    int64_t planes;           /* Wide sums have one for each slice that the host adds. */
    int64_t planes_per_group; /* Those that share a scale. */
    int64_t spare_bytes;      /* After a packed image, which the NPU reads past. */
};

/* Along which axis a kernel's tiles are dealt to the cores. SPLIT_ALL lines up the output's columns for each
 * tile of rows and each plane in turn, and cuts that line into parts that take equal time. */
enum split { SPLIT_NONE, SPLIT_ROWS, SPLIT_COLUMNS, SPLIT_SLICES, SPLIT_ALL, SPLIT_COUNT };

struct tiling {
    int64_t rows, slice, filters; /* Of the largest task. An element-wise kernel has no slice. */
    enum npu_mode mode;
    enum split split;
    int cores, first_core;
    int64_t lane_ends[NPU_MAX_CORES]; /* With SPLIT_ALL: in columns of that line. Otherwise 0. */
    bool in_strips;                   /* Each slice of its input is a strip, and each tile of its output. */
    bool npu_adds_wide_sums;          /* Element-wise tasks add the slices up, so the host reads one plane. */
};

/* Why a convolution has its mode. */
struct mode_choice {
    const char *sole_reason; /* Why no other mode was tried; NULL if one was. */
    double
        us[NPU_MODE_COUNT]; /* The best that each mode offered at this tile height; 0 if it offered none. */
};

/* A task must not write what it reads, and a gate needs two results at once. */
enum { MAX_SCRATCH = 2 };

/* One core's part of a spatial kernel's output. */
struct map_share {
    struct axis_part batches;
    struct map_part part;
    struct map_size tile; /* The last along each axis may be smaller. */
};

struct spatial_plan {
    struct map_share shares[NPU_MAX_CORES]; /* Counted from the kernel's first core. */
    /* A lone core may run the kernel's stacked work, and then its seams. Its share's own tiles are then only
     * for the channels that are left out. Otherwise this has no batches. */
    struct map_share stacked;
    struct map_size seam_tile;
    int submit; /* Counted among those of its stretch's spatial kernels. */
};

struct kernel_plan {
    /* NULL unless the kernel is spatial. Of `tiling` it then has only the cores and the split, in which rows
     * may be whole batches, and columns are channels. */
    const struct spatial_plan *spatial;
    struct tiling tiling;
    struct mode_choice mode_choice;
    const struct buffer *scratch[MAX_SCRATCH];
    int scratch_count;
};

struct plan {
    const struct kernels *kernels;
    VEC(struct buffer *) buffers;
    struct kernel_plan **of_kernel; /* By kernel id; NULL for a kernel on the host. */
};

static inline const struct buffer *buffer_of(const struct plan *plan, const struct tensor *tensor) {
    return plan->buffers.items[tensor->id];
}

static inline const struct tiling *tiling_of(const struct plan *plan, const struct kernel *kernel) {
    return &plan->of_kernel[kernel->id]->tiling;
}

static inline const char *buffer_name(const struct buffer *buffer) {
    return buffer->scratch_of ? "scratch" : buffer->tensor->name;
}

static inline const struct kernel *buffer_first_writer(const struct buffer *buffer) {
    return buffer->scratch_of ? buffer->scratch_of : buffer->tensor->writers.items[0];
}

static inline bool host_reads_buffer(const struct buffer *buffer) {
    return !buffer->scratch_of && buffer->tensor->readers.count > buffer->tensor->npu_readers;
}

int64_t buffer_bytes(const struct plan *plan, const struct buffer *buffer);
/* What a run at this position has to sync of it: all, unless it has a batch for each block of a cache. Of a
 * cache itself, the blocks that the run stores to. */
int64_t buffer_bytes_at(const struct plan *plan, const struct buffer *buffer, int64_t position);
/* The width of the strip that holds `column`, where a row of `columns` lies in strips as a buffer's do. */
int64_t strip_width_at(int64_t columns, int64_t strip_columns, int64_t column);
/* Whether equal places in the two are equal bytes. */
bool buffers_lie_alike(const struct buffer *a, const struct buffer *b);
/* Whether the same cores compute the same tiles, given outputs of one shape. */
bool tilings_deal_alike(const struct tiling *a, const struct tiling *b);
/* How many planes a kernel's output has. */
int64_t output_planes(const struct npu_kernel *npu, const struct tiling *tiling);

/* As kernel_accesses, with the kernel's scratch buffers just before its output. */
int plan_accesses(const struct plan *plan, const struct kernel *kernel, struct access accesses[MAX_ACCESSES]);

/* "M", "N", "K", "MKN" or "none" */
const char *split_name(enum split split);

void plan_print(const struct plan *plan, FILE *stream);
/* Reports a broken invariant as an internal error that names `after`. */
bool plan_verify(const struct plan *plan, const struct target *target, struct diag *diag, const char *after);

#endif
