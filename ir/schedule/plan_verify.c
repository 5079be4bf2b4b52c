/* The invariants of a plan. Each `_fault` function gives the end of a sentence, or NULL if all is well. */
#include "ir/schedule/plan.h"

static const char *buffer_fault(const struct plan *plan, const struct buffer *buffer) {
    if (buffer->padded_rows < size_at(tensor_rows(buffer->tensor), plan->kernels->limit))
        return "has too few rows for its tensor";
    if (buffer->panel_rows < 1 || buffer->padded_rows % buffer->panel_rows)
        return "does not hold whole panels";
    if (!buffer->strip_columns) return NULL;
    VEC_EACH (reader, &buffer->tensor->readers) {
        const struct tiling *tiling = kernel_on_npu(reader) ? tiling_of(plan, reader) : NULL;
        if (tiling && !(tiling->in_strips && tiling->slice == buffer->strip_columns))
            return "lies in strips, but the NPU reads it in other slices";
    }
    return NULL;
}

static bool suits_tiles(const struct buffer *buffer, int64_t padded_rows, int64_t tile_rows) {
    if (buffer->padded_rows != padded_rows || padded_rows % tile_rows) return false;
    if (buffer->layout == NPU_LAYOUT_CUBE) return buffer->panel_rows == tile_rows;
    return tile_rows % buffer->panel_rows == 0;
}

static bool all_buffers_suit_tiles(const struct plan *plan, const struct kernel *kernel) {
    const struct npu_kernel *npu = &kernel->npu;
    const struct kernel_plan *own = plan->of_kernel[kernel->id];
    const struct buffer *input = buffer_of(plan, npu->input);
    if (!suits_tiles(input, input->padded_rows, own->tiling.rows)) return false;

    int64_t padded_rows = output_rows_of(npu, input->padded_rows);
    int64_t tile_rows = output_rows_of(npu, own->tiling.rows);
    for (int i = 0; i < npu->epilogue.count; i++) {
        const struct tensor *operand = npu->epilogue.stages[i].operand;
        if (operand && !suits_tiles(buffer_of(plan, operand), padded_rows, tile_rows)) return false;
    }
    for (int i = 0; i < own->scratch_count; i++)
        if (!suits_tiles(own->scratch[i], padded_rows, tile_rows)) return false;
    return suits_tiles(buffer_of(plan, npu->output), padded_rows, tile_rows);
}

static const char *slice_fault(const struct weights *weights, const struct tiling *tiling) {
    if (tiling->slice < 1 || tiling->slice % weights->channel_group ||
        tiling->filters % weights->filter_group)
        return "has tiles that cut a group of channels or filters";
    if (tiling->slice > weights->max_slice) return "has a longer slice than its weights allow";
    if (weights_group_count(weights) > 1 && weights->scale_group % tiling->slice)
        return "has a slice that spans two scales";
    return NULL;
}

static bool lies_within(struct axis_part part, int64_t size) {
    return part.first >= 0 && part.count > 0 && part.first + part.count <= size;
}

/* Whether tiles of that side start at whole units. */
static bool keeps_units(struct axis_part part, int64_t side, int64_t unit) {
    return side > 0 && part.first % unit == 0 && (side >= part.count || side % unit == 0);
}

/* verify_lanes_apart proves that the shares do not overlap, so if their sizes add up they cover the output.
 */
static const char *shares_fault(const struct plan *plan, const struct kernel *kernel) {
    const struct kernel_plan *own = plan->of_kernel[kernel->id];
    const struct spatial_work *work = kernel->spatial.work;
    struct map_size size = work->shape.output;
    int64_t batches = size_at(kernel->spatial.output.tensor->batches, plan->kernels->limit);
    if (own->spatial->stacked.batches.count && (!kernel->spatial.stacked.work || own->tiling.cores > 1))
        return "stacks bands that it cannot";
    int64_t covered = 0;
    for (int lane = 0; lane < own->tiling.cores; lane++) {
        const struct map_share *share = &own->spatial->shares[lane];
        struct map_part part = share->part;
        if (!lies_within(share->batches, batches) || !lies_within(part.rows, size.height) ||
            !lies_within(part.columns, size.width) || !lies_within(part.channels, size.channels))
            return "has a share outside its output";
        if (!keeps_units(part.rows, share->tile.height, work->row_unit) ||
            !keeps_units(part.columns, share->tile.width, 1) ||
            !keeps_units(part.channels, share->tile.channels, work->channel_unit))
            return "has tiles that cut a unit of rows or channels";
        covered += share->batches.count * part.rows.count * part.columns.count * part.channels.count;
    }
    return covered == batches * size.height * size.width * size.channels
               ? NULL
               : "has shares that do not cover its output";
}

static const char *kernel_plan_fault(const struct plan *plan, const struct target *target,
                                     const struct kernel *kernel) {
    if (!plan->of_kernel[kernel->id]) return "has no tiling";
    const struct tiling *tiling = tiling_of(plan, kernel);
    if (tiling->cores < 1 || tiling->cores > target->cores || tiling->first_core >= target->cores)
        return "uses a core that the target lacks";
    if (tiling->cores > 1 && tiling->split == SPLIT_NONE) return "uses several cores, but is not split";
    if (kernel->kind == KERNEL_SPATIAL) return shares_fault(plan, kernel);
    if (tiling->rows < 1 || tiling->rows > target->max_rows || tiling->filters < 1)
        return "has tiles of a size that no task takes";
    if (!all_buffers_suit_tiles(plan, kernel)) return "has a buffer whose layout does not suit its tiles";

    const char *fault =
        kernel->kind == KERNEL_CONVOLUTION ? slice_fault(kernel->npu.convolution.weights, tiling) : NULL;
    if (fault) return fault;
    bool planes_agree = buffer_of(plan, kernel->npu.output)->planes == output_planes(&kernel->npu, tiling);
    return planes_agree ? NULL : "writes other planes than its output has";
}

bool plan_verify(const struct plan *plan, const struct target *target, struct diag *diag, const char *after) {
    VEC_EACH (buffer, &plan->buffers) {
        const char *fault = buffer_fault(plan, buffer);
        if (fault)
            return DIAG_FAIL(diag, NO_SPAN, "internal error after pass '%s': buffer b%zu %s", after,
                             buffer->id, fault);
    }
    VEC_EACH (kernel, &plan->kernels->list) {
        const char *fault = kernel_on_npu(kernel) ? kernel_plan_fault(plan, target, kernel) : NULL;
        if (fault)
            return DIAG_FAIL(diag, kernel->span, "internal error after pass '%s': kernel k%zu %s", after,
                             kernel->id, fault);
    }
    return true;
}
