/* The device for Linux's rocket driver. Buffers belong to one fd, and one fd runs one job at a time, so lanes
 * run in turn: a job for each lane, or for each piece of a long one. The driver reports success for a job
 * that it dropped or cancelled, so each job ends with the chip's sentinel task. */
#include "npu/abi/rocket.h"
#include "runtime/drivers/driver.h"
#include "runtime/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>
#include <xf86drm.h>

enum {
    /* Modelled times. A job is cut to stay within the first, and refused if it must pass the second. */
    USUAL_JOB_US = ROCKET_JOB_LIMIT_US * 3 / 10,
    LONGEST_JOB_US = ROCKET_JOB_LIMIT_US * 8 / 10,
    LARGEST_BUFFER = INT32_MAX - DRIVER_PAGE,
};

/* Jobs that went to the driver together, and how they ended. */
struct rocket_request {
    size_t first_job, job_count;
    int wait_error;  /* An errno value, or 0. */
    size_t finished; /* How many jobs ran before the first that did not. */
};

struct rocket_device {
    struct driver_device driver;
    _Atomic uint64_t allocated;      /* Early drivers do not survive a full address space. */
    struct device_buffer first_page; /* Takes address 0 out of use. */
    /* Guards all below. It is not held from a submit to its wait: a thread that needs the device meanwhile
     * collects the request in flight, and leaves the outcome for that request's owner. */
    pthread_mutex_t lock;
    struct device_buffer results; /* Of the sentinels of one request. */
    struct rocket_request *in_flight;
    _Atomic bool jobs_pending; /* Those in flight, or those of a wait that failed. */
    int64_t last_job_ns;       /* When jobs were last seen to end; 0 if none has run. */
};

struct job_origin {
    uint32_t lane, first_task;
};

struct rocket_prepared {
    struct rocket_model *model;
    size_t first_job, job_count;
    struct rocket_request request; /* Its latest. */
};

struct rocket_model {
    struct device_buffer sentinels; /* Their operands, then a task for each job. */
    struct rocket_job *jobs;
    struct job_origin *origins;
    struct rocket_task *tasks;
    uint32_t *handles;
    size_t job_count, task_count, handle_count;
    struct rocket_prepared submits[];
};

static struct rocket_device *as_rocket(ork_device *device) {
    return (struct rocket_device *)device;
}

static uint64_t whole_pages(uint64_t size) {
    return (size + DRIVER_PAGE - 1) / DRIVER_PAGE * DRIVER_PAGE;
}

/* The driver ends each of our jobs in time, so the timeout only has to cover those of other processes. */
static bool wait_for(const struct rocket_device *rocket, const struct device_buffer *buffer, size_t jobs) {
    uint32_t timeout_ms = rocket->driver.base.options.timeout_ms;
    int64_t us = (timeout_ms ? timeout_ms : DRIVER_DEFAULT_TIMEOUT_MS) * INT64_C(1000) +
                 (int64_t)jobs * 2 * ROCKET_JOB_LIMIT_US;
    struct rocket_prep_bo request = {.handle = buffer->handle, .deadline_ns = driver_now_ns() + us * 1000};
    /* Early drivers return the time left. */
    return drmIoctl(rocket->driver.fd, ROCKET_PREP_BO, &request) >= 0;
}

static ork_status failed_wait(const struct rocket_device *rocket) {
    if (errno != ETIMEDOUT && errno != EBUSY) return driver_fail(&rocket->driver.base, "PREP_BO");
    return ork_fail(ORK_ERROR_TIMEOUT,
                    "rocket: a job is overdue, and the driver has not cancelled it. If no other "
                    "process is using the NPU, it is stuck: reload the rocket module, or reboot");
}

static void note_jobs_ended(struct rocket_device *rocket) {
    rocket->jobs_pending = false;
    rocket->last_job_ns = driver_now_ns();
}

/* As many as have room for their sentinels' results. */
static size_t jobs_in_request(const struct rocket_device *rocket) {
    return rocket->results.size / rocket->driver.base.isa->sentinel.result_bytes;
}

/* With the lock held. Gives the jobs of a failed request one more chance to leave the driver. */
static void wait_for_stragglers(struct rocket_device *rocket) {
    if (rocket->jobs_pending && wait_for(rocket, &rocket->results, jobs_in_request(rocket)))
        note_jobs_ended(rocket);
}

