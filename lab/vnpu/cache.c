/* The CPU's cache, as a second copy of a buffer that only a sync joins to the NPU's.
 *
 * A CPU byte is dirty if it differs from its baseline: what it was at the last sync. The baseline is the
 * NPU's copy itself until the NPU writes a page, which is then saved in the shadow. So weights need no third
 * copy, and every check costs as much as the range that it covers. */
#include "lab/vnpu/memory.h"
#include "lab/vnpu/report.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

enum { LINE_BYTES = 64 };

struct cache_range {
    uint64_t begin, end;
};

static struct cache_range within(const struct vnpu_buffer *buffer, uint64_t offset, uint64_t size) {
    if (!buffer->shadow || offset >= buffer->size || size == 0) return (struct cache_range){0, 0};
    return (struct cache_range){offset, size < buffer->size - offset ? offset + size : buffer->size};
}

static struct cache_range whole_lines(struct cache_range range) {
    return (struct cache_range){range.begin / LINE_BYTES * LINE_BYTES,
                                (range.end + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES};
}

/* The end of the part of a range that lies in the page of `at`. */
static uint64_t page_end(uint64_t at, struct cache_range range) {
    uint64_t end = (at / PAGE_BYTES + 1) * PAGE_BYTES;
    return end < range.end ? end : range.end;
}

static uint8_t *baseline(const struct vnpu_buffer *buffer, uint64_t at) {
    return (buffer->in_shadow[at / PAGE_BYTES] ? buffer->shadow : buffer->npu) + at;
}

/* The first dirty byte, or the range's end. */
static uint64_t first_dirty(const struct vnpu_buffer *buffer, struct cache_range range) {
    for (uint64_t at = range.begin; at < range.end; at = page_end(at, range)) {
        const uint8_t *clean = baseline(buffer, at);
        uint64_t size = page_end(at, range) - at;
        if (memcmp(buffer->cpu + at, clean, size) == 0) continue;
        for (uint64_t i = 0; i < size; i++)
            if (buffer->cpu[at + i] != clean[i]) return at + i;
    }
    return range.end;
}

bool cache_is_dirty(const struct vnpu_buffer *buffer, uint64_t offset, uint64_t size) {
    struct cache_range range = within(buffer, offset, size);
    return first_dirty(buffer, range) < range.end;
}

void cache_write_back(struct vnpu_buffer *buffer, uint64_t offset, uint64_t size) {
    struct cache_range range = whole_lines(within(buffer, offset, size));
    for (uint64_t at = range.begin; at < range.end; at = page_end(at, range)) {
        uint64_t end = page_end(at, range);
        if (!buffer->in_shadow[at / PAGE_BYTES]) {
            memcpy(buffer->npu + at, buffer->cpu + at, end - at);
            continue;
        }
        /* A clean line leaves what the NPU wrote; a dirty one replaces all 64 bytes of it. */
        for (uint64_t line = at; line < end; line += LINE_BYTES) {
            if (memcmp(buffer->cpu + line, buffer->shadow + line, LINE_BYTES) == 0) continue;
            memcpy(buffer->shadow + line, buffer->cpu + line, LINE_BYTES);
            memcpy(buffer->npu + line, buffer->shadow + line, LINE_BYTES);
        }
    }
}

static void refuse_dirty(const struct vnpu_buffer *buffer, struct cache_range range, const char *event) {
    uint64_t dirty = first_dirty(buffer, range);
    if (dirty < range.end)
        violation(KERNEL_CACHE,
                  "%s a CPU write that was not synced, at byte %" PRIu64 " of the buffer at %#" PRIx64, event,
                  dirty, buffer->address);
}

void cache_invalidate(struct vnpu_buffer *buffer, uint64_t offset, uint64_t size) {
    struct cache_range exact = within(buffer, offset, size);
    struct cache_range range = whole_lines(exact);
    refuse_dirty(buffer, exact, "an invalidate discards");
    /* AArch64 cleans a line that the range covers only in part. */
    cache_write_back(buffer, range.begin, exact.begin - range.begin);
    cache_write_back(buffer, exact.end, range.end - exact.end);
    for (uint64_t at = range.begin; at < range.end; at = page_end(at, range)) {
        uint64_t bytes = page_end(at, range) - at;
        if (!buffer->in_shadow[at / PAGE_BYTES]) continue;
        memcpy(buffer->cpu + at, buffer->npu + at, bytes);
        if (bytes == PAGE_BYTES)
            buffer->in_shadow[at / PAGE_BYTES] = false;
        else
            memcpy(buffer->shadow + at, buffer->npu + at, bytes);
    }
}

static void save_baseline(struct vnpu_buffer *buffer, uint64_t page) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Two cores may write parts of one page. */
    pthread_mutex_lock(&lock);
    if (!buffer->in_shadow[page])
        memcpy(buffer->shadow + page * PAGE_BYTES, buffer->npu + page * PAGE_BYTES, PAGE_BYTES);
    buffer->in_shadow[page] = true;
    pthread_mutex_unlock(&lock);
}

void cache_check(struct vnpu_buffer *buffer, uint64_t offset, uint64_t size, bool write) {
    struct cache_range range = within(buffer, offset, size);
    if (!write) {
        refuse_dirty(buffer, range, "the NPU reads");
        return;
    }
    for (uint64_t at = range.begin; at < range.end; at = page_end(at, range))
        if (!buffer->in_shadow[at / PAGE_BYTES]) save_baseline(buffer, at / PAGE_BYTES);
    refuse_dirty(buffer, whole_lines(range), "the NPU writes in the cache line of");
}
