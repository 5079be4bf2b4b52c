/* What host operations and cache maintenance do, in the cost model's terms. */
#include "passes/compiler.h"

static void count_bytes(struct host_work *work, struct view view, int64_t elements) {
    const struct buffer *buffer = view.buffer;
    enum npu_layout layout = buffer->tiled && buffer->panel_rows != 1 ? buffer->layout : NPU_LAYOUT_ROWS;
    work->bytes[layout] += elements * buffer->planes * type_bits(buffer->type) / 8;
}

static int64_t view_elements(struct view view, const int64_t limit[MAX_DIMS]) {
    return size_at(view.rows, limit) * size_at(view.columns, limit);
}

static bool is_function(enum row_op op) {
    return (op >= ROW_SILU && op <= ROW_EXP) || op == ROW_SOFTMAX;
}

static void count_row_step(struct host_work *work, const struct row_step *step, int64_t rows,
                           const int64_t limit[MAX_DIMS]) {
    enum row_op op = step->instruction.op;
    int64_t elements = rows * size_at(step->instruction.columns, limit);
    for (size_t i = 0; i < COUNT_OF(step->views); i++) {
        if (!step->views[i].buffer) continue;
        bool some_rows = i == 0 && (op == ROW_GATHER || op == ROW_STORE_AT);
        count_bytes(work, step->views[i], some_rows ? elements : view_elements(step->views[i], limit));
    }
    bool two_passes = op >= ROW_RMSNORM || op == ROW_QUANTISE_ROW;
    if (is_function(op)) work->function_ops += elements;
    if (op == ROW_ROPE) work->function_ops += rows * step->instruction.count;
    const struct buffer *partials = op == ROW_SUM ? step->views[0].buffer : NULL;
    if (partials) {
        int64_t terms = view_elements(step->views[0], limit) * partials->planes;
        work->simple_ops +=
            terms - elements + (step->views[2].buffer ? elements * size_at(step->views[2].rows, limit) : 0);
    } else if (op > ROW_STORE_AT) {
        /* The rates for bytes cover loads and stores, with their conversions. */
        work->simple_ops += two_passes ? 2 * elements : elements;
    }
}

static void count_attention(struct host_work *work, const struct host_operation *host,
                            const int64_t limit[MAX_DIMS], int64_t position) {
    const struct host_attention *attention = &host->attention;
    int64_t batches = size_at(attention->batches, limit), queries = size_at(attention->queries, limit),
            keys = size_at(attention->keys, limit);
    int64_t mean_visible = keys;
    if (attention->position_view != NO_VIEW) {
        mean_visible = min_i64(keys, position + (queries + 1) / 2);
        keys = min_i64(keys, position + queries);
    }
    work->pieces = batches * queries * attention->key_heads;
    work->function_ops = batches * queries * attention->query_heads * mean_visible;
    work->macs = 2 * work->function_ops * attention->head;
    for (int i = 0; i < 4; i++) {
        bool cache = i == 1 || i == 2;
        count_bytes(work, host->views[i],
                    batches * (cache ? keys : queries) * size_at(host->views[i].columns, limit));
    }
}

static int64_t elements_read(const struct host_operation *host, const int64_t limit[MAX_DIMS]) {
    if (host->kernel == ROUTINE_PACK)
        return host->pack.padded_batches * size_at(host->pack.filters, limit) *
               size_at(host->pack.channels, limit);
    if (host->kernel != ROUTINE_COPY) return view_elements(host->views[0], limit);
    int64_t elements = 1;
    for (uint32_t axis = 0; axis < host->copy.rank; axis++)
        elements *= size_at(host->copy.shape[axis], limit);
    return elements;
}

struct host_work host_work_of(const struct operation *operation, const int64_t limit[MAX_DIMS],
                              int64_t position) {
    const struct host_operation *host = &operation->host;
    struct host_work work = {0};
    if (host->kernel == ROUTINE_ROWS) {
        work.pieces = size_at(host->rows, limit);
        VEC_EACH (step, &host->program) count_row_step(&work, step, (int64_t)work.pieces, limit);
    } else if (host->kernel == ROUTINE_ATTENTION) {
        count_attention(&work, host, limit, position);
    } else {
        int64_t elements = elements_read(host, limit);
        work.simple_ops = host->kernel == ROUTINE_REDUCE ? elements : 0;
        work.pieces = size_at(host->views[0].rows, limit);
        count_bytes(&work, host->views[0], elements);
        if (host->view_count > 1)
            count_bytes(&work, host->views[1],
                        host->kernel == ROUTINE_COPY ? elements : view_elements(host->views[1], limit));
    }
    return work;
}

double step_sync_us(const struct target *target, const struct schedule *schedule, const struct step *step) {
    uint64_t cleaned = 0, invalidated = 0;
    VEC_EACH (operation, &step->operations) {
        struct access accesses[MAX_ACCESSES];
        int count = operation_accesses(operation, accesses);
        for (int i = 0; i < count; i++) {
            const struct buffer *buffer = accesses[i].buffer;
            if (accesses[i].writes && buffer->arena->kind == ARENA_FROM_NPU)
                invalidated += buffer_bytes(buffer, schedule->limit);
            if (buffer->arena->kind != ARENA_TO_NPU) continue;
            /* Operations that share an input share its cleaning. */
            const struct operation *first = NULL;
            VEC_EACH (reader, &buffer->readers) {
                if (!reader->on_npu || reader->phase != operation->phase ||
                    reader->npu.wave != operation->npu.wave)
                    continue;
                first = reader;
                break;
            }
            if (first == operation) cleaned += buffer_bytes(buffer, schedule->limit);
        }
    }
    return cost_sync_us(target, cleaned) + cost_sync_us(target, invalidated);
}
