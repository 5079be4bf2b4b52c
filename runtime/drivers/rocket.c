/* The device for Linux's rocket driver. Each address domain is an open of the node. One open runs one job at
 * a time, so a submit's lanes run in turn: a job for each lane, or for each piece of a long one. To use all
 * cores, the loader gives each lane, and each model on a core of its own, its own domain. The driver reports
 * success for a job that it dropped or cancelled, so each job ends with the chip's sentinel task. A later job
 * runs all the same, so one sentinel cannot speak for several.
 *
 * The series that polls also runs a job as one chain. When it gives up on a stalled task of any other job, it
 * goes on with the next, and may even reach the sentinel. So its requests are kept short, and one that takes
 * as long as a stall is in doubt. */
#include "runtime/drivers/marks.h"
#include "runtime/drivers/rocket_open.h"
#include "runtime/drivers/windows.h"
#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Modelled times, in percent of the driver's limit. A job is cut to stay within the first, and refused if it
 * must pass the second. */
enum { USUAL_JOB_PERCENT = 30, LONGEST_JOB_PERCENT = 80 };

struct rocket_device {
    struct driver_device driver;
    bool polls; /* It is rocket-userspace's series, on a chip whose jobs that polls for. */
    pthread_mutex_t opening;
    /* By domain. Each is made when a model first needs it, and stays until the device is closed. */
    struct rocket_open *_Atomic opens[DEVICE_MAX_SPACES];
};

struct job_origin {
    uint32_t lane, first_task;
    uint32_t us; /* Modelled. */
};

struct rocket_prepared {
    struct rocket_model *model;
    size_t first_job, job_count;
    struct rocket_request request; /* Its latest. */
};

/* A model's jobs on one open. */
struct rocket_model {
    struct rocket_open *open;
    /* The sentinels' operands, then each job's sentinel. A chain must lie in one piece, so a copy of the rest
     * of it comes just before its sentinel. */
    struct device_buffer sentinels;
    struct rocket_job *jobs;
    struct job_origin *origins;
    struct rocket_task *tasks;
    uint32_t *handles;
    size_t job_count, task_count, handle_count, sentinel_bytes; /* As far as they are filled. */
    struct rocket_prepared submits[];
};

static struct rocket_device *as_rocket(ork_device *device) {
    return (struct rocket_device *)device;
}

static struct rocket_open *open_of(ork_device *device, const struct device_buffer *buffer) {
    return as_rocket(device)->opens[buffer->domain];
}

static ork_status add_open(struct rocket_device *rocket, int fd, uint32_t domain) {
    struct rocket_open *open = NULL;
    TRY(rocket_open_create(&rocket->driver.base, fd, &open));
    rocket->opens[domain] = open;
    return ORK_OK;
}

static ork_status open_again(struct rocket_device *rocket, uint32_t domain) {
    int fd = -1;
    TRY(driver_open_again(&rocket->driver, &fd));
    ork_status status = add_open(rocket, fd, domain);
    if (status != ORK_OK) close(fd);
    return status;
}

static ork_status need_open(struct rocket_device *rocket, uint32_t domain) {
    pthread_mutex_lock(&rocket->opening);
    ork_status status = rocket->opens[domain] ? ORK_OK : open_again(rocket, domain);
    pthread_mutex_unlock(&rocket->opening);
    return status;
}

static ork_status allocate_in_place(ork_device *device, uint32_t domain, void *pages, size_t size,
                                    struct device_buffer *buffer) {
    TRY(need_open(as_rocket(device), domain));
    TRY(rocket_allocate(as_rocket(device)->opens[domain], pages, size, buffer));
    buffer->domain = domain;
    return ORK_OK;
}

static ork_status allocate(ork_device *device, uint32_t domain, size_t size, struct device_buffer *buffer) {
    return allocate_in_place(device, domain, NULL, size, buffer);
}

static void release(ork_device *device, struct device_buffer *buffer) {
    rocket_release(open_of(device, buffer), buffer);
}

