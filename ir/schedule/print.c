/* A schedule as text, at whatever stage the passes have brought it to. */
#include "ir/schedule/schedule.h"

#include <inttypes.h>

static void print_buffer(const struct schedule *schedule, const struct buffer *buffer, FILE *stream) {
    fprintf(stream, "  b%zu \"%s\" : %s[", buffer->id, buffer->name, type_name(buffer->type));
    if (!size_is_one(buffer->batches))
        fprintf(stream, "%" PRId64 ", ", size_at(buffer->batches, schedule->limit));
    fprintf(stream, "%" PRId64 ", %" PRId64 "]", size_at(buffer->rows, schedule->limit),
            size_at(buffer->columns, schedule->limit));
    if (buffer->planes > 1) fprintf(stream, " x %" PRId64 " partials", buffer->planes);
    if (buffer->panel_rows) fprintf(stream, " %s %" PRId64, layout_name(buffer->layout), buffer->panel_rows);
    if (buffer->strip_columns) fprintf(stream, " in strips of %" PRId64, buffer->strip_columns);
    if (buffer->arena) fprintf(stream, " at %s+0x%" PRIx64, buffer->arena->name, buffer->offset);
    fputc('\n', stream);
}

static void print_buffers_of(const struct operation *operation, bool writes, FILE *stream) {
    struct access accesses[MAX_ACCESSES];
    int count = operation_accesses(operation, accesses);
    for (int i = 0; i < count; i++)
        if (accesses[i].writes == writes) fprintf(stream, " b%zu", accesses[i].buffer->id);
}

static void print_operation(struct pool *pool, const struct operation *operation, FILE *stream) {
    fprintf(stream, "  %s %s:", operation->on_npu ? "npu " : "host", operation_text(pool, operation));
    print_buffers_of(operation, false, stream);
    fputs(" ->", stream);
    print_buffers_of(operation, true, stream);
    const struct tiling *tiling = &operation->npu.tiling;
    if (operation->on_npu && tiling->rows)
        fprintf(stream, " {tile %" PRId64 "x%" PRId64 "x%" PRId64 ", %s, split %s}", tiling->rows,
                tiling->slice, tiling->kernels, mode_name(tiling->mode), split_name(tiling->split));
    if (operation->guard)
        fprintf(stream, " if position in %d..%d", operation->guard->low, operation->guard->high);
    fputc('\n', stream);
}

static void print_step(struct pool *pool, const struct step *step, FILE *stream) {
    if (step->lane_count) {
        fputs("  submit, tasks by lane:", stream);
        for (int lane = 0; lane < step->lane_count; lane++)
            fprintf(stream, " %zu", step->lanes[lane].tasks.count);
        fputc('\n', stream);
    }
    VEC_EACH (operation, &step->operations) {
        if (step->lane_count) fputs("  ", stream);
        print_operation(pool, operation, stream);
    }
}

static void print_placements(const struct graph *graph, const struct schedule *schedule, FILE *stream) {
    VEC_EACH (node, &graph->nodes) {
        const struct placement *placement = &schedule->placements[node->id];
        if (!placement->on_npu && !placement->reason) continue;
        fprintf(stream, "  %%%zu %s: %s%s\n", node->id, op_infos[node->op].name,
                placement->on_npu ? "npu" : "host, because ", placement->on_npu ? "" : placement->reason);
    }
}

void schedule_print(struct pool *pool, const struct graph *graph, const struct schedule *schedule,
                    FILE *stream) {
    fputs("schedule", stream);
    for (int dim = 0; dim < graph->dim_count; dim++)
        fprintf(stream, " %s<=%" PRId64, graph->dims[dim].name, schedule->limit[dim]);
    fputc('\n', stream);
    if (!schedule->operations.count) print_placements(graph, schedule, stream);
    VEC_EACH (buffer, &schedule->buffers)
        if (buffer->readers.count || buffer->writers.count) print_buffer(schedule, buffer, stream);
    VEC_EACH (step, &schedule->steps) print_step(pool, step, stream);
    if (schedule->steps.count) return;
    VEC_EACH (operation, &schedule->operations) print_operation(pool, operation, stream);
}
