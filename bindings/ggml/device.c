/* What ggml sees when it loads the library: one device, or none, and the nodes that the device claims. */
#include "bindings/ggml/backend.h"
#include "bindings/ggml/buffer.h"
#include "bindings/ggml/compatibility.h"
#include "bindings/ggml/npu.h"
#include "bindings/ggml/residents.h"
#include "bindings/ggml/settings.h"

#include <ggml-backend-impl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Enough for a bias, a ReLU, its square and a gate. */
enum { MOST_STEPS_AFTER_PRODUCT = 4 };

static struct ggml_backend_reg registration;
static bool has_device;

/* An element-wise node is worth having only for the sake of a product, whose subgraph it can then join. */
static bool claims(const struct ggml_tensor *node, int steps_left) {
    struct operation operation;
    if (!operation_read(node, &operation)) return false;
    if (operation.kind == OPERATION_PRODUCT) {
        bool is_trained = is_model_weight(operation.weight) && !is_watched(operation.weight);
        return !is_trained && residents_want(operation.weight, ggml_nrows(node));
    }
    return steps_left > 0 && claims(operation.left.tensor, steps_left - 1) &&
           (!operation.right.tensor || claims(operation.right.tensor, steps_left - 1));
}

static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    (void)device;
    return is_view_or_leaf(node) || claims(node, MOST_STEPS_AFTER_PRODUCT);
}

static bool supports_buft(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    (void)device;
    return ggml_backend_buft_is_host(type);
}

static const char *device_name(ggml_backend_dev_t device) {
    (void)device;
    return "ORK";
}

static const char *device_description(ggml_backend_dev_t device) {
    (void)device;
    if (settings.simulates) return "Rockchip NPU, simulated";
    return strcmp(npu_machine().driver, "rocket") == 0 ? "Rockchip NPU, through rocket"
                                                       : "Rockchip NPU, through rknpu";
}

/* It has none of its own. */
static void device_memory(ggml_backend_dev_t device, size_t *available, size_t *total) {
    (void)device;
    *available = *total = 0;
}

/* llama.cpp uses such a device beside the CPU, without being asked, and leaves the KV cache on the CPU. */
static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

static void device_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){
        .name = device_name(device),
        .description = device_description(device),
        .type = device_type(device),
        .caps = {.buffer_from_host_ptr = true, .mmap_support = true},
    };
}

static struct ggml_backend_device the_device = {
    .iface = {.get_name = device_name,
              .get_description = device_description,
              .get_memory = device_memory,
              .get_type = device_type,
              .get_props = device_properties,
              .init_backend = backend_create,
              .get_buffer_type = buffer_type_of,
              .buffer_from_host_ptr = buffer_wrap,
              .supports_op = supports_op,
              .supports_buft = supports_buft},
    .reg = &registration,
};

static const char *registration_name(ggml_backend_reg_t self) {
    (void)self;
    return "ORK";
}

static size_t device_count(ggml_backend_reg_t self) {
    (void)self;
    return has_device;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t self, size_t index) {
    return index < device_count(self) ? &the_device : NULL;
}

static void *find_function(ggml_backend_reg_t self, const char *name) {
    (void)self;
    return strcmp(name, "ggml_backend_set_n_threads") == 0 ? (void *)backend_set_threads : NULL;
}

static void start(void) {
    if (!ggml_is_compatible()) return;
    registration = (struct ggml_backend_reg){
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = registration_name,
                  .get_device_count = device_count,
                  .get_device = get_device,
                  .get_proc_address = find_function},
    };
    buffer_type_of(&the_device);
    has_device = settings_read() && npu_open();
    if (!has_device) return;
    cache_open();
    /* ggml never tells a backend that the process is ending, and rocket must not be closed during a job. */
    atexit(residents_close);
}

ORK_API ggml_backend_reg_t ggml_backend_init(void);

ggml_backend_reg_t ggml_backend_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return registration.api_version ? &registration : NULL;
}