/* With the lock held. Waits for the request in flight, and notes in it how it ended. */
static void collect(struct rocket_device *rocket) {
    struct rocket_request *request = rocket->in_flight;
    rocket->in_flight = NULL;
    if (!wait_for(rocket, &rocket->results, request->job_count)) {
        request->wait_error = errno;
        wait_for_stragglers(rocket);
        return;
    }
    note_jobs_ended(rocket);
    const struct npu_sentinel *sentinel = &rocket->driver.base.isa->sentinel;
    while (request->finished < request->job_count &&
           sentinel->has_run(rocket->results.cpu + request->finished * sentinel->result_bytes))
        request->finished++;
}

/* With the lock held. Returns false if jobs of a failed request are still in the driver. */
static bool drain(struct rocket_device *rocket) {
    if (rocket->in_flight) collect(rocket);
    wait_for_stragglers(rocket);
    return !rocket->jobs_pending;
}

static bool drain_unlocked(struct rocket_device *rocket) {
    if (!rocket->jobs_pending) return true;
    pthread_mutex_lock(&rocket->lock);
    bool drained = drain(rocket);
    pthread_mutex_unlock(&rocket->lock);
    return drained;
}

static ork_status settle(ork_device *device) {
    return drain_unlocked(as_rocket(device)) ? ORK_OK : failed_wait(as_rocket(device));
}

static ork_status to_device(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    (void)offset, (void)size;
    struct rocket_fini_bo request = {.handle = buffer->handle};
    return drmIoctl(as_rocket(device)->driver.fd, ROCKET_FINI_BO, &request) < 0
               ? driver_fail(device, "FINI_BO")
               : ORK_OK;
}

static ork_status from_device(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    (void)offset, (void)size;
    return wait_for(as_rocket(device), buffer, 0) ? ORK_OK : failed_wait(as_rocket(device));
}

static void free_buffer(struct rocket_device *rocket, struct device_buffer *buffer) {
    if (buffer->cpu) munmap(buffer->cpu, buffer->size);
    struct drm_gem_close request = {.handle = buffer->handle};
    if (buffer->handle) drmIoctl(rocket->driver.fd, DRM_IOCTL_GEM_CLOSE, &request);
    rocket->allocated -= whole_pages(buffer->size);
    *buffer = (struct device_buffer){0};
}

static void release(ork_device *device, struct device_buffer *buffer) {
    drain_unlocked(as_rocket(device));
    free_buffer(as_rocket(device), buffer);
}

static bool create_buffer(struct rocket_device *rocket, size_t size, struct device_buffer *buffer) {
    errno = ENOMEM;
    if (size == 0 || size > LARGEST_BUFFER) return false;
    buffer->size = size;
    uint64_t bytes = whole_pages(size);
    if (atomic_fetch_add(&rocket->allocated, bytes) + bytes > DRIVER_WINDOW_BYTES) return false;
    struct rocket_create_bo create = {.size = (uint32_t)bytes};
    if (drmIoctl(rocket->driver.fd, ROCKET_CREATE_BO, &create) < 0) return false;
    buffer->handle = create.handle;
    buffer->address = (uint32_t)create.address;
    return driver_map(&rocket->driver, create.offset, buffer);
}

static ork_status allocate(ork_device *device, size_t size, struct device_buffer *buffer) {
    *buffer = (struct device_buffer){0};
    if (create_buffer(as_rocket(device), size, buffer)) return ORK_OK;
    ork_status status =
        errno != ENOMEM && errno != ENOSPC
            ? driver_fail(device, "CREATE_BO")
            : ork_fail(ORK_ERROR_NO_MEMORY,
                       "rocket: cannot get %zu bytes of NPU memory (%m). A device has 4 GiB of NPU "
                       "addresses: free other models, open a device for each, or use a smaller weight type",
                       size);
    free_buffer(as_rocket(device), buffer);
    return status;
}

/* Returns how many tasks from `first` on make the next job, or 0 if no job is short enough. */
static uint32_t job_length(const struct device_lane *lane, uint32_t first) {
    uint64_t cycles = 0;
    uint32_t length = 0;
    for (uint32_t end = first + 1; end <= lane->count; end++) {
        cycles += lane->tasks[end - 1].cycles + (uint64_t)ROCKET_TASK_US * ROCKET_CLOCK_MHZ;
        if (cycles / ROCKET_CLOCK_MHZ > (length ? USUAL_JOB_US : LONGEST_JOB_US)) break;
        if (end == lane->count || lane->tasks[end].may_start_job) length = end - first;
    }
    return length;
}

