/* The program's descriptor is one end of a local socket pair. So the real kernel follows every dup, fork and
 * close: the inode tells whose a descriptor is, and our end hangs up when the last one goes. */
#include "lab/vnpu/file.h"

#include "lab/vnpu/kernel.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_FILES = 4096 }; /* Four times the usual limit on a process's descriptors. */

/* The inodes are read without the lock; 0 marks a free slot. */
static _Atomic ino_t inodes[MAX_FILES];
static _Atomic size_t slots_used;
static struct vnpu_file files[MAX_FILES];
static size_t abandoned_buffers;

/* Asks the real kernel, since fstat itself is replaced. */
static ino_t socket_inode(int fd) {
    struct stat status;
    int saved = errno;
    bool is_socket = syscall(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode);
    errno = saved;
    return is_socket ? status.st_ino : 0;
}

struct vnpu_file *file_of(int fd) {
    ino_t inode = slots_used > 0 && fd >= 0 ? socket_inode(fd) : 0;
    for (size_t i = 0; inode && i < slots_used; i++)
        if (inodes[i] == inode) return &files[i];
    return NULL;
}

bool kernel_owns(int fd) {
    return file_of(fd) != NULL;
}

int file_open(struct vnpu_node *node, struct vnpu_buffer *exported, bool close_on_exec) {
    size_t slot = 0;
    while (slot < slots_used && inodes[slot]) slot++;
    if (slot == MAX_FILES) return -ENFILE;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return -errno;
    if (!close_on_exec) fcntl(ends[0], F_SETFD, 0);
    files[slot] = (struct vnpu_file){.node = node, .exported = exported, .peer = hide_fd(ends[1])};
    if (exported) exported->references++;
    inodes[slot] = socket_inode(ends[0]);
    if (slot == slots_used) slots_used++;
    return ends[0];
}

static void end_file(struct vnpu_file *file) {
    if (rocket_job_lingers(file))
        violation(KERNEL_LIFETIME,
                  "the fd is closed just after a job, which the kernel may not have freed; pause first");
    rocket_before_close(file, NULL);
    for (size_t i = 0; i < file->handles.count; i++) {
        if (!file->handles.items[i]) continue;
        abandoned_buffers += file->handles.items[i]->references == 1;
        buffer_release(file->handles.items[i]);
    }
    free(file->handles.items);
    if (file->exported) buffer_release(file->exported);
    if (file->space) space_abandon(file->space);
    close(file->peer);
    *file = (struct vnpu_file){0};
}

size_t file_collect(void) {
    size_t left = 0;
    for (size_t i = 0; i < slots_used; i++) {
        if (!inodes[i]) continue;
        struct pollfd peer = {.fd = files[i].peer};
        if (poll(&peer, 1, 0) == 1 && peer.revents & POLLHUP) {
            inodes[i] = 0;
            end_file(&files[i]);
        } else {
            left++;
        }
    }
    return left;
}

void file_each(void (*visit)(struct vnpu_file *file)) {
    for (size_t i = 0; i < slots_used; i++)
        if (inodes[i]) visit(&files[i]);
}

size_t file_abandoned_buffers(void) {
    return abandoned_buffers;
}

int handle_add(struct vnpu_file *file, struct vnpu_buffer *buffer, uint32_t *handle) {
    /* The kernel gives the lowest free number. When strict none is given twice, so that a stale handle, or
     * another file's, names nothing. */
    static size_t handles_given;
    size_t index = settings()->strict ? handles_given++ : 0;
    while (index < file->handles.count && file->handles.items[index]) index++;
    while (file->handles.count <= index) {
        if (LIST_ADD(&file->handles, NULL)) continue;
        buffer_release(buffer);
        return -ENOMEM;
    }
    file->handles.items[index] = buffer;
    *handle = index + 1;
    return 0;
}

struct vnpu_buffer *handle_buffer(const struct vnpu_file *file, uint32_t handle) {
    return handle >= 1 && handle <= file->handles.count ? file->handles.items[handle - 1] : NULL;
}

int handle_close(struct vnpu_file *file, uint32_t handle) {
    struct vnpu_buffer *buffer = handle_buffer(file, handle);
    if (!buffer) return -EINVAL;
    rocket_before_close(file, buffer);
    file->handles.items[handle - 1] = NULL;
    buffer_release(buffer);
    return 0;
}

/* The real kernel finds a bad pointer for us. Emulators and some sandboxes lack the call. */
static bool copy(void *to, const void *from, size_t size) {
    if (size == 0) return true;
    if (!to || !from) return false;
    struct iovec target = {to, size};
    struct iovec source = {(void *)from, size};
    long copied = syscall(SYS_process_vm_readv, getpid(), &target, 1, &source, 1, 0);
    if (copied >= 0 || errno == EFAULT) return copied == (long)size;
    memcpy(to, from, size);
    return true;
}

static void *program_pointer(uint64_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): requests carry pointers as integers.
    return (void *)(uintptr_t)address;
}

bool copy_from_program(void *to, uint64_t from, size_t size) {
    return copy(to, program_pointer(from), size);
}

bool copy_to_program(uint64_t to, const void *from, size_t size) {
    return copy(program_pointer(to), from, size);
}
