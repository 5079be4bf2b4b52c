#include "runtime/drivers/rocket_open.h"

#include "runtime/error.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

enum {
    LARGEST_BUFFER = INT32_MAX - DRIVER_PAGE,
    /* For tasks that read operands at address 0: enough for a record of each channel that a task can have. */
    ZEROS_AT_ADDRESS_0 = 64 << 10,
    /* A wait must expire before a stall ends, and Linux may let it run on for two ticks of 10 ms. */
    LATE_NS = (ROCKET_POLL_LIMIT_US - 20000) * 1000,
};

/* How many opens of this process have an overdue job, which may yet run in any CBUF window. */
static _Atomic int overdue_opens;

static uint64_t whole_pages(uint64_t size) {
    return (size + DRIVER_PAGE - 1) / DRIVER_PAGE * DRIVER_PAGE;
}

static bool wait_until(const struct rocket_open *open, const struct device_buffer *buffer,
                       int64_t deadline_ns) {
    struct rocket_prep_bo request = {.handle = buffer->handle, .deadline_ns = deadline_ns};
    /* Early drivers return the time left. */
    return drmIoctl(open->fd, ROCKET_PREP_BO, &request) >= 0;
}

/* The driver ends each of our jobs in time, so the timeout only has to cover those of other processes. */
static bool wait_for(const struct rocket_open *open, const struct device_buffer *buffer, size_t jobs) {
    int64_t own_ns = (int64_t)jobs * 2 * ROCKET_JOB_LIMIT_US * 1000;
    return wait_until(open, buffer, driver_deadline_ns(open->device, DRIVER_DEFAULT_TIMEOUT_MS) + own_ns);
}

static ork_status refuse_overdue(void) {
    return ork_fail(ORK_ERROR_TIMEOUT,
                    "rocket: a job is overdue, and the driver has not cancelled it. If no other "
                    "process is using the NPU, it is stuck: reload the rocket module, or reboot");
}

static ork_status failed_wait(const struct rocket_open *open) {
    return errno == ETIMEDOUT || errno == EBUSY ? refuse_overdue() : driver_fail(open->device, "PREP_BO");
}

static void set_overdue(struct rocket_open *open, bool is_overdue) {
    overdue_opens += is_overdue - open->is_overdue;
    open->is_overdue = is_overdue;
}

static void note_jobs_ended(struct rocket_open *open) {
    set_overdue(open, false);
    open->jobs_pending = false;
    open->last_job_ns = driver_now_ns();
}

size_t rocket_jobs_in_request(const struct rocket_open *open) {
    return open->results.size / open->device->isa->sentinel.result_bytes;
}

static uint8_t *result_of(const struct rocket_open *open, const struct rocket_request *request, size_t job) {
    return open->results.cpu + (request->first_result + job) * open->device->isa->sentinel.result_bytes;
}

/* With the lock held. Gives the jobs of a failed request one more chance to leave the driver. */
static void wait_for_stragglers(struct rocket_open *open) {
    if (!open->jobs_pending) return;
    if (wait_for(open, &open->results, rocket_jobs_in_request(open)))
        note_jobs_ended(open);
    else
        set_overdue(open, true);
}

/* With the lock held. The kernel judges the time, so it does not count if this thread is merely held up. */
static bool wait_for_request(const struct rocket_open *open, struct rocket_request *request) {
    int64_t late_ns = open->sent_ns + LATE_NS;
    if (request->is_timed && driver_now_ns() < late_ns) {
        if (wait_until(open, &open->results, late_ns)) return true;
        if (errno != ETIMEDOUT && errno != EBUSY) return false;
        request->was_late = errno == ETIMEDOUT;
    }
    return wait_for(open, &open->results, request->job_count);
}

/* With the lock held. Waits for the request in flight, and notes in it how it ended. */
static void collect(struct rocket_open *open) {
    struct rocket_request *request = open->in_flight;
    open->in_flight = NULL;
    if (!wait_for_request(open, request)) {
        request->wait_error = errno;
        wait_for_stragglers(open);
        return;
    }
    note_jobs_ended(open);
    const struct npu_sentinel *sentinel = &open->device->isa->sentinel;
    while (request->finished < request->job_count &&
           sentinel->has_run(result_of(open, request, request->finished)))
        request->finished++;
}

/* With the lock held. Returns false if jobs of a failed request are still in the driver. */
static bool drain(struct rocket_open *open) {
    if (open->in_flight) collect(open);
    wait_for_stragglers(open);
    return !open->jobs_pending;
}

static bool drain_unlocked(struct rocket_open *open) {
    if (!open->jobs_pending) return true;
    pthread_mutex_lock(&open->lock);
    bool drained = drain(open);
    pthread_mutex_unlock(&open->lock);
    return drained;
}

ork_status rocket_settle(struct rocket_open *open) {
    return drain_unlocked(open) ? ORK_OK : failed_wait(open);
}

ork_status rocket_to_device(const struct rocket_open *open, const struct device_buffer *buffer) {
    struct rocket_fini_bo request = {.handle = buffer->handle};
    return drmIoctl(open->fd, ROCKET_FINI_BO, &request) < 0 ? driver_fail(open->device, "FINI_BO") : ORK_OK;
}

ork_status rocket_from_device(const struct rocket_open *open, const struct device_buffer *buffer) {
    return wait_for(open, buffer, 0) ? ORK_OK : failed_wait(open);
}

