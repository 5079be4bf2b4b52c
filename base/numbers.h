/* Small pieces of integer arithmetic. */
#ifndef ORK_BASE_NUMBERS_H
#define ORK_BASE_NUMBERS_H

#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline int64_t divide_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit;
}

static inline int64_t round_up(int64_t value, int64_t unit) {
    return divide_up(value, unit) * unit;
}

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* -1, 0 or 1, as qsort wants. */
static inline int compare_i64(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

#endif
