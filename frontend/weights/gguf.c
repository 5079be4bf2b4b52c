/* GGUF, versions 2 and 3: counts, metadata, a list of tensors, padding, and the values. */
#include "frontend/weights/format.h"

enum { MAX_KEYS = 1 << 16, MAX_NAME_BYTES = 1 << 16, MAX_LIST_DEPTH = 8, MAX_AXES = 16 };
enum { DEFAULT_ALIGNMENT = 32, MAX_ALIGNMENT = 1 << 30 };
enum { VALUE_TEXT = 8, VALUE_LIST = 9 };

static const char *const value_types[] = {"U8",   "I8", "U16", "I16", "U32", "I32", "F32",
                                          "BOOL", NULL, NULL,  "U64", "I64", "F64"};

static const char *const tensor_types[] = {
    [0] = "F32",     [1] = "F16",    [2] = "Q4_0",     [3] = "Q4_1",    [6] = "Q5_0",     [7] = "Q5_1",
    [8] = "Q8_0",    [9] = "Q8_1",   [10] = "Q2_K",    [11] = "Q3_K",   [12] = "Q4_K",    [13] = "Q5_K",
    [14] = "Q6_K",   [15] = "Q8_K",  [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S",
    [20] = "IQ4_NL", [21] = "IQ3_S", [22] = "IQ2_S",   [23] = "IQ4_XS", [24] = "I8",      [25] = "I16",
    [26] = "I32",    [27] = "I64",   [28] = "F64",     [29] = "IQ1_M",  [30] = "BF16",    [34] = "TQ1_0",
    [35] = "TQ2_0",  [39] = "MXFP4"};

struct cursor {
    const struct reader *reader;
    uint64_t offset;
};

/* NULL, with a message, past the end of the file. */
static const uint8_t *take(struct cursor *cursor, uint64_t size) {
    struct bytes bytes = cursor->reader->file->bytes;
    if (!reader_holds(cursor->reader, bytes, cursor->offset, size, "a field of its header")) return NULL;
    cursor->offset += size;
    return bytes.data + cursor->offset - size;
}

static bool take_integer(struct cursor *cursor, size_t size, uint64_t *value) {
    const uint8_t *bytes = take(cursor, size);
    *value = 0;
    if (bytes) memcpy(value, bytes, size);
    return bytes != NULL;
}

static bool take_u32(struct cursor *cursor, uint64_t *value) {
    return take_integer(cursor, sizeof(uint32_t), value);
}

static bool take_u64(struct cursor *cursor, uint64_t *value) {
    return take_integer(cursor, sizeof(uint64_t), value);
}

static const char *take_text(struct cursor *cursor, uint64_t *length) {
    return take_u64(cursor, length) ? (const char *)take(cursor, *length) : NULL;
}

static const char *take_name(struct cursor *cursor) {
    uint64_t length;
    const char *name = take_text(cursor, &length);
    if (!name) return NULL;
    if (length <= MAX_NAME_BYTES) return pool_printf(cursor->reader->pool, "%.*s", (int)length, name);
    reader_error(cursor->reader, "has a name that passes the limit of %d bytes", MAX_NAME_BYTES);
    return NULL;
}

static const struct encoding *number_encoding(uint64_t type) {
    return type < COUNT_OF(value_types) && value_types[type] ? scalar_encoding(value_types[type]) : NULL;
}

static bool take_value(struct cursor *cursor, uint64_t type, int depth, struct gguf_value *value);

static bool take_list(struct cursor *cursor, int depth, struct gguf_value *list) {
    if (depth == MAX_LIST_DEPTH)
        return READ_FAIL(cursor->reader, "nests lists past the limit of %d levels", MAX_LIST_DEPTH);
    uint64_t type;
    uint64_t size;
    if (!take_u32(cursor, &type) || !take_u64(cursor, &list->length)) return false;
    list->item_type = (uint32_t)type;
    list->items = cursor->reader->file->bytes.data + cursor->offset;
    const struct encoding *number = number_encoding(type);
    if (number) {
        if (__builtin_mul_overflow(list->length, number->block_bytes, &size)) size = UINT64_MAX;
        return take(cursor, size);
    }
    struct gguf_value item = {.key = list->key};
    for (uint64_t i = 0; i < list->length; i++)
        if (!take_value(cursor, type, depth + 1, &item)) return false;
    return true;
}

static bool take_value(struct cursor *cursor, uint64_t type, int depth, struct gguf_value *value) {
    if (type == VALUE_LIST) {
        value->kind = GGUF_LIST;
        return take_list(cursor, depth, value);
    }
    if (type == VALUE_TEXT) {
        value->kind = GGUF_TEXT;
        value->text = take_text(cursor, &value->length);
        return value->text != NULL;
    }
    value->kind = GGUF_NUMBER;
    const struct encoding *number = number_encoding(type);
    if (!number)
        return READ_FAIL(cursor->reader, "is damaged: key '%s' has the unknown type %llu",
                         printable(cursor->reader->pool, value->key), (unsigned long long)type);
    const uint8_t *bytes = take(cursor, number->block_bytes);
    if (bytes) value->number = number->widen(bytes);
    return bytes != NULL;
}

static bool take_metadata(struct cursor *cursor, uint64_t count) {
    const struct reader *reader = cursor->reader;
    if (count > MAX_KEYS) return READ_FAIL(reader, "has more than the limit of %d keys", MAX_KEYS);
    struct gguf_metadata *metadata = POOL_NEW(reader->pool, struct gguf_metadata);
    for (uint64_t i = 0; i < count; i++) {
        struct gguf_value value = {.key = take_name(cursor)};
        uint64_t type;
        if (!value.key || !take_u32(cursor, &type) || !take_value(cursor, type, 0, &value)) return false;
        VEC_PUSH(reader->pool, &metadata->values, value);
    }
    reader->file->metadata = metadata;
    return true;
}

static bool take_tensor(struct cursor *cursor, uint64_t *offset) {
    const struct reader *reader = cursor->reader;
    const char *name = take_name(cursor);
    uint64_t rank;
    uint64_t type;
    if (!name || !take_u32(cursor, &rank)) return false;
    if (rank > MAX_AXES)
        return READ_FAIL(reader, "is damaged: tensor '%s' claims %llu axes", printable(reader->pool, name),
                         (unsigned long long)rank);
    const uint8_t *sizes = take(cursor, rank * sizeof(uint64_t));
    if (!sizes || !take_u32(cursor, &type) || !take_u64(cursor, offset)) return false;
    struct entry *entry = reader_add_entry(reader, name, strlen(name));
    if (!entry) return false;
    /* The file lists the innermost axis first. */
    while (rank-- > 0) stored_add_axis(&entry->tensor, LOAD(uint64_t, sizes + rank * sizeof(uint64_t)));
    const char *type_name = type < COUNT_OF(tensor_types) ? tensor_types[type] : NULL;
    if (!type_name) type_name = pool_printf(reader->pool, "number %llu", (unsigned long long)type);
    const struct encoding *encoding = scalar_encoding(type_name);
    stored_set_encoding(&entry->tensor, encoding ? encoding : block_encoding(type_name), type_name,
                        reader->pool);
    return true;
}

static bool take_tensors(struct cursor *cursor, uint64_t count) {
    const struct reader *reader = cursor->reader;
    struct weight_file *file = reader->file;
    if (count > MAX_TENSORS) return READ_FAIL(reader, "has more than the limit of %d tensors", MAX_TENSORS);
    uint64_t *offsets = POOL_ARRAY(reader->pool, uint64_t, count);
    for (uint64_t i = 0; i < count; i++)
        if (!take_tensor(cursor, &offsets[i])) return false;

    const struct gguf_value *stated = gguf_find(file->metadata, "general.alignment");
    double alignment = stated ? stated->number : DEFAULT_ALIGNMENT;
    if (!(alignment >= 1 && alignment <= MAX_ALIGNMENT) || __builtin_popcount((unsigned)alignment) != 1)
        return READ_FAIL(reader, "is damaged: general.alignment is %g, not a power of two", alignment);
    uint64_t start = round_up((int64_t)cursor->offset, (int64_t)alignment);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t offset = offsets[i] > UINT64_MAX - start ? UINT64_MAX : start + offsets[i];
        if (!reader_place(reader, &file->entries.items[i], file->bytes, offset)) return false;
    }
    return true;
}

