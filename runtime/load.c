/* Loading, cloning and freeing models. */
#include "runtime/load.h"

#include "runtime/arenas.h"
#include "runtime/blob_check.h"
#include "runtime/sharing.h"
#include "runtime/sized_struct.h"
#include "runtime/submit.h"
#include "runtime/working_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ork_status index_tensors_and_arenas(ork_model *model) {
    const struct blob *blob = model->blob;
    model->host_arenas = calloc(blob->arena_count + 1, sizeof *model->host_arenas);
    model->tensors = calloc(blob->tensor_count + 1, sizeof *model->tensors);
    model->tensor_order = calloc(blob->tensor_count + 1, sizeof *model->tensor_order);
    model->by_name = calloc(blob->tensor_count + 1, sizeof *model->by_name);
    model->ring_ends = calloc(blob->state_count + 1, sizeof *model->ring_ends);
    if (!model->host_arenas || !model->tensors || !model->tensor_order || !model->by_name ||
        !model->ring_ends)
        return MODEL_NO_MEMORY();
    for (uint32_t i = 0; i < blob->arena_count; i++) {
        model->host_arenas[i] = blob_host_arena(&blob->arenas[i]);
        model->host_arenas[i].base = model_arena(model, i)->buffer.cpu;
        model->host_arenas[i].unclean = &model->arenas[i].unclean;
    }
    for (size_t i = 0; i < blob->tensor_count; i++)
        model->input_count += blob->tensors[i].role == TENSOR_INPUT;
    size_t next[] = {[TENSOR_INPUT] = 0, [TENSOR_OUTPUT] = model->input_count};
    for (uint32_t i = 0; i < blob->tensor_count; i++) model->tensor_order[next[blob->tensors[i].role]++] = i;
    model_sort_names(model);
    memcpy(model->dims, blob->schedules[blob->schedule_count - 1].limit, sizeof model->dims);
    return ORK_OK;
}

static bool overlaps_steps(const ork_model *model) {
    for (size_t i = 0; i < model->blob->step_count; i++)
        if (model->blob->footprints[i].overlapped && model_may_overlap(model, i + 1)) return true;
    return false;
}

static ork_status equip_model(ork_model *model, const ork_model *lender) {
    const ork_device_options *options = &model->device->options;
    TRY(working_memory_open(model, lender));
    TRY(index_tensors_and_arenas(model));
    TRY(prepare_steps(model));
    model->work_ns = calloc(model->blob->step_count + 1, sizeof *model->work_ns);
    if (!model->work_ns) return MODEL_NO_MEMORY();
    TRY(queue_open(&model->queue, model->blob->step_count, submit_run, model));
    return overlaps_steps(model) ? queue_start_thread(&model->queue, options->host_cpus) : ORK_OK;
}

static void destroy_model(ork_model *model) {
    started_run_close(&model->started);
    queue_close(&model->queue);
    free_prepared_steps(model);
    working_memory_close(model);
    free(model->host_arenas);
    free(model->tensors);
    free(model->ring_ends);
    free(model->tensor_order);
    free(model->by_name);
    free(model->work_ns);
    shared_release(model->device, model->shared);
    free(model);
}

static ork_status make_model(ork_device *device, struct model_shared *shared, uint32_t core_mask,
                             const ork_model *lender, ork_model **made) {
    TRY(device_cores_on_chip(core_mask, shared->blob.isa, &core_mask));
    ork_model *model = calloc(1, sizeof *model);
    if (!model) return MODEL_NO_MEMORY();
    *model = (ork_model){.device = device,
                         .shared = shared,
                         .blob = &shared->blob,
                         .process = getpid(),
                         .core_mask = core_mask};
    shared->references++;
    ork_status status = equip_model(model, lender);
    if (status != ORK_OK) {
        destroy_model(model);
        return status;
    }
    device->models++;
    *made = model;
    return ORK_OK;
}

ork_status ork_model_free(ork_model *model) {
    if (!model) return ORK_OK;
    ork_device *device = model->device;
    /* A forked child has no threads to stop, and would free the parent's buffers. */
    if (model->process == getpid()) destroy_model(model);
    device->models--;
    return ORK_OK;
}

static void copy_values(const ork_model *model, ork_model *copy) {
    const struct blob *blob = model->blob;
    memcpy(copy->dims, model->dims, sizeof copy->dims);
    for (size_t i = 0; i < blob->arena_count; i++) {
        if (!arena_holds_states(blob->arenas[i].kind)) continue;
        memcpy(copy->arenas[i].buffer.cpu, model->arenas[i].buffer.cpu, blob->arenas[i].size);
        byte_range_widen(&copy->arenas[i].unclean, 0, blob->arenas[i].size);
    }
    for (size_t i = 0; i < blob->tensor_count; i++) {
        const struct blob_tensor *tensor = &blob->tensors[i];
        copy->tensors[i] = model->tensors[i];
        if (model->tensors[i].dims[0])
            memcpy(model_tensor_bytes(copy, tensor), model_tensor_bytes(model, tensor),
                   blob_tensor_bytes(tensor, model->tensors[i].dims));
    }
    memcpy(copy->ring_ends, model->ring_ends, blob->state_count * sizeof *copy->ring_ends);
}

static ork_status read_options(const ork_model_options *given, ork_model_options *options) {
    return take_struct(options, given, sizeof *options, FIRST_SIZE(ork_model_options, core_mask));
}

