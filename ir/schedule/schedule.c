#include "ir/schedule/schedule.h"

bool row_step_is_store(const struct row_step *step) {
    uint8_t op = step->instruction.op;
    return op == ROW_STORE || op == ROW_STORE_AT || op == ROW_STORE_NIBBLES;
}

bool row_step_writes(const struct row_step *step, int view) {
    return view == 0 && (row_step_is_store(step) || step->instruction.op == ROW_QUANTISE_ROW);
}

int row_program_allocate(const row_program *program) {
    for (size_t i = 0; i < program->count; i++) {
        struct row_step *step = program->items[i];
        step->last_use = i;
        if (step->a) step->a->last_use = i;
        if (step->b) step->b->last_use = i;
    }
    size_t busy_until[ROW_MAX_INSTRUCTIONS];
    int count = 0;
    for (size_t i = 0; i < program->count; i++) {
        struct row_step *step = program->items[i];
        step->instruction.a = step->a ? step->a->instruction.result : 0;
        step->instruction.b = step->b ? step->b->instruction.result : 0;
        if (row_step_is_store(step)) continue;
        int free = 0;
        while (free < count && busy_until[free] > i) free++;
        if (free == count) count++;
        busy_until[free] = step->last_use;
        step->instruction.result = (uint8_t)free;
    }
    return count;
}

static int note_access(struct access *accesses, int count, struct buffer *buffer, bool writes) {
    if (!buffer) return count;
    accesses[count] = (struct access){buffer, writes};
    return count + 1;
}

static int npu_accesses(const struct npu_operation *npu, struct access *accesses, int count) {
    count = note_access(accesses, count, npu->input, false);
    VEC_EACH (part, &npu->packed) count = note_access(accesses, count, part, false);
    count = note_access(accesses, count, npu->bias, false);
    for (int i = 0; i < npu->stage_count; i++)
        count = note_access(accesses, count, npu->stages[i].operand, false);
    for (size_t i = 0; i < COUNT_OF(npu->scratch); i++)
        count = note_access(accesses, count, npu->scratch[i], true);
    return note_access(accesses, count, npu->output, true);
}

int operation_accesses(const struct operation *operation, struct access accesses[MAX_ACCESSES]) {
    int count = note_access(accesses, 0, operation->guard ? operation->guard->position : NULL, false);
    if (operation->on_npu) return npu_accesses(&operation->npu, accesses, count);
    const struct host_operation *host = &operation->host;
    for (int i = 0; i < host->view_count; i++)
        count = note_access(accesses, count, host->views[i].buffer, i == host->written_view);
    VEC_EACH (step, &host->program)
        for (int i = 0; i < (int)COUNT_OF(step->views); i++)
            count = note_access(accesses, count, step->views[i].buffer, row_step_writes(step, i));
    return count;
}

void schedule_link(struct pool *pool, struct schedule *schedule) {
    VEC_EACH (buffer, &schedule->buffers)
        buffer->readers.count = buffer->writers.count = buffer->npu_readers = 0;
    size_t kept = 0;
    VEC_EACH (operation, &schedule->operations) {
        if (operation->merged_into) continue;
        while (operation->after && operation->after->merged_into)
            operation->after = operation->after->merged_into;
        if (operation->after == operation) operation->after = NULL;
        operation->index = kept;
        schedule->operations.items[kept++] = operation;
        struct access accesses[MAX_ACCESSES];
        int count = operation_accesses(operation, accesses);
        for (int i = 0; i < count; i++) {
            struct buffer *buffer = accesses[i].buffer;
            if (accesses[i].writes) {
                VEC_PUSH(pool, &buffer->writers, operation);
            } else {
                VEC_PUSH(pool, &buffer->readers, operation);
                buffer->npu_readers += operation->on_npu;
            }
        }
    }
    schedule->operations.count = kept;
}

enum rk3588_precision host_type_precision(ork_type type) {
    static const enum rk3588_precision precisions[TYPE_COUNT] = {
        [ORK_F32] = RK3588_FP32,  [ORK_F16] = RK3588_FP16,      [ORK_BF16] = RK3588_BF16,
        [ORK_I32] = RK3588_INT32, [ORK_I8] = RK3588_INT8,       [ORK_I4] = RK3588_INT8,
        [ORK_I16] = RK3588_INT16, [ORK_I4_PACKED] = RK3588_INT4};
    return precisions[type];
}

static int64_t saturating_product(int64_t a, int64_t b) {
    /* Far beyond any arena, yet thousands of these still add up without overflow. */
    const int64_t most = INT64_C(1) << 48;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? most : min_i64(product, most);
}

int64_t buffer_bytes(const struct buffer *buffer, const int64_t limit[MAX_DIMS]) {
    int64_t rows = buffer->padded_rows ? buffer->padded_rows : size_at(buffer->rows, limit);
    int64_t columns = buffer->tiled ? buffer->padded_columns : size_at(buffer->columns, limit);
    int64_t matrices = saturating_product(buffer->planes, size_at(buffer->batches, limit));
    return saturating_product(saturating_product(matrices, rows), columns * type_bits(buffer->type) / 8);
}

int64_t buffer_row_columns(const struct buffer *buffer, int64_t column) {
    if (!buffer->strip_columns) return buffer->padded_columns;
    return min_i64(buffer->strip_columns,
                   buffer->padded_columns - column / buffer->strip_columns * buffer->strip_columns);
}

int64_t weights_bytes(const struct weights *weights) {
    return saturating_product(weights->padded_kernels,
                              weights->padded_channels * rk3588_precision_bits(weights->precision) / 8);
}

int64_t weights_part_kernels(const struct weights *weights, int64_t first_kernel) {
    return min_i64(weights->part_kernels, weights->padded_kernels - first_kernel);
}

int64_t weights_slice_count(const struct weights *weights, int64_t slice) {
    return divide_up(weights->padded_channels, slice);
}
