/* A plan as text. Buffer b3 holds tensor t3. */
#include "ir/schedule/names.h"
#include "ir/schedule/plan.h"

#include <inttypes.h>

static void print_buffer(const struct plan *plan, const struct buffer *buffer, FILE *stream) {
    fprintf(stream, "  b%zu \"%s\" : %" PRId64 " bytes", buffer->id, buffer_name(buffer),
            buffer_bytes(plan, buffer));
    if (buffer->tensor->kind == TENSOR_FEATURE_MAP)
        fprintf(stream, ", surfaces of %" PRId64 " pixels", buffer->padded_rows);
    else if (buffer->tensor->tiled)
        fprintf(stream, ", %s %" PRId64 ", padded to %" PRId64 " rows", layout_name(buffer->layout),
                buffer->panel_rows, buffer->padded_rows);
    if (buffer->is_paired) fputs(", paired", stream);
    if (buffer->spare_bytes) fprintf(stream, ", %" PRId64 " of them spare", buffer->spare_bytes);
    if (buffer->strip_columns) fprintf(stream, ", in strips of %" PRId64, buffer->strip_columns);
    if (buffer->planes > 1)
        fprintf(stream, ", %" PRId64 " planes in groups of %" PRId64, buffer->planes,
                buffer->planes_per_group);
    fputc('\n', stream);
}

static void print_mode(const struct kernel_plan *own, FILE *stream) {
    fprintf(stream, ", %s mode (", mode_name(own->tiling.mode));
    if (own->mode_choice.sole_reason) {
        fprintf(stream, "%s)", own->mode_choice.sole_reason);
        return;
    }
    fputs("modelled:", stream);
    for (enum npu_mode mode = 0; mode < NPU_MODE_COUNT; mode++)
        if (own->mode_choice.us[mode] != 0)
            fprintf(stream, " %s %.1f us", mode_name(mode), own->mode_choice.us[mode]);
    fputc(')', stream);
}

static void print_kernel_plan(const struct kernel *kernel, const struct kernel_plan *own, FILE *stream) {
    const struct tiling *tiling = &own->tiling;
    fprintf(stream, "  k%zu tile %" PRId64, kernel->id, tiling->rows);
    if (kernel->kind == KERNEL_CONVOLUTION) fprintf(stream, "x%" PRId64, tiling->slice);
    fprintf(stream, "x%" PRId64, tiling->filters);

    if (tiling->cores == 1)
        fprintf(stream, ", on core %d", tiling->first_core);
    else
        fprintf(stream, ", %s split over %d cores from core %d", split_name(tiling->split), tiling->cores,
                tiling->first_core);
    if (kernel->kind == KERNEL_CONVOLUTION) print_mode(own, stream);
    if (tiling->npu_adds_wide_sums) fputs(", adds its wide sums", stream);
    for (int i = 0; i < own->scratch_count; i++)
        fprintf(stream, "%s b%zu", i ? "" : ", scratch", own->scratch[i]->id);
    fputc('\n', stream);
}

static void print_part(const char *name, struct axis_part part, FILE *stream) {
    fprintf(stream, " %s %" PRId64 ":%" PRId64, name, part.first, part.first + part.count);
}

static void print_share(const struct kernel *kernel, const struct map_share *share, FILE *stream) {
    if (!size_is_one(kernel->spatial.output.tensor->batches)) print_part("batches", share->batches, stream);
    print_part("rows", share->part.rows, stream);
    print_part("channels", share->part.channels, stream);
    fprintf(stream, ", tile %" PRId64 "x%" PRId64 "x%" PRId64 "\n", share->tile.height, share->tile.width,
            share->tile.channels);
}

static void print_spatial_plan(const struct kernel *kernel, const struct kernel_plan *own, FILE *stream) {
    fprintf(stream, "  k%zu in submit %d, from core %d\n", kernel->id, own->spatial->submit,
            own->tiling.first_core);
    for (int lane = 0; lane < own->tiling.cores; lane++) {
        fputs("   ", stream);
        print_share(kernel, &own->spatial->shares[lane], stream);
    }
    const struct map_share *stacked = &own->spatial->stacked;
    if (!stacked->batches.count) return;
    fprintf(stream, "    in %d stacked bands,", kernel->spatial.stacked.work->stacked_bands);
    print_share(kernel, stacked, stream);
}

void plan_print(const struct plan *plan, FILE *stream) {
    VEC_EACH (buffer, &plan->buffers) print_buffer(plan, buffer, stream);
    VEC_EACH (kernel, &plan->kernels->list) {
        if (kernel_on_matrices(kernel)) print_kernel_plan(kernel, plan->of_kernel[kernel->id], stream);
        if (kernel->kind == KERNEL_SPATIAL) print_spatial_plan(kernel, plan->of_kernel[kernel->id], stream);
    }
}
