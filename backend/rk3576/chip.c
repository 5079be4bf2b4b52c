#include "backend/rk3576/chip.h"

#include "backend/common/packed_weights.h"
#include "backend/rk3576/requantise.h"
#include "backend/rk3576/spatial/rules.h"
#include "npu/rk3576/print.h"

static ork_type wide_sum_type(ork_type type) {
    return type == ORK_I8 ? ORK_I32 : ORK_F32;
}

/* An fp16 result leaves the NPU writing nothing until its power cycles. */
static bool narrows_sums(const struct chip_context *context, ork_type type, bool with_bias) {
    (void)context, (void)type, (void)with_bias;
    return false;
}

/* No form has a second input, which the earlier sums would need. */
static bool accumulates(const struct target *target, ork_type result, int64_t rows) {
    (void)target, (void)result, (void)rows;
    return false;
}

/* A product's only stage is that of its requantisation: a table, or a ReLU, which its shifts apply. */
static struct fusion fuse(const struct target *target, const struct epilogue *epilogue, int64_t rows,
                          int64_t slices) {
    (void)target, (void)rows, (void)slices;
    const struct table *table = epilogue_table(epilogue);
    return (struct fusion){
        .stage_count = epilogue->count,
        .first_slice = {.features = epilogue->count && !table ? FORM_EARLY_RELU : 0, .table = table}};
}

/* A task of its own loads each table. */
static bool tables_agree(const struct table *a, const struct table *b) {
    (void)a, (void)b;
    return true;
}

static const char *trace_of_product(const struct form *form) {
    enum npu_layout layout = type_is_float(form->input) ? NPU_LAYOUT_ROWS : NPU_LAYOUT_CUBE;
    if (form->input_layout != layout || form->output_layout != layout) return NULL;
    if (form->input == ORK_F16) return "charsiu-f16-m3-k160-n80";
    if (form->input == ORK_BF16) return "charsiu-bf16-m16-k256-n64";
    if (form->input == ORK_I4) return "charsiu-w4-m16-k512-n256-2cores";
    if (form->output == ORK_I32) return "charsiu-i32-m4-k256-n64";
    return form->features & FORM_EARLY_RELU ? "charsiu-i8-m1-k64-n64-relu"
                                            : "rocket-i8-m33-k160-n160-percolumn";
}

static const char *trace_of_form(const struct form *form) {
    if (form->spatial) return rk3576_trace_of_spatial_form(form);
    /* Of a product, or of the task that loads its table. */
    if (form->features & FORM_TABLE) return "rocket-table-conv-silu";
    return form->convolves ? trace_of_product(form) : NULL;
}

/* This chip has no derived forms. */
static bool has_form(const struct chip_context *context, const struct form *form) {
    (void)context;
    return trace_of_form(form) != NULL;
}

static bool may_reuse_input(const struct chip_context *context, struct form form, int64_t input_bytes) {
    (void)context, (void)form, (void)input_bytes;
    return false;
}

static int64_t bytes_for_each_filter(const struct form *form) {
    (void)form;
    return FILTER_RECORD_BYTES;
}

static size_t most_words(const struct task *task) {
    return task->loads_table ? RK3576_MOST_WORDS : RK3576_REGISTER_COUNT;
}

const struct chip rk3576_chip = {
    .name = "rk3576",
    .spatial = &rk3576_spatial_rules,

    .row_multiple = 2, /* w4 needs an even number, and so does a paired cube of int32. */
    .most_filters = rk3576_most_filters,
    .int4_input_type = ORK_F16,
    .wide_sum_type = wide_sum_type,
    .narrows_sums = narrows_sums,
    .accumulates = accumulates,
    .addable_sum_type = NO_SUCH_TYPE,

    .stage_type = NO_SUCH_TYPE,
    .plan_requantisation = rk3576_plan_requantisation,
    .fuse = fuse,
    .tables_agree = tables_agree,

    .floats_need_strips = true,
    .pairs_int32_sums = true,
    .has_form = has_form,
    .trace_of_form = trace_of_form,

    .may_reuse_input = may_reuse_input,
    .bytes_for_each_filter = bytes_for_each_filter,
    .task_work = rk3576_work_of_task,

    .link_tasks = rk3576_link_tasks,
    .weights_offset = packed_weights_offset,
    .pack = pack_weight_groups,
    .make_blank_records = rk3576_make_blank_records,
    .most_words = most_words,
    .emit_lane = rk3576_emit_lane,
    .print_words = rk3576_print_words,
};
