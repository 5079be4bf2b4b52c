/* Which layouts other than cubes the CNA can read and the DPU can write. */
#include "backend/rk3588/chip.h"
#include "npu/rk3588/registers.h"

static bool can_read(const struct target *target, const struct kernel *kernel, const struct tiling *tiling,
                     const struct buffer *input) {
    if (input->layout == NPU_LAYOUT_CUBE) return true;
    if (kernel->kind != KERNEL_CONVOLUTION) return false;

    /* int4 is known to work only from cubes with their rows down. */
    ork_type type = kernel->npu.convolution.weights->type;
    if (type == ORK_I4) return false;
    if (input->layout == NPU_LAYOUT_ROWS) return true;

    const struct target_type *limits = &target->types[type];
    int64_t most_channels = input->panel_rows == 8 ? limits->panel8_channels : limits->panel16_channels;
    bool reads_whole_panels =
        tiling->rows % input->panel_rows == 0 && tiling->slice == input->tensor->padded_channels;
    return reads_whole_panels && tiling->slice <= most_channels;
}

static bool can_write(const struct tiling *tiling, const struct buffer *output) {
    if (output->layout == NPU_LAYOUT_CUBE) return true;
    const struct tensor *tensor = output->tensor;
    /* int16 is known to be written in rows, but not in panels. */
    if (tensor->type == ORK_I16 && output->layout != NPU_LAYOUT_ROWS) return false;
    if (tiling->rows % output->panel_rows) return false;

    /* After each panel the writer skips the rest of the row. */
    int64_t columns = strip_width_at(tensor->padded_channels, output->strip_columns, 0);
    int64_t row_atoms = packed_bytes(tensor->type, columns) / NPU_ATOM_BYTES;
    return output->panel_rows * (row_atoms - 1) < rk3588_field_max(DPU_NOTCH_ADDR_0);
}

bool rk3588_takes_layouts(const struct target *target, const struct plan *plan, const struct kernel *kernel) {
    const struct npu_kernel *npu = &kernel->npu;
    for (int i = 0; i < npu->epilogue.count; i++) {
        const struct tensor *operand = npu->epilogue.stages[i].operand;
        if (operand && buffer_of(plan, operand)->layout != NPU_LAYOUT_CUBE) return false;
    }
    if (npu->convolution.joiner && buffer_of(plan, npu->output)->layout == NPU_LAYOUT_PANEL) return false;
    const struct tiling *tiling = tiling_of(plan, kernel);
    return can_read(target, kernel, tiling, buffer_of(plan, npu->input)) &&
           can_write(tiling, buffer_of(plan, npu->output));
}
