/* The rules for CNA and CORE: shapes, and the CBUF budget. */
#include "npu/rk3588/limits.h"
#include "npu/rk3588/rules/checks.h"

#include <sys/param.h>

struct task_shape {
    enum rk3588_precision type;
    int64_t width, height, channels, filters, taps, row_bytes, atoms;
    bool spatial, depthwise, image, across, panel;
};

static struct task_shape read_shape(const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    struct task_shape shape = {.type = rk3588_get(regs, CNA_IN_PRECISION),
                               .width = rk3588_get(regs, CNA_DATAIN_WIDTH),
                               .height = rk3588_get(regs, CNA_DATAIN_HEIGHT),
                               .channels = rk3588_get(regs, CNA_DATAIN_CHANNEL),
                               .filters = rk3588_get(regs, CNA_WEIGHT_KERNELS),
                               .taps = rk3588_taps(regs),
                               .spatial = rk3588_is_spatial(task),
                               .depthwise = rk3588_is_depthwise(regs),
                               .image = rk3588_reads_image(regs)};
    shape.row_bytes = rk3588_divide_up(shape.channels * rk3588_precision_bits(shape.type), 8);
    shape.atoms = rk3588_divide_up(shape.row_bytes, NPU_ATOM_BYTES);
    if (shape.spatial) return shape;
    shape.across = shape.height == 1 && shape.width > 1;
    shape.panel =
        shape.height > 1 && (shape.width == 8 || shape.width == 16) && rk3588_get(regs, CNA_GROUP_LINE_OFF);
    return shape;
}

static bool check_not_empty(struct rk3588_checker *checker, const struct rk3588_regs *regs) {
    static const enum rk3588_field sizes[] = {CNA_DATAIN_WIDTH,  CNA_DATAIN_HEIGHT, CNA_DATAIN_CHANNEL,
                                              CNA_WEIGHT_WIDTH,  CNA_WEIGHT_HEIGHT, CNA_WEIGHT_KERNELS,
                                              CNA_CONV_X_STRIDE, CNA_CONV_Y_STRIDE};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (rk3588_get(regs, sizes[i])) continue;
        rk3588_report(checker, RULE_FIELD_LIMITS, NPU_HANGS, sizes[i],
                      "is 0: never written, or too large and wrapped");
        return false;
    }
    return true;
}

static void check_types(struct rk3588_checker *checker, const struct rk3588_task *task,
                        const struct task_shape *shape) {
    enum { MOST_PRODUCTS = 65536 }; /* Of one sum: a row of more does not fit the simulator's scratch. */
    const struct rk3588_regs *regs = &task->regs;
    rk3588_check_unknown_if(checker, task, shape->type == RK3588_INT32 || shape->type == RK3588_FP32,
                            CNA_IN_PRECISION);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, CNA_PROC_PRECISION) != shape->type,
                            CNA_PROC_PRECISION);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, CORE_PROC_PRECISION) != shape->type,
                            CORE_PROC_PRECISION);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, CORE_DW_EN) != shape->depthwise, CORE_DW_EN);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, DPU_CONV_MODE) != rk3588_get(regs, CNA_CONV_MODE),
                            DPU_CONV_MODE);
    rk3588_check_unknown_if(
        checker, task, rk3588_is_float(rk3588_get(regs, DPU_PROC_PRECISION)) != rk3588_is_float(shape->type),
        DPU_PROC_PRECISION);
    rk3588_check_unknown_if(checker, task, shape->depthwise && shape->filters != 1, CNA_WEIGHT_KERNELS);
    rk3588_check_unknown_if(checker, task,
                            shape->depthwise && (shape->type == RK3588_INT4 || shape->type == RK3588_TF32),
                            CNA_IN_PRECISION);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, CNA_DECONV) && !shape->spatial, CNA_DECONV);
    rk3588_check_unknown_if(checker, task, rk3588_get(regs, CORE_CLIP_TRUNCATE) && shape->type != RK3588_INT8,
                            CORE_CLIP_TRUNCATE);
    bool too_deep = !shape->depthwise && shape->taps * roundup(shape->channels, 32) > MOST_PRODUCTS;
    rk3588_check_unknown_if(checker, task, too_deep || (shape->type == RK3588_INT4 && shape->channels % 2),
                            CNA_DATAIN_CHANNEL);
}

static void check_output_side(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                              const struct rk3588_axis_fields *axis) {
    /* A bad DECONV stride has a finding of its own, so it counts here as it was meant. */
    int64_t spread = rk3588_get(regs, CNA_DECONV) ? rk3588_get_size(regs, axis->spread) : 1;
    int64_t input = rk3588_get(regs, axis->input) * spread;
    if (rk3588_last_window(regs, axis) >= input + rk3588_field_max(axis->padding))
        rk3588_report(checker, RULE_SIZES_AGREE, NPU_HANGS, axis->output,
                      "%" PRId64 " results cannot come from %" PRId64 " inputs",
                      rk3588_get_size(regs, axis->output), input);
}

