/* Takes the lock, and sends each system call to its file. */
#include "lab/vnpu/kernel.h"

#include "lab/vnpu/file.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rknpu_domains.h"
#include "lab/vnpu/settings.h"
#include "npu/abi/rknpu.h"
#include "npu/abi/rocket.h"

#include <drm.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

_Static_assert(sizeof(void *) == 8, "each NPU address space takes 4 GiB of ours");

enum { SLOW_SUBMIT_US = 1000 };

static pthread_mutex_t kernel_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;
static _Thread_local int cancel_state;
static _Thread_local int64_t arrival_ns;

static void lock(void) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&kernel_lock);
    holds_lock = true;
}

static void unlock(void) {
    holds_lock = false;
    pthread_mutex_unlock(&kernel_lock);
    pthread_setcancelstate(cancel_state, NULL);
}

static void unlock_in_child(void) {
    report_after_fork();
    unlock();
}

int64_t kernel_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t kernel_arrival_ns(void) {
    return arrival_ns;
}

int kernel_open(struct vnpu_node *node, int flags) {
    if (has_fault(FAULT_DENIED)) return -EACCES;
    lock();
    file_collect();
    totals.in_use = true;
    int fd = file_open(node, NULL, flags & O_CLOEXEC);
    unlock();
    return fd;
}

void kernel_collect(void) {
    lock();
    file_collect();
    unlock();
}

const struct vnpu_node *kernel_node_of(int fd) {
    const struct vnpu_file *file = file_of(fd);
    return file ? file->node : NULL;
}

off_t kernel_lseek(int fd, int whence) {
    const struct vnpu_file *file = file_of(fd);
    return file && file->exported && whence == SEEK_END ? (off_t)file->exported->size : 0;
}

static const struct vnpu_request *find_request(const struct vnpu_request *requests, uint32_t number) {
    for (const struct vnpu_request *request = requests; request->number; request++)
        if (_IOC_NR(request->number) == _IOC_NR(number) && (!request->exists || request->exists()))
            return request;
    return NULL;
}

/* As DRM does: the low byte picks the handler, and the caller's struct may be of any size. */
static int call_handler(struct vnpu_file *file, const struct vnpu_request *request, uint32_t number,
                        void *argument) {
    enum { LARGEST_STRUCT = 128 }; /* Of any request of the two drivers. */
    _Alignas(uint64_t) uint8_t data[LARGEST_STRUCT] = {0};
    size_t size =
        _IOC_SIZE(number) < _IOC_SIZE(request->number) ? _IOC_SIZE(number) : _IOC_SIZE(request->number);
    uint32_t direction = _IOC_DIR(number & request->number);
    if (direction & _IOC_WRITE && !copy_from_program(data, (uintptr_t)argument, size)) return -EFAULT;
    int result = request->handle(file, data);
    if (direction & _IOC_READ && !copy_to_program((uintptr_t)argument, data, size)) return -EFAULT;
    return result;
}

static int node_ioctl(struct vnpu_file *file, uint32_t number, void *argument) {
    const struct vnpu_node *node = file->node;
    if (_IOC_TYPE(number) != DRM_IOCTL_BASE || !node->text[0]) return -ENOTTY;
    const struct vnpu_request *requests = drm_requests;
    if (_IOC_NR(number) >= DRM_COMMAND_BASE && _IOC_NR(number) < DRM_COMMAND_END) {
        if (node->kind != NODE_NPU) {
            violation(KERNEL_NAME, "request %#x went to %s, whose driver is '%s' and not the NPU's", number,
                      node->path, node->text);
            return -EINVAL;
        }
        if (!node->name_was_read)
            violation(KERNEL_NAME, "request %#x went to %s before DRM_IOCTL_VERSION had named its driver",
                      number, node->path);
        requests = settings()->driver == NPU_DRIVER_RKNPU ? rknpu_requests : rocket_requests;
    }
    /* GEM_CLOSE of a live handle cannot fail, and no program could recover if it did. */
    if (node->kind == NODE_NPU && _IOC_NR(number) != _IOC_NR(DRM_IOCTL_GEM_CLOSE)) {
        totals.ioctls++;
        if (fault_is_due(FAULT_IOCTL)) return -(int)fault_value(FAULT_ERRNO, EIO);
    }
    const struct vnpu_request *request = find_request(requests, number);
    return request ? call_handler(file, request, number, argument) : -EINVAL;
}

