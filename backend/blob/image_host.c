/* Host operations as the calls that a blob stores. */
#include "backend/blob/image.h"

struct call {
    const struct schedule *schedule;
    struct host_view views[HOST_MAX_VIEWS];
    uint32_t view_count;
};

static struct host_view encode_view(const struct schedule *schedule, struct view view, bool written) {
    const struct buffer *buffer = view.buffer;
    struct host_view encoded = {.arena = buffer->arena->index,
                                .type = buffer->type,
                                .flags = written ? VIEW_WRITTEN : 0,
                                .offset = buffer->offset,
                                .batches = size_constant(1),
                                .rows = view.rows,
                                .columns = view.columns,
                                .planes = (uint32_t)buffer->planes};
    if (!buffer->tiled) return encoded;
    encoded.batches = buffer->batches;
    encoded.rows = buffer->rows;
    encoded.panel_rows = (uint32_t)buffer->panel_rows;
    encoded.padded_batches = (uint32_t)size_at(buffer->batches, schedule->limit);
    encoded.padded_rows = (uint32_t)buffer->padded_rows;
    encoded.padded_columns = (uint32_t)buffer->padded_columns;
    encoded.strip_columns = (uint32_t)buffer->strip_columns;
    return encoded;
}

static uint8_t shared_view(struct call *call, struct view view, bool written) {
    if (!view.buffer) return NO_VIEW;
    struct host_view encoded = encode_view(call->schedule, view, written);
    uint32_t index = 0;
    while (index < call->view_count && memcmp(&call->views[index], &encoded, sizeof encoded) != 0) index++;
    if (index == call->view_count) call->views[call->view_count++] = encoded;
    return (uint8_t)index;
}

static void encode_rows(struct pool *pool, struct call *call, const struct host_operation *host,
                        byte_list *arguments) {
    struct host_rows rows = {.rows = host->rows,
                             .instruction_count = (uint32_t)host->program.count,
                             .register_count = row_program_allocate(&host->program)};
    append_bytes(pool, arguments, &rows, sizeof rows);
    VEC_EACH (step, &host->program) {
        struct row_instruction instruction = step->instruction;
        for (int i = 0; i < (int)COUNT_OF(step->views); i++)
            instruction.view[i] = shared_view(call, step->views[i], row_step_writes(step, i));
        if (instruction.op == ROW_SUM) instruction.count = (uint32_t)step->views[0].buffer->planes_per_group;
        append_bytes(pool, arguments, &instruction, sizeof instruction);
    }
}

static void encode_arguments(struct pool *pool, struct call *call, const struct host_operation *host,
                             byte_list *arguments) {
    switch (host->kernel) {
    case ROUTINE_ROWS: encode_rows(pool, call, host, arguments); break;
    case ROUTINE_COPY: append_bytes(pool, arguments, &host->copy, sizeof host->copy); break;
    case ROUTINE_REDUCE: append_bytes(pool, arguments, &host->reduce, sizeof host->reduce); break;
    case ROUTINE_ATTENTION: append_bytes(pool, arguments, &host->attention, sizeof host->attention); break;
    case ROUTINE_PACK: {
        struct host_pack pack = host->pack;
        pack.slice_channels = (uint32_t)host->packs->slice;
        append_bytes(pool, arguments, &pack, sizeof pack);
        break;
    }
    default: append_bytes(pool, arguments, &host->check, sizeof host->check); break;
    }
}

uint32_t image_add_host_call(struct image *image, const struct schedule *schedule,
                             const struct host_operation *host) {
    struct pool pool = {0};
    struct call call = {.schedule = schedule};
    for (int i = 0; i < host->view_count; i++)
        call.views[call.view_count++] = encode_view(schedule, host->views[i], i == host->written_view);
    byte_list arguments = {0};
    encode_arguments(&pool, &call, host, &arguments);
    uint32_t offset = (uint32_t)image->host.count;
    struct host_call header = {
        .kernel = host->kernel, .view_count = call.view_count, .argument_bytes = (uint32_t)arguments.count};
    append_bytes(image->pool, &image->host, &header, sizeof header);
    append_bytes(image->pool, &image->host, call.views, call.view_count * sizeof *call.views);
    append_bytes(image->pool, &image->host, arguments.items, arguments.count);
    pool_free(&pool);
    return offset;
}
