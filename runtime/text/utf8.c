#include "runtime/text/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { FIRST_CAPACITY = 64 };
enum { STRAY_BYTE = 0xfffd };

ork_status grow_array(void *array, size_t *capacity, size_t needed, size_t item_bytes) {
    if (needed <= *capacity) return ORK_OK;
    size_t wanted = *capacity * 2 + FIRST_CAPACITY;
    if (wanted < needed) wanted = needed;
    void *items;
    memcpy(&items, array, sizeof items);
    items = reallocarray(items, wanted, item_bytes);
    if (!items) return TEXT_NO_MEMORY();
    memcpy(array, &items, sizeof items);
    *capacity = wanted;
    return ORK_OK;
}

ork_status utf8_append(struct utf8_buffer *buffer, struct utf8 text) {
    if (!text.size) return ORK_OK;
    TRY(grow_array(&buffer->bytes, &buffer->capacity, buffer->size + text.size, 1));
    memcpy(buffer->bytes + buffer->size, text.bytes, text.size);
    buffer->size += text.size;
    return ORK_OK;
}

ork_status utf8_append_character(struct utf8_buffer *buffer, int32_t character) {
    char bytes[MAX_CHARACTER_BYTES];
    return utf8_append(buffer, (struct utf8){bytes, utf8proc_encode_char(character, (uint8_t *)bytes)});
}

ork_status id_list_append(struct id_list *list, const int32_t *ids, size_t count) {
    if (!count) return ORK_OK;
    TRY(grow_array(&list->ids, &list->capacity, list->count + count, sizeof *ids));
    memcpy(list->ids + list->count, ids, count * sizeof *ids);
    list->count += count;
    return ORK_OK;
}

static ssize_t read_character(struct utf8 text, size_t at, int32_t *character) {
    return utf8proc_iterate((const uint8_t *)text.bytes + at, (ssize_t)(text.size - at), character);
}

size_t utf8_valid_size(struct utf8 text) {
    size_t at = 0;
    while (at < text.size) {
        int32_t character;
        ssize_t size = read_character(text, at, &character);
        if (size < 0) break;
        at += size;
    }
    return at;
}

int32_t utf8_next(struct utf8 text, size_t *at) {
    int32_t character;
    ssize_t size = read_character(text, *at, &character);
    *at += size < 0 ? 1 : size;
    return size < 0 ? STRAY_BYTE : character;
}

int32_t utf8_previous(struct utf8 text, size_t *at) {
    size_t start = *at - 1;
    while (start > 0 && *at - start < MAX_CHARACTER_BYTES && (text.bytes[start] & 0xc0) == 0x80) start--;
    size_t end = start;
    int32_t character = utf8_next(text, &end);
    bool is_whole = end == *at;
    *at = is_whole ? start : *at - 1;
    return is_whole ? character : STRAY_BYTE;
}
