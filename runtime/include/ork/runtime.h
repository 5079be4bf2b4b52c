/* libork: loads a blob made by orkc and runs it on the NPU.
 *
 * No call exits, aborts or prints (but for ORK_STEP), and ork_run allocates nothing. Several models may share
 * a device; each is used by one thread at a time. Set `size` in every struct to its sizeof before passing it.
 */
#ifndef ORK_RUNTIME_H
#define ORK_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ORK_API __attribute__((visibility("default")))
#define ORK_MAX_RANK 6

typedef enum ork_status {
    ORK_OK = 0,
    ORK_ERROR_ARGUMENT = 1, /* A wrong name, size or order of calls. */
    ORK_ERROR_NO_DEVICE = 2,
    ORK_ERROR_PERMISSION = 3,
    ORK_ERROR_NO_MEMORY = 4,
    ORK_ERROR_IO = 5,
    ORK_ERROR_BLOB = 6, /* Damaged, truncated, newer, or for another chip. */
    ORK_ERROR_TIMEOUT = 7,
    ORK_ERROR_DEVICE = 8,
    ORK_ERROR_RANGE = 9, /* A position past a state, an id past a table, or a sum past i32. */
} ork_status;

/* ORK_I4 takes a byte an element in inputs and outputs. */
typedef enum ork_type { ORK_F32, ORK_F16, ORK_BF16, ORK_I32, ORK_I8, ORK_I4 } ork_type;

typedef enum ork_driver { ORK_DRIVER_AUTO, ORK_DRIVER_RKNPU, ORK_DRIVER_ROCKET } ork_driver;

typedef struct ork_device ork_device;
typedef struct ork_model ork_model;

/* Zero in any member but `size` asks for the default. */
typedef struct ork_device_options {
    size_t size;
    ork_driver driver;
    const char *path;      /* The device node; by default it is searched for. */
    uint32_t core_mask;    /* Bit i allows core i. With fewer cores than lanes, lanes run in turn. */
    uint32_t timeout_ms;   /* For one submit. */
    uint32_t host_threads; /* By default one for each big core. */
    uint64_t host_cpus;    /* Bit i allows CPU i to the threads that the library starts. */
} ork_device_options;

typedef struct ork_dim_info {
    size_t size;
    const char *name;
    int64_t bound, value;
} ork_dim_info;

typedef struct ork_tensor_info {
    size_t size;
    const char *name;
    ork_type type;
    int32_t rank;
    int64_t shape[ORK_MAX_RANK];  /* At the current dims. */
    int32_t dim[ORK_MAX_RANK];    /* The index of the dim that an axis is a multiple of, or -1. */
    int64_t factor[ORK_MAX_RANK]; /* That multiple, or the axis's constant size. */
    size_t bytes;                 /* At the current dims. */
    float scale;                  /* Of a value from `quantize`; otherwise 0. */
} ork_tensor_info;

/* The last run. Times are wall-clock times on this machine, so on a simulator they say nothing of a board. */
typedef struct ork_run_stats {
    size_t size;
    uint64_t submits, tasks, host_steps;
    uint64_t macs, npu_bytes_read, npu_bytes_written, synced_bytes;
    uint64_t total_ns, device_ns, host_ns;
} ork_run_stats;

/* Explains the calling thread's last failure. */
ORK_API const char *ork_error_message(void);
ORK_API const char *ork_version(void);

/* `options` may be NULL. Never falls back to the simulator; see <ork/sim.h> for that. */
ORK_API ork_status ork_device_open(const ork_device_options *options, ork_device **device);
/* "rknpu", "rocket" or "sim". */
ORK_API ork_status ork_device_name(const ork_device *device, const char **name);
/* Refused while the device has models. NULL is allowed. */
ORK_API ork_status ork_device_close(ork_device *device);

/* The model keeps no pointer into `bytes`. */
ORK_API ork_status ork_model_load(ork_device *device, const void *bytes, size_t size, ork_model **model);
ORK_API ork_status ork_model_load_file(ork_device *device, const char *path, ork_model **model);
/* Shares the weights, and starts with its own copy of the state, dims and inputs. Either may be freed first.
 */
ORK_API ork_status ork_model_clone(ork_model *model, ork_model **clone);
/* NULL is allowed. */
ORK_API ork_status ork_model_free(ork_model *model);

/* Strings stay valid until the model is freed. */
ORK_API ork_status ork_dim_count(const ork_model *model, size_t *count);
ORK_API ork_status ork_input_count(const ork_model *model, size_t *count);
ORK_API ork_status ork_output_count(const ork_model *model, size_t *count);
ORK_API ork_status ork_dim_at(const ork_model *model, size_t index, ork_dim_info *info);
ORK_API ork_status ork_input_at(const ork_model *model, size_t index, ork_tensor_info *info);
ORK_API ork_status ork_output_at(const ork_model *model, size_t index, ork_tensor_info *info);
ORK_API ork_status ork_get_meta(const ork_model *model, const char *key, const char **value);

/* Set dims first: each starts at its bound, and `bytes` must be the tensor's size at the current dims.
 * Inputs are copied and persist from run to run. After a failed run, outputs are refused until a good one. */
ORK_API ork_status ork_set_dim(ork_model *model, const char *name, int64_t value);
ORK_API ork_status ork_set_input(ork_model *model, const char *name, const void *data, size_t bytes);
ORK_API ork_status ork_run(ork_model *model);
ORK_API ork_status ork_get_output(const ork_model *model, const char *name, void *data, size_t bytes);
ORK_API ork_status ork_get_stats(const ork_model *model, ork_run_stats *stats);

/* All of a model's `state` tensors, as one block that suits any model loaded from the same blob. */
ORK_API ork_status ork_state_size(const ork_model *model, size_t *bytes);
ORK_API ork_status ork_get_state(const ork_model *model, void *data, size_t bytes);
ORK_API ork_status ork_set_state(ork_model *model, const void *data, size_t bytes);
ORK_API ork_status ork_reset_state(ork_model *model);

#ifdef __cplusplus
}
#endif

#endif
