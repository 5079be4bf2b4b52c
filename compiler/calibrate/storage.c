#include "compiler/calibrate/storage.h"

#include "base/system.h"
#include "compiler/compile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

/* A process may have only some 65,000 mappings. */
enum { LEAST_MAPPED_BYTES = 64 << 10 };

struct disk_mapping {
    void *start;
    size_t bytes;
};

static void unmap(void *argument) {
    const struct disk_mapping *mapping = argument;
    munmap(mapping->start, mapping->bytes);
}

static void *map_file(struct pool *pool, int fd, int64_t bytes, struct diag *diag) {
    /* Otherwise a full disk would be a signal at some later write. */
    int error = posix_fallocate(fd, 0, bytes);
    if (error) {
        diag_error(diag, NO_SPAN, "cannot keep %" PRId64 " more bytes in " P_tmpdir " for calibration: %s",
                   bytes, system_error(error));
        return NULL;
    }
    struct disk_mapping *mapping = POOL_NEW(pool, struct disk_mapping);
    *mapping = (struct disk_mapping){mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), bytes};
    if (mapping->start == MAP_FAILED) pool_out_of_memory();
    pool_defer(pool, unmap, mapping);
    return mapping->start;
}

void *disk_array(struct pool *pool, int64_t bytes, struct diag *diag) {
    if (bytes < LEAST_MAPPED_BYTES) return pool_array(pool, bytes, 1);
    struct pool file = {0};
    struct blob_sink sink = {0};
    void *array = open_nameless_sink(&file, true, &sink, diag) ? map_file(pool, sink.fd, bytes, diag) : NULL;
    pool_free(&file);
    return array;
}

void disk_array_put_away(void *array, int64_t bytes) {
    if (bytes >= LEAST_MAPPED_BYTES) madvise(array, bytes, MADV_DONTNEED);
}