static void check_counts(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                         const struct task_shape *shape) {
    /* FEATURE_GRAINS holds lines + 1 in ten bits. A wider task can spoil the next job. */
    enum { MOST_LINES = 1022, FILTER_LIMIT = 8192, MOST_FP16_FILTERS = 4096 };
    if (shape->height > MOST_LINES)
        rk3588_report(checker, RULE_FIELD_LIMITS, NPU_RISKY, CNA_DATAIN_HEIGHT,
                      "%" PRId64 " lines are more than %d", shape->height, MOST_LINES);
    check_output_side(checker, regs, &rk3588_column_fields);
    check_output_side(checker, regs, &rk3588_row_fields);
    int64_t pixels = rk3588_get_size(regs, CORE_DATAOUT_WIDTH) * rk3588_get_size(regs, CORE_DATAOUT_HEIGHT);
    if (pixels != rk3588_dpu_pixels(regs))
        rk3588_report(checker, RULE_SIZES_AGREE, NPU_HANGS, DPU_WIDTH,
                      "the DPU's cube has %" PRId64 " pixels, but CORE sends %" PRId64,
                      rk3588_dpu_pixels(regs), pixels);
    int most = shape->type == RK3588_FP16 ? MOST_FP16_FILTERS : FILTER_LIMIT - 1;
    if (shape->filters > most)
        rk3588_report(checker, RULE_TASK_WIDTH, NPU_RISKY, CNA_WEIGHT_KERNELS,
                      "%" PRId64 " filters are more than %d", shape->filters, most);
}

/* int8 and fp16 may end in a short group of filters or of channels, but the DPU always takes whole groups. */
static void check_groups(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                         const struct task_shape *shape) {
    bool may_be_short = shape->type == RK3588_INT8 || shape->type == RK3588_FP16;
    int group = shape->depthwise ? rk3588_depthwise_group(shape->type) : rk3588_filter_group(shape->type);
    int64_t results = shape->depthwise ? shape->channels : shape->filters;
    int64_t taken = rk3588_get_size(regs, DPU_CHANNEL);
    if (taken % group)
        rk3588_report(checker, RULE_WHOLE_GROUPS, NPU_RISKY, DPU_CHANNEL,
                      "%" PRId64 " channels are not whole groups of %d", taken, group);
    else if (taken != roundup(results, group))
        rk3588_report(checker, RULE_SIZES_AGREE, NPU_RISKY, DPU_CHANNEL,
                      "the DPU takes %" PRId64 " channels from %" PRId64 " filters", taken, results);

    int filter_unit = may_be_short ? 1 + (shape->type == RK3588_INT8) : group;
    if (!shape->depthwise && shape->filters % filter_unit)
        rk3588_report(checker, RULE_WHOLE_GROUPS, NPU_RISKY, CNA_WEIGHT_KERNELS,
                      "%" PRId64 " filters are no multiple of %d", shape->filters, filter_unit);
    int atom_channels = 8 * NPU_ATOM_BYTES / rk3588_precision_bits(shape->type);
    int channel_unit = may_be_short ? atom_channels : rk3588_channel_group(shape->type);
    if (shape->image && shape->channels != atom_channels)
        rk3588_report(checker, RULE_WHOLE_GROUPS, NPU_RISKY, CNA_DATAIN_CHANNEL,
                      "%" PRId64 " channels are not the one atom that an image's pixel fills",
                      shape->channels);
    else if (shape->channels % channel_unit)
        rk3588_report(checker, RULE_WHOLE_GROUPS, NPU_RISKY, CNA_DATAIN_CHANNEL,
                      "%" PRId64 " channels are no multiple of %d", shape->channels, channel_unit);
}

enum { ENTRY_ATOMS = RK3588_ENTRY_BYTES / NPU_ATOM_BYTES };

/* Pixels share entries for one or two spare atoms, but three cost as much as four. */
static int64_t line_entries(const struct rk3588_regs *regs, const struct task_shape *shape) {
    int64_t spare = shape->atoms % ENTRY_ATOMS;
    int64_t unshared = shape->width * rk3588_divide_up(shape->atoms, ENTRY_ATOMS);
    int64_t entries = spare == 3 ? unshared : rk3588_divide_up(shape->width * shape->atoms, ENTRY_ATOMS);
    if (shape->type != RK3588_INT4 || !shape->across) return entries;
    /* int4 rows across share none. A single line of 8 can also be a panel, which does. */
    bool one_panel = shape->width == 8 && rk3588_get(regs, CNA_GROUP_LINE_OFF) &&
                     entries == rk3588_get(regs, CNA_DATA_ENTRIES);
    return one_panel ? entries : unshared;
}

