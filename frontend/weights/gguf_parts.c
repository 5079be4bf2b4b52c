/* A split GGUF file. Each part is a GGUF file with some of the tensors, and the first has the model's keys.
 */
#include "frontend/weights/format.h"

#include <math.h>
#include <unistd.h>

enum { MAX_PARTS = 4096 };

/* NaN if it is missing or no number. */
static double number_in(const struct weight_file *file, const char *key) {
    const struct gguf_value *value = file->metadata ? gguf_find(file->metadata, key) : NULL;
    return value && value->kind == GGUF_NUMBER ? value->number : NAN;
}

/* `number` counts from 0, and the names from 1. */
static const char *ending_of_part(struct pool *pool, int number, int count) {
    return pool_printf(pool, "-%05d-of-%05d.gguf", number + 1, count);
}

/* NULL, with a message, unless it is there and belongs with the reader's own file. */
static const struct weight_file *open_part(const struct reader *reader, const char *path, int number,
                                           int count) {
    if (access(path, F_OK) != 0) {
        reader_error(reader, "is one of %d parts of a split GGUF file, and the part '%s' is missing", count,
                     path);
        diag_hint(reader->diag, "fetch all the parts into one folder");
        return NULL;
    }
    struct reader part = new_reader(reader->file->files, path, reader->diag, reader->span);
    part.file->is_part = true;
    if (!load_file(&part)) return NULL;
    double tensors = number_in(part.file, "split.tensors.count");
    double own_tensors = number_in(reader->file, "split.tensors.count");
    bool counts_agree = tensors == own_tensors || (isnan(tensors) && isnan(own_tensors));
    if (number_in(part.file, "split.no") == number && number_in(part.file, "split.count") == count &&
        counts_agree)
        return part.file;
    reader_error(&part, "is not part %d of the same split GGUF file as '%s': their split keys disagree",
                 number + 1, reader->file->path);
    return NULL;
}

static bool add_part(const struct reader *reader, const struct weight_file *part) {
    VEC_EACH (entry, &part->entries) {
        struct entry *copy = reader_add_entry(reader, entry.name, strlen(entry.name));
        if (!copy) return false;
        *copy = entry;
    }
    return true;
}

bool join_gguf_parts(const struct reader *reader) {
    struct weight_file *file = reader->file;
    double stated_count = number_in(file, "split.count");
    double stated_number = number_in(file, "split.no");
    if (file->is_part || !(stated_count > 1)) return true;
    if (stated_count > MAX_PARTS)
        return READ_FAIL(reader, "is split into more than the limit of %d parts", MAX_PARTS);
    if (!(stated_number >= 0 && stated_number < stated_count))
        return READ_FAIL(reader, "is one part of a split GGUF file, but its split.no does not say which");
    int count = (int)stated_count;
    int own_number = (int)stated_number;
    const char *ending = ending_of_part(reader->pool, own_number, count);
    int stem = (int)strlen(file->path) - (int)strlen(ending);
    if (stem < 0 || strcmp(file->path + stem, ending) != 0)
        return READ_FAIL(
            reader,
            "is part %d of %d of a split GGUF file, and its name must end in '%s' for the others to be found",
            own_number + 1, count, ending);

    const struct weight_file *first = file;
    for (int number = 0; number < count; number++) {
        if (number == own_number) continue;
        const char *path = pool_printf(reader->pool, "%.*s%s", stem, file->path,
                                       ending_of_part(reader->pool, number, count));
        const struct weight_file *part = open_part(reader, path, number, count);
        if (!part || !add_part(reader, part)) return false;
        if (number == 0) first = part;
    }
    double tensors = number_in(file, "split.tensors.count");
    if (!isnan(tensors) && tensors != (double)file->entries.count)
        return READ_FAIL(reader, "is a split GGUF file of %g tensors, but its parts hold %zu", tensors,
                         file->entries.count);
    file->metadata = first->metadata;
    file->source_path = first->path;
    return true;
}
