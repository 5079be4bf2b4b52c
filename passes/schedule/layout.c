/* Every tiled buffer starts as a cube for each tile, which all tasks take. Rows and panels are cheaper for
 * the host to read and write, so a convolution's input and output change to them where every user allows it
 * and the cost model agrees. */
#include "ir/schedule/host_work.h"
#include "passes/schedule/schedule_passes.h"
#include "passes/schedule/tasks/price.h"
#include "passes/schedule/tasks/walk.h"

#include <math.h>

/* A derived form has to win by more than the model's noise. */
static const double derived_penalty = 0.05;
/* A tensor that more kernels than this read stays a cube, which keeps this pass linear. */
enum { MOST_READERS = 16 };
/* Strips narrower than this part of the widest free one cost more in tasks than they save in writes. */
enum { NARROWEST_STRIP_PART = 4 };

/* With the buffers' present layouts; infinity if it cannot use them. */
static double kernel_us(const struct compiler *compiler, const struct plan *plan,
                        const struct kernel *kernel) {
    if (!kernel_on_npu(kernel)) {
        struct host_work work = host_work_of(plan, kernel, 0);
        return cost_host_us(compiler->target, &work);
    }
    struct sweeps sweeps;
    if (!compiler->chip->takes_layouts(compiler->target, plan, kernel) ||
        !plan_sweeps(planned_kernel(compiler, plan, kernel), &sweeps))
        return INFINITY;

    /* A form that is derived anyway still takes on more risk with each further change. But short sums are
     * known from boards in rows, so cubes are no safer for them. */
    struct form form = sweep_at(&sweeps, 0).form;
    bool only_cubes = form.input_layout == NPU_LAYOUT_CUBE && form.output_layout == NPU_LAYOUT_CUBE;
    bool has_short_sums = form.input == ORK_I8 && form.output == ORK_I16;
    int doubts = 0;
    if (!compiler->chip->trace_of_form(&form)) doubts = only_cubes || has_short_sums ? 1 : 2;
    return price_sweeps(&sweeps).submit_us * (1 + derived_penalty * doubts);
}

static double other_users_us(const struct compiler *compiler, const struct plan *plan,
                             const struct tensor *tensor, const struct kernel *but) {
    double us = 0;
    VEC_EACH (writer, &tensor->writers)
        if (writer != but) us += kernel_us(compiler, plan, writer);
    VEC_EACH (reader, &tensor->readers)
        if (reader != but) us += kernel_us(compiler, plan, reader);
    return us;
}

struct arrangement {
    struct layout_choice input, output;
    int64_t filters, strip_columns;
};

static void set_layout(struct buffer *buffer, struct layout_choice choice, int64_t tile_rows) {
    buffer->layout = choice.layout;
    buffer->panel_rows = choice.panel_rows ? choice.panel_rows : tile_rows;
}

static void arrange(struct plan *plan, const struct kernel *kernel, const struct arrangement *arrangement) {
    struct tiling *tiling = &plan->of_kernel[kernel->id]->tiling;
    struct buffer *output = plan->buffers.items[kernel->npu.output->id];
    set_layout(plan->buffers.items[kernel->npu.input->id], arrangement->input, tiling->rows);
    set_layout(output, arrangement->output, output_rows_of(&kernel->npu, tiling->rows));
    tiling->filters = arrangement->filters;
    output->strip_columns = arrangement->strip_columns;
}

/* Of the kernel and of all that share its input or its output. */
static double arrangement_us(const struct compiler *compiler, struct plan *plan, const struct kernel *kernel,
                             const struct arrangement *trial) {
    arrange(plan, kernel, trial);
    double us = kernel_us(compiler, plan, kernel);
    if (!isfinite(us)) return us;
    return us + (other_users_us(compiler, plan, kernel->npu.input, kernel) +
                 other_users_us(compiler, plan, kernel->npu.output, kernel));
}

/* On rocket each lane has memory of its own, and the host must sync all that a lane's results span. */
static bool lanes_need_strips(const struct tiled_kernel *tiled) {
    return tiled->compiler->target->driver == NPU_DRIVER_ROCKET && tiled->tiling->split == SPLIT_COLUMNS &&
           tiled->tiling->cores > 1 && !tiled->kernel->npu.output->npu_readers;
}