static ork_status to_device(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    (void)offset, (void)size;
    return rocket_to_device(open_of(device, buffer), buffer);
}

static ork_status from_device(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    (void)offset, (void)size;
    return rocket_from_device(open_of(device, buffer), buffer);
}

static ork_status settle(ork_device *device) {
    struct rocket_device *rocket = as_rocket(device);
    for (int domain = 0; domain < DEVICE_MAX_SPACES; domain++)
        if (rocket->opens[domain]) TRY(rocket_settle(rocket->opens[domain]));
    return ORK_OK;
}

static uint32_t limit_us(const struct rocket_device *rocket) {
    return rocket->polls ? ROCKET_POLL_LIMIT_US : ROCKET_JOB_LIMIT_US;
}

static uint32_t usual_us(const struct rocket_device *rocket) {
    return limit_us(rocket) / 100 * USUAL_JOB_PERCENT;
}

static bool is_chained(const struct rocket_device *rocket, const struct device_task *task) {
    return !rocket->driver.base.starts_each_task && !task->unchained;
}

/* Returns how many tasks from `first` on make the next job, or 0 if no job is short enough. */
static uint32_t job_length(const struct rocket_device *rocket, const struct device_lane *lane, uint32_t first,
                           uint32_t *job_us) {
    uint64_t mhz = rocket->driver.base.isa->rocket.clock_mhz;
    bool chained = is_chained(rocket, &lane->tasks[first]);
    uint32_t task_us = rocket->polls && !chained ? ROCKET_POLLED_START_US : ROCKET_TASK_US;
    uint64_t cycles = 0;
    uint32_t length = 0;
    for (uint32_t end = first + 1; end <= lane->count; end++) {
        const struct device_task *next = &lane->tasks[end];
        cycles += next[-1].cycles + task_us * mhz;
        if (cycles / mhz > (length ? usual_us(rocket) : limit_us(rocket) / 100 * LONGEST_JOB_PERCENT)) break;
        bool must_end = end == lane->count || is_chained(rocket, next) != chained;
        if (must_end || next->may_start_job) {
            length = end - first;
            *job_us = cycles / mhz;
        }
        if (must_end || next->may_be_skipped) break;
    }
    return length;
}

/* The driver locks each buffer that a job lists, so a job that starts with this task lists no more than it
 * must. */
static struct device_reach reach_of(const struct device_submit *submit, const struct device_task *task) {
    if (task->reach) return *task->reach;
    return (struct device_reach){submit->read, submit->written, submit->read_count, submit->written_count};
}

/* The stock driver listens only for the DPU's interrupt, so it ends a task that also pools too soon. The one
 * that polls waits for the same block after each of a job's starts, and the sentinel makes that the DPU. */
static bool can_finish(const struct rocket_device *rocket, const struct device_task *task) {
    if (!(task->enable & NPU_ENABLE_PPU)) return task->enable & NPU_ENABLE_DPU;
    return !(rocket->driver.base.lacks & NPU_NEEDS_PPU) && (!rocket->polls || is_chained(rocket, task));
}

static size_t task_bytes(uint32_t word_count) {
    return (word_count + word_count % 2) * sizeof(uint64_t);
}

