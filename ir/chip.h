/* All that the compiler asks of a chip. A target gives a chip's numbers, which a user may change; this gives
 * its rules. Each chip fills in one `struct chip` in its folder under backend/. */
#ifndef ORK_IR_CHIP_H
#define ORK_IR_CHIP_H

#include "base/map.h"
#include "ir/graph/range.h"
#include "ir/schedule/program.h"

/* What a chip may choose from during one compile, and what it keeps between questions. */
struct chip_context {
    struct pool *pool;
    const struct target *target;
    bool optimise;
    bool recorded_only;
    bool avoids_tables; /* The work is for a driver that cannot load them. */
    struct map tables;  /* The chip makes each table once, so that its users can share a job. */
    VEC(const struct table *) spatial_tables; /* Those that later spatial kernels may share. */
};

/* Whether forms that no trace records may be used. */
static inline bool may_derive(const struct chip_context *context) {
    return context->optimise && !context->recorded_only;
}

/* The stages that one of a convolution's own tasks applies. */
struct fused_stages {
    uint8_t features;                  /* enum form_feature */
    const struct stage *operand_stage; /* The stage whose tensor the task reads, or NULL. */
    const struct table *table;         /* Or NULL. */
};

struct fusion {
    int stage_count; /* Counted from the epilogue's start. Each other stage needs tasks of its own. */
    struct fused_stages first_slice; /* Or the only one. */
    struct fused_stages last_slice;
};

/* quantize(activation(input * weights + bias), output_scale), of int8 input and weights. */
struct requantisation_request {
    const struct weights *weights;
    const float *biases;           /* Or NULL. */
    const struct node *activation; /* Or NULL. */
    double sum_scale; /* Of a count of the sum, before the scale that each filter of floats is given. */
    double output_scale;
    int32_t input_zero, output_zero; /* The zero points. */
};

struct requantisation_answer {
    struct epilogue epilogue;
    int shift;
    const float *filter_scales; /* The scales with which the weights must be quantised. */
    const void *records;        /* What the chip reads for the filters, in their order. */
    int64_t record_bytes;
};

struct layout_choice {
    enum npu_layout layout;
    int64_t panel_rows; /* 0 for a whole tile's rows. */
};

/* A word of a task, to which the loader adds an arena's address. */
struct task_relocation {
    size_t word;
    uint32_t arena;
};

struct emitted_task {
    const uint64_t *words; /* Without a trailer. */
    size_t word_count;
    uint32_t enable; /* The blocks of the chip that it starts. */
    const struct task_relocation *relocations;
    size_t relocation_count;
    struct task_work work; /* Read back from the words. */
    const char *remark;    /* For the listing: how a convolution uses the chip's own memory. */
};

struct lane_emission {
    const struct target *target;
    const struct program *program;
    const struct step *step;
    const struct lane *lane;
    const uint32_t *arena_addresses; /* By arena index: where the check of the rules takes each to lie. */
    struct diag *diag;
    /* Gets each task in turn. `emitted` lasts only as long as the call. */
    void (*take)(void *user, const struct task *task, const struct emitted_task *emitted);
    void *user;
};

/* In place of a type, for what a chip cannot do in any. */
#define NO_SUCH_TYPE ((ork_type)TYPE_COUNT)

/* A function may be NULL only where its comment, or that of a member before it, says so. */
struct chip {
    const char *name;
    const struct spatial_rules *spatial; /* ir/chip_spatial.h */

    /* What fits. */

    /* A tile has one row, or a multiple of this many. */
    int row_multiple;
    /* The most filters that a task of this height and slice can take; 0 if there is no room for any. */
    int64_t (*most_filters)(const struct target *target, const struct weights *weights, enum npu_mode mode,
                            int64_t rows, int64_t slice);
    /* What int4 weights multiply: ORK_I4, or ORK_F16. Other weights multiply their own type. */
    ork_type int4_input_type;
    /* The type in which a convolution of `type` leaves sums for the host to finish. */
    ork_type (*wide_sum_type)(ork_type type);
    /* Whether a convolution of a float type can write its result in that same type. */
    bool (*narrows_sums)(const struct chip_context *context, ork_type type, bool with_bias);
    /* Whether a convolution can add its result to that of the slice before, in tiles of this height. */
    bool (*accumulates)(const struct target *target, ork_type result, int64_t rows);
    /* The type of wide sums that element-wise tasks can add up exactly, or NO_SUCH_TYPE. */
    ork_type addable_sum_type;
    /* The shift of the requantisation that gives short sums, which is a derived form. With 0 there are
     * none, and no `pack_short_sums`. */
    int short_sum_shift;
    /* A join, which is a derived form too, takes this many columns in a task. With 0 there are none, and no
     * `can_join` or `make_joiner`. */
    int64_t join_columns;
    /* Whether it has room for the sums of so many slices, each of so many int4 rows. */
    bool (*can_join)(const struct target *target, int64_t slices, int64_t rows);

