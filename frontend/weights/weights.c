/* Opening files and finding tensors in them, whatever the format. */
#include "base/spelling.h"
#include "frontend/weights/checkpoint.h"
#include "frontend/weights/folder.h"

#include <stdlib.h>
#include <sys/stat.h>

const char *printable(struct pool *pool, const char *text) {
    enum { LONGEST = 200 };
    char *copy =
        pool_printf(pool, "%.*s%s", LONGEST, text, strnlen(text, LONGEST + 1) > LONGEST ? "..." : "");
    for (char *c = copy; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
    return copy;
}

void reader_error(const struct reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = pool_vprintf(reader->pool, format, arguments);
    va_end(arguments);
    diag_error(reader->diag, reader->span, "'%s' %s", reader->file->path, message);
}

bool reader_holds(const struct reader *reader, struct bytes bytes, uint64_t offset, uint64_t size,
                  const char *what) {
    if (offset <= bytes.size && size <= bytes.size - offset) return true;
    return READ_FAIL(reader,
                     "is truncated: %s takes %llu bytes from byte %llu on, but there are only %zu in all",
                     what, (unsigned long long)size, (unsigned long long)offset, bytes.size);
}

static const char *describe(const struct reader *reader, const struct entry *entry) {
    if (reader->file->any_name) return "its array";
    return pool_printf(reader->pool, "tensor '%s'", printable(reader->pool, entry->name));
}

bool reader_place(const struct reader *reader, struct entry *entry, struct bytes bytes, uint64_t offset) {
    if (entry->tensor.refusal) return true;
    if (!reader_holds(reader, bytes, offset, stored_size(&entry->tensor), describe(reader, entry)))
        return false;
    entry->tensor.bytes = bytes.data + offset;
    entry->tensor.file = reader->file;
    return true;
}

struct entry *reader_add_entry(const struct reader *reader, const char *name, size_t length) {
    struct weight_file *file = reader->file;
    if (file->entries.count == MAX_TENSORS) {
        reader_error(reader, "has more than the limit of %d tensors", MAX_TENSORS);
        return NULL;
    }
    char *copy = memcpy(POOL_ARRAY(reader->pool, char, length + 1), name, length);
    VEC_PUSH(reader->pool, &file->entries, (struct entry){.name = copy});
    return &file->entries.items[file->entries.count - 1];
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static bool list_tensors(const struct reader *reader) {
    if (!read_any_format(reader)) return false;
    struct entry *entries = reader->file->entries.items;
    size_t count = reader->file->entries.count;
    if (count) qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < count; i++)
        if (compare_entries(&entries[i - 1], &entries[i]) == 0)
            return READ_FAIL(reader, "is damaged: it lists %s twice", describe(reader, &entries[i]));
    return true;
}

static void close_file(void *file) {
    unmap_all(file);
}

struct reader new_reader(struct weight_files *files, const char *path, struct diag *diag, struct span span) {
    struct weight_file *file = POOL_NEW(files->pool, struct weight_file);
    pool_defer(files->pool, close_file, file);
    file->files = files;
    file->path = pool_printf(files->pool, "%s", path);
    file->source_path = file->path;
    file->checkpoint = POOL_NEW(files->pool, struct checkpoint);
    return (struct reader){file, files->pool, diag, span};
}

static struct weight_file *keep_if(bool good, struct weight_file *file) {
    if (!good) {
        unmap_all(file);
        return NULL;
    }
    VEC_PUSH(file->files->pool, &file->files->open, file);
    return file;
}

void note_dependency(const struct weight_file *file) {
    VEC_EACH (path, &file->files->paths)
        if (strcmp(path, file->path) == 0) return;
    VEC_PUSH(file->files->pool, &file->files->paths, file->path);
}

bool load_file(const struct reader *reader) {
    if (!keep_if(map_file(reader) && list_tensors(reader), reader->file)) return false;
    note_dependency(reader->file);
    return true;
}

/* An imported model's source names its file by another path than the importer opened it by. */
static bool is_same_model(const struct weight_file *file, const char *path) {
    struct stat status;
    return file->checkpoint->is_model && stat(path, &status) == 0 &&
           status.st_dev == file->when_opened.st_dev && status.st_ino == file->when_opened.st_ino;
}

struct weight_file *open_file(struct weight_files *files, const char *path, struct diag *diag,
                              struct span span) {
    VEC_EACH (file, &files->open)
        if (!file->is_part && (strcmp(file->path, path) == 0 || is_same_model(file, path))) return file;
    struct reader reader = new_reader(files, path, diag, span);
    return load_file(&reader) ? reader.file : NULL;
}

struct weight_file *weight_file_open(struct weight_files *files, const char *path, struct diag *diag,
                                     struct span span) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    bool is_config = exists && S_ISREG(status.st_mode) && strcmp(last_path_part(path), "config.json") == 0;
    if (!is_config && !(exists && S_ISDIR(status.st_mode))) return open_file(files, path, diag, span);

    const char *folder = is_config ? sibling_path(files->pool, path, "") : path;
    struct weight_file *file = open_folder(files, *folder ? folder : ".", diag, span);
    if (!file) return NULL;
    file->stands_for_folder = true;
    return !is_config || weight_file_as_model(file, NULL, diag) ? file : NULL;
}

