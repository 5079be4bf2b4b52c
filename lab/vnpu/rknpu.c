/* Rockchip's rknpu driver: its queries and its memory. */
#include "npu/abi/rknpu.h"
#include "lab/vnpu/file.h"
#include "lab/vnpu/machine.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rknpu_domains.h"
#include "lab/vnpu/settings.h"

#include <errno.h>
#include <inttypes.h>

#define FIRST_OBJECT UINT64_C(0xffffff8100000000)
#define IOMMU_TOP UINT64_C(0xffff0000)
#define PHYSICAL_TOP UINT64_C(0x70000000)

enum { OBJECT_BYTES = 0x400, HARDWARE_VERSION = 0x46495245, USUAL_POOL_MIB = 256 };

static uint64_t object_of(const struct vnpu_buffer *buffer) {
    return FIRST_OBJECT + (uint64_t)buffer->id * OBJECT_BYTES;
}

struct vnpu_buffer *rknpu_object(uint64_t object) {
    for (const struct space *space = domain_space(0); space <= domain_space(RKNPU_DOMAINS - 1); space++)
        for (size_t i = 0; i < space->buffers.count; i++)
            if (object_of(space->buffers.items[i]) == object) return space->buffers.items[i];
    return NULL;
}

static uint32_t driver_version(void) {
    if (has_fault(FAULT_OLD)) return 803;
    return has_fault(FAULT_VERSION_0_9_6) ? 906 : RKNPU_VERSION;
}

/* Without counters, the driver succeeds and leaves the value alone. */
static void count_traffic(struct rknpu_action *action) {
    static struct vnpu_totals cleared;
    if (!vnpu_chip()->rknpu.counts_traffic) return;
    uint32_t written = totals.bytes_written - cleared.bytes_written;
    uint32_t read = totals.bytes_read - cleared.bytes_read;
    uint32_t weights = totals.weight_bytes - cleared.weight_bytes;
    switch (action->operation) {
    case RKNPU_GET_DATA_WRITTEN: action->value = written; break;
    case RKNPU_GET_DATA_READ: action->value = read - weights; break;
    case RKNPU_GET_WEIGHTS_READ: action->value = weights; break;
    case RKNPU_GET_TOTAL_TRAFFIC: action->value = written + read; break;
    default: cleared = totals;
    }
}

static int act(struct vnpu_file *file, void *argument) {
    (void)file;
    struct rknpu_action *action = argument;
    bool old = has_fault(FAULT_OLD);
    if (old && action->operation > RKNPU_GET_FREE_SRAM) return -EINVAL;
    switch (action->operation) {
    case RKNPU_GET_HW_VERSION: action->value = HARDWARE_VERSION; return 0;
    case RKNPU_GET_DRIVER_VERSION: action->value = driver_version(); return 0;
    case RKNPU_GET_CLOCK: action->value = vnpu_chip()->rknpu.clock_mhz * 1000000; return 0;
    case RKNPU_GET_VOLTAGE: action->value = vnpu_chip()->rknpu.microvolts; return 0;
    case RKNPU_GET_IOMMU: action->value = !has_fault(FAULT_NO_IOMMU); return 0;
    case RKNPU_GET_DOMAIN: action->value = active_domain(); return 0;
    case RKNPU_SET_DOMAIN: return select_domain(action->value, "ACTION 25") ? 0 : -EINVAL;
    case RKNPU_GET_TOTAL_SRAM:
    case RKNPU_GET_FREE_SRAM: action->value = 0; return 0;
    case RKNPU_RESET:
        violation(KERNEL_SUBMIT,
                  "ACTION 6 resets all cores, which takes over 100 ms and breaks other processes' jobs");
        machine_power_down();
        return 0;
    case RKNPU_CLEAR_TRAFFIC:
    case RKNPU_GET_DATA_WRITTEN:
    case RKNPU_GET_DATA_READ:
    case RKNPU_GET_WEIGHTS_READ:
    case RKNPU_GET_TOTAL_TRAFFIC: count_traffic(action); return 0;
    case RKNPU_SET_NICE: return 0;
    default: return -EINVAL;
    }
}

/* The pool's size varies from board to board, so it is limited only on request. */
static bool fits_contiguous_pool(uint64_t size) {
    if (!settings()->strict && !has_fault(FAULT_POOL) && !has_fault(FAULT_NO_IOMMU)) return true;
    uint64_t used = 0;
    uint64_t pool = fault_bytes(FAULT_POOL, (uint64_t)USUAL_POOL_MIB << 20);
    for (const struct space *space = domain_space(0); space <= domain_space(RKNPU_DOMAINS - 1); space++)
        for (size_t i = 0; i < space->buffers.count; i++)
            if (space->buffers.items[i]->in_pool) used += space->buffers.items[i]->size;
    return size <= pool - used;
}

static uint64_t power_of_two_from(uint64_t size) {
    uint64_t power = PAGE_BYTES;
    while (power < size && power < SPACE_BYTES) power *= 2;
    return power;
}

/* From 0.9.7 on, flag 0x400 picks an allocator that packs ranges tightly but reclaims nothing. Linux's own
 * aligns a range to a power of two, and frees the ranges that it has cached before it gives up. */
