/* JSON files of settings, as people and Python save them. */
#include "base/json.h"

#include <string.h>

static size_t length_if_first(const char *word, const char *text, size_t size) {
    size_t length = strlen(word);
    return size >= length && memcmp(text, word, length) == 0 ? length : 0;
}

static size_t non_finite_length(const char *text, size_t size) {
    switch (*text) {
    case 'N': return length_if_first("NaN", text, size);
    case 'I': return length_if_first("Infinity", text, size);
    case '-': return length_if_first("-Infinity", text, size);
    default: return 0;
    }
}

/* Returns the size of the text with its non-finite numbers in quotes, and writes that unless `out` is NULL.
 */
static size_t quote_non_finite(const char *text, size_t size, char *out) {
    size_t written = 0;
    bool in_string = false;
    for (size_t at = 0; at < size;) {
        size_t word = in_string ? 0 : non_finite_length(text + at, size - at);
        size_t length = word ? word : 1;
        if (in_string && text[at] == '\\' && at + 1 < size) length = 2;
        if (text[at] == '"') in_string = !in_string;
        size_t quote = word ? 1 : 0;
        if (out) memcpy(out + written + quote, text + at, length);
        if (out && word) out[written] = out[written + quote + length] = '"';
        written += length + 2 * quote;
        at += length;
    }
    return written;
}

json_t *json_read_settings(struct pool *pool, const char *text, size_t size, struct json_fault *fault) {
    size_t mark = length_if_first("\xef\xbb\xbf", text, size);
    text += mark;
    size -= mark;
    size_t quoted_size = quote_non_finite(text, size, NULL);
    if (quoted_size != size) {
        char *quoted = pool_array(pool, quoted_size, 1);
        quote_non_finite(text, size, quoted);
        text = quoted;
    }
    return json_read(pool, text, quoted_size, JSON_DECODE_INT_AS_REAL, fault);
}

const json_t *json_member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}