struct weight_file *weight_file_from_bytes(struct weight_files *files, const char *path, const void *bytes,
                                           size_t size, struct diag *diag, struct span span) {
    struct reader reader = new_reader(files, path, diag, span);
    reader.file->bytes = (struct bytes){bytes, size};
    return keep_if(list_tensors(&reader), reader.file);
}

const char *weight_file_path(const struct weight_file *file) {
    return file->source_path;
}

struct entry *find_entry(const struct weight_file *file, const char *name) {
    if (!file->entries.count) return NULL;
    struct entry key = {.name = file->any_name ? "" : name};
    return bsearch(&key, file->entries.items, file->entries.count, sizeof key, compare_entries);
}

static void report_missing(const struct reader *reader, const char *name) {
    enum { EXAMPLES = 4 };
    struct pool *pool = reader->pool;
    size_t count = weight_file_count(reader->file);
    const char **names = POOL_ARRAY(pool, const char *, count);
    for (size_t i = 0; i < count; i++) names[i] = printable(pool, weight_file_name(reader->file, i));
    const char *wanted = printable(pool, name);
    const char *nearest = nearest_name(wanted, names, count);
    const char *list = "";
    reader_error(reader, "has no tensor '%s'", wanted);
    for (size_t i = 0; i < count && i < EXAMPLES; i++)
        list = pool_printf(pool, "%s%s'%s'", list, i ? ", " : "", names[i]);
    if (nearest)
        diag_hint(reader->diag, "did you mean '%s'?", nearest);
    else if (count > EXAMPLES)
        diag_hint(reader->diag, "it has %s and %zu more", list, count - EXAMPLES);
    else
        diag_hint(reader->diag, "it has %s", count ? list : "no tensors at all");
}

const struct tensor_data *read_stored_tensor(const struct reader *reader, const char *name) {
    const struct weight_file *file = reader->file;
    struct entry *entry = find_entry(file, name);
    if (!entry) {
        report_missing(reader, name);
        return NULL;
    }
    struct stored_tensor *tensor = &entry->tensor;
    if (!tensor->bytes && !tensor->refusal && !file->fetch(reader, entry)) return NULL;
    if (tensor->refusal) {
        diag_error(reader->diag, reader->span, "'%s': %s %s", file->path, describe(reader, entry),
                   tensor->refusal);
        if (file->metadata && !tensor->encoding)
            diag_hint(reader->diag, "take the model's Q8_0 or F16 file, which also loses less; or convert "
                                    "this one with llama-quantize --allow-requantize");
        return NULL;
    }
    /* A copy, since one .npy array may be asked for under several names. */
    struct stored_tensor *named = POOL_NEW(reader->pool, struct stored_tensor);
    *named = *tensor;
    named->data.name = printable(reader->pool, name);
    return &named->data;
}

void weight_files_close(struct weight_files *files) {
    VEC_EACH (file, &files->open) unmap_all(file);
    files->open.count = 0;
}