static int exported_ioctl(struct vnpu_buffer *buffer, uint32_t number, void *argument) {
    struct dma_buf_sync sync;
    if (number != DMA_BUF_IOCTL_SYNC) return -ENOTTY;
    if (!copy_from_program(&sync, (uintptr_t)argument, sizeof sync)) return -EFAULT;
    if (sync.flags & ~DMA_BUF_SYNC_VALID_FLAGS_MASK || !(sync.flags & DMA_BUF_SYNC_RW)) return -EINVAL;
    (sync.flags & DMA_BUF_SYNC_END ? cache_write_back : cache_invalidate)(buffer, 0, buffer->size);
    return 0;
}

static bool is_submit(uint32_t request) {
    return _IOC_NR(request) == _IOC_NR(is_rocket() ? ROCKET_SUBMIT : RKNPU_SUBMIT);
}

int kernel_ioctl(int fd, uint32_t request, void *argument) {
    arrival_ns = kernel_now_ns();
    note_request_arrival();
    if (has_fault(FAULT_SLOW_SUBMIT) && is_submit(request)) usleep(SLOW_SUBMIT_US);
    lock();
    struct vnpu_file *file = file_of(fd);
    int result = -EBADF;
    if (file && file->node)
        result = node_ioctl(file, request, argument);
    else if (file)
        result = exported_ioctl(file->exported, request, argument);
    unlock();
    return result;
}

static int map_buffer(const struct vnpu_file *file, void **address, size_t size, int protection, int flags,
                      uint64_t offset) {
    const struct vnpu_buffer *buffer = file->exported;
    for (size_t i = 0; !buffer && i < file->handles.count; i++)
        if (file->handles.items[i] && file->handles.items[i]->map_offset == offset)
            buffer = file->handles.items[i];
    if (!file->exported) offset = 0;
    if (!buffer || offset > buffer->size || size > buffer->size - offset || !(flags & MAP_SHARED))
        return -EINVAL;
    if (buffer->unmappable) return -ENXIO;
    if (fault_is_due(FAULT_MMAP)) return -ENOMEM;
    /* With two copies the pages exist already, and mapping them at once is far quicker than a fault for each.
     */
    *address = mmap(*address, size, protection, flags | (buffer->shadow ? MAP_POPULATE : 0), buffer->fd,
                    (off_t)offset);
    if (*address == MAP_FAILED) return -errno;
    if (settings()->driver == NPU_DRIVER_RKNPU) madvise(*address, size, MADV_DONTFORK);
    return 0;
}

int kernel_mmap(void **address, size_t size, int protection, int flags, int fd, off_t offset) {
    lock();
    const struct vnpu_file *file = file_of(fd);
    int result = file ? map_buffer(file, address, size, protection, flags, offset) : -EBADF;
    unlock();
    return result;
}

__attribute__((constructor)) static void start(void) {
    if (settings()->enabled) pthread_atfork(lock, unlock, unlock_in_child);
}

static void close_at_exit(struct vnpu_file *file) {
    /* Only a warning: a kernel first takes down the process's memory, which may be pause enough. */
    if (rocket_job_lingers(file))
        warn_of(KERNEL_LIFETIME,
                "the program ends just after a job, which the kernel may not have freed; pause first");
    rocket_before_close(file, NULL);
}

__attribute__((destructor)) static void finish(void) {
    if (!totals.in_use || holds_lock) return; /* A signal handler may call exit in the middle of a request. */
    lock();
    size_t fds = file_collect();
    file_each(close_at_exit);
    report_at_exit((struct leaks){.buffers = live_buffer_count() + file_abandoned_buffers(),
                                  .mappings = live_mapping_count(),
                                  .fds = fds});
    unlock();
}
