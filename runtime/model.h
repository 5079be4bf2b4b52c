/* A loaded model, as the loader leaves it for the executor. */
#ifndef ORK_RUNTIME_MODEL_H
#define ORK_RUNTIME_MODEL_H

#include "runtime/blob.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/host/host.h"
#include "runtime/queue.h"
#include "runtime/start.h"

#include <string.h>

_Static_assert((int)BLOB_MAX_DOMAINS <= (int)DEVICE_MAX_DOMAINS,
               "a device takes a checked blob's domains as they are");

#define MODEL_NO_MEMORY() ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the model's records")

struct loaded_arena {
    struct device_buffer buffer; /* Outside the NPU's window, just `cpu` and `size`. */
    void *heap;                  /* What to free, there. */
    bool is_mapping;             /* In place of `heap`, for an arena in which mirrors may be put. */
    struct byte_range unclean;   /* See struct host_arena. */
};

/* What a model shares with its clones. Where lanes are apart, a clone on other cores has a copy with its own
 * weights. The blob's records and the recorder then stay the original's, which lasts until all copies are
 * gone. */
struct model_shared {
    _Atomic int references;
    struct model_shared *original;     /* Itself, unless it is a copy. */
    _Atomic int versions;              /* Of an original: itself while it has references, and its copies. */
    uint8_t lane_cores[NPU_MAX_CORES]; /* Where lanes are apart: the core whose address spaces each uses. */
    uint32_t first_domain;             /* The device's number for the blob's domain 0. */
    struct blob blob;
    struct loaded_arena *constants; /* By the blob's arena numbers, with the others left empty. */
    struct trace_writer *recorder;
    bool stepping;
    /* NULL unless each lane works on mirrors. Then all arenas lie in the host's memory. */
    struct mirror_plan *mirror_plan;
    struct device_buffer *weight_mirrors; /* By the plan's buffer numbers, with the others left empty. */
};

struct sync_range {
    struct device_buffer *buffer;
    uint32_t offset, size;
};

/* How a submit step runs. Only the host writes what is cleaned, and only the NPU what is invalidated, so no
 * sync can lose a write, however wide it is. */
struct prepared_step {
    struct device_submit *submits; /* One, or one for each task when stepping. */
    uint32_t submit_count;
    struct device_submit *lane_submits[NPU_MAX_CORES]; /* With mirrors, these take their place. */
    struct sync_range *cleans, *invalidates;           /* Before the submits, and after. */
    uint32_t clean_count, invalidate_count;
    const struct blob_prefix *prefix; /* What this run takes of it; NULL for all. */
};

/* A model's share of one address domain. */
struct prepared_domain {
    struct device_buffer commands;
    struct device_submit *submits;
    size_t submit_count;
    bool on_device; /* The device has prepared the submits too. */
};

/* All of a model's submits, ready to run. */
struct prepared_steps {
    struct prepared_domain domains[DEVICE_MAX_SPACES]; /* By the blob's numbers, or by mirror_space. */
    struct prepared_step *steps;                       /* By the blob's step numbers. */
    struct device_submit *submits;                     /* Domain after domain. */
    struct device_task *tasks;
    /* When stepping, two for each task. One that looks up a table runs from here, after that table's load. */
    struct device_task *pairs;
    /* With mirrors, by task: the buffers of the tasks from there up to the next that may be skipped. */
    struct device_reach *reaches;
    struct device_buffer **buffer_lists;
    struct sync_range *syncs;
};

/* The dims at which a tensor's bytes were written; all 0 while it has none. */
struct tensor_state {
    uint32_t dims[BLOB_MAX_DIMS];
    bool is_in_place; /* The caller can write this input at any time, so each run checks its values. */
};

