/* A growing array. */
#ifndef ORK_LAB_VNPU_LIST_H
#define ORK_LAB_VNPU_LIST_H

#include <stdbool.h>
#include <stdlib.h>

#define LIST(type)              \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Returns the array, with more room if it is full and memory can be had. */
static inline void *list_grown(void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity) return items;
    size_t wanted = count ? 2 * count : 16;
    void *grown = reallocarray(items, wanted, item_size);
    if (grown) *capacity = wanted;
    return grown ? grown : items;
}

/* False without memory. */
#define LIST_ADD(list, item)                                                                             \
    ((list)->items = list_grown((list)->items, (list)->count, &(list)->capacity, sizeof *(list)->items), \
     (list)->count < (list)->capacity && ((list)->items[(list)->count++] = (item), true))

#endif
