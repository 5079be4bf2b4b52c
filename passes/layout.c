/* Every tiled buffer starts as a cube for each tile, which all forms take. Rows and panels are cheaper for
 * the host to read and write, so a product's input and output change to them where every user allows it and
 * the cost model agrees. */
#include "backend/forms.h"
#include "ir/cbuf.h"
#include "passes/sweeps.h"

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
    if (!npu->weights || npu->weights->precision == NPU_INT4) return false;
    if (input->layout == NPU_LAYOUT_ROWS) return true;
    const struct target_type *type = &target->types[npu->weights->precision];
    int64_t most_channels = input->panel_rows == 8 ? type->panel8_channels : type->panel16_channels;
    return npu->tiling.rows % input->panel_rows == 0 && npu->tiling.slice == input->padded_columns &&
           npu->tiling.slice <= most_channels;
}

static bool writes_as_output(const struct npu_operation *npu) {
    const struct buffer *output = npu->output;
    if (output->layout == NPU_LAYOUT_CUBE) return true;
    int64_t row_atoms = output->padded_columns * host_type_bits(output->type) / (8 * NPU_ATOM_BYTES);
    return output->type != HOST_I16 && npu->tiling.rows % output->panel_rows == 0 &&
           output->panel_rows * (row_atoms - 1) < npu_field_max(DPU_NOTCH_ADDR_0);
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

static void apply(struct buffer *buffer, struct choice choice, int64_t tile_rows) {
    buffer->layout = choice.layout;
    buffer->panel_rows = choice.panel_rows ? choice.panel_rows : tile_rows;
}

static void choose_for(const struct compiler *compiler, const struct schedule *schedule,
                       struct operation *operation) {
    /* An input that very many products share stays a cube, which keeps this pass linear. */
    enum { MOST_READERS = 16 };
    struct buffer *input = operation->npu.input, *output = operation->npu.output;
    int64_t rows = operation->npu.tiling.rows;
    if (rows == 1 || input->readers.count > MOST_READERS || output->readers.count > MOST_READERS) return;
    struct choice best_input = choices[0], best_output = choices[0];
    double best_us = INFINITY;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        for (size_t o = 0; o < COUNT_OF(choices); o++) {
            apply(input, choices[i], rows);
            apply(output, choices[o], rows);
            double us = operation_us(compiler, schedule, operation);
            if (isfinite(us))
                us += users_us(compiler, schedule, input, operation) +
                      users_us(compiler, schedule, output, operation);
            if (us >= best_us) continue;
            best_us = us;
            best_input = choices[i];
            best_output = choices[o];
        }
    }
    apply(input, best_input, rows);
    apply(output, best_output, rows);
}

bool choose_layouts(struct compiler *compiler, struct schedule *schedule) {
    VEC_EACH (operation, &schedule->operations)
        if (compiler->options->optimise && operation->on_npu && operation->npu.weights)
            choose_for(compiler, schedule, operation);
    return true;
}
