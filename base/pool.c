#include "base/pool.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pool_block {
    struct pool_block *next;
    size_t used, size;
    max_align_t bytes[];
};

/* Under ASan every allocation gets a block of its own, so that an overrun is seen. */
#ifdef ORK_SANITIZED
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 64 << 10 };
#endif

static _Noreturn void out_of_memory(void) {
    fputs("error: out of memory\n", stderr);
    exit(1);
}

static struct pool_block *new_block(size_t size, struct pool_block *next) {
    struct pool_block *block = calloc(1, sizeof *block + size);
    if (!block) out_of_memory();
    block->size = size;
    block->next = next;
    return block;
}

void *pool_array(struct pool *pool, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) out_of_memory();
    bytes = round_up((int64_t)bytes, _Alignof(max_align_t));
    if (!pool->blocks) pool->blocks = new_block(BLOCK_BYTES, NULL);
    struct pool_block *block = pool->blocks;
    if (bytes > BLOCK_BYTES / 4)
        block = block->next = new_block(bytes, block->next);
    else if (block->size - block->used < bytes)
        block = pool->blocks = new_block(BLOCK_BYTES, block);
    block->used += bytes;
    return (char *)block->bytes + block->used - bytes;
}

char *pool_vprintf(struct pool *pool, const char *format, va_list arguments) {
    char *text;
    int length = vasprintf(&text, format, arguments);
    if (length < 0) out_of_memory();
    char *copy = memcpy(pool_array(pool, (size_t)length + 1, 1), text, length);
    free(text);
    return copy;
}

char *pool_printf(struct pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = pool_vprintf(pool, format, arguments);
    va_end(arguments);
    return text;
}

void pool_free(struct pool *pool) {
    while (pool->blocks) {
        struct pool_block *next = pool->blocks->next;
        free(pool->blocks);
        pool->blocks = next;
    }
}

static void keep_item(void *item) {
    (void)item;
}

void search_tree_free(void *root) {
    tdestroy(root, keep_item);
}

void *vec_reserve(struct pool *pool, void *items, size_t needed, size_t *capacity, size_t size) {
    if (items && needed <= *capacity) return items;
    size_t grown = max_i64((int64_t)needed, max_i64(4, 2 * (int64_t)*capacity));
    void *moved = pool_array(pool, grown, size);
    if (items) memcpy(moved, items, *capacity * size);
    *capacity = grown;
    return moved;
}
