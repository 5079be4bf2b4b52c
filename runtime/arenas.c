#include "runtime/arenas.h"

#include "runtime/blob_check.h"
#include "runtime/mirror/mirrors.h"
#include "runtime/sharing.h"
#include "runtime/trace_writer.h"
#include "runtime/working_memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Where the constant arenas' contents come from: one of the two. */
struct constants_source {
    const struct blob_source *blob;
    const struct model_shared *loaded;
};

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
        uint32_t domain = model_device_domain(device, shared, entry->domain, 0);
        ork_status status = device->ops->allocate(device, domain, entry->size, &buffer);
        if (status != ORK_OK) return ork_fail(status, "arena '%.64s': %s", name, ork_error_message());
        arena->buffer = buffer;
        return ORK_OK;
    }
    if (allocate_on_host(entry->size, arena_is_exchanged(entry->kind), arena)) return ORK_OK;
    return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the %" PRIu64 " bytes of arena '%.64s'", entry->size,
                    name);
}

static ork_status read_constants(const struct constants_source *source, const struct blob *blob,
                                 uint32_t index, uint8_t *bytes) {
    if (!source->loaded) return blob_read_arena(source->blob, blob, index, bytes);
    const uint8_t *loaded = source->loaded->constants[index].buffer.cpu;
    if (loaded)
        memcpy(bytes, loaded, blob->arenas[index].size);
    else
        mirrors_gather_weights(source->loaded, index, bytes);
    return ORK_OK;
}

static ork_status fill_arena(ork_device *device, const struct constants_source *source,
                             const struct blob *blob, uint32_t index, struct loaded_arena *arena) {
    size_t filled = source ? blob->arenas[index].size : 0;
    if (source) TRY(read_constants(source, blob, index, arena->buffer.cpu));
    if (arena->heap || arena->is_mapping) return ORK_OK;
    memset(arena->buffer.cpu + filled, 0, arena->buffer.size - filled);
    return device->ops->to_device(device, &arena->buffer, 0, arena->buffer.size);
}

/* Makes the constant arenas if there is a source to read them from, and otherwise the rest. */
static ork_status make_arenas(ork_device *device, const struct constants_source *source,
                              struct model_shared *shared, struct loaded_arena **arenas) {
    const struct blob *blob = &shared->blob;
    *arenas = calloc(blob->arena_count + 1, sizeof **arenas);
    if (!*arenas) return MODEL_NO_MEMORY();
    for (uint32_t i = 0; i < blob->arena_count; i++) {
        if (arena_is_constant(blob->arenas[i].kind) != (source != NULL)) continue;
        ork_status status = allocate_arena(device, shared, i, &(*arenas)[i]);
        if (!(*arenas)[i].buffer.cpu) return status;
        TRY(fill_arena(device, source, blob, i, &(*arenas)[i]));
        if (shared->mirror_plan && blob->arenas[i].kind == ARENA_WEIGHTS)
            TRY(mirrors_load_weights(device, shared, i));
    }
    return ORK_OK;
}

ork_status arenas_make(ork_device *device, struct model_shared *shared, struct loaded_arena **arenas) {
    return make_arenas(device, NULL, shared, arenas);
}

void arenas_free(ork_device *device, struct loaded_arena *arenas, size_t count) {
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

/* NULL without memory. `original` is NULL for one that is no copy. */
static struct model_shared *new_shared(ork_device *device, struct model_shared *original,
                                       uint32_t core_mask) {
    struct model_shared *shared = calloc(1, sizeof *shared);
    if (!shared) return NULL;
    shared->references = 1;
    shared->original = original ? original : shared;
    shared->original->versions++;
    device_take_cores(device, core_mask, shared->lane_cores);
    return shared;
}

static ork_status open_domains(ork_device *device, struct model_shared *shared, uint64_t first) {
    uint32_t count = blob_domain_count(&shared->blob);
    if (first >= DEVICE_MAX_DOMAINS || first + count > DEVICE_MAX_DOMAINS)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "first_domain is %" PRIu64 ", but the model takes %u of the %d address domains",
                        first, count, DEVICE_MAX_DOMAINS);
    shared->first_domain = (uint32_t)first;
    count += shared->first_domain;
    return count > 1 && device->ops->open_domains ? device->ops->open_domains(device, count) : ORK_OK;
}

ork_status shared_load(ork_device *device, const struct blob_source *source, struct load_options options,
                       uint32_t core_mask, struct model_shared **made) {
    struct model_shared *shared = *made = new_shared(device, NULL, core_mask);
    if (!shared) return MODEL_NO_MEMORY();
    shared->stepping = options.step;
    TRY(blob_read_for(source, device->takes_any_chip ? NULL : device->chip, &shared->blob));
    TRY(blob_choose_schedules(&shared->blob, device->lacks));
    TRY(check_memory(device, &shared->blob));
    /* A step or a recording has to show the arenas as the blob has them. */
    if (!options.step && !options.record) TRY(mirrors_choose(device, core_mask, shared));
    if (options.shares_with) {
        TRY(working_memory_check(shared, options.shares_with));
        device_follow_cores(device, options.shares_with->shared->lane_cores, shared->lane_cores);
    }
    TRY(open_domains(device, shared, options.first_domain));
    TRY(make_arenas(device, &(struct constants_source){.blob = source}, shared, &shared->constants));
    int error = options.record ? trace_writer_open(options.record, &shared->recorder) : 0;
    if (!error) return ORK_OK;
    return ork_fail(error == ENOMEM ? ORK_ERROR_NO_MEMORY : ORK_ERROR_IO, "cannot record in '%s': %s",
                    options.record, strerror(error));
}

ork_status shared_copy(ork_device *device, const struct model_shared *from, uint32_t core_mask,
                       struct model_shared **made) {
    struct model_shared *shared = *made = new_shared(device, from->original, core_mask);
    if (!shared) return MODEL_NO_MEMORY();
    shared->blob = from->blob;
    shared->first_domain = from->first_domain;
    shared->stepping = from->stepping;
    shared->recorder = from->recorder;
    if (!shared->stepping && !shared->recorder) TRY(mirrors_choose(device, core_mask, shared));
    return make_arenas(device, &(struct constants_source){.loaded = from}, shared, &shared->constants);
}

void shared_release(ork_device *device, struct model_shared *shared) {
    if (!shared || atomic_fetch_sub(&shared->references, 1) > 1) return;
    arenas_free(device, shared->constants, shared->blob.arena_count);
    mirrors_free_shared(device, shared);
    device_leave_cores(device, shared->lane_cores);

    struct model_shared *original = shared->original;
    if (shared != original) free(shared);
    if (atomic_fetch_sub(&original->versions, 1) > 1) return;
    trace_writer_close(original->recorder);
    blob_free(&original->blob);
    free(original);
}
