/* The device for Linux's rocket driver. Buffers belong to one fd, and one fd runs one job at a time, so lanes
 * run in turn: a job for each lane, or for each piece of a long one. */
#include "npu/abi/rocket.h"
#include "runtime/drivers/driver.h"
#include "runtime/drivers/sentinel.h"
#include "runtime/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <xf86drm.h>

enum {
    /* Modelled times: a job is cut to stay within the first, and refused if it cannot stay within the second.
     */
    USUAL_JOB_US = ROCKET_JOB_LIMIT_US * 3 / 10,
    LONGEST_JOB_US = ROCKET_JOB_LIMIT_US * 8 / 10,
    JOBS_IN_REQUEST = DRIVER_PAGE / SENTINEL_RESULT_BYTES,
    SENTINEL_BYTES = SENTINEL_WORDS * sizeof(uint64_t),
    LARGEST_BUFFER = INT32_MAX - DRIVER_PAGE,
};

struct rocket_device {
    struct driver_device driver;
    _Atomic uint64_t allocated;      /* Early kernels do not survive a full address space. */
    struct device_buffer first_page; /* Takes address 0 out of use. */
    /* Held while jobs run, so that a wait covers only the caller's own. It guards all below. */
    pthread_mutex_t lock;
    struct device_buffer results; /* Of the sentinels of one request. */
    _Atomic bool jobs_pending;    /* A wait failed, so the kernel may still hold jobs. */
    int64_t last_job_ns;          /* When jobs were last seen to end; 0 if none has run. */
};

struct job_origin {
    uint32_t lane, first_task;
};

struct prepared_submit {
    struct prepared_model *model;
    size_t first_job, job_count;
};

struct prepared_model {
    struct device_buffer sentinels; /* Their operands, then a task for each job. */
    struct rocket_job *jobs;
    struct job_origin *origins;
    struct rocket_task *tasks;
    uint32_t *handles;
    size_t job_count, task_count, handle_count;
    struct prepared_submit submits[];
};

static struct rocket_device *as_rocket(ork_device *device) {
    return (struct rocket_device *)device;
}

static uint64_t whole_pages(uint64_t size) {
    return (size + DRIVER_PAGE - 1) / DRIVER_PAGE * DRIVER_PAGE;
}