    /* What fuses. */

    /* The type of the tensors that an epilogue's stages work on. With NO_SUCH_TYPE only a requantisation has
     * stages, and the next two are NULL. */
    ork_type stage_type;
    bool (*has_operation)(const struct chip_context *context, enum form_operation operation);
    /* Gives the stage for an element-wise node of one operand, if one is accurate for all of `input`. */
    bool (*plan_activation)(struct chip_context *context, const struct node *node, struct range input,
                            struct stage *stage);
    /* False unless one task can do all of it to within a count. */
    bool (*plan_requantisation)(struct chip_context *context, const struct requantisation_request *request,
                                struct requantisation_answer *answer);
    /* The only judge of what a convolution's own tasks can take on. */
    struct fusion (*fuse)(const struct target *target, const struct epilogue *epilogue, int64_t rows,
                          int64_t slices);
    /* Whether tasks with these tables, either of which may be NULL, can be in one submit. */
    bool (*tables_agree)(const struct table *a, const struct table *b);

    /* Which layouts and forms there are. */

    /* Whether a product of floats takes nothing but rows, with no gaps between them. Each task's columns of
     * its input and its output are then a strip. Any other product takes cubes. */
    bool floats_need_strips;
    /* Whether int32 sums lie as VIEW_PAIRED in runtime/host_format.h says, rather than as plain cubes. */
    bool pairs_int32_sums;
    /* Those that a product may choose from. The first is the cube. Without any, `takes_layouts` is NULL. */
    const struct layout_choice *layouts;
    size_t layout_count;
    /* Whether the kernel can read and write its buffers as the plan has laid them out. */
    bool (*takes_layouts)(const struct target *target, const struct plan *plan, const struct kernel *kernel);
    bool (*has_form)(const struct chip_context *context, const struct form *form);
    /* The name of the trace that records the form; NULL for a derived form. */
    const char *(*trace_of_form)(const struct form *form);

    /* What a task costs. */

    /* Whether a task may take the input that the task before it left in the chip. */
    bool (*may_reuse_input)(const struct chip_context *context, struct form form, int64_t input_bytes);
    /* Of a bias, a requantisation or blank records; otherwise 0. */
    int64_t (*bytes_for_each_filter)(const struct form *form);
    /* What the task's words make the chip do. The task must be one that `emit_lane` accepts. */
    struct task_work (*task_work)(const struct target *target, const struct task *task);

    /* Packing and emitting. */

    /* Decides where jobs may start, and what each task keeps from the one before. It may reorder independent
     * tasks, so that they keep more. Returns whether the lane can run with ping-pong. */
    bool (*link_tasks)(const struct chip_context *context, struct lane *lane);
    /* Where a block of filters and channels starts, in bytes from the start of its part of the weights. */
    int64_t (*weights_offset)(const struct weights *weights, int64_t first_filter, int64_t first_channel,
                              int64_t channels);
    /* Packs some channels of whole filter groups. `filters` has padded_channels elements for each, with an
     * int4 value in a byte of its own. */
    void (*pack)(const struct weights *weights, const uint8_t *filters, int64_t count, int64_t first_channel,
                 int64_t channels, uint8_t *packed);
    /* Makes the records with which no int8 input can saturate the short sums of whole filter groups. `steps`
     * gets, for each filter, how many counts of a whole sum one count of a short sum stands for. */
    void (*pack_short_sums)(const struct weights *weights, const int8_t *filters, int64_t count,
                            int64_t slice, void *records, float *steps);
    /* The records that a product which leaves wide sums fetches but does not apply. One copy serves all
     * tasks. NULL if tasks need none. */
    const void *(*make_blank_records)(struct pool *pool, int64_t *bytes);
    /* The packed weights of a join. */
    const void *(*make_joiner)(struct pool *pool, int64_t slices, int64_t *bytes);
    size_t (*most_words)(const struct task *task);
    /* Fails, naming the field or the rule, if a task cannot be written or would break a rule of the chip. */
    bool (*emit_lane)(const struct lane_emission *emission);
    /* For the listing. Where `symbol` returns text for a word, that stands in place of its value. */
    void (*print_words)(FILE *stream, const uint64_t *words, size_t count, const char *indent,
                        const char *(*symbol)(void *user, size_t word), void *user);
};

#endif