/* All that comes before the list of tensors, whose length it gives. */
static bool take_front(struct cursor *cursor, uint64_t *tensors) {
    const struct reader *reader = cursor->reader;
    uint64_t version;
    uint64_t keys;
    if (!take_u32(cursor, &version)) return false;
    /* A small number with its bytes the other way round. */
    if (version && __builtin_bswap32((uint32_t)version) <= UINT8_MAX)
        return READ_FAIL(reader, "is big-endian GGUF, which is not supported");
    if (version != 2 && version != 3)
        return READ_FAIL(reader, "has the unsupported GGUF version %llu; 2 and 3 are read",
                         (unsigned long long)version);
    return take_u64(cursor, tensors) && take_u64(cursor, &keys) && take_metadata(cursor, keys);
}

bool read_gguf_metadata(const struct reader *reader) {
    struct cursor cursor = {reader, strlen("GGUF")};
    uint64_t tensors;
    return take_front(&cursor, &tensors) && take_keys_of_first_part(reader);
}

bool read_gguf(const struct reader *reader) {
    struct cursor cursor = {reader, strlen("GGUF")};
    uint64_t tensors;
    return take_front(&cursor, &tensors) && take_tensors(&cursor, tensors) && join_gguf_parts(reader);
}

const struct gguf_metadata *gguf_metadata(const struct weight_file *file) {
    return file->metadata;
}

const struct gguf_value *gguf_find(const struct gguf_metadata *metadata, const char *key) {
    for (size_t i = 0; i < metadata->values.count; i++)
        if (strcmp(metadata->values.items[i].key, key) == 0) return &metadata->values.items[i];
    return NULL;
}

bool gguf_is_list_of(const struct gguf_value *value, enum gguf_kind kind) {
    if (value->kind != GGUF_LIST) return false;
    if (kind == GGUF_NUMBER) return number_encoding(value->item_type) != NULL;
    return value->item_type == (kind == GGUF_TEXT ? VALUE_TEXT : VALUE_LIST);
}

struct gguf_value gguf_take_item(struct gguf_value *list) {
    struct gguf_value item = {.key = list->key};
    const struct encoding *number = number_encoding(list->item_type);
    if (number) {
        item.kind = GGUF_NUMBER;
        item.number = number->widen(list->items);
        list->items += number->block_bytes;
    } else {
        item.kind = GGUF_TEXT;
        item.length = LOAD(uint64_t, list->items);
        item.text = (const char *)list->items + sizeof item.length;
        list->items += sizeof item.length + item.length;
    }
    list->length--;
    return item;
}
