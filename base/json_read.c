/* jansson's parser, made safe when memory runs out.
 *
 * jansson 2.14 keeps the current token in a buffer, and does not notice if that cannot grow. It then drops a
 * character, reads past the buffer, or aborts. The buffer never shrinks, so the parser is given
 *
 *     {"PADDING":TEXT}
 *
 * with a padding as long as any token of the text. The buffer grows only within the padding, where a dropped
 * character does no harm. Each of the parser's other allocations fails cleanly.
 *
 * An allocator that unwinds would be simpler, but json_set_alloc_funcs acts on the whole process, and the
 * program that links this library may use jansson too. */
#include "base/json.h"

#include <errno.h>
#include <string.h>

/* The buffer starts at this size, and doubles. With a padding of such a size it last grows just before the
 * padding's end, and not at the closing quote. */
enum { FIRST_BUFFER_BYTES = 16 };
/* malloc can set errno and still succeed, when it has to look elsewhere. A second try then finds room. */
enum { TRIES = 2 };

enum wrapped_part { WRAPPED_PADDING, WRAPPED_COLON, WRAPPED_TEXT, WRAPPED_BRACE, WRAPPED_END };

struct wrapped_text {
    struct {
        const char *bytes;
        size_t size;
    } parts[WRAPPED_END];
    enum wrapped_part part;
    size_t offset;
};

/* No token reaches over a quote that has no backslash before it, except to start or end with it. */
static size_t longest_possible_token(const char *text, size_t size) {
    size_t longest = 0;
    size_t start = 0;
    for (size_t i = 0; i < size; i++) {
        if (i - start + 1 > longest) longest = i - start + 1;
        if (text[i] == '"' && (i == 0 || text[i - 1] != '\\')) start = i;
    }
    return longest;
}

static struct wrapped_text wrap(struct pool *pool, const char *text, size_t size) {
    size_t longest = longest_possible_token(text, size);
    size_t padding = FIRST_BUFFER_BYTES;
    while (padding < longest) padding *= 2;
    const size_t opening = strlen("{\"");
    char *start = pool_array(pool, opening + padding, 1);
    start[0] = '{';
    start[1] = '"';
    memset(start + opening, ' ', padding);
    return (struct wrapped_text){.parts = {{start, opening + padding}, {"\":", 2}, {text, size}, {"}", 1}}};
}

/* 0 ends the input. */
static size_t feed(void *buffer, size_t room, void *argument) {
    struct wrapped_text *wrapped = argument;
    while (wrapped->part < WRAPPED_END && wrapped->offset == wrapped->parts[wrapped->part].size) {
        wrapped->part++;
        wrapped->offset = 0;
    }
    if (wrapped->part == WRAPPED_END) return 0;
    if (wrapped->part == WRAPPED_COLON && errno == ENOMEM) return 0;
    size_t left = wrapped->parts[wrapped->part].size - wrapped->offset;
    size_t count = left < room ? left : room;
    memcpy(buffer, wrapped->parts[wrapped->part].bytes + wrapped->offset, count);
    wrapped->offset += count;
    return count;
}

static json_t *parse(const struct wrapped_text *wrapped, size_t flags, json_error_t *error) {
    for (int try = 0; try < TRIES; try++) {
        struct wrapped_text unread = *wrapped;
        errno = 0;
        json_t *wrapper = json_load_callback(feed, &unread, flags, error);
        if (wrapper || errno != ENOMEM) return wrapper;
    }
    pool_out_of_memory();
}

static void set_problem(struct json_fault *fault, const char *problem) {
    snprintf(fault->problem, sizeof fault->problem, "%s", problem);
}

json_t *json_read(struct pool *pool, const char *text, size_t size, size_t flags, struct json_fault *fault) {
    struct pool scratch = {0};
    struct wrapped_text wrapped = wrap(&scratch, text, size);
    json_error_t error;
    json_t *wrapper = parse(&wrapped, flags, &error);
    pool_free(&scratch);
    if (wrapper) {
        pool_own_json(pool, wrapper);
        json_t *value = json_object_iter_value(json_object_iter(wrapper));
        bool is_alone = json_object_size(wrapper) == 1;
        if (is_alone && (json_is_object(value) || json_is_array(value))) return value;
        *fault = (struct json_fault){.line = 1};
        set_problem(fault, "one object or list is expected, and nothing else");
        return NULL;
    }
    size_t position =
        error.position - wrapped.parts[WRAPPED_PADDING].size - wrapped.parts[WRAPPED_COLON].size;
    bool is_past_text = position > size;
    *fault = (struct json_fault){.position = is_past_text ? size : position,
                                 .line = error.line,
                                 .is_truncated = is_past_text &&
                                                 json_error_code(&error) != json_error_end_of_input_expected};
    set_problem(fault, fault->is_truncated ? "premature end of input" : error.text);
    return NULL;
}
