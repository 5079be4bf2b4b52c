/* The calls that open a node, and those on its descriptor. */
#include "lab/vnpu/folder.h"
#include "lab/vnpu/interpose.h"
#include "lab/vnpu/kernel.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static int open_text(const struct vnpu_node *node, int flags) {
    if ((flags & O_ACCMODE) != O_RDONLY) return -EACCES;
    int fd = memfd_create("ork-vnpu-text", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (fd < 0) return -errno;
    if (pwrite(fd, node->text, node->text_size, 0) == (ssize_t)node->text_size) return fd;
    close(fd);
    return -EIO;
}

static int open_node(struct vnpu_node *node, int flags) {
    if (node->kind == NODE_ABSENT) return -ENOENT;
    if (node->kind == NODE_FOLDER) return folder_open(node, flags);
    if (flags & O_DIRECTORY) return -ENOTDIR;
    return node->kind == NODE_TEXT ? open_text(node, flags) : kernel_open(node, flags);
}

static int open_path(int folder, const char *path, int flags, mode_t mode) {
    struct vnpu_node *node = node_from(folder, path);
    return node ? with_errno(open_node(node, flags)) : REAL(openat)(folder, path, flags, mode);
}

static mode_t mode_argument(int flags, va_list arguments) {
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

static int on_open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_path(AT_FDCWD, path, flags, mode);
}
EXPORT_AS(on_open, open);
EXPORT_AS(on_open, open64);
EXPORT_AS(on_open, __open);
EXPORT_AS(on_open, __open64);

static int on_openat(int folder, const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    return open_path(folder, path, flags, mode);
}
EXPORT_AS(on_openat, openat);
EXPORT_AS(on_openat, openat64);

/* What _FORTIFY_SOURCE makes of a call without a mode. */
static int on_checked_open(const char *path, int flags) {
    return open_path(AT_FDCWD, path, flags, 0);
}
EXPORT_AS(on_checked_open, __open_2);
EXPORT_AS(on_checked_open, __open64_2);

static int on_checked_openat(int folder, const char *path, int flags) {
    return open_path(folder, path, flags, 0);
}
EXPORT_AS(on_checked_openat, __openat_2);
EXPORT_AS(on_checked_openat, __openat64_2);

static FILE *on_fopen(const char *path, const char *mode) {
    struct vnpu_node *node = node_at(path);
    if (!node) return REAL(fopen)(path, mode);
    int flags = mode[0] == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR;
    if (strchr(mode, 'e')) flags |= O_CLOEXEC;
    int fd = with_errno(open_node(node, flags));
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (fd >= 0 && !stream) close(fd);
    return stream;
}
EXPORT_AS(on_fopen, fopen);
EXPORT_AS(on_fopen, fopen64);

/* A descriptor that goes another way, such as by dup2 or fclose, is noticed at the next open or close. */
static int on_close(int fd) {
    bool ours = kernel_owns(fd);
    int result = REAL(close)(fd);
    if (ours) kernel_collect();
    return result;
}
EXPORT_AS(on_close, close);

static int on_ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    bool for_any_file = request == FIOCLEX || request == FIONCLEX || request == FIONBIO;
    if (for_any_file || !kernel_owns(fd)) return REAL(ioctl)(fd, request, argument);
    int saved = errno;
    int result = kernel_ioctl(fd, (uint32_t)request, argument);
    errno = saved;
    return with_errno(result);
}
EXPORT_AS(on_ioctl, ioctl);

static void *on_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (flags & MAP_ANONYMOUS || !kernel_owns(fd))
        return REAL(mmap)(address, size, protection, flags, fd, offset);
    return with_errno(kernel_mmap(&address, size, protection, flags, fd, offset)) < 0 ? MAP_FAILED : address;
}
EXPORT_AS(on_mmap, mmap);
EXPORT_AS(on_mmap, mmap64);

static off_t on_lseek(int fd, off_t offset, int whence) {
    off_t result = REAL(lseek)(fd, offset, whence);
    return result < 0 && kernel_owns(fd) ? kernel_lseek(fd, whence) : result;
}
EXPORT_AS(on_lseek, lseek);
EXPORT_AS(on_lseek, lseek64);
