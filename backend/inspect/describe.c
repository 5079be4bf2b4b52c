#include "backend/inspect/describe.h"

#include <inttypes.h>

const char *span_file(struct span span) {
    if (!span.source) return "";
    const char *slash = strrchr(span.source->path, '/');
    return slash ? slash + 1 : span.source->path;
}

const char *describe_tile(struct pool *pool, const struct npu_operation *npu) {
    const struct tiling *tiling = &npu->tiling;
    if (!npu->weights) return pool_printf(pool, "%" PRId64 "x%" PRId64, tiling->rows, tiling->kernels);
    return pool_printf(pool, "%" PRId64 "x%" PRId64 "x%" PRId64, tiling->rows, tiling->slice,
                       tiling->kernels);
}

const char *describe_mode_choice(struct pool *pool, const struct npu_operation *npu) {
    const struct tiling *tiling = &npu->tiling;
    enum npu_mode other = tiling->mode == NPU_MODE_STREAM ? NPU_MODE_BATCH : NPU_MODE_STREAM;
    if (tiling->sole_mode_reason) return tiling->sole_mode_reason;
    if (tiling->mode_us[other] == 0)
        return other == NPU_MODE_BATCH ? "no allowed batch would reuse its weights"
                                       : "no allowed stream fits this tile";
    return pool_printf(pool, "modelled %.1f us, against %.1f us in %s mode", tiling->mode_us[tiling->mode],
                       tiling->mode_us[other], mode_name(other));
}

static const char *describe_operation(struct pool *pool, const struct operation *operation) {
    const char *name = operation_name(operation);
    const char *text = pool_printf(pool, "%s%s%s", name, *name ? " = " : "", operation_text(pool, operation));
    if (!operation->on_npu) return text;
    const struct npu_operation *npu = &operation->npu;
    const struct tiling *tiling = &npu->tiling;
    text = pool_printf(pool, "line %u: %s; tile %s", operation->span.line, text, describe_tile(pool, npu));
    if (tiling->lanes > 1)
        text =
            pool_printf(pool, "%s; %s split over %d cores", text, split_name(tiling->split), tiling->lanes);
    if (!npu->weights) return text;
    int64_t slices = weights_slice_count(npu->weights, tiling->slice);
    if (slices > 1)
        text = pool_printf(pool, "%s; %" PRId64 " slices of K, added by the %s", text, slices,
                           npu->output->planes > 1 ? "host" : "DPU");
    return pool_printf(pool, "%s; %s mode (%s)", text, mode_name(tiling->mode),
                       describe_mode_choice(pool, npu));
}

const char *describe_step(struct pool *pool, const struct step *step) {
    const char **lines = POOL_ARRAY(pool, const char *, step->operations.count);
    size_t size = 0;
    for (size_t i = 0; i < step->operations.count; i++)
        size += strlen(lines[i] = describe_operation(pool, step->operations.items[i])) + 1;
    char *text = POOL_ARRAY(pool, char, size + 1), *end = text;
    for (size_t i = 0; i < step->operations.count; i++) end = stpcpy(stpcpy(end, i ? "\n" : ""), lines[i]);
    return text;
}

static __attribute__((format(printf, 2, 3))) void add_text(struct task_note *note, const char *format, ...) {
    size_t length = strlen(note->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note->text + length, sizeof note->text - length, format, arguments);
    va_end(arguments);
}

struct task_note describe_task(const struct task *task, int data_banks, int banks) {
    struct task_note note = {""};
    bool product = task->form.is_product;
    add_text(&note, "tile %" PRId64, task->rows);
    if (product) add_text(&note, "x%" PRId64, task->channels);
    add_text(&note, "x%" PRId64 " at ", task->kernels);
    if (!size_is_one(task->output.buffer->batches)) add_text(&note, "matrix %" PRId64 ", ", task->batch);
    add_text(&note, "M %" PRId64, task->first_row);
    if (product) add_text(&note, ", K %" PRId64, task->first_channel);
    add_text(&note, ", N %" PRId64, task->first_kernel);
    if (product)
        add_text(&note, "; %s mode; banks: %d data + %d weight", mode_name(task->form.mode), data_banks,
                 banks - data_banks);
    if (task->reuses_weights) add_text(&note, "; reuses the weights");
    if (task->form.features & FORM_DATA_REUSE) add_text(&note, "; reuses the rows");
    if (task->table)
        add_text(&note, "; %s the %s table", task->loads_table ? "loads" : "uses", task->table->name);
    return note;
}
