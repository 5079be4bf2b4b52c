/* The program holds the real /dev, opened with flags that mean nothing for a folder. They say which of ours
 * it stands for, and the real kernel carries them through every dup and fork. */
#include "lab/vnpu/folder.h"

#include "lab/vnpu/interpose.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DRI_MARK = O_APPEND, ACCEL_MARK = O_APPEND | O_DSYNC };

static const char DRI[] = "/dev/dri";
static const char ACCEL[] = "/dev/accel";

int folder_open(const struct vnpu_node *folder, int flags) {
    if ((flags & O_ACCMODE) != O_RDONLY) return -EISDIR;
    int mark = strcmp(folder->path, DRI) == 0 ? DRI_MARK : ACCEL_MARK;
    int fd = REAL(openat)(AT_FDCWD, "/dev", O_RDONLY | O_DIRECTORY | mark | (flags & O_CLOEXEC));
    return fd < 0 ? -errno : fd;
}

/* Asks the real kernel, since the stat family is replaced. */
static bool is_dev(int fd) {
    struct stat held;
    struct stat dev;
    int saved = errno;
    bool same = fd >= 0 && syscall(SYS_fstat, fd, &held) == 0 &&
                syscall(SYS_newfstatat, AT_FDCWD, "/dev", &dev, 0) == 0 && held.st_dev == dev.st_dev &&
                held.st_ino == dev.st_ino;
    errno = saved;
    return same;
}

static const char *marked_path(int fd) {
    int mark = fcntl(fd, F_GETFL) & ACCEL_MARK;
    if (mark == DRI_MARK) return DRI;
    return mark == ACCEL_MARK ? ACCEL : "/dev";
}

const struct vnpu_node *folder_of(int fd) {
    return is_dev(fd) ? node_at(marked_path(fd)) : NULL;
}

struct vnpu_node *node_from(int folder, const char *path) {
    if (!path || path[0] == '/' || !is_dev(folder)) return node_at(path);
    char joined[2 * NODE_PATH_BYTES];
    snprintf(joined, sizeof joined, "%s/%s", marked_path(folder), path);
    return node_at(joined);
}
