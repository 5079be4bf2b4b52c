/* The public structs start with their size, so that a later release can add members to them. */
#ifndef ORK_RUNTIME_SIZED_STRUCT_H
#define ORK_RUNTIME_SIZED_STRUCT_H

#include "runtime/error.h"

#include <string.h>

#define REQUIRE(pointers) \
    if (!(pointers)) return ork_fail(ORK_ERROR_ARGUMENT, "%s was given NULL", __func__)

/* A struct's size as first released, by its last member then. */
#define FIRST_SIZE(type, last) (offsetof(type, last) + sizeof(((type *)0)->last))

static inline ork_status check_struct_size(size_t given, size_t first_size) {
    enum { LARGEST_BYTES = 4096 };
    if (given >= first_size && given <= LARGEST_BYTES) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "the struct's size member is %zu; set it to the struct's sizeof",
                    given);
}

/* Fills as much of the caller's struct as it has. Members unknown here become 0. */
static inline ork_status give_struct(void *to, const void *from, size_t size, size_t first_size) {
    size_t given = *(const size_t *)to;
    TRY(check_struct_size(given, first_size));
    memset(to, 0, given);
    memcpy(to, from, given < size ? given : size);
    *(size_t *)to = given;
    return ORK_OK;
}

/* Reads the caller's struct, or zeros for NULL. Members unknown here must be 0, which asks for nothing. */
static inline ork_status take_struct(void *to, const void *from, size_t size, size_t first_size) {
    memset(to, 0, size);
    if (!from) return ORK_OK;
    size_t given = *(const size_t *)from;
    TRY(check_struct_size(given, first_size));
    for (size_t at = size; at < given; at++)
        if (((const char *)from)[at])
            return ork_fail(ORK_ERROR_ARGUMENT,
                            "the struct sets a member that this release lacks; update it");
    memcpy(to, from, given < size ? given : size);
    return ORK_OK;
}

#endif
