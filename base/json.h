/* jansson, for code that unwinds when memory runs out. A pool owns each root, and every other value is put in
 * its parent as it is made, so an unwinding leaves nothing behind. Read values with jansson's own calls. */
#ifndef ORK_BASE_JSON_H
#define ORK_BASE_JSON_H

#include "base/pool.h"

#include <jansson.h>
#include <stdio.h>

/* Both last as long as the pool. */
json_t *json_new_object(struct pool *pool);
json_t *json_new_list(struct pool *pool);

/* Both take over the reference to `value`, and return it. NULL is taken for a failed allocation. */
json_t *json_push(json_t *list, json_t *value);
json_t *json_put(json_t *object, const char *key, json_t *value);

json_t *json_push_object(json_t *list);
void json_push_integer(json_t *list, int64_t value);
json_t *json_put_object(json_t *object, const char *key);
json_t *json_put_list(json_t *object, const char *key);
void json_put_boolean(json_t *object, const char *key, bool value);
void json_put_integer(json_t *object, const char *key, int64_t value);
/* JSON has no infinity and no NaN, so such a member is left out. */
void json_put_real(json_t *object, const char *key, double value);
/* The text passes through json_valid_text. */
void json_put_text(json_t *object, const char *key, const char *text);

/* The text itself if it is UTF-8; otherwise a copy with a question mark for each byte beyond ASCII. */
const char *json_valid_text(struct pool *pool, const char *text);

/* Indented, and with a newline at the end. The stream must be one that cannot fail. */
void json_write(FILE *stream, const json_t *value);

struct json_fault {
    char problem[JSON_ERROR_TEXT_LENGTH];
    size_t position; /* How many bytes had been read. */
    int line;
    bool is_truncated;
};

/* Reads an object or a list, with json_loadb's `flags`. It lasts as long as the pool. NULL, with `fault` set,
 * if the text is not valid. */
json_t *json_read(struct pool *pool, const char *text, size_t size, size_t flags, struct json_fault *fault);

/* The same for a file that Python or an editor saved. It may start with a byte-order mark, and its integers
 * may have any size, since they are read as reals. A bare NaN, Infinity or -Infinity becomes a string, and so
 * is an error only where a number is needed. */
json_t *json_read_settings(struct pool *pool, const char *text, size_t size, struct json_fault *fault);

/* NULL if it is absent or null, or if `object` is no object. */
const json_t *json_member(const json_t *object, const char *key);

void pool_own_json(struct pool *pool, json_t *value);

#endif
