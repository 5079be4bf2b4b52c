/* Errors, memory, text and lists of ids. Any failure ends the program with a message and status 1. */
#ifndef GENERATE_SUPPORT_H
#define GENERATE_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With no zero byte at its end. */
struct text {
    const char *bytes;
    size_t size;
};

/* Starts zeroed. */
struct ids {
    int32_t *items;
    size_t count, capacity;
};

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));

void ids_push(struct ids *ids, int32_t id);
bool ids_contain(const struct ids *ids, int32_t id);

bool text_is(struct text text, const char *string);
bool text_starts_with(struct text text, struct text start);
struct text text_after(struct text text, size_t skipped);
/* The bytes of the first UTF-8 character of a text that is not empty; 1 if it is malformed. */
size_t character_size(struct text text);

#endif
