/* Runs of UTF-8, and arrays that grow. */
#ifndef ORK_RUNTIME_TEXT_UTF8_H
#define ORK_RUNTIME_TEXT_UTF8_H

#include "runtime/error.h"

#include <stdbool.h>
#include <string.h>

#define TEXT_NO_MEMORY() ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the text")

enum { MAX_CHARACTER_BYTES = 4 };

/* Someone else's bytes. */
struct utf8 {
    const char *bytes;
    size_t size;
};

#define UTF8(literal) ((struct utf8){literal, sizeof(literal) - 1})

/* Both start zeroed, and their owner frees the first member. */
struct utf8_buffer {
    char *bytes;
    size_t size, capacity;
};

struct id_list {
    int32_t *ids;
    size_t count, capacity;
};

/* Makes room for `needed` items. `array` is the address of the pointer to them. */
ork_status grow_array(void *array, size_t *capacity, size_t needed, size_t item_bytes);

ork_status utf8_append(struct utf8_buffer *buffer, struct utf8 text);
ork_status utf8_append_character(struct utf8_buffer *buffer, int32_t character);
ork_status id_list_append(struct id_list *list, const int32_t *ids, size_t count);

static inline ork_status id_list_push(struct id_list *list, int32_t id) {
    return id_list_append(list, &id, 1);
}

static inline struct utf8 utf8_of(const struct utf8_buffer *buffer) {
    return (struct utf8){buffer->bytes ? buffer->bytes : "", buffer->size};
}

static inline struct utf8 utf8_part(struct utf8 text, size_t begin, size_t end) {
    return (struct utf8){text.bytes + begin, end - begin};
}

static inline bool utf8_starts_with(struct utf8 text, struct utf8 start) {
    return text.size >= start.size && memcmp(text.bytes, start.bytes, start.size) == 0;
}

static inline bool utf8_equal(struct utf8 a, struct utf8 b) {
    return a.size == b.size && utf8_starts_with(a, b);
}

/* How many bytes at its start are valid. */
size_t utf8_valid_size(struct utf8 text);

/* The character that starts at `*at`, or ends there; `*at` moves over it. A byte that is not part of one
 * counts as U+FFFD. */
int32_t utf8_next(struct utf8 text, size_t *at);
int32_t utf8_previous(struct utf8 text, size_t *at);

#endif
