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

/* One part's place among the others. A file that is whole is the only part. */
struct gguf_split {
    int count, own_number;
    int stem_length; /* Of the path, before the ending with the numbers. */
};

static bool find_split(const struct reader *reader, struct gguf_split *split) {
    const struct weight_file *file = reader->file;
    double count = number_in(file, "split.count");
    double number = number_in(file, "split.no");
    *split = (struct gguf_split){.count = 1};
    if (file->is_part || !(count > 1)) return true;
    if (count > MAX_PARTS)
        return READ_FAIL(reader, "is split into more than the limit of %d parts", MAX_PARTS);
    if (!(number >= 0 && number < count))
        return READ_FAIL(reader, "is one part of a split GGUF file, but its split.no does not say which");
    *split = (struct gguf_split){.count = (int)count, .own_number = (int)number};
    const char *ending = ending_of_part(reader->pool, split->own_number, split->count);
    split->stem_length = (int)strlen(file->path) - (int)strlen(ending);
    if (split->stem_length >= 0 && strcmp(file->path + split->stem_length, ending) == 0) return true;
    return READ_FAIL(
        reader,
        "is part %d of %d of a split GGUF file, and its name must end in '%s' for the others to be found",
        split->own_number + 1, split->count, ending);
}

/* NULL, with a message, unless it is there and belongs with the reader's own file. */
static const struct weight_file *open_part(const struct reader *reader, struct gguf_split split, int number) {
    int count = split.count;
    const char *path = pool_printf(reader->pool, "%.*s%s", split.stem_length, reader->file->path,
                                   ending_of_part(reader->pool, number, count));
    if (access(path, F_OK) != 0) {
        reader_error(reader, "is one of %d parts of a split GGUF file, and the part '%s' is missing", count,
                     path);
        diag_hint(reader->diag, "fetch all the parts into one folder");
        return NULL;
    }
    struct weight_files *files = reader->file->files;
    if (!files) {
        /* A file that was opened only for its keys is among no others. */
        files = POOL_NEW(reader->pool, struct weight_files);
        files->pool = reader->pool;
    }
    struct reader part = new_reader(files, path, reader->diag, reader->span);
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

bool take_keys_of_first_part(const struct reader *reader) {
    if (!(number_in(reader->file, "split.no") > 0)) return true;
    struct gguf_split split;
    if (!find_split(reader, &split)) return false;
    const struct weight_file *first = split.own_number ? open_part(reader, split, 0) : reader->file;
    if (first) reader->file->metadata = first->metadata;
    return first != NULL;
}

bool join_gguf_parts(const struct reader *reader) {
    struct weight_file *file = reader->file;
    struct gguf_split split;
    if (!find_split(reader, &split)) return false;
    if (split.count == 1) return true;

    const struct weight_file *first = file;
    for (int number = 0; number < split.count; number++) {
        if (number == split.own_number) continue;
        const struct weight_file *part = open_part(reader, split, number);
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
