#include "base/system.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void close_descriptor(void *fd) {
    close((int)(intptr_t)fd);
}

static void close_stream(void *stream) {
    fclose(stream);
}

void pool_own_descriptor(struct pool *pool, int fd) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a place for the number would be an allocation that can fail.
    pool_defer(pool, close_descriptor, (void *)(intptr_t)fd);
}

void pool_own_stream(struct pool *pool, FILE *stream) {
    pool_defer(pool, close_stream, stream);
}

const char *system_error(int error) {
    if (error == ENOMEM) pool_out_of_memory();
    /* Unlike strerror, this has no buffer that threads share, and never translates. */
    const char *text = strerrordesc_np(error);
    return text ? text : "Unknown error";
}