static int create_in_window(struct space *space, struct buffer_request request, uint32_t flags,
                            struct vnpu_buffer **buffer) {
    static bool cache_was_freed;
    if (request.size > fault_bytes(FAULT_LARGEST, UINT64_MAX)) return ENOSPC;
    bool tight = (flags & RKNPU_MEM_TIGHT_ADDRESSES) && driver_version() == RKNPU_VERSION;
    if (!tight && !has_fault(FAULT_OLD)) request.alignment = power_of_two_from(request.size);
    uint64_t taken = PAGE_BYTES + fault_bytes(FAULT_TAKEN, 0);
    request.bottom = cache_was_freed ? taken : taken + fault_bytes(FAULT_CACHED, 0);
    /* When strict, each domain prefers addresses of its own, so that a job in the wrong one faults. */
    if (settings()->strict)
        request.preferred_top = request.top - active_domain() * (SPACE_BYTES / RKNPU_DOMAINS);
    int error = buffer_create(space, &request, buffer);
    if (error != ENOSPC || tight) return error;
    cache_was_freed = true;
    request.bottom = taken;
    return buffer_create(space, &request, buffer);
}

static int new_buffer(struct vnpu_file *file, struct rknpu_mem_create *create, struct vnpu_buffer **buffer) {
    const uint32_t kinds = RKNPU_MEM_SCATTERED | RKNPU_MEM_CACHEABLE | RKNPU_MEM_KERNEL_MAPPING;
    struct space *space = select_domain(create->domain, "MEM_CREATE");
    if (!space || create->size == 0) return -EINVAL;
    if ((create->flags & kinds) == (RKNPU_MEM_SCATTERED | RKNPU_MEM_KERNEL_MAPPING))
        violation(KERNEL_MEMORY_FLAGS,
                  "with MEM_CREATE flags %#x the kernel reads through a cache what the program "
                  "wrote around it; add 0x2",
                  create->flags);
    if (create->flags & RKNPU_MEM_TRY_NBUF && vnpu_chip()->rknpu.lends_cbuf)
        violation(KERNEL_MEMORY_FLAGS,
                  "MEM_CREATE flag 0x200 puts the start of the buffer inside CBUF, which tasks overwrite");
    bool iommu = !has_fault(FAULT_NO_IOMMU);
    bool contiguous = !iommu || !(create->flags & RKNPU_MEM_SCATTERED);
    bool in_pool = contiguous && fits_contiguous_pool(create->size);
    if (!iommu && !in_pool) return -EINVAL;
    struct buffer_request request = {.size = create->size,
                                     .top = iommu ? IOMMU_TOP : PHYSICAL_TOP,
                                     .cached = create->flags & RKNPU_MEM_CACHEABLE,
                                     .zeroed = create->flags & RKNPU_MEM_ZEROED};
    int error = iommu ? create_in_window(space, request, create->flags, buffer)
                      : buffer_create(space, &request, buffer);
    if (error) return error == ENOSPC ? -EFAULT : -error;
    (*buffer)->rknpu_flags = create->flags;
    (*buffer)->in_pool = in_pool;
    (*buffer)->unmappable =
        contiguous && !in_pool; /* The driver falls back silently, to pages it cannot map. */
    return handle_add(file, *buffer, &create->handle);
}

static int create_memory(struct vnpu_file *file, void *argument) {
    struct rknpu_mem_create *create = argument;
    struct vnpu_buffer *buffer = handle_buffer(file, create->handle);
    int result = buffer ? 0 : new_buffer(file, create, &buffer);
    if (result < 0) return result;
    create->size = buffer->size;
    create->object = object_of(buffer);
    create->address = buffer->address;
    create->sram_size = 0;
    return 0;
}

static int map_memory(struct vnpu_file *file, void *argument) {
    struct rknpu_mem_map *map = argument;
    const struct vnpu_buffer *buffer = handle_buffer(file, map->handle);
    if (buffer) map->offset = buffer->map_offset;
    return buffer ? 0 : -ENOENT;
}

static int destroy_memory(struct vnpu_file *file, void *argument) {
    uint32_t handle = ((struct rknpu_mem_destroy *)argument)->handle;
    const struct vnpu_buffer *buffer = handle_buffer(file, handle);
    if (buffer && !select_domain(domain_of(buffer), "MEM_DESTROY")) return -EINVAL;
    return handle_close(file, handle);
}

static int sync_memory(struct vnpu_file *file, void *argument) {
    (void)file;
    const struct rknpu_mem_sync *sync = argument;
    struct vnpu_buffer *buffer = rknpu_object(sync->object);
    if (!buffer && sync->object)
        violation(KERNEL_OBJECT,
                  "MEM_SYNC names %#" PRIx64 ", which is no live buffer's obj_addr; a kernel would crash",
                  sync->object);
    if (!buffer || !(buffer->rknpu_flags & RKNPU_MEM_CACHEABLE)) return -EINVAL;
    if (!has_fault(FAULT_VERSION_0_9_6) && !select_domain(domain_of(buffer), "MEM_SYNC")) return -EINVAL;
    if (sync->offset > buffer->size || sync->size > buffer->size - sync->offset)
        violation(KERNEL_MEMORY_FLAGS,
                  "MEM_SYNC of %" PRIu64 " bytes from %" PRIu64 " passes the end of a buffer of %" PRIu64,
                  sync->size, sync->offset, buffer->size);
    if (sync->flags & RKNPU_SYNC_TO_DEVICE) cache_write_back(buffer, sync->offset, sync->size);
    if (sync->flags & RKNPU_SYNC_FROM_DEVICE) cache_invalidate(buffer, sync->offset, sync->size);
    return 0;
}

const struct vnpu_request rknpu_requests[] = {
    {RKNPU_ACTION, act, NULL},
    {RKNPU_SUBMIT, rknpu_submit, NULL},
    {RKNPU_MEM_CREATE, create_memory, NULL},
    {RKNPU_MEM_MAP, map_memory, NULL},
    {RKNPU_MEM_DESTROY, destroy_memory, NULL},
    {RKNPU_MEM_SYNC, sync_memory, NULL},
    {0},
};
