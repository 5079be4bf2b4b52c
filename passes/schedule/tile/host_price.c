/* What a tiling costs the host, beside what its tasks cost the NPU. */
#include "passes/schedule/tile/options.h"

/* The host reads every plane of wide sums, and padding rows cost it their cache maintenance. */
static double host_reading_us(const struct sweeps *sweeps) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    const struct npu_kernel *npu = &tiled->kernel->npu;
    if (!npu->convolution.wide_sums) return 0;
    const struct target *target = tiled->compiler->target;
    const struct tensor *output = npu->output;
    int64_t rows = size_at(tensor_rows(output), tiled->limit);
    int64_t batches = size_at(output->batches, tiled->limit);
    int64_t planes = output_planes(npu, tiled->tiling);
    int64_t row_bytes = planes * tensor_row_bytes(output);

    struct host_work work = {.pieces = batches * rows};
    /* A plane of nibbles has two rows for each of the result's, and takes about as long as two of these. */
    enum host_unit unit = type_bits(output->type) == 16 ? UNIT_PLANE_SHORTS : UNIT_PLANE_WORDS;
    double elements = (double)(batches * rows * output->padded_channels);
    work.units[unit] = elements * (double)(planes - 1);
    /* Words that stay integers are only copied from one plane. */
    if (output->type == ORK_I32 && !npu->convolution.weights->scales && planes > 1)
        work.units[UNIT_SUM_EXACT] = elements;
    /* The layout pass can turn these sums into rows, unless the NPU adds them or lacks the form. */
    struct form in_rows = sweeps->first_slice.form;
    in_rows.input_layout = in_rows.input == ORK_I4 ? NPU_LAYOUT_CUBE : NPU_LAYOUT_ROWS;
    in_rows.output_layout = NPU_LAYOUT_ROWS;
    bool stays_cube = tiled->tiling->npu_adds_wide_sums ||
                      !tiled->compiler->chip->has_form(tiled->compiler->chip_context, &in_rows);
    work.bytes[stays_cube ? NPU_LAYOUT_CUBE : NPU_LAYOUT_ROWS] = batches * rows * row_bytes;
    return cost_host_us(target, &work) +
           cost_sync_us(target,
                        batches * round_up(rows, output_rows_of(npu, tiled->tiling->rows)) * row_bytes);
}

/* Whether the host is at one end of it, and one kernel on the NPU at the other. */
static bool passes_to_or_from_host(const struct tensor *tensor) {
    size_t on_npu = tensor->npu_readers;
    VEC_EACH (writer, &tensor->writers) on_npu += kernel_on_npu(writer);
    return on_npu == 1;
}

int64_t host_row_bytes(const int64_t limit[MAX_DIMS], const struct kernel *kernel) {
    const struct npu_kernel *npu = &kernel->npu;
    if (kernel->kind != KERNEL_CONVOLUTION || npu->convolution.wide_sums) return 0;
    for (int i = 0; i < npu->epilogue.count; i++)
        if (npu->epilogue.stages[i].operand || npu->epilogue.stages[i].kind == STAGE_GATE) return 0;

    const struct tensor *ends[] = {npu->input, npu->output};
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (passes_to_or_from_host(ends[i]))
            bytes += size_at(whole_view(ends[i]).rows, limit) * tensor_row_bytes(ends[i]);
    return bytes;
}

/* Slices are added only in cubes, which the host moves more slowly than rows. */
static double lost_rows_us(const struct sweeps *sweeps) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    if (sweeps->slices < 2 || tiled->tiling->rows == 1) return 0;
    int64_t rows = size_at(tensor_rows(tiled->kernel->npu.output), tiled->limit);
    int64_t bytes = host_row_bytes(tiled->limit, tiled->kernel);
    struct host_work in_rows = {.bytes[NPU_LAYOUT_ROWS] = bytes, .pieces = rows};
    struct host_work in_cubes = {.bytes[NPU_LAYOUT_CUBE] = bytes, .pieces = rows};
    return cost_host_us(tiled->compiler->target, &in_cubes) - cost_host_us(tiled->compiler->target, &in_rows);
}

/* In a pipelined schedule the host works meanwhile, and the NPU's traffic lengthens its waits for memory. */
static double slowed_host_us(const struct target *target, const struct kernel_price *price, int cores) {
    const double waiting_share = 0.5; /* Of the host's time, in the passes around a product. */
    double dram_us = cost_tasks_demand(target, target->driver, price->lanes, cores).dram_us;
    return target->costs.contention * waiting_share * dram_us;
}

double host_price_us(const struct tiling_query *query, const struct sweeps *sweeps,
                     const struct kernel_price *price) {
    double us = host_reading_us(sweeps) + lost_rows_us(sweeps);
    if (query->pipelined) us += slowed_host_us(query->compiler->target, price, sweeps->tiled.tiling->cores);
    return us;
}