struct ork_model {
    ork_device *device;
    struct model_shared *shared;
    const struct blob *blob;
    pid_t process;      /* The one that has its threads. */
    uint32_t core_mask; /* Some of its chip's cores; never 0. */
    struct working_memory *working;
    struct loaded_arena *arenas; /* With the constant ones left empty. */
    struct host_arena *host_arenas;
    struct device_buffer *mirrors; /* By the mirror plan's buffer numbers, or NULL. */
    struct prepared_steps prepared;
    struct host_pool *pool;
    struct submit_queue queue; /* It has a thread only if host steps may overlap some submit. */
    struct started_run started;
    uint64_t *work_ns; /* By step: how long the calling thread's part last took; 0 if it has not run. */
    uint32_t dims[BLOB_MAX_DIMS];
    struct tensor_state *tensors;
    uint32_t *tensor_order; /* The blob's tensor numbers: inputs, then outputs. */
    uint32_t *by_name;      /* Indexes of the inputs, then of the outputs, each sorted by name. */
    size_t input_count;
    /* By state: where a ring's stores have reached since the last one at position 0. It is 0 once the caller
     * has set the ring's contents, of which nothing is then known. */
    uint32_t *ring_ends;
    /* A model is displaced when another takes a turn in its working memory. */
    enum { NOT_RUN, RUN_FAILED, RUN_GOOD, DISPLACED } outcome;
    uint32_t run_dims[BLOB_MAX_DIMS];
    ork_run_stats stats;
};

/* The device's number for one of the blob's address domains, as a lane sees it. */
static inline uint32_t model_device_domain(const ork_device *device, const struct model_shared *shared,
                                           uint32_t domain, uint32_t lane) {
    domain += shared->first_domain;
    return device->lanes_apart ? domain * NPU_MAX_CORES + shared->lane_cores[lane] : domain;
}

static inline struct loaded_arena *model_arena(const ork_model *model, uint32_t arena) {
    bool shared = arena_is_constant(model->blob->arenas[arena].kind);
    return shared ? &model->shared->constants[arena] : &model->arenas[arena];
}

static inline uint8_t *model_tensor_bytes(const ork_model *model, const struct blob_tensor *tensor) {
    return model->arenas[tensor->arena].buffer.cpu + tensor->offset;
}

static inline int32_t model_guard_value(const ork_model *model, const struct blob_guard *guard) {
    int32_t value;
    memcpy(&value, model->host_arenas[guard->arena].base + guard->offset, sizeof value);
    return value;
}

/* Whether the step may start while submits that it does not wait for are queued. A device that syncs only
 * whole buffers must have the NPU's arenas to itself. */
static inline bool model_may_overlap(const ork_model *model, size_t step) {
    if (model->shared->stepping || model->shared->recorder) return false;
    return model->mirrors || model->device->ranged_sync || !model->blob->footprints[step].uses_window;
}

/* ork_run, without its checks of the call. */
ork_status model_run(ork_model *model);
/* Refuses a call between ork_start and the end of ork_wait. */
ork_status model_check_idle(const ork_model *model);
/* Refuses values that the input's type does not have. */
ork_status model_check_values(const ork_model *model, const struct blob_tensor *tensor, const void *data);

/* The first schedule that holds the dims. It also sets the dim for the rest of that schedule's rows. */
const struct blob_schedule *model_choose_schedule(ork_model *model);

/* A dim of the tensor's that is no longer as in `dims`, or -1. */
int model_changed_dim(const ork_model *model, const struct blob_tensor *tensor,
                      const uint32_t dims[BLOB_MAX_DIMS]);

/* Its index among the inputs or the outputs, or SIZE_MAX. */
size_t model_tensor_index(const ork_model *model, enum blob_tensor_role role, const char *name);
/* Fills `by_name`, once `tensor_order` is there. */
void model_sort_names(ork_model *model);

/* Before a run: refuses a position whose window a ring no longer holds. */
ork_status model_check_rings(const ork_model *model);
/* After a good run. */
void model_advance_rings(ork_model *model);

/* Refuses a model that this machine's memory could never hold. */
ork_status check_memory(const ork_device *device, const struct blob *blob);
/* Whether so many more bytes would still leave the rest of the machine its share of the RAM. */
bool has_memory_to_spare(const struct blob *blob, uint64_t extra);

/* Writes the relocated commands and prepares each submit, once the arenas are there. */
ork_status prepare_steps(ork_model *model);
/* Also after that has failed. */
void free_prepared_steps(ork_model *model);

/* Runs a submit between the two halves of its trace. */
ork_status record_submit(const ork_model *model, const char *what, const struct device_submit *submit,
                         struct device_failure *failure);

#endif
