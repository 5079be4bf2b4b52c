#include "bindings/ggml/buffer.h"

#include "bindings/ggml/residents.h"

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

enum { CACHE_LINE = 64 };

static struct ggml_backend_buffer_type buffer_type;
static _Atomic uint64_t total_bytes;
static _Atomic bool has_held_adapter;

static void forget_bytes(ggml_backend_buffer_t buffer, const void *bytes, size_t size) {
    if (buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS) residents_forget(bytes, size);
}

static void free_wrapper(ggml_backend_buffer_t buffer) {
    residents_forget(buffer->context, buffer->size);
    total_bytes -= buffer->size;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    free_wrapper(buffer);
    free(buffer->context);
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return buffer->context;
}

static enum ggml_status init_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor) {
    (void)buffer;
    if (is_adapter(tensor)) has_held_adapter = true;
    return GGML_STATUS_SUCCESS;
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t size) {
    forget_bytes(buffer, (char *)tensor->data + offset, size);
    memset((char *)tensor->data + offset, value, size);
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t size) {
    forget_bytes(buffer, (char *)tensor->data + offset, size);
    memcpy((char *)tensor->data + offset, data, size);
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t size) {
    (void)buffer;
    memcpy(data, (const char *)tensor->data + offset, size);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    forget_bytes(buffer, buffer->context, buffer->size);
    memset(buffer->context, value, buffer->size);
}

static ggml_backend_buffer_t make_buffer(void *bytes, size_t size, void (*release)(ggml_backend_buffer_t)) {
    struct ggml_backend_buffer_i interface = {
        .free_buffer = release,
        .get_base = get_base,
        .init_tensor = init_tensor,
        .memset_tensor = memset_tensor,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .clear = clear,
    };
    total_bytes += size;
    return ggml_backend_buffer_init(&buffer_type, interface, bytes, size);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    (void)type;
    return "ORK";
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    (void)type;
    void *bytes;
    return posix_memalign(&bytes, CACHE_LINE, size) == 0 ? make_buffer(bytes, size, free_buffer) : NULL;
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return TENSOR_ALIGNMENT;
}

static bool is_host(ggml_backend_buffer_type_t type) {
    (void)type;
    return true;
}

static struct ggml_backend_buffer_type buffer_type = {
    .iface = {.get_name = get_name,
              .alloc_buffer = alloc_buffer,
              .get_alignment = get_alignment,
              .is_host = is_host},
};

ggml_backend_buffer_type_t buffer_type_of(ggml_backend_dev_t device) {
    if (!buffer_type.device) buffer_type.device = device;
    return &buffer_type;
}

ggml_backend_buffer_t buffer_wrap(ggml_backend_dev_t device, void *bytes, size_t size,
                                  size_t largest_tensor) {
    (void)device, (void)largest_tensor;
    return make_buffer(bytes, size, free_wrapper);
}

bool buffer_is_ours(ggml_backend_buffer_t buffer) {
    return buffer->buft == &buffer_type;
}

bool is_model_weight(const struct ggml_tensor *tensor) {
    return tensor->buffer && tensor->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

bool is_watched(const struct ggml_tensor *tensor) {
    /* The CPU trains a parameter in place. */
    return is_model_weight(tensor) && buffer_is_ours(tensor->buffer) &&
           !(tensor->flags & GGML_TENSOR_FLAG_PARAM);
}

bool is_adapter(const struct ggml_tensor *tensor) {
    return strstr(tensor->name, ".lora_");
}

bool buffer_has_held_adapter(void) {
    return has_held_adapter;
}

uint64_t buffer_total_bytes(void) {
    return total_bytes;
}
