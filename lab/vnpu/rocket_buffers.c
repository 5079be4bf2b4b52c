/* Linux's rocket driver: its buffers, their syncs, and its one query. */
#include "lab/vnpu/file.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rocket_series.h"
#include "lab/vnpu/settings.h"
#include "npu/abi/rocket.h"

#include <errno.h>
#include <inttypes.h>

/* The real limit is not published. */
enum { MOST_RANGES = 4096 };

struct synced_ranges {
    struct vnpu_buffer *buffer;
    struct rocket_range items[MOST_RANGES];
    uint32_t count;
};

bool rocket_has_space(struct vnpu_file *file) {
    if (!file->space) file->space = calloc(1, sizeof *file->space);
    return file->space != NULL;
}

static int create_bo(struct vnpu_file *file, void *argument) {
    struct rocket_create_bo *create = argument;
    if (create->size == 0) {
        violation(KERNEL_ADDRESS_SPACE, "CREATE_BO of size 0 can crash an early kernel");
        return -EINVAL;
    }
    struct vnpu_buffer *buffer = NULL;
    struct buffer_request request = {.size = create->size, .cached = true};
    int error = rocket_has_space(file) ? buffer_create(file->space, &request, &buffer) : ENOMEM;
    if (error == ENOSPC)
        violation(KERNEL_ADDRESS_SPACE, "CREATE_BO passes this fd's 4 GiB, which can crash an early kernel");
    if (error) return -ENOMEM;
    create->address = buffer->address;
    create->offset = buffer->map_offset;
    return handle_add(file, buffer, &create->handle);
}

/* Only one request runs at a time. */
static struct synced_ranges synced;

/* Fills `synced`. A count of 0 stands for the whole buffer. */
static int read_ranges(const struct vnpu_file *file, uint32_t handle, uint64_t from, uint32_t count) {
    struct vnpu_buffer *buffer = handle_buffer(file, handle);
    if (!buffer) return -ENOENT;
    if (count > MOST_RANGES) return -EINVAL;
    synced.buffer = buffer;
    synced.count = count ? count : 1;
    synced.items[0] = (struct rocket_range){0, buffer->size};
    if (!copy_from_program(synced.items, from, count * sizeof *synced.items)) return -EFAULT;
    uint64_t end = 0;
    for (const struct rocket_range *range = synced.items; range < synced.items + count; range++) {
        if (range->offset < end || range->offset > buffer->size) return -EINVAL;
        if (range->size > buffer->size - range->offset) return -EINVAL;
        end = range->offset + range->size;
    }
    return 0;
}

static int prepare(struct vnpu_file *file, const struct rocket_prep_ranges *request) {
    if (request->reserved) return -EINVAL;
    int result = read_ranges(file, request->handle, request->ranges, request->range_count);
    if (result < 0) return result;
    result = rocket_wait(file, synced.buffer, request->deadline_ns);
    /* After EBUSY the job counts as unfinished, so its results stay unseen. */
    for (uint32_t i = 0; result != -EBUSY && i < synced.count; i++)
        cache_invalidate(synced.buffer, synced.items[i].offset, synced.items[i].size);
    return result;
}

static int prepare_bo(struct vnpu_file *file, void *argument) {
    const struct rocket_prep_bo *request = argument;
    return prepare(file, &(struct rocket_prep_ranges){.handle = request->handle,
                                                      .deadline_ns = request->deadline_ns,
                                                      .reserved = request->reserved});
}

static int prepare_ranges(struct vnpu_file *file, void *argument) {
    const struct rocket_prep_ranges *request = argument;
    if (request->handle == 0)
        warn_of(KERNEL_SERIES,
                "request 0x44 names handle 0; on this series it is a ranged sync, not GET_PARAM");
    return prepare(file, request);
}

static int finish_ranges(struct vnpu_file *file, void *argument) {
    const struct rocket_fini_ranges *request = argument;
    if (request->reserved) return -EINVAL;
    int result = read_ranges(file, request->handle, request->ranges, request->range_count);
    if (result < 0) return result;
    struct vnpu_buffer *buffer = synced.buffer;
    for (const struct rocket_range *range = synced.items; range < synced.items + synced.count; range++) {
        if (rocket_job_lists(file, buffer) && cache_is_dirty(buffer, range->offset, range->size))
            violation(KERNEL_PENDING,
                      "the CPU changed the buffer at %#" PRIx64 " while a job that lists it is pending; "
                      "PREP_BO waits only for jobs that write a buffer",
                      buffer->address);
        cache_write_back(buffer, range->offset, range->size);
    }
    return 0;
}

static int finish_bo(struct vnpu_file *file, void *argument) {
    const struct rocket_fini_bo *request = argument;
    return finish_ranges(
        file, &(struct rocket_fini_ranges){.handle = request->handle, .reserved = request->reserved});
}

static int get_parameter(struct vnpu_file *file, void *argument) {
    (void)file;
    struct rocket_get_param *request = argument;
    if (request->parameter != ROCKET_PARAM_CHIP || request->reserved) return -EINVAL;
    request->value = rocket_series()->chip_number;
    return 0;
}

static bool has_parameters(void) {
    return rocket_series()->chip_number && !has_fault(FAULT_NO_PARAM);
}

static bool has_ranged_syncs(void) {
    return rocket_has(ADDS_RANGED_SYNCS);
}

const struct vnpu_request rocket_requests[] = {
    {ROCKET_CREATE_BO, create_bo, NULL},
    {ROCKET_SUBMIT, rocket_submit, NULL},
    {ROCKET_PREP_BO, prepare_bo, NULL},
    {ROCKET_FINI_BO, finish_bo, NULL},
    {ROCKET_GET_PARAM, get_parameter, has_parameters},
    {ROCKET_PREP_RANGES, prepare_ranges, has_ranged_syncs},
    {ROCKET_FINI_RANGES, finish_ranges, has_ranged_syncs},
    {0},
};
