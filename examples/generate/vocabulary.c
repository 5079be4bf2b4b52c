/* Reads a vocabulary from a GGUF file's metadata. */
#include "vocabulary.h"

#include "ending.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { VALUE_TEXT = 8, VALUE_LIST = 9, VALUE_TYPES = 13 };
enum { MAX_LIST_LENGTH = 1 << 24 };

/* What is left of a file to read. */
struct metadata_cursor {
    const char *path;
    struct text rest;
};

/* A value that is no list has a count of 1. `bytes` are its items. */
struct metadata_value {
    uint64_t type, count;
    struct text bytes;
};

static struct text take(struct metadata_cursor *cursor, uint64_t size) {
    if (size > cursor->rest.size) die("'%s' is truncated or damaged", cursor->path);
    struct text taken = {cursor->rest.bytes, size};
    cursor->rest = text_after(cursor->rest, size);
    return taken;
}

static uint64_t take_integer(struct metadata_cursor *cursor, size_t size) {
    uint64_t value = 0;
    memcpy(&value, take(cursor, size).bytes, size);
    return value;
}

static struct text take_text(struct metadata_cursor *cursor) {
    return take(cursor, take_integer(cursor, 8));
}

static struct metadata_value take_value(struct metadata_cursor *cursor) {
    static const int sizes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    struct metadata_value value = {.type = take_integer(cursor, 4), .count = 1};
    if (value.type == VALUE_LIST) {
        value.type = take_integer(cursor, 4);
        value.count = take_integer(cursor, 8);
    }
    if (value.type >= VALUE_TYPES || value.type == VALUE_LIST || value.count > MAX_LIST_LENGTH)
        die("'%s' has a value of an unknown type or an impossible length", cursor->path);
    const char *start = take(cursor, value.count * sizes[value.type]).bytes;
    for (uint64_t i = 0; value.type == VALUE_TEXT && i < value.count; i++) take_text(cursor);
    value.bytes = (struct text){start, cursor->rest.bytes - start};
    return value;
}

/* The slot that holds `text`, or the empty one where it belongs. The hash is FNV-1a. */
static int32_t *slot_of(const struct text_list *list, struct text text) {
    uint32_t hash = 2166136261;
    for (size_t i = 0; i < text.size; i++) hash = (hash ^ (unsigned char)text.bytes[i]) * 16777619;
    for (size_t at = hash;; at++) {
        int32_t *slot = &list->slots[at % list->slot_count];
        if (*slot == ABSENT ||
            (list->items[*slot].size == text.size && text_starts_with(list->items[*slot], text)))
            return slot;
    }
}

int32_t text_list_find(const struct text_list *list, struct text text) {
    return list->count ? *slot_of(list, text) : ABSENT;
}

static void take_text_list(struct metadata_cursor *cursor, size_t count, struct text_list *list) {
    if (list->items) die("'%s' has a key twice", cursor->path);
    *list = (struct text_list){.count = count, .slot_count = 2 * count + 1};
    list->items = allocate(count, sizeof *list->items);
    list->slots = allocate(list->slot_count, sizeof *list->slots);
    for (size_t i = 0; i < list->slot_count; i++) list->slots[i] = ABSENT;
    for (size_t i = 0; i < count; i++) {
        list->items[i] = take_text(cursor);
        int32_t *slot = slot_of(list, list->items[i]);
        if (*slot == ABSENT) *slot = (int32_t)i;
    }
}

static void keep(struct vocabulary *vocabulary, const char *path, struct text key,
                 struct metadata_value value) {
    static const struct text prefix = {"tokenizer.ggml.", sizeof "tokenizer.ggml." - 1};
    if (!text_starts_with(key, prefix)) return;
    key = text_after(key, prefix.size);
    struct metadata_cursor items = {path, value.bytes};
    if (text_is(key, "model")) vocabulary->model = take_text(&items);
    if (text_is(key, "pre")) vocabulary->pre_tokenizer = take_text(&items);
    if (text_is(key, "tokens")) take_text_list(&items, value.count, &vocabulary->pieces);
    if (text_is(key, "merges")) take_text_list(&items, value.count, &vocabulary->merges);
    if (text_is(key, "scores")) vocabulary->scores = value.bytes;
    if (text_is(key, "token_type")) vocabulary->types = value.bytes;
    if (text_is(key, "bos_token_id")) vocabulary->bos = (int32_t)take_integer(&items, 4);
    if (text_is(key, "unknown_token_id")) vocabulary->unknown = (int32_t)take_integer(&items, 4);
    if (text_is(key, "add_bos_token")) vocabulary->adds_bos = take_integer(&items, 1) != 0;
    if (text_is(key, "add_space_prefix")) vocabulary->adds_space = take_integer(&items, 1) != 0;
}

/* The vocabulary is the only file that this program maps. */
static void explain_bus_error(int number) {
    static const char message[] =
        "error: the vocabulary's file shrank or became unreadable while it was in use\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    ending_pause(); // NOLINT(bugprone-signal-handler): it only calls poll, which is safe.
    _Exit(1);
}

static struct text map_whole(const char *path) {
    struct stat status;
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fstat(fd, &status) != 0) die("cannot open '%s': %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size == 0) die("'%s' is not a GGUF file", path);
    signal(SIGBUS, explain_bus_error);
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED) die("cannot map '%s': %s", path, strerror(errno));
    close(fd);
    return (struct text){bytes, status.st_size};
}

void vocabulary_read(struct vocabulary *vocabulary, const char *path) {
    *vocabulary = (struct vocabulary){
        .file = map_whole(path), .bos = ABSENT, .unknown = ABSENT, .adds_bos = ABSENT, .adds_space = ABSENT};
    struct metadata_cursor cursor = {path, vocabulary->file};
    if (!text_is(take(&cursor, 4), "GGUF")) die("'%s' is not a GGUF file", path);
    uint64_t version = take_integer(&cursor, 4);
    if (version != 2 && version != 3)
        die("'%s' has the unsupported GGUF version %u", path, (unsigned)version);
    take(&cursor, 8); /* The number of tensors. */
    for (uint64_t keys = take_integer(&cursor, 8); keys > 0; keys--) {
        struct text key = take_text(&cursor);
        keep(vocabulary, path, key, take_value(&cursor));
    }
    size_t count = vocabulary->pieces.count;
    if (!count) die("'%s' has no vocabulary", path);
    if ((vocabulary->scores.size && vocabulary->scores.size != 4 * count) ||
        (vocabulary->types.size && vocabulary->types.size != 4 * count))
        die("'%s' is damaged: its scores or types do not match its tokens", path);
    if ((uint32_t)vocabulary->bos >= count) vocabulary->bos = ABSENT;
    if ((uint32_t)vocabulary->unknown >= count) vocabulary->unknown = ABSENT;
}

void vocabulary_free(struct vocabulary *vocabulary) {
    free(vocabulary->pieces.items);
    free(vocabulary->pieces.slots);
    free(vocabulary->merges.items);
    free(vocabulary->merges.slots);
    munmap((void *)vocabulary->file.bytes, vocabulary->file.size);
}

enum token_type token_type(const struct vocabulary *vocabulary, int32_t id) {
    int32_t type = TOKEN_NORMAL;
    if (vocabulary->types.size) memcpy(&type, vocabulary->types.bytes + id * sizeof type, sizeof type);
    return type;
}

float token_score(const struct vocabulary *vocabulary, int32_t id) {
    float score = 0;
    if (vocabulary->scores.size) memcpy(&score, vocabulary->scores.bytes + id * sizeof score, sizeof score);
    return score;
}
