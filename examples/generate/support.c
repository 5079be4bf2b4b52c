/* Errors, memory, text and lists of ids. */
#include "support.h"

#include "ending.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    fflush(stdout);
    ending_pause();
    _Exit(1); /* Nothing is freed on this path, so a leak checker's exit handler is skipped. */
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) die("out of memory");
    return memory;
}

void ids_push(struct ids *ids, int32_t id) {
    if (ids->count == ids->capacity) {
        ids->capacity = 2 * ids->capacity + 16;
        int32_t *grown = realloc(ids->items, ids->capacity * sizeof *grown);
        if (!grown) die("out of memory");
        ids->items = grown;
    }
    ids->items[ids->count++] = id;
}

bool ids_contain(const struct ids *ids, int32_t id) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id) return true;
    return false;
}

bool text_is(struct text text, const char *string) {
    return text.size == strlen(string) && text_starts_with(text, (struct text){string, text.size});
}

bool text_starts_with(struct text text, struct text start) {
    return text.size >= start.size && (!start.size || memcmp(text.bytes, start.bytes, start.size) == 0);
}

struct text text_after(struct text text, size_t skipped) {
    return (struct text){text.bytes + skipped, text.size - skipped};
}

size_t character_size(struct text text) {
    unsigned char lead = text.bytes[0];
    size_t size = 1;
    if (lead >= 0xc0) size = 2;
    if (lead >= 0xe0) size = 3;
    if (lead >= 0xf0) size = 4;
    for (size_t i = 1; i < size; i++)
        if (i == text.size || (text.bytes[i] & 0xc0) != 0x80) return 1;
    return size;
}
