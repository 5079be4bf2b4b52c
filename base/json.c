#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

/* The figures come from floats, which have no more digits than this. */
enum { REAL_DIGITS = 7, INDENT = 2 };

static void release(void *value) {
    json_decref(value);
}

void pool_own_json(struct pool *pool, json_t *value) {
    if (!value) pool_out_of_memory();
    pool_defer(pool, release, value);
}

json_t *json_new_object(struct pool *pool) {
    json_t *object = json_object();
    pool_own_json(pool, object);
    return object;
}

json_t *json_new_list(struct pool *pool) {
    json_t *list = json_array();
    pool_own_json(pool, list);
    return list;
}

json_t *json_push(json_t *list, json_t *value) {
    if (json_array_append_new(list, value) != 0) pool_out_of_memory();
    return value;
}

json_t *json_put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new_nocheck(object, key, value) != 0) pool_out_of_memory();
    return value;
}

json_t *json_push_object(json_t *list) {
    return json_push(list, json_object());
}

void json_push_integer(json_t *list, int64_t value) {
    json_push(list, json_integer(value));
}

json_t *json_put_object(json_t *object, const char *key) {
    return json_put(object, key, json_object());
}

json_t *json_put_list(json_t *object, const char *key) {
    return json_put(object, key, json_array());
}

void json_put_boolean(json_t *object, const char *key, bool value) {
    json_put(object, key, json_boolean(value));
}

void json_put_integer(json_t *object, const char *key, int64_t value) {
    json_put(object, key, json_integer(value));
}

void json_put_real(json_t *object, const char *key, double value) {
    if (isfinite(value)) json_put(object, key, json_real(value));
}

/* jansson shows its check only by refusing to make a string. */
static bool is_utf8(const char *text) {
    errno = 0;
    json_t *string = json_string(text);
    if (!string && errno == ENOMEM) pool_out_of_memory();
    bool is_valid = string != NULL;
    json_decref(string);
    return is_valid;
}

const char *json_valid_text(struct pool *pool, const char *text) {
    if (is_utf8(text)) return text;
    char *plain = pool_printf(pool, "%s", text);
    for (char *at = plain; *at; at++)
        if (!isascii(*at)) *at = '?';
    return plain;
}

void json_put_text(json_t *object, const char *key, const char *text) {
    struct pool scratch = {0};
    json_put(object, key, json_string_nocheck(json_valid_text(&scratch, text)));
    pool_free(&scratch);
}

void json_write(FILE *stream, const json_t *value) {
    if (json_dumpf(value, stream, JSON_INDENT(INDENT) | JSON_REAL_PRECISION(REAL_DIGITS)) != 0)
        pool_out_of_memory();
    fputc('\n', stream);
}
