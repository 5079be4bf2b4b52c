/* Loading, cloning and freeing models. */
#include "runtime/load.h"

#include "runtime/blob_check.h"
#include "runtime/mirror/mirrors.h"
#include "runtime/submit.h"
#include "runtime/trace_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Large blocks stay untouched, so a long cache costs memory only as it fills. */
static bool allocate_on_host(uint64_t size, bool as_mapping, struct loaded_arena *arena) {
    if (size > SIZE_MAX - BLOB_CACHE_LINE) return false;
    if (as_mapping) {
        void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) return false;
        arena->is_mapping = true;
        arena->buffer.cpu = pages;
    } else {
        arena->heap = calloc(size + BLOB_CACHE_LINE - 1, 1);
        if (!arena->heap) return false;
        arena->buffer.cpu = (uint8_t *)arena->heap + -(uintptr_t)arena->heap % BLOB_CACHE_LINE;
    }
    arena->buffer.size = size;
    return true;
}

/* Host memory starts as zeros; device memory is left to fill_arena. */
static ork_status allocate_arena(ork_device *device, const struct model_shared *shared, uint32_t index,
                                 struct loaded_arena *arena) {
    const struct blob *blob = &shared->blob;
    const struct blob_arena *entry = &blob->arenas[index];
    const char *name = blob_string(blob, entry->name);
    if (arena_is_on_device(entry->kind) && !shared->mirror_plan) {
        struct device_buffer buffer = {0};
        ork_status status = device->ops->allocate(device, entry->domain, entry->size, &buffer);
        if (status != ORK_OK) return ork_fail(status, "arena '%.64s': %s", name, ork_error_message());
        arena->buffer = buffer;
        return ORK_OK;
    }
    if (allocate_on_host(entry->size, arena_is_exchanged(entry->kind), arena)) return ORK_OK;
    return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the %" PRIu64 " bytes of arena '%.64s'", entry->size,
                    name);
}

static ork_status fill_arena(ork_device *device, const struct blob_source *source, const struct blob *blob,
                             uint32_t index, struct loaded_arena *arena) {
    size_t filled = source ? blob->arenas[index].size : 0;
    if (source) TRY(blob_read_arena(source, blob, index, arena->buffer.cpu));
    if (arena->heap || arena->is_mapping) return ORK_OK;
    memset(arena->buffer.cpu + filled, 0, arena->buffer.size - filled);
    return device->ops->to_device(device, &arena->buffer, 0, arena->buffer.size);
}

/* Makes the constant arenas if there is a source to read them from, and otherwise the rest. */
static ork_status make_arenas(ork_device *device, const struct blob_source *source,
                              struct model_shared *shared, struct loaded_arena **arenas) {
    const struct blob *blob = &shared->blob;
    *arenas = calloc(blob->arena_count + 1, sizeof **arenas);
    if (!*arenas) return MODEL_NO_MEMORY();
    for (uint32_t i = 0; i < blob->arena_count; i++) {
        if (arena_is_constant(blob->arenas[i].kind) != (source != NULL)) continue;
        TRY(allocate_arena(device, shared, i, &(*arenas)[i]));
        TRY(fill_arena(device, source, blob, i, &(*arenas)[i]));
        if (shared->mirror_plan && blob->arenas[i].kind == ARENA_WEIGHTS)
            TRY(mirrors_load_weights(device, shared, i));
    }
    return ORK_OK;
}

static void free_arenas(ork_device *device, struct loaded_arena *arenas, size_t count) {
    for (size_t i = 0; arenas && i < count; i++) {
        if (arenas[i].heap)
            free(arenas[i].heap);
        else if (arenas[i].is_mapping)
            munmap(arenas[i].buffer.cpu, arenas[i].buffer.size);
        else if (arenas[i].buffer.cpu)
            device->ops->release(device, &arenas[i].buffer);
    }
    free(arenas);
}

