/* The calls that ask about a path. A real file of the same kind answers, and the answer is touched up. */
#include "lab/vnpu/folder.h"
#include "lab/vnpu/interpose.h"
#include "lab/vnpu/kernel.h"
#include "lab/vnpu/settings.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char *stand_in(const struct vnpu_node *node, const char *path) {
    static const char *const paths[] = {[NODE_ABSENT] = "/proc/self/absent",
                                        [NODE_FOLDER] = "/dev",
                                        [NODE_TEXT] = "/proc/version",
                                        [NODE_NPU] = "/dev/null",
                                        [NODE_DECOY] = "/dev/null"};
    return node ? paths[node->kind] : path;
}

static const struct vnpu_node *node_of(int folder, const char *path, int flags) {
    if (!(flags & AT_EMPTY_PATH) || (path && path[0])) return node_from(folder, path);
    const struct vnpu_node *node = kernel_node_of(folder);
    return node ? node : folder_of(folder);
}

/* Straight to the real kernel: before 2.33, glibc has no function of this name. */
static int on_fstatat(int folder, const char *path, struct stat *status, int flags) {
    const struct vnpu_node *node = node_of(folder, path, flags);
    if (syscall(SYS_newfstatat, folder, stand_in(node, path), status, flags) != 0) return -1;
    if (!node) return 0;
    status->st_ino = node_inode(node);
    status->st_rdev = node->device;
    return 0;
}
EXPORT_AS(on_fstatat, fstatat);
EXPORT_AS(on_fstatat, fstatat64);

static int on_stat(const char *path, struct stat *status) {
    return on_fstatat(AT_FDCWD, path, status, 0);
}
EXPORT_AS(on_stat, stat);
EXPORT_AS(on_stat, stat64);

static int on_lstat(const char *path, struct stat *status) {
    return on_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
EXPORT_AS(on_lstat, lstat);
EXPORT_AS(on_lstat, lstat64);

static int on_fstat(int fd, struct stat *status) {
    return fd < 0 ? with_errno(-EBADF) : on_fstatat(fd, "", status, AT_EMPTY_PATH);
}
EXPORT_AS(on_fstat, fstat);
EXPORT_AS(on_fstat, fstat64);

/* Programs built against an older glibc call these four, with the version of struct stat first. */
static int on_old_fstatat(int version, int folder, const char *path, struct stat *status, int flags) {
    (void)version;
    return on_fstatat(folder, path, status, flags);
}
EXPORT_AS(on_old_fstatat, __fxstatat);
EXPORT_AS(on_old_fstatat, __fxstatat64);

static int on_old_stat(int version, const char *path, struct stat *status) {
    (void)version;
    return on_stat(path, status);
}
EXPORT_AS(on_old_stat, __xstat);
EXPORT_AS(on_old_stat, __xstat64);

static int on_old_lstat(int version, const char *path, struct stat *status) {
    (void)version;
    return on_lstat(path, status);
}
EXPORT_AS(on_old_lstat, __lxstat);
EXPORT_AS(on_old_lstat, __lxstat64);

static int on_old_fstat(int version, int fd, struct stat *status) {
    (void)version;
    return on_fstat(fd, status);
}
EXPORT_AS(on_old_fstat, __fxstat);
EXPORT_AS(on_old_fstat, __fxstat64);

static int on_statx(int folder, const char *path, int flags, unsigned mask, struct statx *status) {
    const struct vnpu_node *node = node_of(folder, path, flags);
    if (REAL(statx)(folder, stand_in(node, path), flags, mask, status) != 0) return -1;
    if (!node) return 0;
    status->stx_ino = node_inode(node);
    status->stx_rdev_major = major(node->device);
    status->stx_rdev_minor = minor(node->device);
    return 0;
}
EXPORT_AS(on_statx, statx);

static int on_faccessat(int folder, const char *path, int mode, int flags) {
    const struct vnpu_node *node = node_from(folder, path);
    if (node && node_is_device(node) && has_fault(FAULT_DENIED) && mode != F_OK) return with_errno(-EACCES);
    return REAL(faccessat)(folder, stand_in(node, path), mode, flags);
}
EXPORT_AS(on_faccessat, faccessat);

static int on_access(const char *path, int mode) {
    return node_at(path) ? on_faccessat(AT_FDCWD, path, mode, 0) : REAL(access)(path, mode);
}
EXPORT_AS(on_access, access);

static int on_eaccess(const char *path, int mode) {
    return node_at(path) ? on_faccessat(AT_FDCWD, path, mode, 0) : REAL(eaccess)(path, mode);
}
EXPORT_AS(on_eaccess, eaccess);
EXPORT_AS(on_eaccess, euidaccess);

/* `ls -l` asks for these. */
static ssize_t on_getxattr(const char *path, const char *name, void *value, size_t size) {
    return REAL(getxattr)(stand_in(node_at(path), path), name, value, size);
}
EXPORT_AS(on_getxattr, getxattr);

static ssize_t on_lgetxattr(const char *path, const char *name, void *value, size_t size) {
    return REAL(lgetxattr)(stand_in(node_at(path), path), name, value, size);
}
EXPORT_AS(on_lgetxattr, lgetxattr);

static ssize_t on_llistxattr(const char *path, char *names, size_t size) {
    return REAL(llistxattr)(stand_in(node_at(path), path), names, size);
}
EXPORT_AS(on_llistxattr, llistxattr);
