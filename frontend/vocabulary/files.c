#include "frontend/vocabulary/files.h"

/* jansson takes no zero byte in a key, and a token may be one. So it is parsed as U+FDD0, which Unicode sets
 * aside for such private use, and turned back afterwards. */
#define ESCAPED_ZERO UTF8("\\u0000")
#define ESCAPED_STAND_IN "\\ufdd0"
#define STAND_IN UTF8("\xef\xb7\x90")

static void close_text_file(void *file) {
    unmap_all(file);
}

struct reader open_text_file(struct pool *pool, const char *path, struct diag *diag, struct span span) {
    struct reader reader = {POOL_NEW(pool, struct weight_file), pool, diag, span};
    reader.file->path = path;
    pool_defer(pool, close_text_file, reader.file);
    if (!map_file(&reader)) reader.file = NULL;
    return reader;
}

struct reader draft_open(const struct draft *draft, const char *path) {
    struct reader reader = open_text_file(draft->pool, path, draft->diag, draft->request.span);
    struct weight_files *files = draft->files;
    bool is_listed = false;
    VEC_EACH (listed, &files->paths) is_listed |= strcmp(listed, path) == 0;
    if (reader.file && !is_listed) VEC_PUSH(files->pool, &files->paths, pool_printf(files->pool, "%s", path));
    return reader;
}

struct utf8 file_text(struct bytes bytes) {
    const struct utf8 mark = UTF8("\xef\xbb\xbf");
    struct utf8 text = {bytes.size ? (const char *)bytes.data : "", bytes.size};
    return utf8_starts_with(text, mark) ? utf8_part(text, mark.size, text.size) : text;
}

static struct utf8 with_unix_lines(struct pool *pool, struct utf8 text) {
    char *copy = pool_array(pool, text.size, 1);
    size_t size = 0;
    for (size_t at = 0; at < text.size; at++)
        if (!utf8_starts_with(utf8_part(text, at, text.size), UTF8("\r\n"))) copy[size++] = text.bytes[at];
    return (struct utf8){copy, size};
}

bool read_text_file(struct pool *pool, const char *path, struct utf8 *text, struct diag *diag) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return DIAG_FAIL(diag, NO_SPAN, "'%s' is a folder, not a text", path);
    struct reader reader = open_text_file(pool, path, diag, NO_SPAN);
    if (!reader.file) return false;
    *text = with_unix_lines(pool, file_text(reader.file->bytes));
    if (utf8_starts_with(*text, UTF8("\xff\xfe")) || utf8_starts_with(*text, UTF8("\xfe\xff")))
        return READ_FAIL(&reader, "is UTF-16; save it as UTF-8");
    return !memchr(text->bytes, 0, text->size) ||
           READ_FAIL(&reader, "has a zero byte, so it is UTF-16 or no text at all; save it as UTF-8");
}

static struct utf8 hide_zeros(struct pool *pool, struct utf8 text) {
    if (!memmem(text.bytes, text.size, ESCAPED_ZERO.bytes, ESCAPED_ZERO.size)) return text;
    char *copy = memcpy(pool_array(pool, text.size, 1), text.bytes, text.size);
    for (size_t at = 0; at < text.size; at++) {
        if (text.bytes[at] != '\\') continue;
        if (utf8_starts_with(utf8_part(text, at, text.size), ESCAPED_ZERO))
            memcpy(copy + at, ESCAPED_STAND_IN, ESCAPED_ZERO.size);
        at++; /* Past what is escaped, which may be another backslash. */
    }
    return (struct utf8){copy, text.size};
}

const json_t *parse_json_object(struct pool *pool, struct bytes bytes, struct json_fault *fault) {
    struct utf8 text = hide_zeros(pool, file_text(bytes));
    const json_t *root = json_read_settings(pool, text.bytes, text.size, fault);
    if (!root || json_is_object(root)) return root;
    *fault = (struct json_fault){.problem = "an object is expected", .line = 1};
    return NULL;
}

struct utf8 json_key_utf8(struct pool *pool, const char *key) {
    struct utf8 text = utf8_from_string(key);
    if (!strstr(key, STAND_IN.bytes)) return text;
    char *copy = pool_array(pool, text.size + 1, 1);
    size_t size = 0;
    for (size_t at = 0; at < text.size; size++) {
        if (utf8_starts_with(utf8_part(text, at, text.size), STAND_IN))
            at += STAND_IN.size;
        else
            copy[size] = key[at++];
    }
    return (struct utf8){copy, size};
}

struct utf8 json_utf8(struct pool *pool, const json_t *string) {
    return json_is_string(string) ? json_key_utf8(pool, json_string_value(string)) : UTF8("");
}

bool json_flag_or(const json_t *object, const char *key, bool absent) {
    const json_t *value = json_member(object, key);
    return value ? json_is_true(value) : absent;
}

bool json_member_is(const json_t *object, const char *key, const char *text) {
    const json_t *value = json_member(object, key);
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
