/* Kernels on the host as the calls that a blob stores. */
#include "backend/blob/image.h"

struct call_encoder {
    struct pool pool;
    const struct module *module;
    const struct program *program;
    const struct plan *plan;
    struct host_view views[HOST_MAX_VIEWS];
    uint32_t view_count;
    byte_list arguments;
};

/* The buffer lies in rows that have no padding. */
static void see_batches_as_strips(struct view view, struct host_view *encoded) {
    encoded->strip_columns = view.columns.factor / encoded->padded_batches;
    encoded->padded_rows /= encoded->strip_columns / encoded->padded_columns;
    encoded->padded_columns = view.columns.factor;
    encoded->batches = size_constant(1);
    encoded->padded_batches = 1;
    encoded->rows = view.rows;
}

static struct host_view encode_view(const struct call_encoder *call, struct view view, bool written) {
    const struct tensor *tensor = view.tensor;
    const struct buffer *buffer = buffer_of(call->plan, tensor);
    struct address address = address_of(call->program, buffer);
    struct host_view encoded = {.arena = address.arena->index,
                                .type = tensor->type,
                                .flags = written ? VIEW_WRITTEN : 0,
                                .offset = address.offset,
                                .batches = size_constant(1),
                                .rows = view.rows,
                                .columns = view.columns,
                                .planes = (uint32_t)buffer->planes};
    if (!tensor->tiled) return encoded;

    encoded.batches = tensor->batches;
    encoded.rows = tensor_rows(tensor);
    encoded.panel_rows = (uint32_t)buffer->panel_rows;
    encoded.padded_batches = (uint32_t)size_at(tensor->batches, call->plan->kernels->limit);
    encoded.padded_rows = (uint32_t)buffer->padded_rows;
    encoded.padded_columns = (uint32_t)tensor->padded_channels;
    encoded.strip_columns = (uint32_t)buffer->strip_columns;
    if (buffer->is_paired) encoded.flags |= VIEW_PAIRED;
    if (!size_equal(view.columns, tensor->channels)) see_batches_as_strips(view, &encoded);
    return encoded;
}

/* The view's index in the call, where equal views are stored once. */
static uint8_t shared_view(struct call_encoder *call, struct view view, bool written) {
    if (!view.tensor) return NO_VIEW;
    struct host_view encoded = encode_view(call, view, written);
    uint32_t index = 0;
    while (index < call->view_count && memcmp(&call->views[index], &encoded, sizeof encoded) != 0) index++;
    if (index == call->view_count) call->views[call->view_count++] = encoded;
    return (uint8_t)index;
}

static void add_argument(struct call_encoder *call, const void *bytes, size_t size) {
    append_bytes(&call->pool, &call->arguments, bytes, size);
}

static void encode_rows(struct call_encoder *call, const struct host_kernel *host) {
    struct row_registers registers = row_program_registers(&host->program);
    struct host_rows rows = {.rows = host->rows,
                             .instruction_count = (uint32_t)host->program.count,
                             .register_count = registers.count};
    add_argument(call, &rows, sizeof rows);

    VEC_EACH (node, &host->program) {
        struct row_instruction instruction = node->instruction;
        instruction.result = registers.of_node[node->index];
        if (node->a) instruction.a = registers.of_node[node->a->index];
        if (node->b) instruction.b = registers.of_node[node->b->index];
        for (int i = 0; i < ROW_VIEWS; i++)
            instruction.view[i] = shared_view(call, node->views[i], row_node_writes(node, i));
        if (instruction.op == ROW_SUM)
            instruction.count = (uint32_t)buffer_of(call->plan, node->views[0].tensor)->planes_per_group;
        add_argument(call, &instruction, sizeof instruction);
    }
}

/* The convolution that reads the packed weights has chosen their slice. */
static void encode_pack(struct call_encoder *call, const struct host_kernel *host) {
    const struct kernel *convolution = host->views[VIEW_RESULT].tensor->readers.items[0];
    struct host_pack pack = host->pack;
    pack.slice_channels = (uint32_t)tiling_of(call->plan, convolution)->slice;
    add_argument(call, &pack, sizeof pack);
}

static void encode_unpack(struct call_encoder *call, const struct host_kernel *host) {
    const struct weights *weights = host->views[VIEW_SOURCE].tensor->storage->weights;
    struct host_unpack unpack = host->unpack;
    unpack.slice_channels = (uint32_t)*module_slice(call->module, weights);
    add_argument(call, &unpack, sizeof unpack);
}

static void encode_arguments(struct call_encoder *call, const struct host_kernel *host) {
    switch (host->routine) {
    case ROUTINE_ROWS: encode_rows(call, host); break;
    case ROUTINE_PACK: encode_pack(call, host); break;
    case ROUTINE_UNPACK: encode_unpack(call, host); break;
    case ROUTINE_COPY: add_argument(call, &host->copy, sizeof host->copy); break;
    case ROUTINE_CONVERT: add_argument(call, &host->convert, sizeof host->convert); break;
    case ROUTINE_REDUCE: add_argument(call, &host->reduce, sizeof host->reduce); break;
    case ROUTINE_SCAN: add_argument(call, &host->scan, sizeof host->scan); break;
    case ROUTINE_GATHER: add_argument(call, &host->gather, sizeof host->gather); break;
    case ROUTINE_POOLING: add_argument(call, &host->pooling, sizeof host->pooling); break;
    case ROUTINE_ATTENTION: add_argument(call, &host->attention, sizeof host->attention); break;
    case ROUTINE_CHECK: add_argument(call, &host->check, sizeof host->check); break;
    case ROUTINE_APPEND: add_argument(call, &host->append, sizeof host->append); break;
    case ROUTINE_SHARES:
    case ROUTINE_MERGE: add_argument(call, &host->blocks, sizeof host->blocks); break;
    case ROUTINE_END: break;
    }
}

uint32_t image_add_host_call(struct image *image, const struct program *program,
                             const struct host_kernel *host) {
    struct call_encoder call = {.module = image->module, .program = program, .plan = program->steps->plan};
    for (int i = 0; i < host->view_count; i++)
        call.views[call.view_count++] = encode_view(&call, host->views[i], routine_writes_view(host, i));
    encode_arguments(&call, host);

    uint32_t offset = (uint32_t)image->host.count;
    struct host_call header = {.routine = host->routine,
                               .view_count = call.view_count,
                               .argument_bytes = (uint32_t)call.arguments.count};
    append_bytes(image->pool, &image->host, &header, sizeof header);
    append_bytes(image->pool, &image->host, call.views, call.view_count * sizeof *call.views);
    append_bytes(image->pool, &image->host, call.arguments.items, call.arguments.count);
    pool_free(&call.pool);
    return offset;
}
