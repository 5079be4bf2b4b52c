/* The compiler's memory: a pool that is freed whole, and growing arrays inside it.
 * An allocation never returns NULL: without memory it unwinds to the thread's innermost pool_try. */
#ifndef ORK_BASE_POOL_H
#define ORK_BASE_POOL_H

#include "base/numbers.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. Only one thread at a time may use it. */
struct pool {
    struct pool_contents *contents;
};

/* Zeroed, and aligned for any type. */
void *pool_array(struct pool *pool, size_t count, size_t size) __attribute__((returns_nonnull));
char *pool_printf(struct pool *pool, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
char *pool_vprintf(struct pool *pool, const char *format, va_list arguments) __attribute__((returns_nonnull));
/* Calls `function` when the pool is freed or unwound, the latest first, while all pools' memory and the stack
 * are still there. If even noting that fails, it calls it at once and unwinds. So this is the way to own a
 * file, a mapping or a library's object. `function` must neither allocate from a pool nor free one. */
void pool_defer(struct pool *pool, void (*function)(void *argument), void *argument);
void pool_free(struct pool *pool);
/* Makes `owner` the owner of all that `pool` holds, and leaves `pool` empty. */
void pool_adopt(struct pool *owner, struct pool *pool);

/* "1.50 MiB", or from 1 GiB on "3.63 GiB". */
const char *bytes_text(struct pool *pool, int64_t bytes);

/* Calls `function`, and returns false if it ran out of memory. Then every pool whose first use was inside the
 * call is gone, and its struct must not be touched again. After a success such a pool belongs to no call.
 * Entry points use guard_run, which also sets the locale and the rounding mode. */
bool pool_try(void (*function)(void *argument), void *argument);
/* For code that sees a library's allocation fail. Outside any pool_try it aborts. */
_Noreturn void pool_out_of_memory(void);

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