static ork_status count_lane(const struct npu_isa *isa, const struct device_lane *lane, size_t *jobs) {
    for (uint32_t t = 0; t < lane->count; t++)
        if (!(lane->tasks[t].enable & isa->dpu_enable))
            return ork_fail(ORK_ERROR_DEVICE,
                            "rocket cannot complete a task without the DPU, such as pooling; use rknpu");
    for (uint32_t first = 0; first < lane->count;) {
        uint32_t length = job_length(lane, first);
        if (length == 0)
            return ork_fail(
                ORK_ERROR_DEVICE,
                "rocket ends a job after %d ms, and tasks that must run as one job could take that long "
                "at %d MHz; compile for fewer rows at a time, or use rknpu",
                ROCKET_JOB_LIMIT_US / 1000, ROCKET_CLOCK_MHZ);
        first += length;
        *jobs += 1;
    }
    return ORK_OK;
}

/* Where a job's sentinel task lies in its model's buffer. */
static size_t sentinel_offset(const struct npu_sentinel *sentinel, size_t job) {
    return sentinel->operand_bytes + job * sentinel->word_count * sizeof(uint64_t);
}

static ork_status allocate_lists(ork_device *device, const struct device_submit *submits, size_t count,
                                 struct rocket_model *model) {
    enum { OWN_HANDLES = 3 }; /* The commands, the sentinels and their results. */
    size_t jobs = 0;
    size_t tasks = 0;
    size_t handles = 0;
    for (size_t i = 0; i < count; i++) {
        handles += submits[i].read_count + submits[i].written_count + OWN_HANDLES;
        for (uint32_t l = 0; l < submits[i].lane_count; l++) {
            TRY(count_lane(device->isa, &submits[i].lanes[l], &jobs));
            tasks += submits[i].lanes[l].count;
        }
    }
    model->jobs = calloc(jobs + 1, sizeof *model->jobs);
    model->origins = calloc(jobs + 1, sizeof *model->origins);
    model->tasks = calloc(tasks + jobs + 1, sizeof *model->tasks);
    model->handles = calloc(handles + 1, sizeof *model->handles);
    if (!model->jobs || !model->origins || !model->tasks || !model->handles)
        return driver_out_of_host_memory();
    return allocate(device, sentinel_offset(&device->isa->sentinel, jobs), &model->sentinels);
}

/* Returns a job without tasks. The driver drops a job that lists a buffer twice. */
static struct rocket_job list_buffers(const struct rocket_device *rocket, const struct device_submit *submit,
                                      struct rocket_model *model) {
    uint32_t *inputs = model->handles + model->handle_count;
    uint32_t *next = inputs;
    bool commands_listed = false;
    *next++ = model->sentinels.handle;
    for (uint32_t i = 0; i < submit->read_count; i++) {
        *next++ = submit->read[i]->handle;
        commands_listed |= submit->read[i]->handle == submit->commands->handle;
    }
    for (uint32_t i = 0; i < submit->written_count; i++)
        commands_listed |= submit->written[i]->handle == submit->commands->handle;
    if (!commands_listed) *next++ = submit->commands->handle;
    uint32_t *outputs = next;
    *next++ = rocket->results.handle;
    for (uint32_t i = 0; i < submit->written_count; i++) *next++ = submit->written[i]->handle;
    model->handle_count += next - inputs;
    return (struct rocket_job){.input_handles = (uintptr_t)inputs,
                               .input_count = outputs - inputs,
                               .output_handles = (uintptr_t)outputs,
                               .output_count = next - outputs,
                               .task_stride = sizeof(struct rocket_task)};
}

/* Lists the tasks of the model's next job, and after them a sentinel that writes at `result`. */
static void list_tasks(const ork_device *device, const struct device_buffer *commands,
                       const struct device_task *tasks, uint32_t count, uint32_t result,
                       struct rocket_model *model) {
    struct rocket_task *list = model->tasks + model->task_count;
    device_write_trailers(device, commands, tasks, count, false);
    for (uint32_t t = 0; t < count; t++)
        list[t] = (struct rocket_task){commands->address + tasks[t].offset, tasks[t].word_count};

    const struct npu_sentinel *sentinel = &device->isa->sentinel;
    const struct device_task *last = &tasks[count - 1];
    struct npu_words before = {(const uint64_t *)(commands->cpu + last->offset), last->word_count};
    size_t offset = sentinel_offset(sentinel, model->job_count);
    sentinel->write_task((uint64_t *)(model->sentinels.cpu + offset), model->sentinels.address, result,
                         before);
    list[count] = (struct rocket_task){model->sentinels.address + offset, sentinel->word_count};

    model->jobs[model->job_count].tasks = (uintptr_t)list;
    model->jobs[model->job_count].task_count = count + 1;
    model->task_count += count + 1;
}