static void check_line_length(struct rk3588_checker *checker, const struct task_shape *shape) {
    enum { LAST_OFFSET = 2047 };
    int64_t offset = (rk3588_divide_up(shape->atoms, ENTRY_ATOMS) - 1) * shape->width;
    if (offset > LAST_OFFSET)
        rk3588_report(checker, RULE_LINE_LENGTH, NPU_UNKNOWN, CNA_DATAIN_WIDTH,
                      "a line's last channels start at entry %" PRId64
                      "; past %d, a board reads them from the wrong place",
                      offset, LAST_OFFSET);
}

static void check_feature_banks(struct rk3588_checker *checker, const struct rk3588_task *task,
                                const struct task_shape *shape) {
    const struct rk3588_regs *regs = &task->regs;
    /* For an image, DATA_ENTRIES counts the pixels of all its lines. */
    int64_t entries =
        shape->image ? shape->height * rk3588_image_line_pixels(regs) : line_entries(regs, shape);
    int64_t line_bytes = shape->image ? rk3588_image_line_bytes(regs) : entries * RK3588_ENTRY_BYTES;
    int64_t needed = rk3588_divide_up(shape->height * line_bytes, RK3588_BANK_BYTES);
    int64_t banks = rk3588_get(regs, CNA_DATA_BANK);
    rk3588_check_value(checker, task, RULE_FEATURE_BANKS, NPU_RISKY, CNA_DATA_ENTRIES, entries);
    if (shape->image && rk3588_get(regs, CNA_LINE_STRIDE) > rk3588_image_line_pixels(regs))
        rk3588_report(checker, RULE_FEATURE_BANKS, NPU_RISKY, CNA_LINE_STRIDE,
                      "the image's lines are longer than the %" PRId64
                      " pixels that DATA_ENTRIES has for each",
                      rk3588_image_line_pixels(regs));
    if (rk3588_get(regs, CNA_FC_DATA_BANK))
        rk3588_report(checker, RULE_FEATURE_BANKS, NPU_UNKNOWN, CNA_FC_DATA_BANK,
                      "is %" PRIu32 "; with any value but 0, a board gives wrong results",
                      rk3588_get(regs, CNA_FC_DATA_BANK));
    bool holds_a_line = shape->width * roundup(shape->row_bytes, NPU_ATOM_BYTES) <=
                        MIN(banks, RK3588_BANKS) * RK3588_BANK_BYTES;
    if (needed > banks || !holds_a_line)
        rk3588_report(checker, RULE_FEATURE_BANKS, holds_a_line ? NPU_RISKY : NPU_HANGS, CNA_DATA_BANK,
                      "the feature needs %" PRId64 " banks and has %" PRId64, needed, banks);
    if (banks + rk3588_get(regs, CNA_WEIGHT_BANK) != RK3588_BANKS)
        rk3588_report(checker, RULE_FEATURE_BANKS, NPU_RISKY, CNA_WEIGHT_BANK,
                      "%" PRId64 " data banks and %" PRIu32 " weight banks do not make %d", banks,
                      rk3588_get(regs, CNA_WEIGHT_BANK), RK3588_BANKS);
}

/* Working programs buffer anything from one window and a stride to more lines than they have. */
static void check_spatial_grains(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                                 const struct task_shape *shape) {
    int64_t grains = rk3588_get(regs, CNA_FEATURE_GRAINS);
    int64_t least = MIN(shape->height,
                        rk3588_filter_reach(regs, &rk3588_row_fields) + rk3588_get(regs, CNA_CONV_Y_STRIDE));
    if (grains < least)
        rk3588_report(checker, RULE_GRAINS, NPU_RISKY, CNA_FEATURE_GRAINS,
                      "is %" PRId64 " and must be at least %" PRId64, grains, least);
}

static void check_grains(struct rk3588_checker *checker, const struct rk3588_task *task,
                         const struct task_shape *shape) {
    enum { BUFFERED_BYTES = 65536 };
    int64_t grains = rk3588_get(&task->regs, CNA_FEATURE_GRAINS);
    int64_t whole = shape->height + 1;
    int64_t line_bytes = shape->width * shape->row_bytes;
    int64_t capped = MIN(whole, roundup(rk3588_divide_up(BUFFERED_BYTES, line_bytes), 2));
    /* Whether the quotient is rounded before it is made even differs from source to source. */
    int64_t capped_low = MIN(whole, roundup(BUFFERED_BYTES / line_bytes, 2));
    if (shape->width > 1 && grains && grains >= capped_low && grains <= capped) return;
    rk3588_check_value(checker, task, RULE_GRAINS, NPU_RISKY, CNA_FEATURE_GRAINS,
                       shape->panel ? capped : whole);
}

