/* The compiler's memory: a pool that is freed whole, and growing arrays inside it.
 * Running out of memory ends the process with a message and status 1. */
#ifndef ORK_BASE_POOL_H
#define ORK_BASE_POOL_H

#include "base/numbers.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. */
struct pool {
    struct pool_block *blocks;
};

/* Zeroed, and aligned for any type. */
void *pool_array(struct pool *pool, size_t count, size_t size) __attribute__((returns_nonnull));
char *pool_printf(struct pool *pool, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
char *pool_vprintf(struct pool *pool, const char *format, va_list arguments) __attribute__((returns_nonnull));
void pool_free(struct pool *pool);
/* Frees a tree of tsearch, and leaves the items, which a pool or an array owns. */
void search_tree_free(void *root);

#define POOL_NEW(pool, type) ((type *)pool_array(pool, 1, sizeof(type)))
#define POOL_ARRAY(pool, type, count) ((type *)pool_array(pool, count, sizeof(type)))

/* A growing array; starts zeroed. Growth moves the items. */
#define VEC(type)                \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

void *vec_reserve(struct pool *pool, void *items, size_t needed, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

#define VEC_RESERVE(pool, vec, needed) \
    ((vec)->items = vec_reserve(pool, (vec)->items, needed, &(vec)->capacity, sizeof *(vec)->items))

#define VEC_PUSH(pool, vec, ...)                                \
    do {                                                        \
        __typeof__(vec) vec_pointer = (vec);                    \
        __typeof__(*vec_pointer->items) vec_item = __VA_ARGS__; \
        VEC_RESERVE(pool, vec_pointer, vec_pointer->count + 1); \
        vec_pointer->items[vec_pointer->count++] = vec_item;    \
    } while (0)

/* `item` is a copy of each item in turn, so this suits arrays of pointers. `break` and `continue` work. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator.
#define VEC_EACH(item, vec)                                                                                \
    for (size_t item##_index = 0, item##_go = 1; item##_go && item##_index < (vec)->count; item##_index++) \
        for (__typeof__(*(vec)->items) item = (item##_go = 0, (vec)->items[item##_index]); !item##_go;     \
             item##_go = 1)
// NOLINTEND(bugprone-macro-parentheses)

#endif