/* The kernel ends each of our jobs in time, so the timeout only has to cover those of other processes. */
static bool wait_for(const struct rocket_device *rocket, const struct device_buffer *buffer, size_t jobs) {
    uint32_t timeout_ms = rocket->driver.base.options.timeout_ms;
    int64_t us = (timeout_ms ? timeout_ms : DRIVER_DEFAULT_TIMEOUT_MS) * INT64_C(1000) +
                 (int64_t)jobs * 2 * ROCKET_JOB_LIMIT_US;
    struct rocket_prep_bo request = {.handle = buffer->handle, .deadline_ns = driver_now_ns() + us * 1000};
    return drmIoctl(rocket->driver.fd, ROCKET_PREP_BO, &request) >=
           0; /* Early kernels return the time left. */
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

/* With the lock held. Returns false if jobs of a failed run are still in the kernel. */
static bool drain(struct rocket_device *rocket) {
    if (rocket->jobs_pending && wait_for(rocket, &rocket->results, JOBS_IN_REQUEST)) note_jobs_ended(rocket);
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

static ork_status count_lane(const struct device_lane *lane, size_t *jobs) {
    for (uint32_t t = 0; t < lane->count; t++)
        if (!(lane->tasks[t].enable & RK3588_ENABLE_DPU))
            return ork_fail(ORK_ERROR_DEVICE,
                            "rocket cannot complete a task without the DPU, such as pooling; use rknpu");
    for (uint32_t first = 0, length; first < lane->count; first += length, ++*jobs) {
        length = job_length(lane, first);
        if (length == 0)
            return ork_fail(
                ORK_ERROR_DEVICE,
                "rocket ends a job after %d ms, and tasks that must run as one job could take that long "
                "at %d MHz; compile for fewer rows at a time, or use rknpu",
                ROCKET_JOB_LIMIT_US / 1000, ROCKET_CLOCK_MHZ);
    }
    return ORK_OK;
}

static ork_status allocate_lists(ork_device *device, const struct device_submit *submits, size_t count,
                                 struct prepared_model *model) {
    enum { OWN_HANDLES = 3 };
    size_t jobs = 0, tasks = 0, handles = 0;
    for (size_t i = 0; i < count; i++) {
        handles += submits[i].read_count + submits[i].written_count + OWN_HANDLES;
        for (uint32_t l = 0; l < submits[i].lane_count; l++) {
            TRY(count_lane(&submits[i].lanes[l], &jobs));
            tasks += submits[i].lanes[l].count;
        }
    }
    model->jobs = calloc(jobs + 1, sizeof *model->jobs);
    model->origins = calloc(jobs + 1, sizeof *model->origins);
    model->tasks = calloc(tasks + jobs + 1, sizeof *model->tasks);
    model->handles = calloc(handles + 1, sizeof *model->handles);
    if (!model->jobs || !model->origins || !model->tasks || !model->handles)
        return driver_out_of_host_memory();
    return allocate(device, SENTINEL_OPERAND_BYTES + jobs * SENTINEL_BYTES, &model->sentinels);
}

/* Returns a job without tasks. The kernel drops a job that lists a buffer twice. */
static struct rocket_job list_buffers(const struct rocket_device *rocket, const struct device_submit *submit,
                                      struct prepared_model *model) {
    uint32_t *inputs = model->handles + model->handle_count, *next = inputs;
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
static void list_tasks(const struct device_buffer *commands, const struct device_task *tasks, uint32_t count,
                       uint32_t result, struct prepared_model *model) {
    struct rocket_task *list = model->tasks + model->task_count;
    device_write_trailers(commands, tasks, count, false);
    for (uint32_t t = 0; t < count; t++)
        list[t] = (struct rocket_task){commands->address + tasks[t].offset, tasks[t].word_count};

    struct rk3588_task last;
    rk3588_decode((const uint64_t *)(commands->cpu + tasks[count - 1].offset), tasks[count - 1].word_count,
                  NULL, &last);
    size_t offset = SENTINEL_OPERAND_BYTES + model->job_count * SENTINEL_BYTES;
    sentinel_write_task((uint64_t *)(model->sentinels.cpu + offset), model->sentinels.address, result, &last);
    list[count] = (struct rocket_task){model->sentinels.address + offset, SENTINEL_WORDS};

    model->jobs[model->job_count].tasks = (uintptr_t)list;
    model->jobs[model->job_count].task_count = count + 1;
    model->task_count += count + 1;
}

static struct prepared_submit list_jobs(const struct rocket_device *rocket,
                                        const struct device_submit *submit, struct prepared_model *model) {
    struct prepared_submit prepared = {.model = model, .first_job = model->job_count};
    struct rocket_job buffers = list_buffers(rocket, submit, model);
    for (uint32_t l = 0; l < submit->lane_count; l++) {
        const struct device_lane *lane = &submit->lanes[l];
        for (uint32_t first = 0, length; first < lane->count; first += length) {
            length = job_length(lane, first);
            uint32_t result =
                rocket->results.address + prepared.job_count++ % JOBS_IN_REQUEST * SENTINEL_RESULT_BYTES;
            model->jobs[model->job_count] = buffers;
            model->origins[model->job_count] = (struct job_origin){l, first};
            list_tasks(submit->commands, lane->tasks + first, length, result, model);
            model->job_count++;
        }
    }
    return prepared;
}

static void free_model(ork_device *device, struct prepared_model *model) {
    release(device, &model->sentinels);
    free(model->jobs);
    free(model->origins);
    free(model->tasks);
    free(model->handles);
    free(model);
}

static ork_status fill_model(ork_device *device, const struct device_submit *submits, size_t count,
                             struct prepared_model *model) {
    ork_status status = allocate_lists(device, submits, count, model);
    if (!model->sentinels.cpu) return status;
    sentinel_write_operands(model->sentinels.cpu);
    for (size_t i = 0; i < count; i++) model->submits[i] = list_jobs(as_rocket(device), &submits[i], model);
    return to_device(device, &model->sentinels, 0, model->sentinels.size);
}

static ork_status prepare(ork_device *device, struct device_submit *submits, size_t count) {
    TRY(driver_check_chip(device));
    if (count == 0) return ORK_OK;
    struct prepared_model *model = calloc(1, sizeof *model + count * sizeof *model->submits);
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
    free_model(device, ((struct prepared_submit *)submits[0].prepared)->model);
    for (size_t i = 0; i < count; i++) submits[i].prepared = NULL;
}

static struct device_failure start_of_job(const struct prepared_model *model, size_t job) {
    return (struct device_failure){.lane = model->origins[job].lane,
                                   .task = model->origins[job].first_task,
                                   .exact = model->jobs[job].task_count == 2};
}

/* With the lock held. */
static ork_status run_jobs(struct rocket_device *rocket, const struct prepared_model *model, size_t first,
                           size_t count, struct device_failure *failure) {
    ork_device *device = &rocket->driver.base;
    *failure = start_of_job(model, first);
    failure->exact &= count == 1;
    if (!drain(rocket)) return failed_wait(rocket);
    memset(rocket->results.cpu, 0, count * SENTINEL_RESULT_BYTES);
    TRY(to_device(device, &rocket->results, 0, rocket->results.size));

    struct rocket_submit request = {
        .jobs = (uintptr_t)(model->jobs + first), .job_count = count, .job_stride = sizeof *model->jobs};
    /* Even a request that fails may have queued its first jobs. */
    rocket->jobs_pending = true;
    ork_status status = ORK_OK;
    if (drmIoctl(rocket->driver.fd, ROCKET_SUBMIT, &request) < 0)
        status = driver_fail(device, "SUBMIT");
    else if (!wait_for(rocket, &rocket->results, count))
        status = failed_wait(rocket);
    if (status != ORK_OK) {
        drain(rocket);
        return status;
    }
    note_jobs_ended(rocket);

    for (size_t i = 0; i < count; i++) {
        if (sentinel_has_run(rocket->results.cpu + i * SENTINEL_RESULT_BYTES)) continue;
        *failure = start_of_job(model, first + i);
        return ork_fail(
            ORK_ERROR_TIMEOUT,
            "rocket: a job never finished: it timed out after %d ms or was dropped (dmesg says which). If "
            "this repeats, set ORK_STEP=1 to find the task and ORK_RECORD=DIR to save it for a bug report",
            ROCKET_JOB_LIMIT_US / 1000);
    }
    return ORK_OK;
}

static ork_status run(ork_device *device, const struct device_submit *submit,
                      struct device_failure *failure) {
    struct rocket_device *rocket = as_rocket(device);
    const struct prepared_submit *prepared = submit->prepared;
    ork_status status = ORK_OK;
    pthread_mutex_lock(&rocket->lock);
    for (size_t done = 0; done < prepared->job_count && status == ORK_OK; done += JOBS_IN_REQUEST) {
        size_t left = prepared->job_count - done;
        status = run_jobs(rocket, prepared->model, prepared->first_job + done,
                          left < JOBS_IN_REQUEST ? left : JOBS_IN_REQUEST, failure);
    }
    pthread_mutex_unlock(&rocket->lock);
    return status;
}

static void let_kernel_free_jobs(const struct rocket_device *rocket) {
    int64_t end_ns = rocket->last_job_ns + ROCKET_CLOSE_PAUSE_US * INT64_C(1000);
    struct timespec end = {.tv_sec = end_ns / 1000000000, .tv_nsec = end_ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) continue;
}

static void close_device(ork_device *device) {
    struct rocket_device *rocket = as_rocket(device);
    /* Closing the fd under a pending job can corrupt the kernel; leaving it open cannot. */
    if (drain(rocket)) {
        let_kernel_free_jobs(rocket);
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
    .run = run,
    .settle = settle,
    .close = close_device,
};

ork_status rocket_create(int fd, struct driver_device **device) {
    struct rocket_device *rocket = malloc(sizeof *rocket);
    if (!rocket) return driver_out_of_host_memory();
    *rocket = (struct rocket_device){.driver = {.base.ops = &rocket_ops, .fd = fd},
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    /* An open's addresses start at 0, which is also what an unused address register and an absent link hold.
     */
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
