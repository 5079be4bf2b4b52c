/* The memory behind a weight file. */
#include "base/system.h"
#include "frontend/weights/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PIPE_BYTES ((size_t)1 << 31)

/* A file that was deleted, or replaced by a rename, is still whole behind its mapping. */
static bool has_changed(const struct weight_file *file) {
    const struct stat *then = &file->when_opened;
    struct stat now;
    if (!S_ISREG(then->st_mode) || stat(file->path, &now) != 0 || now.st_dev != then->st_dev ||
        now.st_ino != then->st_ino)
        return false;
    return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

bool weight_files_are_unchanged(const struct weight_files *files, struct diag *diag) {
    VEC_EACH (file, &files->open)
        if (has_changed(file))
            return DIAG_FAIL(diag, NO_SPAN,
                             "'%s' changed while it was being read; try again once it is complete",
                             file->path);
    return true;
}

static uint8_t *map(const struct reader *reader, size_t size, int protection, int flags, int fd) {
    struct weight_file *file = reader->file;
    /* First, so that no unwinding comes between making the mapping and noting it. */
    VEC_RESERVE(reader->pool, &file->mappings, file->mappings.count + 1);
    void *data = mmap(NULL, size, protection, MAP_PRIVATE | flags, fd, 0);
    if (data == MAP_FAILED) {
        int error = errno;
        reader_error(reader, "needs %zu bytes of memory that cannot be mapped: %s", size,
                     strerrordesc_np(error));
        if (error == ENOMEM) pool_out_of_memory();
        return NULL;
    }
    VEC_PUSH(reader->pool, &file->mappings, (struct bytes){data, size});
    return data;
}

uint8_t *map_memory(const struct reader *reader, size_t size) {
    return map(reader, size ? size : 1, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
}

void unmap_all(struct weight_file *file) {
    VEC_EACH (mapping, &file->mappings) munmap((void *)mapping.data, mapping.size);
    file->mappings.count = 0;
}

static bool read_pipe(const struct reader *reader, int fd) {
    uint8_t *data = map(reader, MAX_PIPE_BYTES, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (!data) return false;
    fcntl(fd, F_SETFL, 0);
    for (size_t size = 0; size < MAX_PIPE_BYTES;) {
        ssize_t got = read(fd, data + size, MAX_PIPE_BYTES - size);
        if (got < 0) return READ_FAIL(reader, "cannot be read: %s", system_error(errno));
        if (got == 0) {
            reader->file->bytes = (struct bytes){data, size};
            return true;
        }
        size += got;
    }
    return READ_FAIL(reader, "is a pipe that passes the limit of 2 GiB; save it as a file");
}

static bool map_descriptor(const struct reader *reader, int fd) {
    struct stat status;
    if (fstat(fd, &status) != 0) return READ_FAIL(reader, "cannot be read: %s", system_error(errno));
    if (S_ISFIFO(status.st_mode)) return read_pipe(reader, fd);
    if (!S_ISREG(status.st_mode)) return READ_FAIL(reader, "is not a regular file");
    if (status.st_size == 0) return true;
    reader->file->bytes = (struct bytes){map(reader, status.st_size, PROT_READ, 0, fd), status.st_size};
    if (!reader->file->bytes.data) return false;
    reader->file->when_opened = status;
    return true;
}

bool map_file(const struct reader *reader) {
    /* Without O_NONBLOCK, a named pipe that nobody writes to would never open. */
    int fd = open(reader->file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return DIAG_FAIL(reader->diag, reader->span, "cannot open '%s': %s", reader->file->path,
                         system_error(errno));
    struct pool scratch = {0};
    pool_own_descriptor(&scratch, fd);
    bool mapped = map_descriptor(reader, fd);
    pool_free(&scratch);
    return mapped;
}