static void free_buffer(struct rocket_open *open, struct device_buffer *buffer) {
    if (buffer->cpu && !buffer->in_place) munmap(buffer->cpu, buffer->size);
    struct drm_gem_close request = {.handle = buffer->handle};
    if (buffer->handle) drmIoctl(open->fd, DRM_IOCTL_GEM_CLOSE, &request);
    open->allocated -= whole_pages(buffer->size);
    *buffer = (struct device_buffer){0};
}

void rocket_release(struct rocket_open *open, struct device_buffer *buffer) {
    drain_unlocked(open);
    free_buffer(open, buffer);
}

static bool create_buffer(struct rocket_open *open, size_t size, struct device_buffer *buffer) {
    errno = ENOMEM;
    if (size == 0 || size > LARGEST_BUFFER) return false;
    buffer->size = size;
    uint64_t bytes = whole_pages(size);
    if (atomic_fetch_add(&open->allocated, bytes) + bytes > DRIVER_WINDOW_BYTES) return false;
    struct rocket_create_bo create = {.size = (uint32_t)bytes};
    if (drmIoctl(open->fd, ROCKET_CREATE_BO, &create) < 0) return false;
    buffer->handle = create.handle;
    buffer->address = (uint32_t)create.address;
    return driver_map(open->fd, create.offset, buffer);
}

ork_status rocket_allocate(struct rocket_open *open, void *pages, size_t size, struct device_buffer *buffer) {
    *buffer = (struct device_buffer){.cpu = pages, .in_place = pages != NULL};
    if (create_buffer(open, size, buffer)) return ORK_OK;
    ork_status status = errno != ENOMEM && errno != ENOSPC
                            ? driver_fail(open->device, "CREATE_BO")
                            : ork_fail(ORK_ERROR_NO_MEMORY,
                                       "rocket: cannot get %zu bytes of NPU memory (%m). The models on one "
                                       "device share 4 GiB of NPU addresses in each domain: free the others, "
                                       "or open a device for each. If there is no other, the RAM is short",
                                       size);
    free_buffer(open, buffer);
    return status;
}

/* With the lock held. */
static ork_status queue_request(struct rocket_open *open, const struct rocket_job *all_jobs,
                                struct rocket_request *request) {
    const ork_device *device = open->device;
    if (!drain(open)) return failed_wait(open);
    if (overdue_opens && npu_has_windows(device->isa)) return refuse_overdue();
    memset(result_of(open, request, 0), 0, request->job_count * device->isa->sentinel.result_bytes);
    TRY(rocket_to_device(open, &open->results));

    struct rocket_submit jobs = {.jobs = (uintptr_t)(all_jobs + request->first_job),
                                 .job_count = request->job_count,
                                 .job_stride = sizeof(struct rocket_job)};
    /* Even a request that fails may have queued its first jobs. */
    open->jobs_pending = true;
    open->sent_ns = driver_now_ns();
    if (drmIoctl(open->fd, ROCKET_SUBMIT, &jobs) < 0) {
        ork_status status = driver_fail(device, "SUBMIT");
        wait_for_stragglers(open);
        return status;
    }
    open->in_flight = request;
    return ORK_OK;
}

ork_status rocket_send(struct rocket_open *open, const struct rocket_job *jobs,
                       struct rocket_request *request) {
    pthread_mutex_lock(&open->lock);
    ork_status status = queue_request(open, jobs, request);
    pthread_mutex_unlock(&open->lock);
    return status;
}

ork_status rocket_await(struct rocket_open *open, const struct rocket_request *request) {
    pthread_mutex_lock(&open->lock);
    if (open->in_flight == request) collect(open);
    pthread_mutex_unlock(&open->lock);
    if (!request->wait_error) return ORK_OK;
    errno = request->wait_error;
    return failed_wait(open);
}

/* An open's addresses start at 0, which an unused address register and an absent link also hold. */
static ork_status take_address_0(struct rocket_open *open) {
    bool is_read = !(open->device->lacks & NPU_NEEDS_TABLE);
    size_t size = is_read ? ZEROS_AT_ADDRESS_0 : DRIVER_PAGE;
    ork_status status = rocket_allocate(open, NULL, size, &open->first_pages);
    if (!is_read || !open->first_pages.cpu) return status;
    memset(open->first_pages.cpu, 0, ZEROS_AT_ADDRESS_0);
    return rocket_to_device(open, &open->first_pages);
}

ork_status rocket_open_create(const ork_device *device, int fd, struct rocket_open **made) {
    struct rocket_open *open = malloc(sizeof *open);
    if (!open) return driver_out_of_host_memory();
    *open = (struct rocket_open){.device = device, .fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    ork_status status = take_address_0(open);
    if (status == ORK_OK) status = rocket_allocate(open, NULL, DRIVER_PAGE, &open->results);
    if (status != ORK_OK) {
        free_buffer(open, &open->first_pages);
        free(open);
        return status;
    }
    *made = open;
    return ORK_OK;
}

void rocket_open_close(struct rocket_open *open) {
    /* Closing the fd under a job that is pending, or not yet freed, can corrupt Linux; leaving it open
     * cannot. */
    if (drain(open)) {
        driver_sleep_until(open->last_job_ns + ROCKET_CLOSE_PAUSE_US * INT64_C(1000));
        free_buffer(open, &open->results);
        free_buffer(open, &open->first_pages);
        close(open->fd);
    }
    pthread_mutex_destroy(&open->lock);
    free(open);
}
