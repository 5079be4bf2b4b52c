/* The listing of a host call, which the blob's reader has checked. */
#include "backend/inspect/listing.h"
#include "ir/schedule/kernels.h"
#include "ir/schedule/names.h"
#include "ir/schedule/size.h"

#include <inttypes.h>

static void print_view(FILE *stream, const struct blob *blob, const struct host_view *view, uint32_t index) {
    fprintf(stream, "    v%u %s %s[", index, view->flags & VIEW_WRITTEN ? "writes" : "reads ",
            type_name(view->type));
    if (!size_is_one(view->batches)) {
        print_blob_size(stream, blob, view->batches);
        fputs(", ", stream);
    }
    print_blob_size(stream, blob, view->rows);
    fputs(", ", stream);
    print_blob_size(stream, blob, view->columns);
    fputs("] at ", stream);
    print_blob_text(stream, blob, blob->arenas[view->arena].name);
    fprintf(stream, "+0x%" PRIx64, view->offset);
    if (view->panel_rows)
        fprintf(stream, ", padded to [%u, %u], in panels of %u", view->padded_rows, view->padded_columns,
                view->panel_rows);
    if (view->flags & VIEW_PAIRED) fputs(", paired", stream);
    if (view->strip_columns) fprintf(stream, ", in strips of %u", view->strip_columns);
    if (view->planes > 1) fprintf(stream, ", %u partial sums", view->planes);
    fputc('\n', stream);
}

static void print_instruction(FILE *stream, const struct row_instruction *instruction) {
    enum row_op op = instruction->op;
    fputs("    ", stream);
    if (!(row_op_infos[op].traits & ROW_STORES))
        fprintf(stream, "r%u : %s = ", instruction->result, type_name(instruction->type));
    fputs(row_op_name(op), stream);
    for (int i = 0; i < row_op_infos[op].registers; i++)
        fprintf(stream, " r%u", i ? instruction->b : instruction->a);
    for (size_t i = 0; i < COUNT_OF(instruction->view); i++)
        if (instruction->view[i] != NO_VIEW) fprintf(stream, " v%u", instruction->view[i]);
    if (instruction->value != 0 || op == ROW_CONSTANT) fprintf(stream, " %g", instruction->value);
    if (instruction->count) fprintf(stream, " count %u", instruction->count);
    if (op == ROW_QUANTISE_ZERO || op == ROW_DEQUANTISE) fprintf(stream, " zero %d", instruction->zero_point);
    if (instruction->broadcast) fputs(" broadcast", stream);
    fputc('\n', stream);
}

void print_host_call(FILE *stream, const struct blob *blob, uint32_t offset) {
    const struct host_call *call = (const struct host_call *)(blob->host + offset);
    const struct host_view *views = (const struct host_view *)(call + 1);
    fprintf(stream, "    kernel %s\n", host_routine_name(call->routine));
    for (uint32_t i = 0; i < call->view_count; i++) print_view(stream, blob, &views[i], i);
    if (call->routine == ROUTINE_POOLING) {
        fputs("    ", stream);
        pooling_print((const struct host_pooling *)(views + call->view_count), stream);
        fputc('\n', stream);
    }
    if (call->routine != ROUTINE_ROWS) return;
    const struct host_rows *rows = (const struct host_rows *)(views + call->view_count);
    const struct row_instruction *instructions = (const struct row_instruction *)(rows + 1);
    for (uint32_t i = 0; i < rows->instruction_count; i++) print_instruction(stream, &instructions[i]);
}