static ork_status load_shared(ork_device *device, const struct blob_source *source,
                              struct load_options options, struct model_shared *shared) {
    shared->stepping = options.step;
    TRY(blob_read_for(source, device->chip, &shared->blob));
    TRY(check_memory(device, &shared->blob));
    /* A step or a recording has to show the arenas as the blob has them. */
    if (!options.step && !options.record) TRY(mirrors_choose(device, shared));
    uint32_t domains = blob_domain_count(&shared->blob);
    if (domains > 1 && device->ops->open_domains) TRY(device->ops->open_domains(device, domains));
    TRY(make_arenas(device, source, shared, &shared->constants));
    int error = options.record ? trace_writer_open(options.record, &shared->recorder) : 0;
    if (!error) return ORK_OK;
    return ork_fail(error == ENOMEM ? ORK_ERROR_NO_MEMORY : ORK_ERROR_IO, "cannot record in '%s': %s",
                    options.record, strerror(error));
}

static void release_shared(ork_device *device, struct model_shared *shared) {
    if (atomic_fetch_sub(&shared->references, 1) > 1) return;
    trace_writer_close(shared->recorder);
    free_arenas(device, shared->constants, shared->blob.arena_count);
    mirrors_free_shared(device, shared);
    blob_free(&shared->blob);
    free(shared);
}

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

static ork_status equip_model(ork_model *model) {
    const ork_device_options *options = &model->device->options;
    TRY(make_arenas(model->device, NULL, model->shared, &model->arenas));
    if (model->shared->mirror_plan) TRY(mirrors_allocate(model));
    TRY(index_tensors_and_arenas(model));
    TRY(prepare_steps(model));
    TRY(host_pool_create(options->host_threads, options->host_cpus, model->blob->host_scratch_bytes,
                         &model->pool));
    model->work_ns = calloc(model->blob->step_count + 1, sizeof *model->work_ns);
    if (!model->work_ns) return MODEL_NO_MEMORY();
    TRY(queue_open(&model->queue, model->blob->step_count, submit_run, model));
    return overlaps_steps(model) ? queue_start_thread(&model->queue, options->host_cpus) : ORK_OK;
}

static void destroy_model(ork_model *model) {
    queue_close(&model->queue);
    if (model->pool) host_pool_destroy(model->pool);
    free_prepared_steps(model);
    mirrors_release(model);
    free_arenas(model->device, model->arenas, model->blob->arena_count);
    free(model->host_arenas);
    free(model->tensors);
    free(model->ring_ends);
    free(model->tensor_order);
    free(model->by_name);
    free(model->work_ns);
    release_shared(model->device, model->shared);
    free(model);
}

static ork_status make_model(ork_device *device, struct model_shared *shared, ork_model **made) {
    ork_model *model = calloc(1, sizeof *model);
    if (!model) return MODEL_NO_MEMORY();
    *model = (ork_model){.device = device, .shared = shared, .blob = &shared->blob, .process = getpid()};
    shared->references++;
    ork_status status = equip_model(model);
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

ork_status ork_model_clone(ork_model *model, ork_model **clone) {
    if (clone) *clone = NULL;
    if (!model || !clone) return ork_fail(ORK_ERROR_ARGUMENT, "ork_model_clone was given NULL");
    TRY(device_check_owner(model->device));
    ork_model *copy = NULL;
    ork_status status = make_model(model->device, model->shared, &copy);
    if (!copy) return status;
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
    *clone = copy;
    return ORK_OK;
}

ork_status model_load(ork_device *device, const struct blob_source *source, struct load_options options,
                      ork_model **model) {
    *model = NULL;
    TRY(device_check_owner(device));
    struct model_shared *shared = calloc(1, sizeof *shared);
    if (!shared) return MODEL_NO_MEMORY();
    shared->references = 1;
    ork_status status = load_shared(device, source, options, shared);
    if (status == ORK_OK) status = make_model(device, shared, model);
    release_shared(device, shared);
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

ork_status ork_model_load(ork_device *device, const void *bytes, size_t size, ork_model **model) {
    if (model) *model = NULL;
    if (!device || !bytes || !model) return ork_fail(ORK_ERROR_ARGUMENT, "ork_model_load was given NULL");
    struct blob_source source = {.bytes = bytes, .fd = -1, .size = size};
    return model_load(device, &source, load_options_from_environment(), model);
}

ork_status ork_model_load_file(ork_device *device, const char *path, ork_model **model) {
    if (model) *model = NULL;
    if (!device || !path || !model) return ork_fail(ORK_ERROR_ARGUMENT, "ork_model_load_file was given NULL");
    return model_load_file(device, path, load_options_from_environment(), model);
}