ork_status ork_model_clone_with(ork_model *model, const ork_model_options *options, ork_model **clone) {
    if (clone) *clone = NULL;
    if (!model || !clone) return ork_fail(ORK_ERROR_ARGUMENT, "ork_model_clone was given NULL");
    ork_device *device = model->device;
    ork_model_options whole;
    uint32_t core_mask;
    TRY(device_check_owner(device));
    TRY(model_check_idle(model));
    TRY(read_options(options, &whole));
    if (whole.first_domain || whole.shares_with)
        return ork_fail(ORK_ERROR_ARGUMENT, "first_domain and shares_with are for loading, not for a clone");
    TRY(device_read_core_mask(device, whole.core_mask ? whole.core_mask : model->core_mask, &core_mask));

    /* Where cores share no memory, other cores need their own weights. */
    struct model_shared *copy = NULL;
    bool moves = device->lanes_apart && core_mask != model->core_mask;
    ork_status status = moves ? shared_copy(device, model->shared, core_mask, &copy) : ORK_OK;
    if (status == ORK_OK) status = make_model(device, moves ? copy : model->shared, core_mask, NULL, clone);
    shared_release(device, copy);
    if (*clone) copy_values(model, *clone);
    return status;
}

ork_status ork_model_clone(ork_model *model, ork_model **clone) {
    return ork_model_clone_with(model, NULL, clone);
}

/* A model that borrows working memory has to run where that memory is. */
static ork_status follow_lender(const ork_device *device, struct load_options *options) {
    const ork_model *lender = options->shares_with;
    if (lender->device != device || lender->process != getpid())
        return ork_fail(ORK_ERROR_ARGUMENT, "shares_with names a model of another device or process");
    if (options->core_mask || options->first_domain)
        return ork_fail(ORK_ERROR_ARGUMENT, "with shares_with, leave core_mask and first_domain 0");
    options->core_mask = lender->core_mask;
    options->first_domain = lender->shared->first_domain;
    return model_check_idle(lender);
}

ork_status model_load(ork_device *device, const struct blob_source *source, struct load_options options,
                      ork_model **model) {
    *model = NULL;
    uint32_t core_mask;
    TRY(device_check_owner(device));
    if (options.shares_with) TRY(follow_lender(device, &options));
    TRY(device_read_core_mask(device, options.core_mask, &core_mask));
    struct model_shared *shared = NULL;
    ork_status status = shared_load(device, source, options, core_mask, &shared);
    if (status == ORK_OK) status = make_model(device, shared, core_mask, options.shares_with, model);
    shared_release(device, shared);
    return status;
}

static ork_status load_descriptor(ork_device *device, int fd, struct load_options options,
                                  ork_model **model) {
    struct stat file;
    if (fstat(fd, &file) != 0) return ork_fail(ORK_ERROR_IO, "cannot read the blob: %s", strerror(errno));
    if (!S_ISREG(file.st_mode))
        return ork_fail(ORK_ERROR_IO, "a blob must be a regular file, and this is %s",
                        S_ISDIR(file.st_mode) ? "a directory" : "a pipe or a device");
    return model_load(device, &(struct blob_source){.fd = fd, .size = file.st_size}, options, model);
}

ork_status model_load_file(ork_device *device, const char *path, struct load_options options,
                           ork_model **model) {
    *model = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* Or a pipe would wait for its writer. */
    if (fd < 0) return ork_fail(ORK_ERROR_IO, "%.400s: cannot open the blob: %s", path, strerror(errno));
    ork_status status = load_descriptor(device, fd, options, model);
    close(fd);
    return status == ORK_OK ? ORK_OK : ork_fail(status, "%.400s: %s", path, ork_error_message());
}

struct load_options load_options_from_environment(void) {
    const char *record = secure_getenv("ORK_RECORD");
    const char *step = secure_getenv("ORK_STEP");
    return (struct load_options){.record = record && *record ? record : NULL,
                                 .step = step && *step && strcmp(step, "0") != 0};
}

static ork_status read_load_options(const ork_model_options *given, struct load_options *options) {
    ork_model_options whole;
    TRY(read_options(given, &whole));
    *options = load_options_from_environment();
    options->core_mask = whole.core_mask;
    options->first_domain = whole.first_domain;
    options->shares_with = whole.shares_with;
    return ORK_OK;
}

ork_status ork_model_load_with(ork_device *device, const void *bytes, size_t size,
                               const ork_model_options *options, ork_model **model) {
    if (model) *model = NULL;
    if (!device || !bytes || !model) return ork_fail(ORK_ERROR_ARGUMENT, "ork_model_load was given NULL");
    struct load_options whole;
    TRY(read_load_options(options, &whole));
    return model_load(device, &(struct blob_source){.bytes = bytes, .fd = -1, .size = size}, whole, model);
}

ork_status ork_model_load_file_with(ork_device *device, const char *path, const ork_model_options *options,
                                    ork_model **model) {
    if (model) *model = NULL;
    if (!device || !path || !model) return ork_fail(ORK_ERROR_ARGUMENT, "ork_model_load_file was given NULL");
    struct load_options whole;
    TRY(read_load_options(options, &whole));
    return model_load_file(device, path, whole, model);
}

ork_status ork_model_load(ork_device *device, const void *bytes, size_t size, ork_model **model) {
    return ork_model_load_with(device, bytes, size, NULL, model);
}

ork_status ork_model_load_file(ork_device *device, const char *path, ork_model **model) {
    return ork_model_load_file_with(device, path, NULL, model);
}