/* Adds to the counts of `room` what the lane's jobs take. */
static ork_status count_lane(const struct rocket_device *rocket, const struct device_submit *submit,
                             const struct device_lane *lane, struct rocket_model *room) {
    enum { OWN_HANDLES = 4 }; /* The commands, the sentinels, their results and address 0. */
    const struct npu_isa *isa = rocket->driver.base.isa;
    for (const struct device_task *task = lane->tasks; task < lane->tasks + lane->count; task++) {
        if (!can_finish(rocket, task))
            return ork_fail(ORK_ERROR_DEVICE,
                            "rocket cannot complete a task without the DPU, such as pooling; use rknpu");
        if (is_chained(rocket, task)) room->sentinel_bytes += task_bytes(task->word_count);
    }
    for (uint32_t first = 0; first < lane->count;) {
        uint32_t us;
        uint32_t length = job_length(rocket, lane, first, &us);
        if (length == 0)
            return ork_fail(
                ORK_ERROR_DEVICE,
                "rocket ends a job after %u ms, and tasks that must run as one job could take that long "
                "at %u MHz; use rknpu, or compile for fewer rows at a time (a smaller CHUNK, in an imported "
                "model)",
                limit_us(rocket) / 1000, isa->rocket.clock_mhz);
        struct device_reach reach = reach_of(submit, &lane->tasks[first]);
        room->handle_count += reach.read_count + reach.written_count + OWN_HANDLES;
        room->sentinel_bytes += task_bytes(isa->sentinel.word_count);
        room->task_count += length + 1;
        room->job_count++;
        first += length;
    }
    return ORK_OK;
}

static ork_status allocate_lists(const struct rocket_device *rocket, const struct device_submit *submits,
                                 size_t count, struct rocket_model *model) {
    model->sentinel_bytes = rocket->driver.base.isa->sentinel.operand_bytes;
    struct rocket_model room = {.sentinel_bytes = model->sentinel_bytes};
    for (size_t i = 0; i < count; i++)
        for (uint32_t l = 0; l < submits[i].lane_count; l++)
            TRY(count_lane(rocket, &submits[i], &submits[i].lanes[l], &room));
    model->jobs = calloc(room.job_count + 1, sizeof *model->jobs);
    model->origins = calloc(room.job_count + 1, sizeof *model->origins);
    model->tasks = calloc(room.task_count + 1, sizeof *model->tasks);
    model->handles = calloc(room.handle_count + 1, sizeof *model->handles);
    if (!model->jobs || !model->origins || !model->tasks || !model->handles)
        return driver_out_of_host_memory();
    return rocket_allocate(model->open, NULL, room.sentinel_bytes, &model->sentinels);
}

/* Returns a job without tasks. The driver drops a job that lists a buffer twice. */
static struct rocket_job list_buffers(const struct device_buffer *commands, struct device_reach reach,
                                      struct rocket_model *model) {
    uint32_t *inputs = model->handles + model->handle_count;
    uint32_t *next = inputs;
    bool commands_listed = false;
    *next++ = model->sentinels.handle;
    if (!(model->open->device->lacks & NPU_NEEDS_TABLE)) *next++ = model->open->first_pages.handle;
    for (uint32_t i = 0; i < reach.read_count; i++) {
        *next++ = reach.read[i]->handle;
        commands_listed |= reach.read[i]->handle == commands->handle;
    }
    for (uint32_t i = 0; i < reach.written_count; i++)
        commands_listed |= reach.written[i]->handle == commands->handle;
    if (!commands_listed) *next++ = commands->handle;
    uint32_t *outputs = next;
    *next++ = model->open->results.handle;
    for (uint32_t i = 0; i < reach.written_count; i++) *next++ = reach.written[i]->handle;
    model->handle_count += next - inputs;
    return (struct rocket_job){.input_handles = (uintptr_t)inputs,
                               .input_count = outputs - inputs,
                               .output_handles = (uintptr_t)outputs,
                               .output_count = next - outputs,
                               .task_stride = sizeof(struct rocket_task)};
}

/* Lists a task that goes next in the model's own buffer, and returns its place there. */
static uint64_t *add_own_task(struct rocket_model *model, uint32_t word_count) {
    size_t offset = model->sentinel_bytes;
    model->tasks[model->task_count++] = (struct rocket_task){model->sentinels.address + offset, word_count};
    model->sentinel_bytes += task_bytes(word_count);
    return memset(model->sentinels.cpu + offset, 0, task_bytes(word_count));
}

/* Copies a task of a chain there, and links it to the task that will be added next. */
static void add_link(struct rocket_model *model, const struct device_buffer *commands,
                     const struct device_task *task, uint32_t next_words) {
    uint32_t body_words = task->word_count - NPU_TRAILER_WORDS;
    uint64_t *words = add_own_task(model, task->word_count);
    memcpy(words, commands->cpu + task->offset, body_words * sizeof *words);
    npu_write_trailer(words + body_words, task->enable, model->sentinels.address + model->sentinel_bytes,
                      next_words);
}