static struct rocket_prepared list_jobs(const struct rocket_device *rocket,
                                        const struct device_submit *submit, struct rocket_model *model) {
    const ork_device *device = &rocket->driver.base;
    struct rocket_prepared prepared = {.model = model, .first_job = model->job_count};
    struct rocket_job buffers = list_buffers(rocket, submit, model);
    for (uint32_t l = 0; l < submit->lane_count; l++) {
        const struct device_lane *lane = &submit->lanes[l];
        for (uint32_t first = 0; first < lane->count;) {
            uint32_t length = job_length(lane, first);
            size_t place = prepared.job_count % jobs_in_request(rocket);
            uint32_t result = rocket->results.address + place * device->isa->sentinel.result_bytes;
            model->jobs[model->job_count] = buffers;
            model->origins[model->job_count] = (struct job_origin){l, first};
            list_tasks(device, submit->commands, lane->tasks + first, length, result, model);
            model->job_count++;
            prepared.job_count++;
            first += length;
        }
    }
    return prepared;
}

static void free_model(ork_device *device, struct rocket_model *model) {
    release(device, &model->sentinels);
    free(model->jobs);
    free(model->origins);
    free(model->tasks);
    free(model->handles);
    free(model);
}

static ork_status fill_model(ork_device *device, const struct device_submit *submits, size_t count,
                             struct rocket_model *model) {
    ork_status status = allocate_lists(device, submits, count, model);
    if (!model->sentinels.cpu) return status;
    device->isa->sentinel.write_operands(model->sentinels.cpu);
    for (size_t i = 0; i < count; i++) model->submits[i] = list_jobs(as_rocket(device), &submits[i], model);
    return to_device(device, &model->sentinels, 0, model->sentinels.size);
}

static ork_status prepare(ork_device *device, struct device_submit *submits, size_t count) {
    TRY(driver_check_chip(device));
    if (count == 0) return ORK_OK;
    struct rocket_model *model = calloc(1, sizeof *model + count * sizeof *model->submits);
    if (!model) return driver_out_of_host_memory();
    ork_status status = fill_model(device, submits, count, model);
    if (status != ORK_OK) {
        free_model(device, model);
        return status;
    }
    for (size_t i = 0; i < count; i++) submits[i].prepared = &model->submits[i];
    return ORK_OK;
}

static void forget(ork_device *device, struct device_submit *submits, size_t count) {
    if (count == 0) return;
    free_model(device, ((struct rocket_prepared *)submits[0].prepared)->model);
    for (size_t i = 0; i < count; i++) submits[i].prepared = NULL;
}

static struct device_failure start_of_job(const struct rocket_model *model, size_t job) {
    return (struct device_failure){.lane = model->origins[job].lane,
                                   .task = model->origins[job].first_task,
                                   .exact = model->jobs[job].task_count == 2};
}

/* For a failure that no one job of the request can be blamed for. */
static struct device_failure start_of_request(const struct rocket_prepared *prepared) {
    struct device_failure failure = start_of_job(prepared->model, prepared->request.first_job);
    failure.exact &= prepared->request.job_count == 1;
    return failure;
}

/* With the lock held. */
static ork_status queue_request(struct rocket_device *rocket, struct rocket_prepared *prepared) {
    ork_device *device = &rocket->driver.base;
    struct rocket_request *request = &prepared->request;
    if (!drain(rocket)) return failed_wait(rocket);
    memset(rocket->results.cpu, 0, request->job_count * device->isa->sentinel.result_bytes);
    TRY(to_device(device, &rocket->results, 0, rocket->results.size));

    struct rocket_submit jobs = {.jobs = (uintptr_t)(prepared->model->jobs + request->first_job),
                                 .job_count = request->job_count,
                                 .job_stride = sizeof(struct rocket_job)};
    /* Even a request that fails may have queued its first jobs. */
    rocket->jobs_pending = true;
    if (drmIoctl(rocket->driver.fd, ROCKET_SUBMIT, &jobs) < 0) {
        ork_status status = driver_fail(device, "SUBMIT");
        wait_for_stragglers(rocket);
        return status;
    }
    rocket->in_flight = request;
    return ORK_OK;
}

