#include "passes/schedule/assign/lanes.h"

#include "passes/schedule/assign/cache_lanes.h"
#include "passes/schedule/tasks/spatial_tasks.h"
#include "passes/schedule/tasks/walk.h"

struct lane_filler {
    const struct compiler *compiler;
    const struct plan *plan;
    const struct kernel *kernel;
    struct lane *lane;
};

static const struct buffer *buffer_at(const struct lane_filler *filler, struct sweep_end end) {
    if (end.slot == SLOT_SCRATCH || end.slot == SLOT_SECOND_SCRATCH)
        return filler->plan->of_kernel[filler->kernel->id]->scratch[end.slot - SLOT_SCRATCH];
    return buffer_of(filler->plan, end.slot == SLOT_OUTPUT ? filler->kernel->npu.output : end.tensor);
}

/* Such a buffer is [batches][row tiles][atoms][slices][rows of a tile][atom], in int16. */
static struct tile stacked_tile(const struct buffer *buffer, const struct tile_visit *visit) {
    int64_t tile_rows = 2 * buffer->panel_rows;
    int64_t row_bytes = packed_bytes(ORK_I16, buffer->tensor->padded_channels);
    int64_t rows_before = visit->batch * 2 * buffer->padded_rows + visit->first_row;
    int64_t offset =
        buffer->planes * (rows_before * row_bytes + packed_bytes(ORK_I16, visit->first_filter) * tile_rows);
    offset += visit->sweep->slice * tile_rows * NPU_ATOM_BYTES;
    return (struct tile){buffer, offset, buffer->planes * tile_rows, row_bytes / NPU_ATOM_BYTES};
}

/* A buffer is [planes][strips][batches][rows / panel_rows][atoms of the strip][panel_rows][atom]. */
static struct tile tile_at(const struct lane_filler *filler, struct sweep_end end,
                           const struct tile_visit *visit, int64_t plane, int64_t column) {
    const struct buffer *buffer = buffer_at(filler, end);
    if (buffer->stacks_planes) return stacked_tile(buffer, visit);
    const struct npu_kernel *npu = &filler->kernel->npu;
    const struct tensor *tensor = buffer->tensor;
    int64_t first_row = tensor == npu->output ? output_rows_of(npu, visit->first_row) : visit->first_row;
    int64_t in_strip = buffer->strip_columns ? column % buffer->strip_columns : column;
    int64_t row_bytes =
        packed_bytes(tensor->type, strip_width_at(tensor->padded_channels, buffer->strip_columns, column));
    int64_t all_rows = size_at(tensor->batches, filler->plan->kernels->limit) * buffer->padded_rows;

    int64_t columns_before_strip = plane * tensor->padded_channels + column - in_strip;
    int64_t offset = packed_bytes(tensor->type, columns_before_strip) * all_rows;
    offset += (visit->batch * buffer->padded_rows + first_row) * row_bytes;
    offset += packed_bytes(tensor->type, in_strip) * buffer->panel_rows;
    return (struct tile){buffer, offset, buffer->panel_rows, row_bytes / NPU_ATOM_BYTES};
}

static struct tile weights_tile(const struct lane_filler *filler, const struct tile_visit *visit) {
    const struct convolution *convolution = &filler->kernel->npu.convolution;
    if (form_joins(&visit->sweep->form))
        return (struct tile){.buffer = buffer_of(filler->plan, convolution->joiner)};
    const struct weights *weights = convolution->weights;
    const struct tensor *part = convolution->parts.items[visit->first_filter / weights->part_filters];
    int64_t offset = filler->compiler->chip->weights_offset(weights, visit->first_filter,
                                                            visit->first_channel, visit->channels);
    return (struct tile){.buffer = buffer_of(filler->plan, part),
                         .offset = visit->batch * weights_bytes(weights) + offset};
}

static void add_task(void *user, const struct tile_visit *visit) {
    const struct lane_filler *filler = user;
    const struct convolution *convolution = &filler->kernel->npu.convolution;
    const struct sweep *sweep = visit->sweep;
    const struct form *form = &sweep->form;
    struct task task = {.form = *form,
                        .rows = tiling_of(filler->plan, filler->kernel)->rows,
                        .channels = visit->channels,
                        .filters = visit->filters,
                        .batch = visit->batch,
                        .first_row = visit->first_row,
                        .first_channel = visit->first_channel,
                        .first_filter = visit->first_filter,
                        .plane = sweep->plane,
                        .table = sweep->table,
                        .requantise_shift = convolution->requantise_shift,
                        .kernel = filler->kernel,
                        .span = sweep->span};
    if (form_joins(form)) {
        task.rows = output_rows_of(&filler->kernel->npu, task.rows);
        task.joined_slices = convolution->weights->joined_slices;
    }

    task.input =
        tile_at(filler, sweep->input, visit, 0, form->convolves ? visit->first_channel : visit->first_filter);
    task.output = tile_at(filler, sweep->output, visit, sweep->plane, visit->first_filter);
    if (form->operation != FORM_NO_OPERAND)
        task.operand = tile_at(filler, sweep->operand, visit, 0, visit->first_filter);
    if (form->convolves) task.weights = weights_tile(filler, visit);
    int64_t bias_bytes = filler->compiler->chip->bytes_for_each_filter(form);
    if (convolution->blank_records)
        task.bias = (struct tile){.buffer = buffer_of(filler->plan, convolution->blank_records)};
    else if (bias_bytes)
        task.bias = (struct tile){.buffer = buffer_of(filler->plan, convolution->bias),
                                  .offset = visit->first_filter * bias_bytes};
    VEC_PUSH(filler->compiler->pool, &filler->lane->tasks, task);
}

static void add_matrix_tasks(const struct compiler *compiler, const struct plan *plan,
                             const struct kernel *kernel, struct lane cores[NPU_MAX_CORES]) {
    const struct tiling *tiling = tiling_of(plan, kernel);
    struct sweeps sweeps;
    plan_sweeps(planned_kernel(compiler, plan, kernel), &sweeps);
    for (int lane = 0; lane < tiling->cores; lane++) {
        struct lane_filler filler = {compiler, plan, kernel, &cores[core_of_lane(compiler, tiling, lane)]};
        struct lane_walk walk = walk_of_lane(&sweeps, lane);
        walk_tiles(&walk, add_task, &filler);
    }
    /* Such a kernel has the submit to itself. */
    if (kernel->npu.convolution.cache.block_rows) deal_cache_tasks(compiler, plan, kernel, cores);
}

static void add_spatial_tasks(const struct compiler *compiler, const struct plan *plan,
                              const struct kernel *kernel, struct lane cores[NPU_MAX_CORES]) {
    const struct kernel_plan *own = plan->of_kernel[kernel->id];
    for (int lane = 0; lane < own->tiling.cores; lane++)
        add_share_tasks(compiler, plan, kernel, lane, &cores[core_of_lane(compiler, &own->tiling, lane)]);
}

void fill_lanes(const struct compiler *compiler, const struct plan *plan, struct step *step) {
    struct lane cores[NPU_MAX_CORES] = {0};
    VEC_EACH (kernel, &step->kernels) {
        if (kernel->kind == KERNEL_SPATIAL)
            add_spatial_tasks(compiler, plan, kernel, cores);
        else
            add_matrix_tasks(compiler, plan, kernel, cores);
    }

    step->pingpong = true;
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        if (!cores[core].tasks.count) continue;
        if (!compiler->chip->link_tasks(compiler->chip_context, &cores[core])) step->pingpong = false;
        step->lanes[step->lane_count++] = cores[core];
    }
}
