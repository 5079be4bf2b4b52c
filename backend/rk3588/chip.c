#include "backend/rk3588/chip.h"

#include "backend/common/packed_weights.h"
#include "backend/rk3588/cbuf.h"
#include "backend/rk3588/emit.h"
#include "backend/rk3588/forms.h"
#include "backend/rk3588/join.h"
#include "backend/rk3588/requantise.h"
#include "backend/rk3588/spatial/rules.h"
#include "backend/rk3588/table.h"
#include "backend/rk3588/tables.h"
#include "npu/rk3588/print.h"

/* A stream needs room for two filter groups at a time, but a batch must hold all of its filters. */
static int64_t most_filters(const struct target *target, const struct weights *weights, enum npu_mode mode,
                            int64_t rows, int64_t slice) {
    const struct target_type *limits = &target->types[weights->type];
    int64_t data_banks = cbuf_data_banks(target, weights->type, 1, rows, slice);
    int64_t weight_banks = target->banks - data_banks;
    if (data_banks > limits->modes[mode].data_banks) return 0;
    if (weight_banks < cbuf_least_weight_banks(target, weights->type, slice)) return 0;

    int64_t filters = limits->max_filters;
    if (mode == NPU_MODE_BATCH) {
        int64_t room = min_i64(weight_banks, limits->modes[mode].weight_banks) * target->bank_bytes;
        filters = min_i64(filters, room / packed_bytes(weights->type, slice));
    }
    int64_t unit = weights_filter_unit(weights);
    return filters / unit * unit;
}

static ork_type wide_sum_type(ork_type type) {
    if (type == ORK_I4) return ORK_I16;
    return type == ORK_I8 ? ORK_I32 : ORK_F32;
}

/* Only fp16 without a bias is recorded. Nothing is known of a bias behind bf16. */
static bool narrows_sums(const struct chip_context *context, ork_type type, bool with_bias) {
    if (type == ORK_F16) return !with_bias || may_derive(context);
    return !with_bias && may_derive(context);
}

static bool has_operation(const struct chip_context *context, enum form_operation operation) {
    bool is_recorded = operation != FORM_SUBTRACT && operation != FORM_MIN;
    return is_recorded || may_derive(context);
}

static bool is_loaded_apart(const struct table *table) {
    return ((const struct dpu_table *)table->encoding)->loaded_apart;
}

/* A core holds one table. A job can change it only where tasks of their own load the tables. */
static bool tables_agree(const struct table *a, const struct table *b) {
    return !a || !b || a == b || (is_loaded_apart(a) && is_loaded_apart(b));
}

static int64_t bytes_for_each_filter(const struct form *form) {
    if (form->features & FORM_REQUANTISE) return sizeof(struct filter_record) / FILTERS_IN_RECORD;
    return form->features & FORM_BIAS ? sizeof(float) : 0;
}

static size_t most_words(const struct task *task) {
    return task->loads_table ? MAX_TASK_WORDS : RK3588_REGISTER_COUNT;
}

/* Working programs have panels of these two heights. */
static const struct layout_choice layouts[] = {
    {NPU_LAYOUT_CUBE, 0}, {NPU_LAYOUT_ROWS, 1}, {NPU_LAYOUT_PANEL, 8}, {NPU_LAYOUT_PANEL, 16}};

const struct chip rk3588_chip = {
    .name = "rk3588",
    .spatial = &rk3588_spatial_rules,

    .row_multiple = CNA_LINE_GROUP,
    .most_filters = most_filters,
    .int4_input_type = ORK_I4,
    .wide_sum_type = wide_sum_type,
    .narrows_sums = narrows_sums,
    .accumulates = rk3588_accumulates,
    .addable_sum_type = ORK_I32,
    .short_sum_shift = SHORT_SUM_SHIFT,
    .join_columns = JOIN_COLUMNS,
    .can_join = rk3588_can_join,

    .stage_type = ORK_F16,
    .has_operation = has_operation,
    .plan_activation = rk3588_plan_activation,
    .plan_requantisation = rk3588_plan_requantisation,
    .fuse = rk3588_fuse,
    .tables_agree = tables_agree,

    .layouts = layouts,
    .layout_count = COUNT_OF(layouts),
    .takes_layouts = rk3588_takes_layouts,
    .has_form = rk3588_has_form,
    .trace_of_form = rk3588_trace_of_form,

    .may_reuse_input = rk3588_may_reuse_input,
    .bytes_for_each_filter = bytes_for_each_filter,
    .task_work = rk3588_work_of_task,

    .link_tasks = rk3588_link_tasks,
    .weights_offset = packed_weights_offset,
    .pack = pack_weight_groups,
    .pack_short_sums = rk3588_pack_short_sums,
    .make_joiner = rk3588_make_joiner,
    .most_words = most_words,
    .emit_lane = rk3588_emit_lane,
    .print_words = rk3588_print_words,
};