/* Queues as many of a submit's jobs as one request holds, after the first `done`. */
static ork_status send_request(struct rocket_device *rocket, struct rocket_prepared *prepared, size_t done,
                               struct device_failure *failure) {
    size_t count = MIN(prepared->job_count - done, jobs_in_request(rocket));
    pthread_mutex_lock(&rocket->lock);
    prepared->request = (struct rocket_request){.first_job = prepared->first_job + done, .job_count = count};
    ork_status status = queue_request(rocket, prepared);
    pthread_mutex_unlock(&rocket->lock);
    if (status != ORK_OK) *failure = start_of_request(prepared);
    return status;
}

static ork_status await_request(struct rocket_device *rocket, const struct rocket_prepared *prepared,
                                struct device_failure *failure) {
    const struct rocket_request *request = &prepared->request;
    pthread_mutex_lock(&rocket->lock);
    if (rocket->in_flight == request) collect(rocket);
    pthread_mutex_unlock(&rocket->lock);
    if (request->wait_error) {
        *failure = start_of_request(prepared);
        errno = request->wait_error;
        return failed_wait(rocket);
    }
    if (request->finished == request->job_count) return ORK_OK;
    *failure = start_of_job(prepared->model, request->first_job + request->finished);
    return ork_fail(
        ORK_ERROR_TIMEOUT,
        "rocket: a job never finished: it timed out after %d ms or was dropped (dmesg says which). If "
        "this repeats, set ORK_STEP=1 to find the task and ORK_RECORD=DIR to save it for a bug report",
        ROCKET_JOB_LIMIT_US / 1000);
}

static ork_status submit_jobs(ork_device *device, const struct device_submit *submit,
                              struct device_failure *failure) {
    struct rocket_prepared *prepared = submit->prepared;
    return prepared->job_count ? send_request(as_rocket(device), prepared, 0, failure) : ORK_OK;
}

/* Jobs that did not fit the first request go here, a request at a time. */
static ork_status wait_for_jobs(ork_device *device, const struct device_submit *submit,
                                struct device_failure *failure) {
    struct rocket_device *rocket = as_rocket(device);
    struct rocket_prepared *prepared = submit->prepared;
    for (size_t done = 0; done < prepared->job_count; done += prepared->request.job_count) {
        if (done > 0) TRY(send_request(rocket, prepared, done, failure));
        TRY(await_request(rocket, prepared, failure));
    }
    return ORK_OK;
}

static void let_driver_free_jobs(const struct rocket_device *rocket) {
    int64_t end_ns = rocket->last_job_ns + ROCKET_CLOSE_PAUSE_US * INT64_C(1000);
    struct timespec end = {.tv_sec = end_ns / 1000000000, .tv_nsec = end_ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) continue;
}

static void close_device(ork_device *device) {
    struct rocket_device *rocket = as_rocket(device);
    /* Closing the fd under a pending job can corrupt Linux; leaving it open cannot. */
    if (drain(rocket)) {
        let_driver_free_jobs(rocket);
        free_buffer(rocket, &rocket->results);
        free_buffer(rocket, &rocket->first_page);
        close(rocket->driver.fd);
    }
    pthread_mutex_destroy(&rocket->lock);
    free(rocket);
}

static const struct device_ops rocket_ops = {
    .name = "rocket",
    .allocate = allocate,
    .release = release,
    .to_device = to_device,
    .from_device = from_device,
    .prepare = prepare,
    .forget = forget,
    .submit = submit_jobs,
    .wait = wait_for_jobs,
    .settle = settle,
    .close = close_device,
};

ork_status rocket_create(int fd, struct driver_device **device) {
    struct rocket_device *rocket = malloc(sizeof *rocket);
    if (!rocket) return driver_out_of_host_memory();
    *rocket = (struct rocket_device){.driver = {.base.ops = &rocket_ops, .fd = fd},
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    /* An open's addresses start at 0, which an unused address register and an absent link also hold. */
    ork_status status = allocate(&rocket->driver.base, DRIVER_PAGE, &rocket->first_page);
    if (status == ORK_OK) status = allocate(&rocket->driver.base, DRIVER_PAGE, &rocket->results);
    if (status != ORK_OK) {
        free_buffer(rocket, &rocket->first_page);
        free(rocket);
        return status;
    }
    *device = &rocket->driver;
    return ORK_OK;
}
