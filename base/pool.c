#include "base/pool.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* Under ASan every allocation gets a block of its own, so that an overrun is seen; a test does the same, so
 * that each can fail. Otherwise a block holds hundreds of nodes, and is still under the size at which malloc
 * asks the system for each one. */
#if defined ORK_SANITIZED || defined ORK_POOL_SHARES_NO_BLOCKS
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 64 << 10 };
#endif
/* Anything larger gets a block of its own, so that at most a quarter of a block is left unused. */
enum { LARGEST_SHARING_BYTES = BLOCK_BYTES / 4 };
/* Most growing arrays hold a few operands or axes, and so never move. */
enum { FIRST_VEC_CAPACITY = 4 };

struct pool_block {
    struct pool_block *next;
    size_t used;
    size_t size;
    max_align_t bytes[];
};

struct pool_cleanup {
    struct pool_cleanup *next;
    void (*function)(void *argument);
    void *argument;
};

/* On the heap, so that an unwinding finds it wherever the pool's own struct lies, or has been copied to. */
struct pool_contents {
    struct pool_block *blocks;     /* The first is the one being filled. */
    struct pool_cleanup *cleanups; /* The newest first. */
    bool is_listed;
    LIST_ENTRY(pool_contents) link;
};

struct pool_attempt {
    jmp_buf escape;
    LIST_HEAD(, pool_contents) pools; /* The newest first. */
    struct pool_attempt *outer;
};

static _Thread_local struct pool_attempt *innermost_attempt;

static void run_cleanups(struct pool_contents *contents) {
    while (contents->cleanups) {
        struct pool_cleanup cleanup = *contents->cleanups;
        free(contents->cleanups);
        contents->cleanups = cleanup.next;
        cleanup.function(cleanup.argument);
    }
}

static void free_blocks(struct pool_contents *contents) {
    while (contents->blocks) {
        struct pool_block *next = contents->blocks->next;
        free(contents->blocks);
        contents->blocks = next;
    }
}

/* The clean-ups run before the jump and before any block is freed, since their arguments may lie on the stack
 * or in another pool. */
void pool_out_of_memory(void) {
    struct pool_attempt *attempt = innermost_attempt;
    if (!attempt) abort();
    struct pool_contents *contents;
    LIST_FOREACH(contents, &attempt->pools, link) run_cleanups(contents);
    contents = LIST_FIRST(&attempt->pools);
    while (contents) {
        struct pool_contents *next = LIST_NEXT(contents, link);
        free_blocks(contents);
        free(contents);
        contents = next;
    }
    innermost_attempt = attempt->outer;
    longjmp(attempt->escape, 1);
}

bool pool_try(void (*function)(void *argument), void *argument) {
    struct pool_attempt attempt = {.outer = innermost_attempt};
    if (setjmp(attempt.escape)) return false;
    innermost_attempt = &attempt;
    function(argument);
    innermost_attempt = attempt.outer;
    struct pool_contents *contents;
    LIST_FOREACH(contents, &attempt.pools, link) contents->is_listed = false;
    return true;
}

/* NULL without memory. */
static struct pool_contents *contents_of(struct pool *pool) {
    if (pool->contents) return pool->contents;
    pool->contents = calloc(1, sizeof *pool->contents);
    if (pool->contents && innermost_attempt) {
        LIST_INSERT_HEAD(&innermost_attempt->pools, pool->contents, link);
        pool->contents->is_listed = true;
    }
    return pool->contents;
}

static struct pool_block *new_block(size_t size, struct pool_block *next) {
    struct pool_block *block = calloc(1, sizeof *block + size);
    if (!block) pool_out_of_memory();
    block->size = size;
    block->next = next;
    return block;
}

void *pool_array(struct pool *pool, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) pool_out_of_memory();
    bytes = round_up((int64_t)bytes, _Alignof(max_align_t));
    struct pool_contents *contents = contents_of(pool);
    if (!contents) pool_out_of_memory();
    if (!contents->blocks) contents->blocks = new_block(BLOCK_BYTES, NULL);
    struct pool_block *block = contents->blocks;
    if (bytes > LARGEST_SHARING_BYTES) {
        block->next = new_block(bytes, block->next);
        block = block->next;
    } else if (block->size - block->used < bytes) {
        block = new_block(BLOCK_BYTES, block);
        contents->blocks = block;
    }
    void *start = (char *)block->bytes + block->used;
    block->used += bytes;
    return start;
}

void pool_defer(struct pool *pool, void (*function)(void *argument), void *argument) {
    struct pool_contents *contents = contents_of(pool);
    struct pool_cleanup *cleanup = contents ? malloc(sizeof *cleanup) : NULL;
    if (!cleanup) {
        function(argument);
        pool_out_of_memory();
    }
    *cleanup = (struct pool_cleanup){contents->cleanups, function, argument};
    contents->cleanups = cleanup;
}

char *pool_vprintf(struct pool *pool, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it loses track of a copied parameter.
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0) pool_out_of_memory();
    char *text = pool_array(pool, (size_t)length + 1, 1);
    if (vsnprintf(text, (size_t)length + 1, format, arguments) != length) pool_out_of_memory();
    return text;
}

char *pool_printf(struct pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = pool_vprintf(pool, format, arguments);
    va_end(arguments);
    return text;
}

void pool_free(struct pool *pool) {
    struct pool_contents *contents = pool->contents;
    if (!contents) return;
    pool->contents = NULL;
    run_cleanups(contents);
    if (contents->is_listed) LIST_REMOVE(contents, link);
    free_blocks(contents);
    free(contents);
}

void pool_adopt(struct pool *owner, struct pool *pool) {
    if (!pool->contents) return;
    struct pool_contents *from = pool->contents;
    struct pool_contents *to = contents_of(owner);
    if (!to) pool_out_of_memory();

    struct pool_block **last_block = &from->blocks;
    while (*last_block) last_block = &(*last_block)->next;
    *last_block = to->blocks;
    to->blocks = from->blocks;
    from->blocks = NULL;

    struct pool_cleanup **last_cleanup = &from->cleanups;
    while (*last_cleanup) last_cleanup = &(*last_cleanup)->next;
    *last_cleanup = to->cleanups;
    to->cleanups = from->cleanups;
    from->cleanups = NULL;
    pool_free(pool);
}

const char *bytes_text(struct pool *pool, int64_t bytes) {
    enum { MIB = 1 << 20, GIB = 1 << 30 };
    bool large = bytes >= GIB;
    return pool_printf(pool, "%.2f %s", (double)bytes / (large ? GIB : MIB), large ? "GiB" : "MiB");
}

void *vec_reserve(struct pool *pool, void *items, size_t needed, size_t *capacity, size_t size) {
    if (items && needed <= *capacity) return items;
    int64_t doubled = max_i64(FIRST_VEC_CAPACITY, 2 * (int64_t)*capacity);
    size_t grown = max_i64((int64_t)needed, doubled);
    void *moved = pool_array(pool, grown, size);
    if (items) memcpy(moved, items, *capacity * size);
    *capacity = grown;
    return moved;
}
