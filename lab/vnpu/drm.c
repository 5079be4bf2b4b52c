/* The requests that DRM answers for every driver. */
#include "lab/vnpu/file.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rknpu_domains.h"
#include "lab/vnpu/settings.h"

#include <drm.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* `length` comes in as the room and goes out as the whole length. No NUL is written. */
static bool give_text(const char *text, char *to, __kernel_size_t *length) {
    size_t room = *length;
    *length = strlen(text);
    return !to || copy_to_program((uintptr_t)to, text, room < *length ? room : *length);
}

static int get_version(struct vnpu_file *file, void *argument) {
    struct drm_version *version = argument;
    struct vnpu_node *node = file->node;
    bool rknpu = node->kind == NODE_NPU && settings()->driver == NPU_DRIVER_RKNPU;
    version->version_major = 0;
    version->version_minor = 0;
    version->version_patchlevel = 0;
    if (rknpu) {
        bool old = has_fault(FAULT_OLD);
        version->version_minor = old ? 8 : 9;
        version->version_patchlevel = old ? 3 : 8;
    } else if (node->kind == NODE_NPU && has_fault(FAULT_USERSPACE)) {
        version->version_major = 1;
        version->version_minor = (int)fault_value(FAULT_USERSPACE, 0);
    }
    if (version->name && version->name_len > 0) node->name_was_read = true;
    bool copied = give_text(node->text, version->name, &version->name_len) &&
                  give_text("0", version->date, &version->date_len) &&
                  give_text("orkc virtual kernel", version->desc, &version->desc_len);
    return copied ? 0 : -EFAULT;
}

/* Empty, as it is until a master asks for SET_VERSION. libdrm's drmOpen takes any other as a node in use. */
static int get_unique(struct vnpu_file *file, void *argument) {
    (void)file;
    ((struct drm_unique *)argument)->unique_len = 0;
    return 0;
}

static int get_capability(struct vnpu_file *file, void *argument) {
    (void)file;
    struct drm_get_cap *capability = argument;
    if (capability->capability != DRM_CAP_PRIME) return -EOPNOTSUPP;
    capability->value = DRM_PRIME_CAP_IMPORT | DRM_PRIME_CAP_EXPORT;
    return 0;
}

static int close_handle(struct vnpu_file *file, void *argument) {
    uint32_t handle = ((struct drm_gem_close *)argument)->handle;
    const struct vnpu_buffer *buffer = handle_buffer(file, handle);
    if (buffer && buffer->references == 1 && settings()->driver == NPU_DRIVER_RKNPU)
        select_domain(domain_of(buffer), "GEM_CLOSE");
    return handle_close(file, handle);
}

/* Rockchip's runtime, and programs modelled on it, name each buffer and never use the name. */
static int name_handle(struct vnpu_file *file, void *argument) {
    struct drm_gem_flink *flink = argument;
    const struct vnpu_buffer *buffer = handle_buffer(file, flink->handle);
    if (buffer) flink->name = buffer->id;
    return buffer ? 0 : -ENOENT;
}

static int export_handle(struct vnpu_file *file, void *argument) {
    struct drm_prime_handle *prime = argument;
    if (prime->flags & ~(DRM_CLOEXEC | DRM_RDWR)) return -EINVAL;
    struct vnpu_buffer *buffer = handle_buffer(file, prime->handle);
    int fd = buffer ? file_open(NULL, buffer, prime->flags & DRM_CLOEXEC) : -ENOENT;
    if (fd >= 0) prime->fd = fd;
    return fd < 0 ? fd : 0;
}

/* The buffer stays in the address space that it was made in. */
static int import_fd(struct vnpu_file *file, void *argument) {
    struct drm_prime_handle *prime = argument;
    if (active_domain() != 0)
        violation(KERNEL_IMPORT,
                  "a buffer is imported while address domain %u is active; rknpu would map it there, and "
                  "later unmap its addresses in domain 0",
                  active_domain());
    const struct vnpu_file *source = file_of(prime->fd);
    if (!source || !source->exported) return fcntl(prime->fd, F_GETFD) < 0 ? -EBADF : -EINVAL;
    for (prime->handle = file->handles.count; prime->handle > 0; prime->handle--)
        if (handle_buffer(file, prime->handle) == source->exported) return 0;
    source->exported->references++;
    return handle_add(file, source->exported, &prime->handle);
}

const struct vnpu_request drm_requests[] = {
    {DRM_IOCTL_VERSION, get_version, NULL},          {DRM_IOCTL_GET_UNIQUE, get_unique, NULL},
    {DRM_IOCTL_GET_CAP, get_capability, NULL},       {DRM_IOCTL_GEM_CLOSE, close_handle, NULL},
    {DRM_IOCTL_GEM_FLINK, name_handle, NULL},        {DRM_IOCTL_PRIME_HANDLE_TO_FD, export_handle, NULL},
    {DRM_IOCTL_PRIME_FD_TO_HANDLE, import_fd, NULL}, {0},
};