/* A product needs room for two filter groups. A convolution needs only a bank beyond one group, or a single
 * bank that holds all its weights, unless one group fills that exactly. */
static int64_t least_weight_banks(const struct task_shape *shape, int64_t group_bytes, int64_t all_bytes) {
    if (!shape->spatial && shape->taps == 1)
        return MAX(2, rk3588_divide_up(2 * group_bytes, RK3588_BANK_BYTES));
    if (all_bytes <= RK3588_BANK_BYTES && group_bytes != RK3588_BANK_BYTES) return 1;
    int64_t banks = rk3588_divide_up(group_bytes, RK3588_BANK_BYTES) + 1;
    int64_t most_bytes = rk3588_most_filter_group_bytes(shape->type == RK3588_FP16, shape->taps);
    return group_bytes <= most_bytes ? MIN(banks, RK3588_BANKS - 1) : banks;
}

static void check_weight_banks(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                               const struct task_shape *shape) {
    int64_t banks = MIN(rk3588_get(regs, CNA_WEIGHT_BANK), RK3588_BANKS);
    int64_t room = banks * RK3588_BANK_BYTES;
    int64_t group = rk3588_filter_group_bytes(regs);
    int64_t all = rk3588_filter_bytes(regs) * shape->filters;
    int64_t least = least_weight_banks(shape, group, all);
    if (banks >= least) return;
    if (rk3588_get(regs, CNA_WEIGHT_REUSE) && room < MIN(group, all))
        rk3588_report(checker, RULE_REUSE, NPU_UNKNOWN, CNA_WEIGHT_REUSE,
                      "the banks do not hold even one filter group");
    /* Many working programs get by with less. fp16 has hung where one of at most two groups filled the banks
     * exactly, and where a group of several taps did not fit them. */
    bool filled_exactly = room == group && all >= group && all <= 2 * group;
    bool overfilled = shape->taps > 1 && room < MIN(group, all);
    bool hangs = banks == 0 || (shape->type == RK3588_FP16 && (filled_exactly || overfilled));
    rk3588_report(checker, RULE_WEIGHT_BANKS, hangs ? NPU_HANGS : NPU_RISKY, CNA_WEIGHT_BANK,
                  "is %" PRId64 " and must be at least %" PRId64 ", for filter groups of %" PRId64 " bytes",
                  banks, least, group);
}

static void check_envelope(struct rk3588_checker *checker, const struct rk3588_regs *regs,
                           const struct task_shape *shape) {
    /* The largest values that are known to work on a board. */
    enum { ACROSS_BANKS = 4, ACROSS_INTEGER_ROWS = 128, PANEL_BITS_A_PIXEL = 2048 };
    enum { FEW_ROWS = 4, INTEGER_CHANNELS = 2048, TF32_CHANNELS = 4096 };
    bool integer = !rk3588_is_float(shape->type);
    if (shape->across)
        rk3588_check_at_most(checker, regs, RULE_ENVELOPE, CNA_DATA_BANK, ACROSS_BANKS, "with rows across");
    if (shape->across && integer)
        rk3588_check_at_most(checker, regs, RULE_ENVELOPE, CNA_DATAIN_WIDTH, ACROSS_INTEGER_ROWS,
                             "with integer rows across");
    if (shape->panel)
        rk3588_check_at_most(checker, regs, RULE_ENVELOPE, CNA_DATAIN_CHANNEL,
                             shape->width * PANEL_BITS_A_PIXEL / rk3588_precision_bits(shape->type),
                             "in such panels");
    if (integer && shape->width * shape->height > FEW_ROWS)
        rk3588_check_at_most(checker, regs, RULE_ENVELOPE, CNA_DATAIN_CHANNEL, INTEGER_CHANNELS,
                             "for over 4 integer rows");
    if (shape->type == RK3588_TF32)
        rk3588_check_at_most(checker, regs, RULE_ENVELOPE, CNA_DATAIN_CHANNEL, TF32_CHANNELS, "for tf32");
}

void rk3588_check_convolution(struct rk3588_checker *checker, const struct rk3588_task *task) {
    const struct rk3588_regs *regs = &task->regs;
    if (!check_not_empty(checker, regs)) return;
    struct task_shape shape = read_shape(task);
    check_types(checker, task, &shape);
    check_counts(checker, regs, &shape);
    check_groups(checker, regs, &shape);
    check_feature_banks(checker, task, &shape);
    check_line_length(checker, &shape);
    if (shape.spatial) {
        rk3588_check_window(checker, task);
        check_spatial_grains(checker, regs, &shape);
    } else {
        check_grains(checker, task, &shape);
    }
    check_weight_banks(checker, regs, &shape);
    check_envelope(checker, regs, &shape);
}
