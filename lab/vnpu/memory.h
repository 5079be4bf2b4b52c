/* NPU address spaces and their buffers. Under the kernel's lock, but for the simulator's threads, which may
 * look buffers up and call cache_check while it is held for them. */
#ifndef ORK_LAB_VNPU_MEMORY_H
#define ORK_LAB_VNPU_MEMORY_H

#include "lab/vnpu/list.h"

#include <stdint.h>

enum { PAGE_BYTES = 4096 };

#define SPACE_BYTES (UINT64_C(1) << 32)

/* How the running job names a buffer. */
enum job_listing { UNLISTED, LISTED_AS_INPUT, LISTED_AS_OUTPUT };

struct vnpu_buffer {
    struct space *space;
    uint64_t address, size;
    uint64_t map_offset;
    uint32_t id, rknpu_flags;
    int references;
    int fd;             /* The pages that the program maps. */
    uint8_t *cpu, *npu; /* The same, unless the cache is modelled. */
    uint8_t *shadow;    /* See cache.c. */
    _Atomic bool *in_shadow;
    bool in_pool, unmappable;
    enum job_listing listing;
    uint64_t last_writer; /* On rocket: the number of the last submit that lists it as an output. */
};

struct space {
    uint8_t *window;                    /* Each buffer's NPU bytes lie at its address in here. */
    LIST(struct vnpu_buffer *) buffers; /* By rising address. */
    struct space *next;                 /* Of those that have a window. */
    bool abandoned;                     /* It is freed with its last buffer. */
};

struct buffer_request {
    uint64_t size;
    uint64_t top;           /* Addresses are handed out downward from here; if 0, upward from 0. */
    uint64_t preferred_top; /* With `top`: where to start from while there is room below it; or 0. */
    uint64_t bottom;        /* With `top`: the lowest address to hand out. */
    uint64_t alignment;     /* With `top`: of the address; 0 asks for a page. */
    bool cached, zeroed;
};

/* Returns 0, ENOSPC if the space is full, or ENOMEM. The buffer starts with one reference. */
int buffer_create(struct space *space, const struct buffer_request *request, struct vnpu_buffer **buffer);
void buffer_release(struct vnpu_buffer *buffer);

/* The buffer that holds an address, or NULL. */
struct vnpu_buffer *space_find(const struct space *space, uint64_t address);

/* Whether the address is free in this space, and belongs to a buffer in another. */
bool address_is_foreign(const struct space *space, uint64_t address);

/* NULL unless all of the range is mapped. As with an IOMMU, it may run on into a neighbouring buffer. */
uint8_t *space_map(const struct space *space, uint64_t address, uint64_t size);

/* For a space from calloc, when its owner goes. */
void space_abandon(struct space *space);

size_t live_buffer_count(void);

/* How many mappings of buffers the program holds. */
size_t live_mapping_count(void);

/* Moves a descriptor of our own out of the program's way, and out of its allowance. */
int hide_fd(int fd);

/* The CPU's cache. Each does nothing to a buffer with one copy, and cuts the range to the buffer. */
bool cache_is_dirty(const struct vnpu_buffer *buffer, uint64_t offset, uint64_t size);
void cache_write_back(struct vnpu_buffer *buffer, uint64_t offset, uint64_t size);
void cache_invalidate(struct vnpu_buffer *buffer, uint64_t offset, uint64_t size);
/* Before the NPU reads or writes. */
void cache_check(struct vnpu_buffer *buffer, uint64_t offset, uint64_t size, bool write);

#endif