/* The NPU writes long rows slowly, so a wide result that only the host reads can lie in strips, a tile to
 * each. This is the widest strip that costs nothing extra and divides the lanes' shares; 0 if there is no use
 * for one. */
static int64_t strip_width(const struct tiled_kernel *tiled) {
    const struct tensor *output = tiled->kernel->npu.output;
    const struct tiling *tiling = tiled->tiling;
    int64_t free_columns =
        (int64_t)tiled->compiler->target->costs.free_row_bytes * 8 / type_bits(output->type);
    bool is_wide = output->padded_channels > free_columns;
    if (output->npu_readers || !(is_wide || lanes_need_strips(tiled))) return 0;

    int64_t unit = column_unit(tiled);
    int64_t width = min_i64(tiling->filters, free_columns) / unit * unit;
    if (tiling->split != SPLIT_COLUMNS) return width;

    int64_t share = lane_columns(tiled);
    while (width && share % width) width -= unit;
    bool too_narrow = width < free_columns / NARROWEST_STRIP_PART;
    return too_narrow && share % tiling->filters == 0 ? tiling->filters : width;
}

struct best_arrangement {
    struct arrangement arrangement;
    double us;
};

static void try_layouts(const struct compiler *compiler, struct plan *plan, const struct kernel *kernel,
                        struct arrangement trial, struct best_arrangement *best) {
    const struct chip *chip = compiler->chip;
    struct tiled_kernel tiled = planned_kernel(compiler, plan, kernel);
    bool only_cubes = !trial.strip_columns && lanes_need_strips(&tiled);
    for (size_t input = 0; input < chip->layout_count; input++) {
        for (size_t output = 0; output < chip->layout_count; output++) {
            trial.input = chip->layouts[input];
            trial.output = chip->layouts[output];
            bool is_cube = trial.output.layout == NPU_LAYOUT_CUBE;
            if (is_cube ? trial.strip_columns != 0 : only_cubes) continue;
            double us = arrangement_us(compiler, plan, kernel, &trial);
            if (us < best->us) *best = (struct best_arrangement){trial, us};
        }
    }
}

static void choose_for(const struct compiler *compiler, struct plan *plan, const struct kernel *kernel) {
    const struct npu_kernel *npu = &kernel->npu;
    struct tiled_kernel tiled = planned_kernel(compiler, plan, kernel);
    if (npu->convolution.cache.block_rows) {
        /* The host's routines for a cache take nothing else. */
        struct layout_choice rows = {NPU_LAYOUT_ROWS, 1};
        arrange(plan, kernel, &(struct arrangement){rows, rows, tiled.tiling->filters, 0});
        return;
    }
    if (tiled.tiling->rows == 1 || npu->input->readers.count > MOST_READERS ||
        npu->output->readers.count > MOST_READERS)
        return;

    int64_t strip = strip_width(&tiled);
    struct layout_choice cube = compiler->chip->layouts[0];
    struct arrangement cubes = {cube, cube, tiled.tiling->filters, 0};
    struct best_arrangement best = {cubes, INFINITY};
    try_layouts(compiler, plan, kernel, cubes, &best);
    if (strip) try_layouts(compiler, plan, kernel, (struct arrangement){cube, cube, strip, strip}, &best);
    /* Strips as wide as the tiles add no task, and MACs may hide their slower writes. */
    int64_t width = cubes.filters;
    if (strip && strip < width && tiled.tiling->split == SPLIT_COLUMNS && lane_columns(&tiled) % width == 0)
        try_layouts(compiler, plan, kernel, (struct arrangement){cube, cube, width, width}, &best);
    arrange(plan, kernel, &best.arrangement);
}

void choose_layouts(const struct compiler *compiler, struct plan *plan) {
    if (!compiler->options->optimise || !compiler->chip->layout_count) return;
    VEC_EACH (kernel, &plan->kernels->list)
        if (kernel->kind == KERNEL_CONVOLUTION) choose_for(compiler, plan, kernel);
}
