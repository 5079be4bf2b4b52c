/* Each buffer is a memfd, so that its pages live exactly as long as a handle or a mapping does. */
#include "lab/vnpu/memory.h"

#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MEMFD_NAME "ork-vnpu-buffer"

enum { JUNK = 0xff };            /* NaN in every float type. */
enum { FIRST_HIDDEN_FD = 1024 }; /* Above the descriptors that a program is likely to use. */
enum { PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static struct space *all_spaces;
static size_t live_buffers;
static uint64_t live_bytes;

int hide_fd(int fd) {
    struct rlimit limit;
    if (fd < 0) return fd;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_HIDDEN_FD);
    if (moved < 0) return fd;
    close(fd);
    return moved;
}

static uint8_t *map_pages(void *place, uint64_t size, int protection, int flags, int fd) {
    void *pages = mmap(place, size, protection, flags | (place ? MAP_FIXED : 0), fd, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* The machine's pages may be larger than the NPU's. */
static uint64_t whole_pages(uint64_t size) {
    uint64_t page = sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page * page;
}

/* The index of the first buffer that ends after an address. */
static size_t position_of(const struct space *space, uint64_t address) {
    size_t low = 0;
    size_t high = space->buffers.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct vnpu_buffer *buffer = space->buffers.items[middle];
        if (buffer->address + buffer->size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct vnpu_buffer *space_find(const struct space *space, uint64_t address) {
    size_t i = position_of(space, address);
    return i < space->buffers.count && space->buffers.items[i]->address <= address ? space->buffers.items[i]
                                                                                   : NULL;
}

bool address_is_foreign(const struct space *space, uint64_t address) {
    if (space_find(space, address)) return false;
    for (const struct space *other = all_spaces; other; other = other->next)
        if (space_find(other, address)) return true;
    return false;
}

uint8_t *space_map(const struct space *space, uint64_t address, uint64_t size) {
    if (size > SPACE_BYTES || (address < PAGE_BYTES && has_fault(FAULT_NO_ZERO))) return NULL;
    uint64_t reached = address;
    do {
        const struct vnpu_buffer *buffer = space_find(space, reached);
        if (!buffer) return NULL;
        reached = buffer->address + buffer->size;
    } while (reached < address + size);
    return space->window + address;
}

/* First fit. When strict, a page is left between buffers, so that an overrun faults. */
static bool find_room(const struct space *space, const struct buffer_request *request, uint64_t top,
                      uint64_t *address) {
    uint64_t size = whole_pages(request->size);
    uint64_t guard = settings()->strict ? whole_pages(1) : 0;
    uint64_t ceiling = top ? top : SPACE_BYTES;
    size_t count = space->buffers.count;
    for (size_t step = 0; step <= count; step++) {
        size_t gap = top ? count - step : step;
        const struct vnpu_buffer *below = gap > 0 ? space->buffers.items[gap - 1] : NULL;
        uint64_t begin = below ? below->address + below->size + guard : 0;
        uint64_t end = gap < count ? space->buffers.items[gap]->address : ceiling + guard;
        if (end > ceiling + guard) end = ceiling + guard;
        if (begin + size + guard > end) continue;
        *address = top ? end - guard - size : begin;
        if (request->alignment) *address -= *address % request->alignment;
        if (*address >= begin && *address >= request->bottom) return true;
    }
    return false;
}

static bool has_memory_for(uint64_t size) {
    static bool full;
    full |= fault_is_due(FAULT_FULL);
    if (fault_is_due(FAULT_ALLOC) || full || size > SPACE_BYTES) return false;
    if (live_bytes + size <= fault_bytes(FAULT_RAM, UINT64_MAX)) return true;
    violation(KERNEL_LIFETIME,
              "the NPU's buffers are pinned, and would pass the machine's RAM; swap is no room "
              "for them, so a kernel would kill a process");
    return false;
}

static bool back_buffer(struct vnpu_buffer *buffer, bool two_copies) {
    const int access = PROT_READ | PROT_WRITE;
    uint8_t *place = buffer->space->window + buffer->address;
    buffer->fd = hide_fd(memfd_create(MEMFD_NAME, MFD_CLOEXEC));
    if (buffer->fd < 0 || ftruncate(buffer->fd, (off_t)buffer->size) != 0) return false;
    if (!two_copies) {
        buffer->npu = map_pages(place, buffer->size, access, MAP_SHARED, buffer->fd);
        buffer->cpu = buffer->npu;
        return buffer->cpu != NULL;
    }
    buffer->npu = map_pages(place, buffer->size, access, PRIVATE, -1);
    if (buffer->npu) madvise(buffer->npu, buffer->size, MADV_HUGEPAGE);
    buffer->cpu = map_pages(NULL, buffer->size, access, MAP_SHARED | MAP_POPULATE, buffer->fd);
    buffer->shadow = map_pages(NULL, buffer->size, access, PRIVATE, -1);
    buffer->in_shadow = calloc(buffer->size / PAGE_BYTES, sizeof *buffer->in_shadow);
    return buffer->npu && buffer->cpu && buffer->shadow && buffer->in_shadow;
}

static void free_buffer(struct vnpu_buffer *buffer) {
    if (buffer->npu) map_pages(buffer->npu, buffer->size, PROT_NONE, PRIVATE, -1);
    if (buffer->cpu && buffer->cpu != buffer->npu) munmap(buffer->cpu, buffer->size);
    if (buffer->shadow) munmap(buffer->shadow, buffer->size);
    if (buffer->fd >= 0) close(buffer->fd);
    free((void *)buffer->in_shadow);
    free(buffer);
}

static bool insert(struct space *space, struct vnpu_buffer *buffer) {
    size_t position = position_of(space, buffer->address);
    if (!LIST_ADD(&space->buffers, buffer)) return false;
    struct vnpu_buffer **place = space->buffers.items + position;
    memmove(place + 1, place, (space->buffers.count - 1 - position) * sizeof *place);
    *place = buffer;
    return true;
}

static bool have_window(struct space *space) {
    if (space->window) return true;
    space->window = map_pages(NULL, SPACE_BYTES, PROT_NONE, PRIVATE, -1);
    if (!space->window) return false;
    space->next = all_spaces;
    all_spaces = space;
    return true;
}

static void drop_window(struct space *space) {
    struct space **link = &all_spaces;
    while (*link != space) link = &(*link)->next;
    *link = space->next;
    munmap(space->window, SPACE_BYTES);
}

int buffer_create(struct space *space, const struct buffer_request *request, struct vnpu_buffer **buffer) {
    static uint32_t last_id;
    static uint64_t next_map_offset = SPACE_BYTES;
    if (!has_memory_for(request->size)) return ENOMEM;
    uint64_t size = whole_pages(request->size);
    uint64_t address;
    bool is_placed = request->preferred_top && find_room(space, request, request->preferred_top, &address);
    if (!is_placed && !find_room(space, request, request->top, &address)) return ENOSPC;
    struct vnpu_buffer *made = have_window(space) ? malloc(sizeof *made) : NULL;
    if (!made) return ENOMEM;
    *made = (struct vnpu_buffer){.space = space,
                                 .address = address,
                                 .size = size,
                                 .map_offset = next_map_offset,
                                 .id = ++last_id,
                                 .references = 1};
    if (!back_buffer(made, request->cached && settings()->strict) || !insert(space, made)) {
        free_buffer(made);
        return ENOMEM;
    }
    if (settings()->strict && !request->zeroed) {
        memset(made->cpu, JUNK, size);
        if (made->npu != made->cpu) memset(made->npu, JUNK, size);
    }
    next_map_offset += size;
    live_buffers++;
    live_bytes += size;
    *buffer = made;
    return 0;
}

static void free_if_unused(struct space *space) {
    if (!space->abandoned || space->buffers.count > 0) return;
    if (space->window) drop_window(space);
    free(space->buffers.items);
    free(space);
}

void buffer_release(struct vnpu_buffer *buffer) {
    if (--buffer->references > 0) return;
    struct space *space = buffer->space;
    size_t position = position_of(space, buffer->address);
    struct vnpu_buffer **place = space->buffers.items + position;
    memmove(place, place + 1, (--space->buffers.count - position) * sizeof *place);
    live_buffers--;
    live_bytes -= buffer->size;
    free_buffer(buffer);
    free_if_unused(space);
}

void space_abandon(struct space *space) {
    space->abandoned = true;
    free_if_unused(space);
}

size_t live_buffer_count(void) {
    return live_buffers;
}

size_t live_mapping_count(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return 0;
    char line[512];
    size_t count = 0;
    while (fgets(line, sizeof line, maps)) count += strstr(line, MEMFD_NAME) != NULL;
    fclose(maps);
    return count > live_buffers ? count - live_buffers : 0; /* We map each live buffer once ourselves. */
}
