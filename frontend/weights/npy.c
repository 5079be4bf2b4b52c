/* NumPy's .npy: a magic number, a version, the header's length, a Python dictionary, and the values. */
#include "frontend/weights/format.h"

#include <ctype.h>
#include <stdlib.h>

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8, MAX_DICTIONARY_BYTES = 1 << 20 };

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* What follows `'key':`, or an empty string. */
static const char *value_of(const char *dictionary, const char *key) {
    for (const char *at = dictionary; (at = strstr(at, key)); at++) {
        const char *after = at + strlen(key);
        if (at == dictionary || (at[-1] != '\'' && at[-1] != '"') || *after != at[-1]) continue;
        after = skip_spaces(after + 1);
        if (*after == ':') return skip_spaces(after + 1);
    }
    return "";
}

static bool parse_shape(const char *text, struct stored_tensor *tensor) {
    if (*text != '(') return false;
    for (text = skip_spaces(text + 1); *text != ')'; text = skip_spaces(text + (*text == ','))) {
        if (!isdigit((unsigned char)*text)) return false;
        char *end;
        stored_add_axis(tensor, strtoull(text, &end, 10));
        text = skip_spaces(end + (*end == 'L')); /* Python 2 marked long integers. */
        if (*text != ',' && *text != ')') return false;
    }
    return true;
}

static bool parse_order(const char *text, struct stored_tensor *tensor) {
    tensor->fortran_order = strncmp(text, "True", 4) == 0;
    return tensor->fortran_order || strncmp(text, "False", 5) == 0;
}

/* `code` is a kind and a size in bytes, as "f4" is. */
static const struct encoding *encoding_of(struct pool *pool, const char *code) {
    if (strcmp(code, "b1") == 0) return scalar_encoding("BOOL");
    if (strlen(code) != 2 || !strchr("fiu", code[0]) || !isdigit((unsigned char)code[1])) return NULL;
    return scalar_encoding(pool_printf(pool, "%c%d", toupper(code[0]), 8 * (code[1] - '0')));
}

static bool parse_type(const char *text, struct stored_tensor *tensor, struct pool *pool) {
    if (*text == '[') {
        tensor->refusal = "has an unsupported type: a record with named fields";
        return true;
    }
    const char *end = *text == '\'' || *text == '"' ? strchr(text + 1, *text) : NULL;
    if (!end || end == text + 1) return false;
    const char *type = pool_printf(pool, "%.*s", (int)(end - text - 1), text + 1);
    const char *code = type + (strchr("<>|=", *type) != NULL);
    tensor->big_endian = *type == '>';
    if (*code == 'O')
        tensor->refusal = "is a pickle of Python objects, which is not read, since it can run code";
    else
        stored_set_encoding(tensor, encoding_of(pool, code), pool_printf(pool, "'%s'", type), pool);
    return true;
}

bool read_npy_array(const struct reader *reader, struct entry *entry, struct bytes bytes) {
    if (!reader_holds(reader, bytes, 0, LENGTH_OFFSET + sizeof(uint32_t), "the array's header")) return false;
    if (memcmp(bytes.data, "\x93NUMPY", VERSION_OFFSET) != 0)
        return READ_FAIL(reader, "has a member '%s' that is no .npy array",
                         printable(reader->pool, entry->name));
    int version = bytes.data[VERSION_OFFSET];
    if (version < 1 || version > 3) return READ_FAIL(reader, "has the unsupported .npy version %d", version);
    size_t start = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t length = 0;
    memcpy(&length, bytes.data + LENGTH_OFFSET, start - LENGTH_OFFSET);
    if (length > MAX_DICTIONARY_BYTES)
        return READ_FAIL(reader, "has a .npy header of %zu bytes, past the limit of %d MiB", length,
                         MAX_DICTIONARY_BYTES >> 20);
    if (!reader_holds(reader, bytes, start, length, "the array's header")) return false;

    const char *dictionary = memcpy(POOL_ARRAY(reader->pool, char, length + 1), bytes.data + start, length);
    struct stored_tensor tensor = {0};
    if (!parse_shape(value_of(dictionary, "shape"), &tensor) ||
        !parse_order(value_of(dictionary, "fortran_order"), &tensor) ||
        !parse_type(value_of(dictionary, "descr"), &tensor, reader->pool))
        return READ_FAIL(reader, "is damaged: its .npy header lacks a valid descr, fortran_order or shape");
    entry->tensor = tensor;
    return reader_place(reader, entry, bytes, start + length);
}

bool read_npy(const struct reader *reader) {
    reader->file->any_name = true;
    return read_npy_array(reader, reader_add_entry(reader, "", 0), reader->file->bytes);
}
