#include "ir/schedule/host_work.h"

#include "ir/schedule/cache_work.h"

struct work_counter {
    const struct plan *plan;
    const int64_t *limit;
    struct host_work work;
};

static void count_bytes(struct work_counter *counter, struct view view, int64_t elements) {
    const struct buffer *buffer = buffer_of(counter->plan, view.tensor);
    enum npu_layout layout = buffer->panel_rows == 1 ? NPU_LAYOUT_ROWS : buffer->layout;
    counter->work.bytes[layout] += elements * buffer->planes * type_bits(view.tensor->type) / 8;
}

static int64_t view_elements(const struct work_counter *counter, struct view view) {
    return size_at(view.rows, counter->limit) * size_at(view.columns, counter->limit);
}

/* An addition for each plane after the first, and a multiplication for each group that has a scale. */
static int64_t summing_ops(const struct work_counter *counter, const struct row_node *sum, int64_t elements) {
    struct view planes = sum->views[0];
    struct view scales = sum->views[2];
    int64_t terms = view_elements(counter, planes) * buffer_of(counter->plan, planes.tensor)->planes;
    int64_t groups = scales.tensor ? size_at(scales.rows, counter->limit) : 0;
    return terms - elements + elements * groups;
}

/* Its first pass has the instructions of two simple operations. Each later one takes two more stages, with
 * the instructions of one. */
static int64_t hadamard_ops(int64_t columns, int64_t block) {
    int64_t ops = 2;
    for (int64_t mixed = 4; mixed < block; mixed *= 4) ops++;
    return ops * round_up(columns, block);
}

static void count_row_node(struct work_counter *counter, const struct row_node *node, int64_t rows) {
    enum row_op op = node->instruction.op;
    int64_t elements = rows * size_at(node->instruction.columns, counter->limit);
    for (int i = 0; i < ROW_VIEWS; i++) {
        if (!node->views[i].tensor) continue;
        if (i == 0 && op == ROW_SUM) counter->work.simple_ops += summing_ops(counter, node, elements);
        bool only_some_rows = i == 0 && (op == ROW_GATHER || op == ROW_STORE_AT);
        count_bytes(counter, node->views[i],
                    only_some_rows ? elements : view_elements(counter, node->views[i]));
    }

    struct host_work *work = &counter->work;
    if (row_node_has_trait(node, ROW_TRANSCENDENTAL)) work->function_ops += elements;
    if (op == ROW_ROPE) work->function_ops += rows * node->instruction.count;
    /* The rates for bytes cover loads and stores, with their conversions. */
    if (op == ROW_HADAMARD)
        work->simple_ops += rows * hadamard_ops(elements / rows, node->instruction.count);
    else if (!row_node_has_trait(node, ROW_MOVES_ONLY))
        work->simple_ops += row_node_has_trait(node, ROW_TWO_PASSES) ? 2 * elements : elements;
}

static void count_attention(struct work_counter *counter, const struct host_kernel *host, int64_t position) {
    const struct host_attention *attention = &host->attention;
    int64_t batches = size_at(attention->batches, counter->limit);
    int64_t queries = size_at(attention->queries, counter->limit);
    int64_t keys = size_at(attention->keys, counter->limit);
    int64_t mean_visible = keys;
    bool causal = attention->position_view != NO_VIEW;
    if (causal) {
        mean_visible = min_i64(keys, position + (queries + 1) / 2);
        keys = min_i64(keys, position + queries);
    }
    if (attention->window) {
        int64_t most_visible = causal ? attention->window : 2 * (int64_t)attention->window - 1;
        mean_visible = min_i64(mean_visible, most_visible);
        keys = min_i64(keys, most_visible + queries - 1);
    }

    struct host_work *work = &counter->work;
    work->pieces = batches * queries * attention->key_heads;
    int64_t scores = batches * queries * attention->query_heads * mean_visible;
    work->function_ops = attention->softcap != 0 ? 2 * scores : scores;
    work->macs = 2 * scores * attention->head;
    for (int i = 0; i < ATTENTION_VIEWS; i++) {
        int64_t rows = i == VIEW_KEYS || i == VIEW_VALUES ? keys : queries;
        count_bytes(counter, host->views[i],
                    batches * rows * size_at(host->views[i].columns, counter->limit));
    }
}

static int64_t elements_read(const struct work_counter *counter, const struct host_kernel *host) {
    const int64_t *limit = counter->limit;
    if (host->routine == ROUTINE_PACK)
        return host->pack.padded_batches * size_at(host->pack.filters, limit) *
               size_at(host->pack.channels, limit);
    if (host->routine != ROUTINE_COPY) return view_elements(counter, host->views[VIEW_SOURCE]);
    int64_t elements = 1;
    for (uint32_t axis = 0; axis < host->copy.rank; axis++)
        elements *= size_at(host->copy.shape[axis], limit);
    return elements;
}

/* A routine that reads one source, and may write one result. */
static void count_plain_routine(struct work_counter *counter, const struct host_kernel *host) {
    int64_t elements = elements_read(counter, host);
    counter->work.simple_ops = host->routine == ROUTINE_REDUCE ? elements : 0;
    counter->work.pieces = size_at(host->views[VIEW_SOURCE].rows, counter->limit);
    count_bytes(counter, host->views[VIEW_SOURCE], elements);
    if (host->written_view == NO_WRITTEN_VIEW) return;

    struct view result = host->views[VIEW_RESULT];
    count_bytes(counter, result, host->routine == ROUTINE_COPY ? elements : view_elements(counter, result));
}

/* A part has its share of the ids. */
static void count_unpack(struct work_counter *counter, const struct host_kernel *host) {
    const struct host_unpack *unpack = &host->unpack;
    struct view result = host->views[VIEW_RESULT];
    int64_t filters = min_i64(unpack->padded_filters, unpack->all_filters - unpack->first_filter);
    int64_t elements = divide_up(view_elements(counter, result) * filters, unpack->all_filters);
    counter->work.pieces = size_at(result.rows, counter->limit);
    counter->work.simple_ops = unpack->scale_channels ? elements : 0;
    count_bytes(counter, host->views[VIEW_SOURCE], elements);
    count_bytes(counter, result, elements);
}

struct host_work host_work_of(const struct plan *plan, const struct kernel *kernel, int64_t position) {
    const struct host_kernel *host = &kernel->host;
    struct work_counter counter = {.plan = plan, .limit = plan->kernels->limit};
    if (host->routine == ROUTINE_ROWS) {
        int64_t rows = size_at(host->rows, counter.limit);
        counter.work.pieces = rows;
        VEC_EACH (node, &host->program) count_row_node(&counter, node, rows);
    } else if (host->routine == ROUTINE_ATTENTION) {
        count_attention(&counter, host, position);
    } else if (host->routine == ROUTINE_UNPACK) {
        count_unpack(&counter, host);
    } else if (host->routine == ROUTINE_APPEND || host->routine == ROUTINE_SHARES ||
               host->routine == ROUTINE_MERGE) {
        counter.work = cache_work_of(plan, host, position);
    } else {
        count_plain_routine(&counter, host);
    }
    return counter.work;
}

uint64_t host_work_bytes(const struct host_work *work) {
    uint64_t bytes = 0;
    for (int layout = 0; layout < NPU_LAYOUT_COUNT; layout++) bytes += work->bytes[layout];
    return bytes;
}
