/* Every tiled buffer starts as a cube for each tile, which all forms take. Rows and panels are cheaper for
 * the host to read and write, so a product's input and output change to them where every user allows it and
 * the cost model agrees. */
#include "backend/rk3588/forms.h"
#include "ir/schedule/cbuf.h"
#include "passes/schedule/sweeps.h"

#include <math.h>

struct choice {
    enum npu_layout layout;
    int64_t panel_rows; /* 0 for the tile's height. */
};

static const struct choice choices[] = {
    {NPU_LAYOUT_CUBE, 0}, {NPU_LAYOUT_ROWS, 1}, {NPU_LAYOUT_PANEL, 8}, {NPU_LAYOUT_PANEL, 16}};

static bool reads_as_feature(const struct target *target, const struct npu_operation *npu) {
    const struct buffer *input = npu->input;
    if (input->layout == NPU_LAYOUT_CUBE) return true;
    /* int4 is known to work only from cubes with their rows down. */
    if (!npu->weights || npu->weights->precision == RK3588_INT4) return false;
    if (input->layout == NPU_LAYOUT_ROWS) return true;
    const struct target_type *type = &target->types[rk3588_type_of(npu->weights->precision)];
    int64_t most_channels = input->panel_rows == 8 ? type->panel8_channels : type->panel16_channels;
    return npu->tiling.rows % input->panel_rows == 0 && npu->tiling.slice == input->padded_columns &&
           npu->tiling.slice <= most_channels;
}

static bool writes_as_output(const struct npu_operation *npu) {
    const struct buffer *output = npu->output;
    if (output->layout == NPU_LAYOUT_CUBE) return true;
    int64_t row_atoms = buffer_row_columns(output, 0) * type_bits(output->type) / (8 * NPU_ATOM_BYTES);
    return output->type != ORK_I16 && npu->tiling.rows % output->panel_rows == 0 &&
           output->panel_rows * (row_atoms - 1) < rk3588_field_max(DPU_NOTCH_ADDR_0);
}

/* With the buffers' present layouts; infinity if it cannot use them. */
static double operation_us(const struct compiler *compiler, const struct schedule *schedule,
                           const struct operation *operation) {
    /* A derived form has to win by more than the model's noise. */
    const double derived_penalty = 0.05;
    if (!operation->on_npu) {
        struct host_work work = host_work_of(operation, schedule->limit, 0);
        return cost_host_us(compiler->target, &work);
    }
    const struct npu_operation *npu = &operation->npu;
    for (int i = 0; i < npu->stage_count; i++)
        if (npu->stages[i].operand && npu->stages[i].operand->layout != NPU_LAYOUT_CUBE) return INFINITY;
    struct sweeps sweeps;
    if (!reads_as_feature(compiler->target, npu) || !writes_as_output(npu) ||
        !plan_sweeps(compiler, operation, &npu->tiling, &sweeps))
        return INFINITY;
    struct lane_cost lanes[NPU_MAX_CORES] = {0};
    price_sweeps(compiler, schedule, &sweeps, lanes);
    struct form form = sweep_at(&sweeps, 0).form;
    /* A form that is derived anyway still takes on more risk with each further change. */
    int doubts = form_record(&form)
                     ? 0
                     : 1 + (form.input_layout != NPU_LAYOUT_CUBE || form.output_layout != NPU_LAYOUT_CUBE);
    return cost_submit_us(compiler->target, NPU_DRIVER_RKNPU, lanes, npu->tiling.lanes) *
           (1 + derived_penalty * doubts);
}

static double users_us(const struct compiler *compiler, const struct schedule *schedule,
                       const struct buffer *buffer, const struct operation *but) {
    double us = 0;
    VEC_EACH (writer, &buffer->writers)
        if (writer != but) us += operation_us(compiler, schedule, writer);
    VEC_EACH (reader, &buffer->readers)
        if (reader != but) us += operation_us(compiler, schedule, reader);
    return us;
}

struct arrangement {
    struct choice input, output;
    int64_t kernels, strip_columns;
};

static void apply_choice(struct buffer *buffer, struct choice choice, int64_t tile_rows) {
    buffer->layout = choice.layout;
    buffer->panel_rows = choice.panel_rows ? choice.panel_rows : tile_rows;
}

static void apply(struct npu_operation *npu, const struct arrangement *arrangement) {
    apply_choice(npu->input, arrangement->input, npu->tiling.rows);
    apply_choice(npu->output, arrangement->output, npu->tiling.rows);
    npu->tiling.kernels = arrangement->kernels;
    npu->output->strip_columns = arrangement->strip_columns;
}

/* The NPU writes long rows slowly, so a wide result that only the host reads can lie in strips, a tile to
 * each. This is the widest strip that costs nothing extra and divides the lanes' shares; 0 if there is no use
 * for one. */
static int64_t strip_width(const struct target *target, const struct npu_operation *npu) {
    int64_t free_columns = (int64_t)target->costs.free_row_bytes * 8 / type_bits(npu->output->type);
    if (npu->output->npu_readers || npu->output->padded_columns <= free_columns) return 0;
    int64_t unit = kernel_unit(npu), width = min_i64(npu->tiling.kernels, free_columns) / unit * unit;
    while (width && npu->tiling.split == SPLIT_COLUMNS && lane_kernels(npu, &npu->tiling) % width)
        width -= unit;
    /* A lane's share with no good divisor keeps its tiles as strips, rather than taking very many. */
    bool tiles_divide =
        npu->tiling.split == SPLIT_COLUMNS && lane_kernels(npu, &npu->tiling) % npu->tiling.kernels == 0;
    return width < free_columns / 4 && tiles_divide ? npu->tiling.kernels : width;
}

static void choose_for(const struct compiler *compiler, const struct schedule *schedule,
                       struct operation *operation) {
    /* An input that very many products share stays a cube, which keeps this pass linear. */
    enum { MOST_READERS = 16 };
    struct npu_operation *npu = &operation->npu;
    if (npu->tiling.rows == 1 || npu->input->readers.count > MOST_READERS ||
        npu->output->readers.count > MOST_READERS)
        return;
    int64_t kernels = npu->tiling.kernels, strip = strip_width(compiler->target, npu);
    struct arrangement best = {choices[0], choices[0], kernels, 0};
    double best_us = INFINITY;
    for (size_t i = 0; i < COUNT_OF(choices) * COUNT_OF(choices) * (strip ? 2 : 1); i++) {
        bool stripped = i >= COUNT_OF(choices) * COUNT_OF(choices);
        struct arrangement trial = {choices[i / COUNT_OF(choices) % COUNT_OF(choices)],
                                    choices[i % COUNT_OF(choices)], stripped ? strip : kernels,
                                    stripped ? strip : 0};
        if (stripped && trial.output.layout == NPU_LAYOUT_CUBE) continue;
        apply(npu, &trial);
        double us = operation_us(compiler, schedule, operation);
        if (isfinite(us))
            us += users_us(compiler, schedule, npu->input, operation) +
                  users_us(compiler, schedule, npu->output, operation);
        if (us >= best_us) continue;
        best_us = us;
        best = trial;
    }
    apply(npu, &best);
}

bool choose_layouts(struct compiler *compiler, struct schedule *schedule) {
    VEC_EACH (operation, &schedule->operations)
        if (compiler->options->optimise && operation->on_npu && operation->npu.weights)
            choose_for(compiler, schedule, operation);
    return true;
}
