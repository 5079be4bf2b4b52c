#include "ir/schedule/schedule.h"

static const char *buffer_fault(const struct buffer *buffer) {
    if (buffer->storage || !buffer->readers.count) return NULL;
    if (!buffer->writers.count) return "is read but never written";
    const struct operation *last_writer = buffer->writers.items[buffer->writers.count - 1];
    if (last_writer->index >= buffer->readers.items[0]->index) return "is read before it is written";
    if (last_writer->on_npu != buffer->writers.items[0]->on_npu)
        return "is written by both the host and the NPU";
    return NULL;
}

static bool tile_suits(const struct buffer *buffer, const struct npu_operation *npu) {
    if (!buffer) return true;
    if (!buffer->tiled || buffer->padded_rows != npu->output->padded_rows) return false;
    if (!npu->tiling.rows) return true;
    if (buffer->layout == NPU_LAYOUT_CUBE) return buffer->panel_rows == npu->tiling.rows;
    return npu->tiling.rows % buffer->panel_rows == 0;
}

static const char *operation_fault(const struct operation *operation) {
    if (operation->after && operation->after->index >= operation->index)
        return "runs before one that it must follow";
    if (!operation->on_npu) return NULL;
    const struct npu_operation *npu = &operation->npu;
    bool suits = tile_suits(npu->input, npu) && tile_suits(npu->output, npu);
    for (int i = 0; i < npu->stage_count; i++) suits = suits && tile_suits(npu->stages[i].operand, npu);
    return suits ? NULL : "has a buffer whose layout does not suit its tiles";
}

bool schedule_verify(const struct schedule *schedule, struct diag *diag, const char *after) {
    VEC_EACH (buffer, &schedule->buffers) {
        const char *fault = buffer_fault(buffer);
        if (fault)
            return DIAG_FAIL(diag, NO_SPAN, "internal error after pass '%s': buffer b%zu %s", after,
                             buffer->id, fault);
    }
    VEC_EACH (operation, &schedule->operations) {
        const char *fault = operation_fault(operation);
        if (fault)
            return DIAG_FAIL(diag, operation->span, "internal error after pass '%s': this operation %s",
                             after, fault);
    }
    return true;
}