/* Lists the tasks of the model's next job, and after them a sentinel that writes at `result`. */
static void list_tasks(const struct rocket_device *rocket, const struct device_buffer *commands,
                       const struct device_task *tasks, uint32_t count, uint32_t result,
                       struct rocket_model *model) {
    const struct npu_sentinel *sentinel = &rocket->driver.base.isa->sentinel;
    const struct device_task *last = &tasks[count - 1];
    bool chained = is_chained(rocket, tasks);
    struct rocket_job *job = &model->jobs[model->job_count];
    job->tasks = (uintptr_t)(model->tasks + model->task_count);
    job->task_count = count + 1;
    job->flags = chained ? ROCKET_JOB_BATCHED : 0;

    /* A recording shows these, even where a copy runs. */
    device_write_trailers(commands, tasks, count, chained);
    for (const struct device_task *task = tasks; task <= last; task++) {
        if (chained)
            add_link(model, commands, task, task < last ? task[1].word_count : sentinel->word_count);
        else
            model->tasks[model->task_count++] =
                (struct rocket_task){commands->address + task->offset, task->word_count};
    }
    struct npu_words before = {(const uint64_t *)(commands->cpu + last->offset), last->word_count};
    sentinel->write_task(add_own_task(model, sentinel->word_count), model->sentinels.address, result, before,
                         last->window);
}

static struct rocket_prepared list_jobs(const struct rocket_device *rocket,
                                        const struct device_submit *submit, struct rocket_model *model) {
    uint32_t result_bytes = rocket->driver.base.isa->sentinel.result_bytes;
    struct rocket_prepared prepared = {.model = model, .first_job = model->job_count};
    for (uint32_t l = 0; l < submit->lane_count; l++) {
        const struct device_lane *lane = &submit->lanes[l];
        for (uint32_t first = 0; first < lane->count;) {
            struct job_origin *origin = &model->origins[model->job_count];
            *origin = (struct job_origin){.lane = l, .first_task = first};
            uint32_t length = job_length(rocket, lane, first, &origin->us);
            size_t place = prepared.job_count % rocket_jobs_in_request(model->open);
            uint32_t result = model->open->results.address + place * result_bytes;
            model->jobs[model->job_count] =
                list_buffers(submit->commands, reach_of(submit, &lane->tasks[first]), model);
            list_tasks(rocket, submit->commands, lane->tasks + first, length, result, model);
            model->job_count++;
            prepared.job_count++;
            first += length;
        }
    }
    return prepared;
}

static void free_model(struct rocket_model *model) {
    rocket_release(model->open, &model->sentinels);
    free(model->jobs);
    free(model->origins);
    free(model->tasks);
    free(model->handles);
    free(model);
}

static ork_status fill_model(ork_device *device, const struct device_submit *submits, size_t count,
                             struct rocket_model *model) {
    ork_status status = allocate_lists(as_rocket(device), submits, count, model);
    if (!model->sentinels.cpu) return status;
    device->isa->sentinel.write_operands(model->sentinels.cpu);
    for (size_t i = 0; i < count; i++) model->submits[i] = list_jobs(as_rocket(device), &submits[i], model);
    return rocket_to_device(model->open, &model->sentinels);
}

static ork_status prepare(ork_device *device, struct device_submit *submits, size_t count) {
    TRY(driver_check_tasks(device, submits, count));
    if (count == 0) return ORK_OK;
    struct rocket_model *model = calloc(1, sizeof *model + count * sizeof *model->submits);
    if (!model) return driver_out_of_host_memory();
    model->open = open_of(device, submits->commands);
    ork_status status = fill_model(device, submits, count, model);
    if (status != ORK_OK) {
        free_model(model);
        return status;
    }
    for (size_t i = 0; i < count; i++) submits[i].prepared = &model->submits[i];
    return ORK_OK;
}

