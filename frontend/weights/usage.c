/* What is worth saying about the way that a program takes its weights from their files. Each thing is said
 * once, since a model has hundreds of matrices that are all alike. */
#include "base/type.h"
#include "frontend/weights/checkpoint.h"
#include "frontend/weights/derived.h"
#include "frontend/weights/folder.h"

void weight_files_note_use(struct weight_files *files, struct weight_use use, struct diag *diag) {
    warn_of_unfinished_download(use.data, diag, use.span);
    VEC_PUSH(files->pool, &files->uses, use);
}

/* The scales of a matrix of integers, if the program reads none of them. */
static const struct entry *unread_scales(const struct weight_use *use) {
    if (!use->data->is_integer || use->data->rank < 2 || use->file->any_name) return NULL;
    const struct entry *first = next_scales_beside(use->file, use->data->name, NULL);
    for (const struct entry *scales = first; scales;
         scales = next_scales_beside(use->file, use->data->name, scales))
        if (scales->is_asked_for) return NULL;
    return first;
}

static void hint_at_config(const struct weight_file *file, const char *purpose, struct diag *diag) {
    const char *config = file_beside(file->files->pool, file->path, "config.json");
    if (config) diag_hint(diag, "to %s, name '%s' as the weight file", purpose, config);
}

static void warn_of_unread_scales(const struct weight_files *files, struct diag *diag) {
    VEC_EACH (use, &files->uses) {
        const struct entry *scales = unread_scales(&use);
        if (!scales) continue;
        diag_warning(diag, use.span,
                     "the tensor '%s' is taken as plain integers, and its scales '%s' are not read",
                     use.data->name, printable(files->pool, scales->name));
        hint_at_config(use.file, "get such matrices as floats", diag);
        return;
    }
}

static void warn_of_file(const struct weight_file *file, struct diag *diag) {
    struct pool *pool = file->files->pool;
    VEC_EACH (entry, &file->entries) {
        if (!entry.is_applied || !entry.is_asked_for) continue;
        diag_warning(diag, NO_SPAN,
                     "the program reads the scales '%s', but their matrix has them applied already",
                     printable(pool, entry.name));
        break;
    }
    if (!file->stands_for_folder || file->checkpoint->is_model) return;
    const char *adapter = file_beside(pool, file->path, "adapter_config.json");
    if (!adapter) return;
    diag_warning(diag, NO_SPAN, "the adapter '%s' is not applied", adapter);
    hint_at_config(file, "apply it", diag);
}

struct use_totals {
    double file_bytes, declared_bytes;
    size_t requantised;
    const char *requantised_from; /* The format of the largest such matrix. */
    int64_t largest;
    bool grows_as_floats;             /* A quantised matrix is declared as floats. */
    const struct tensor_data *levels; /* A matrix that has levels which its declared type does not keep. */
};

static void add_use(struct use_totals *totals, const struct weight_use *use) {
    const struct tensor_data *data = use->data;
    totals->file_bytes += (double)tensor_file_bytes(data);
    totals->declared_bytes += (double)packed_bytes(use->type, data_count(data));
    if (!tensor_quantised_as(data)) return;
    bool is_float = type_is_float(use->type);
    if (!is_float && data_has_levels_of(data, false, use->type)) return;
    if (data->row_scales) totals->levels = data;
    totals->grows_as_floats |= is_float;
    if (is_float) return;
    totals->requantised++;
    if (data_count(data) <= totals->largest) return;
    totals->largest = data_count(data);
    totals->requantised_from = tensor_quantised_as(data);
}

static struct use_totals add_up_uses(const struct weight_files *files) {
    struct use_totals totals = {0};
    struct pool scratch = {0};
    struct map counted = {0};
    VEC_EACH (use, &files->uses) {
        const char *key = pool_printf(&scratch, "%d %s %s", use.type, use.file->path, use.data->name);
        if (map_get_name(&counted, key)) continue;
        map_set_name(&scratch, &counted, key, (void *)key);
        add_use(&totals, &use);
    }
    pool_free(&scratch);
    return totals;
}

static void hint_at_levels(const struct tensor_data *data, struct diag *diag) {
    const char *type = type_name(data->level_type);
    diag_hint(diag, "the type %s keeps the file's levels exactly, for example by -D W=%s", type, type);
}

void weight_files_report_uses(const struct weight_files *files, struct diag *diag) {
    /* From 8 bits to 16 is no surprise. */
    const double surprising_growth = 2.25;
    const double mebibyte = 1 << 20;
    warn_of_unread_scales(files, diag);
    VEC_EACH (file, &files->open) warn_of_file(file, diag);

    struct use_totals totals = add_up_uses(files);
    if (totals.requantised) {
        diag_note(diag, "%zu weight%s quantised already (%s) and %s quantised again, so two errors add up",
                  totals.requantised, totals.requantised == 1 ? " is" : "s are", totals.requantised_from,
                  totals.requantised == 1 ? "is" : "are");
        if (totals.levels)
            hint_at_levels(totals.levels, diag);
        else
            diag_hint(diag, "for the best accuracy, start from the model's F16 or BF16 file");
    }
    if (!totals.grows_as_floats || totals.declared_bytes < surprising_growth * totals.file_bytes) return;
    diag_note(diag,
              "the blob will be about %.1f times the size of the file: quantised weights of %.1f MiB become "
              "%.1f MiB as floats",
              totals.declared_bytes / totals.file_bytes, totals.file_bytes / mebibyte,
              totals.declared_bytes / mebibyte);
    if (totals.levels)
        hint_at_levels(totals.levels, diag);
    else
        diag_hint(diag, "i8 weights take half as much, for example by -D W=i8");
}
