/* Safetensors: the header's length in 8 bytes, a JSON header, and the values. An index maps names to shards.
 */
#include "base/json.h"
#include "frontend/weights/folder.h"

enum { LENGTH_BYTES = 8, MAX_SHARDS = 4096 };

bool looks_like_safetensors(struct bytes bytes) {
    return bytes.size > LENGTH_BYTES && LOAD(uint64_t, bytes.data) <= UINT32_MAX &&
           bytes.data[LENGTH_BYTES] == '{';
}

static json_t *parse(const struct reader *reader, struct pool *pool, const uint8_t *text, size_t size) {
    struct json_fault fault;
    json_t *root = json_read(pool, (const char *)text, size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    if (!root)
        reader_error(reader, "is %s: its JSON is not valid at byte %zu: %s",
                     fault.is_truncated ? "truncated" : "damaged", fault.position,
                     printable(reader->pool, fault.problem));
    return root;
}

static bool within_header_limit(const struct reader *reader, uint64_t size) {
    if (size <= MAX_HEADER_BYTES) return true;
    return READ_FAIL(reader, "has a safetensors header of %llu bytes, past the limit of %d MiB",
                     (unsigned long long)size, MAX_HEADER_BYTES >> 20);
}

static bool is_list_of_sizes(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_integer(json_array_get(list, i)) || json_integer_value(json_array_get(list, i)) < 0)
            return false;
    return json_is_array(list);
}

static bool add_tensor(const struct reader *reader, const char *name, const json_t *fields,
                       uint64_t values_start) {
    const char *type = json_string_value(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    const json_t *offsets = json_object_get(fields, "data_offsets");
    uint64_t begin = json_integer_value(json_array_get(offsets, 0));
    uint64_t end = json_integer_value(json_array_get(offsets, 1));
    if (!type || !is_list_of_sizes(shape) || !is_list_of_sizes(offsets) || json_array_size(offsets) != 2 ||
        end < begin)
        return READ_FAIL(reader, "is damaged: tensor '%s' lacks a valid dtype, shape or data_offsets",
                         printable(reader->pool, name));
    struct entry *entry = reader_add_entry(reader, name, strlen(name));
    if (!entry) return false;
    struct stored_tensor *tensor = &entry->tensor;
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        stored_add_axis(tensor, json_integer_value(json_array_get(shape, axis)));
    stored_set_encoding(tensor, scalar_encoding(type), type, reader->pool);
    if (!tensor->refusal && stored_size(tensor) != end - begin)
        return READ_FAIL(reader, "is damaged: tensor '%s' has %llu bytes, but its type and shape need %llu",
                         printable(reader->pool, name), (unsigned long long)(end - begin),
                         (unsigned long long)stored_size(tensor));
    return reader_place(reader, entry, reader->file->bytes, values_start + begin);
}

static bool add_tensors(const struct reader *reader, json_t *header, uint64_t values_start) {
    if (!json_is_object(header)) return READ_FAIL(reader, "is damaged: its header is not a JSON object");
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        if (strcmp(name, "__metadata__") != 0 && !add_tensor(reader, name, fields, values_start))
            return false;
    }
    return true;
}

bool read_safetensors(const struct reader *reader) {
    struct bytes bytes = reader->file->bytes;
    uint64_t length = LOAD(uint64_t, bytes.data);
    if (!within_header_limit(reader, length) ||
        !reader_holds(reader, bytes, LENGTH_BYTES, length, "its header"))
        return false;
    struct pool scratch = {0};
    json_t *header = parse(reader, &scratch, bytes.data + LENGTH_BYTES, length);
    bool good = header && add_tensors(reader, header, LENGTH_BYTES + length);
    pool_free(&scratch);
    return good;
}

/* Only the text is judged. Symbolic links are followed, since Hugging Face's cache is made of them. */
static bool leaves_folder(const char *shard) {
    for (const char *dots = strstr(shard, ".."); dots; dots = strstr(dots + 1, ".."))
        if ((dots == shard || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0')) return true;
    return shard[0] == '/';
}

static bool fetch_from_shard(const struct reader *reader, struct entry *entry) {
    struct weight_files *files = reader->file->files;
    const char *path = sibling_path(reader->pool, reader->file->path, entry->shard);
    if (files->open.count > MAX_SHARDS)
        return READ_FAIL(reader, "has more than the limit of %d shards", MAX_SHARDS);
    struct weight_file *shard = open_file(files, path, reader->diag, reader->span);
    if (!shard) return false;
    if (shard->fetch == fetch_from_shard)
        return READ_FAIL(reader, "has the index '%s' as a shard", shard->path);
    const struct tensor_data *data =
        read_stored_tensor(&(struct reader){shard, reader->pool, reader->diag, reader->span}, entry->name);
    if (data) entry->tensor = *(const struct stored_tensor *)data;
    return data != NULL;
}

static bool add_shards(const struct reader *reader, json_t *map) {
    if (!json_is_object(map))
        return READ_FAIL(reader, "is JSON, but not a safetensors index: it has no weight_map");
    const char *name;
    json_t *value;
    json_object_foreach(map, name, value) {
        const char *text = json_string_value(value);
        const char *shard = printable(reader->pool, text ? text : "");
        if (!text || !*text || strcmp(text, shard) != 0)
            return READ_FAIL(reader, "is damaged: tensor '%s' has no valid shard name",
                             printable(reader->pool, name));
        if (leaves_folder(shard))
            return READ_FAIL(reader, "names the shard '%s', which is outside its folder", shard);
        const char *ending = strrchr(shard, '.');
        if (ending && strcmp(ending, ".bin") == 0) return reader_refuse_pickle(reader);
        struct entry *entry = reader_add_entry(reader, name, strlen(name));
        if (!entry) return false;
        entry->shard = shard;
    }
    return true;
}

bool read_safetensors_index(const struct reader *reader) {
    struct bytes bytes = reader->file->bytes;
    if (!within_header_limit(reader, bytes.size)) return false;
    struct pool scratch = {0};
    json_t *index = parse(reader, &scratch, bytes.data, bytes.size);
    bool good = index && add_shards(reader, json_object_get(index, "weight_map"));
    pool_free(&scratch);
    reader->file->fetch = fetch_from_shard;
    return good;
}