static void forget(ork_device *device, struct device_submit *submits, size_t count) {
    (void)device;
    if (count == 0) return;
    free_model(((struct rocket_prepared *)submits[0].prepared)->model);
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

static bool job_runs(const struct device_submit *submit, size_t job) {
    const struct rocket_prepared *prepared = submit->prepared;
    if (job >= prepared->first_job + prepared->job_count) return false;
    struct job_origin origin = prepared->model->origins[job];
    return origin.first_task < submit->lanes[origin.lane].count;
}

/* The first job from `job` on that this run takes, or else the one after the submit's last. */
static size_t next_to_run(const struct device_submit *submit, size_t job) {
    const struct rocket_prepared *prepared = submit->prepared;
    while (job < prepared->first_job + prepared->job_count && !job_runs(submit, job)) job++;
    return job;
}

/* Queues the submit's jobs from `first` on: as many as follow each other, and as their results do. The
 * request is empty if that job is not to run. */
static ork_status send_request(const struct rocket_device *rocket, const struct device_submit *submit,
                               size_t first, struct device_failure *failure) {
    struct rocket_prepared *prepared = submit->prepared;
    const struct rocket_model *model = prepared->model;
    size_t places = rocket_jobs_in_request(model->open);
    struct rocket_request *request = &prepared->request;
    *request =
        (struct rocket_request){.first_job = first, .first_result = (first - prepared->first_job) % places};
    uint32_t us = 0;
    for (size_t job = first; request->first_result + request->job_count < places && job_runs(submit, job);
         job++) {
        us += model->origins[job].us;
        if (rocket->polls && job > first && us > usual_us(rocket)) break;
        request->is_timed |= rocket->polls && !(model->jobs[job].flags & ROCKET_JOB_BATCHED);
        request->job_count++;
    }
    if (request->job_count == 0) return ORK_OK;
    ork_status status = rocket_send(model->open, model->jobs, request);
    if (status != ORK_OK) *failure = start_of_request(prepared);
    return status;
}

/* A busy machine makes a request late too. To tell that from a stall, each of its jobs runs again, over
 * marks. `finished` then counts those before the first that stalls. */
static ork_status repeat_late_request(ork_device *device, const struct device_submit *submit) {
    struct rocket_prepared *prepared = submit->prepared;
    const struct rocket_model *model = prepared->model;
    struct rocket_request *request = &prepared->request;
    request->was_late = false;
    for (request->finished = 0; request->finished < request->job_count; request->finished++) {
        size_t job = request->first_job + request->finished;
        struct job_origin origin = model->origins[job];
        struct device_lane tasks = {submit->lanes[origin.lane].tasks + origin.first_task,
                                    model->jobs[job].task_count - 1};
        struct rocket_request again = {
            .first_job = job, .job_count = 1, .first_result = request->first_result + request->finished};
        bool has_stalled = false;
        TRY(marks_put(device, submit, tasks));
        TRY(rocket_send(model->open, model->jobs, &again));
        TRY(rocket_await(model->open, &again));
        TRY(marks_find(device, submit, tasks, &has_stalled));
        if (has_stalled || !again.finished) break;
    }
    return ORK_OK;
}

static ork_status await_request(struct rocket_device *rocket, const struct device_submit *submit,
                                struct device_failure *failure) {
    const struct rocket_prepared *prepared = submit->prepared;
    const struct rocket_request *request = &prepared->request;
    ork_status status = rocket_await(prepared->model->open, request);
    if (status == ORK_OK && request->was_late && request->finished == request->job_count &&
        submit->repeatable)
        status = repeat_late_request(&rocket->driver.base, submit);
    bool all_ran = request->finished == request->job_count;
    if (status == ORK_OK && all_ran && !request->was_late) return ORK_OK;
    *failure = start_of_request(prepared);
    TRY(status);
    if (all_ran)
        return ork_fail(ORK_ERROR_TIMEOUT,
                        "rocket: a job took as long as one that stalls, so its results may be "
                        "wrong. If dmesg shows no stall, the machine was busy: run again");
    *failure = start_of_job(prepared->model, request->first_job + request->finished);
    return ork_fail(
        ORK_ERROR_TIMEOUT,
        "rocket: a job never finished: it timed out after %u ms or was dropped (dmesg says which). If "
        "this repeats, set ORK_STEP=1 to find the task and ORK_RECORD=DIR to save it for a bug report",
        limit_us(rocket) / 1000);
}

static ork_status submit_jobs(ork_device *device, const struct device_submit *submit,
                              struct device_failure *failure) {
    const struct rocket_device *rocket = as_rocket(device);
    const struct rocket_prepared *prepared = submit->prepared;
    TRY(windows_take(&rocket->driver, submit));
    ork_status status = send_request(rocket, submit, next_to_run(submit, prepared->first_job), failure);
    if (status != ORK_OK) windows_leave(&rocket->driver, submit);
    return status;
}

/* Jobs that did not fit the first request go here, a request at a time. */
static ork_status advance(ork_device *device, const struct device_submit *submit, bool *went_on,
                          struct device_failure *failure) {
    struct rocket_prepared *prepared = submit->prepared;
    size_t next = next_to_run(submit, prepared->request.first_job + prepared->request.job_count);
    if (prepared->request.job_count == 0 || !job_runs(submit, next)) return ORK_OK;
    *went_on = true;
    ork_status status = await_request(as_rocket(device), submit, failure);
    if (status == ORK_OK) status = send_request(as_rocket(device), submit, next, failure);
    if (status != ORK_OK) prepared->request.job_count = 0; /* Nothing is left to wait for. */
    return status;
}

static ork_status wait_for_jobs(ork_device *device, const struct device_submit *submit,
                                struct device_failure *failure) {
    struct rocket_device *rocket = as_rocket(device);
    const struct rocket_prepared *prepared = submit->prepared;
    ork_status status = ORK_OK;
    for (bool went_on = true; went_on && status == ORK_OK;) {
        went_on = false;
        status = advance(device, submit, &went_on, failure);
    }
    if (prepared->request.job_count) status = await_request(rocket, submit, failure);
    windows_leave(&rocket->driver, submit);
    return status;
}

static void close_device(ork_device *device) {
    struct rocket_device *rocket = as_rocket(device);
    for (int domain = 0; domain < DEVICE_MAX_SPACES; domain++)
        if (rocket->opens[domain]) rocket_open_close(rocket->opens[domain]);
    pthread_mutex_destroy(&rocket->opening);
    free(rocket);
}

static const struct device_ops rocket_ops = {
    .name = "rocket",
    .allocate = allocate,
    .allocate_in_place = allocate_in_place,
    .release = release,
    .to_device = to_device,
    .from_device = from_device,
    .prepare = prepare,
    .forget = forget,
    .submit = submit_jobs,
    .advance = advance,
    .wait = wait_for_jobs,
    .settle = settle,
    .close = close_device,
};

ork_status rocket_create(const struct driver_device *common, struct driver_device **device) {
    struct rocket_device *rocket = calloc(1, sizeof *rocket);
    if (!rocket) return driver_out_of_host_memory();
    rocket->driver = *common;
    rocket->driver.base.ops = &rocket_ops;
    rocket->driver.base.lanes_apart = true;
    pthread_mutex_init(&rocket->opening, NULL);
    ork_status status = rocket_identify_series(&rocket->driver, &rocket->polls);
    if (status == ORK_OK) status = add_open(rocket, common->fd, 0);
    if (status != ORK_OK) {
        free(rocket);
        return status;
    }
    /* All opens of a driver start at the same address. */
    if (rocket->opens[0]->first_pages.address) rocket->driver.base.lacks |= NPU_NEEDS_TABLE;
    *device = &rocket->driver;
    return ORK_OK;
}
