/* The invariants of a plan. Each `_fault` function gives the end of a sentence, or NULL if all is well. */
#include "ir/schedule/plan.h"

static const char *buffer_fault(const struct plan *plan, const struct buffer *buffer) {
    if (buffer->padded_rows < size_at(tensor_rows(buffer->tensor), plan->kernels->limit))
        return "has too few rows for its tensor";
    if (buffer->panel_rows < 1 || buffer->padded_rows % buffer->panel_rows)
        return "does not hold whole panels";
    if (buffer->strip_columns && buffer->tensor->npu_readers) return "lies in strips, but the NPU reads it";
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

static const char *kernel_plan_fault(const struct plan *plan, const struct target *target,
                                     const struct kernel *kernel) {
    if (!plan->of_kernel[kernel->id]) return "has no tiling";
    const struct tiling *tiling = tiling_of(plan, kernel);
    if (tiling->rows < 1 || tiling->rows > target->max_rows || tiling->filters < 1)
        return "has tiles of a size that no task takes";
    if (tiling->cores < 1 || tiling->cores > target->cores || tiling->first_core >= target->cores)
        return "uses a core that the target lacks";
    if (tiling->cores > 1 && tiling->split == SPLIT_NONE) return "uses several cores, but is not split";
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
