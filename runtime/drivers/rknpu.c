/* The device for Rockchip's rknpu driver: each lane is one hardware chain, and one blocking request runs a
 * chain on each core. There is no `submit`, because the driver's non-blocking request can reset the NPU under
 * another job, and only some builds of it can tell when such a job ends. A request has one start for each
 * core, so an unchained task takes a request of its own.
 *
 * Where the cores share a CBUF, window w is used only on core w. The driver's queue for that core then keeps
 * apart the jobs of one window, whichever processes they come from. */
#include "npu/abi/rknpu.h"
#include "runtime/drivers/rknpu_domains.h"
#include "runtime/error.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>
#include <xf86drm.h>

enum {
    DATA_FLAGS = RKNPU_MEM_SCATTERED | RKNPU_MEM_CACHEABLE | RKNPU_MEM_TIGHT_ADDRESSES,
    TWO_CORES = 0x3,
    THIRD_CORE = 0x4,
    THREE_CORES = 0x7,
    /* A reset holds a running job for 100 ms, so a job that was refused sooner never started. */
    REFUSED_AT_ONCE_NS = 90000000,
    /* A default timeout allows for this slow a clock. */
    SLOWEST_CYCLES_PER_MS = 100000,
};

_Static_assert((int)DEVICE_MAX_DOMAINS <= (int)RKNPU_DOMAINS, "a bad id would spoil all later switches");

/* No request tells whether the chip is an RK3583, with two cores. The first use of the third does. */
enum third_core { THIRD_CORE_UNTRIED, THIRD_CORE_PRESENT, THIRD_CORE_ABSENT };

struct rknpu_device {
    struct driver_device driver;
    uint32_t version;
    _Atomic bool has_domains; /* False until a probe has found them. */
    bool is_old;              /* It may not cut long chains, and a signal may abort its wait for a job. */
    _Atomic enum third_core third_core;
};

struct rknpu_prepared {
    struct rknpu_model *model;
    uint32_t first_entry[NPU_MAX_CORES];
    uint32_t timeout_ms;
};

struct rknpu_model {
    struct device_buffer task_array;
    struct rknpu_prepared submits[];
};

/* Part of a lane, for one core in one request. */
struct lane_piece {
    uint32_t lane, first, count;
};

static struct rknpu_device *as_rknpu(ork_device *device) {
    return (struct rknpu_device *)device;
}

static ork_status open_domains(ork_device *device, uint32_t count) {
    struct rknpu_device *rknpu = as_rknpu(device);
    if (!rknpu->has_domains) TRY(rknpu_check_domains(rknpu->driver.fd, rknpu->version, count));
    rknpu->has_domains = true;
    return ORK_OK;
}

/* Unless it fails, rknpu_leave_domain must follow. */
static ork_status enter_domain(ork_device *device, uint32_t domain) {
    int error = rknpu_enter_domain(as_rknpu(device)->driver.fd, domain);
    if (!error) return ORK_OK;
    rknpu_leave_domain();
    return rknpu_failed_switch(domain, error);
}

static ork_status sync_range(ork_device *device, const struct device_buffer *buffer, uint32_t flags,
                             size_t offset, size_t size) {
    /* The driver does not check the range. */
    if (offset > buffer->size || size > buffer->size - offset)
        return ork_fail(ORK_ERROR_ARGUMENT, "rknpu: a sync reaches past its buffer");
    struct rknpu_mem_sync request = {
        .flags = flags, .object = buffer->object, .offset = offset, .size = size};
    if (size == 0) return ORK_OK;
    TRY(enter_domain(device, buffer->domain));
    bool synced = drmIoctl(as_rknpu(device)->driver.fd, RKNPU_MEM_SYNC, &request) >= 0;
    ork_status status = synced ? ORK_OK : driver_fail(device, "MEM_SYNC");
    rknpu_leave_domain();
    return status;
}

static ork_status to_device(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    return sync_range(device, buffer, RKNPU_SYNC_TO_DEVICE, offset, size);
}

static ork_status from_device(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    return sync_range(device, buffer, RKNPU_SYNC_FROM_DEVICE, offset, size);
}

static void release(ork_device *device, struct device_buffer *buffer) {
    int fd = as_rknpu(device)->driver.fd;
    if (!buffer->handle) return;
    /* Even if this switch fails, the request below makes its own. */
    rknpu_enter_domain(fd, buffer->domain);
    if (buffer->cpu) munmap(buffer->cpu, buffer->size);
    struct rknpu_mem_destroy destroy = {.handle = buffer->handle, .object = buffer->object};
    struct drm_gem_close drop = {.handle = buffer->handle};
    /* Rockchip's request first wakes the NPU, which can fail; DRM's own needs nothing. */
    if (drmIoctl(fd, RKNPU_MEM_DESTROY, &destroy) < 0) drmIoctl(fd, DRM_IOCTL_GEM_CLOSE, &drop);
    rknpu_leave_domain();
    *buffer = (struct device_buffer){0};
}

static ork_status no_npu_memory(size_t size) {
    return ork_fail(ORK_ERROR_NO_MEMORY,
                    "rknpu: cannot get %zu bytes of NPU memory (%m). All processes share the 4 GiB of each "
                    "address domain: free other models, or reboot if the space is fragmented. Or compile "
                    "with a target file, in which a lower memory.weight_arena_bytes makes the buffers of "
                    "weights smaller, and a lower memory.address_space_bytes fills each domain less. With "
                    "the IOMMU off, raise the kernel's cma= setting",
                    size);
}

static ork_status map_new_buffer(ork_device *device, uint64_t address, struct device_buffer *buffer) {
    const struct driver_device *driver = &as_rknpu(device)->driver;
    if (address > DRIVER_WINDOW_BYTES - buffer->size)
        return ork_fail(ORK_ERROR_NO_MEMORY,
                        "rknpu: the kernel gave memory above 4 GiB, which the NPU cannot "
                        "reach; turn on the NPU's IOMMU in the device tree");
    struct rknpu_mem_map map = {.handle = buffer->handle};
    if (drmIoctl(driver->fd, RKNPU_MEM_MAP, &map) < 0) return driver_fail(device, "MEM_MAP");
    if (!driver_map(driver->fd, map.offset, buffer)) return no_npu_memory(buffer->size);
    /* Dirty lines of the pages' last owner could otherwise land on a result. */
    return sync_range(device, buffer, RKNPU_SYNC_TO_DEVICE | RKNPU_SYNC_FROM_DEVICE, 0, buffer->size);
}

static bool is_lack_of_room(int error) {
    return error == ENOMEM || error == EINVAL || error == EFAULT;
}

/* Returns 0 or an errno. */
static int request_memory(int fd, uint32_t domain, size_t size, uint32_t flags,
                          struct rknpu_mem_create *create) {
    *create = (struct rknpu_mem_create){.flags = flags, .size = size, .domain = (int32_t)domain};
    if (size >= DRIVER_WINDOW_BYTES) return ENOMEM;
    return drmIoctl(fd, RKNPU_MEM_CREATE, create) < 0 ? errno : 0;
}

static ork_status create_buffer(ork_device *device, uint32_t domain, size_t size, uint32_t flags,
                                struct device_buffer *buffer) {
    *buffer = (struct device_buffer){0};
    int fd = as_rknpu(device)->driver.fd;
    struct rknpu_mem_create create;
    TRY(enter_domain(device, domain));
    int error = request_memory(fd, domain, size, flags, &create);
    /* Only without this flag does the driver free the address ranges that it has cached. */
    if (is_lack_of_room(error))
        error = request_memory(fd, domain, size, flags & ~RKNPU_MEM_TIGHT_ADDRESSES, &create);
    rknpu_leave_domain();
    errno = error;
    if (error) return is_lack_of_room(error) ? no_npu_memory(size) : driver_fail(device, "MEM_CREATE");
    *buffer = (struct device_buffer){.size = size,
                                     .domain = domain,
                                     .address = (uint32_t)create.address,
                                     .handle = create.handle,
                                     .object = create.object};
    ork_status status = map_new_buffer(device, create.address, buffer);
    if (status != ORK_OK) release(device, buffer);
    return status;
}

static ork_status allocate(ork_device *device, uint32_t domain, size_t size, struct device_buffer *buffer) {
    return create_buffer(device, domain, size, DATA_FLAGS, buffer);
}

/* The tasks from `first` on that go into one request: at most one chain's worth, if the lane can be cut so.
 */
static uint32_t piece_length(const struct device_lane *lane, uint32_t first) {
    if (lane->tasks[first].unchained) return 1;
    uint32_t left = device_run_of_like_tasks(lane, first);
    if (left <= RKNPU_MAX_CHAIN) return left;
    for (uint32_t length = RKNPU_MAX_CHAIN; length > 0; length--)
        if (lane->tasks[first + length].may_start_job) return length;
    uint32_t length = RKNPU_MAX_CHAIN;
    while (length < left && !lane->tasks[first + length].may_start_job) length++;
    return length;
}

/* The same for a run that may end a lane early. The NPU stops after its count, whatever the links say. */
static uint32_t length_to_run(const struct device_submit *submit, uint32_t lane, uint32_t first) {
    uint32_t count = submit->lanes[lane].count;
    struct device_lane prepared = {submit->lanes[lane].tasks, count + submit->skipped[lane]};
    return MIN(piece_length(&prepared, first), count - first);
}

static ork_status link_lane(const struct rknpu_device *rknpu, const struct device_buffer *commands,
                            const struct device_lane *lane) {
    for (uint32_t first = 0; first < lane->count;) {
        uint32_t length = piece_length(lane, first);
        /* A newer driver starts chain after chain itself, with no other job between them. */
        if (length > RKNPU_MAX_CHAIN && rknpu->is_old)
            return ork_fail(
                ORK_ERROR_DEVICE,
                "rknpu: %u tasks must run as one job, and this driver runs at most %d; update it to 0.9.8",
                length, RKNPU_MAX_CHAIN);
        device_write_trailers(commands, lane->tasks + first, length, true);
        first += length;
    }
    return ORK_OK;
}

static struct rknpu_task make_entry(const struct device_buffer *commands, const struct device_task *task) {
    return (struct rknpu_task){
        .enable = task->enable,
        .interrupt_mask = task->enable & NPU_ENABLE_PPU ? RKNPU_INTERRUPT_PPU : RKNPU_INTERRUPT_DPU,
        .interrupt_clear = RKNPU_INTERRUPT_ALL,
        .body_words = task->word_count - NPU_TRAILER_WORDS,
        .address = commands->address + task->offset,
    };
}

static ork_status describe_submits(ork_device *device, struct device_submit *submits, size_t count,
                                   struct rknpu_model *model) {
    struct rknpu_task *entries = (struct rknpu_task *)model->task_array.cpu;
    uint32_t next = 0;
    for (size_t i = 0; i < count; i++) {
        struct rknpu_prepared *prepared = &model->submits[i];
        uint64_t cycles = 0;
        for (uint32_t l = 0; l < submits[i].lane_count; l++) {
            const struct device_lane *lane = &submits[i].lanes[l];
            TRY(link_lane(as_rknpu(device), submits[i].commands, lane));
            prepared->first_entry[l] = next;
            for (uint32_t t = 0; t < lane->count; t++) {
                entries[next++] = make_entry(submits[i].commands, &lane->tasks[t]);
                cycles += lane->tasks[t].cycles;
            }
        }
        uint64_t timeout = DRIVER_DEFAULT_TIMEOUT_MS + cycles / SLOWEST_CYCLES_PER_MS;
        if (device->options.timeout_ms) timeout = device->options.timeout_ms;
        prepared->timeout_ms = timeout < INT32_MAX ? timeout : INT32_MAX;
        prepared->model = model;
    }
    return to_device(device, &model->task_array, 0, model->task_array.size);
}

static ork_status prepare(ork_device *device, struct device_submit *submits, size_t count) {
    TRY(driver_check_tasks(device, submits, count));
    if (count == 0) return ORK_OK;
    size_t entries = 1; /* A buffer cannot be empty. */
    for (size_t i = 0; i < count; i++)
        for (uint32_t l = 0; l < submits[i].lane_count; l++) entries += submits[i].lanes[l].count;
    struct rknpu_model *model = calloc(1, sizeof *model + count * sizeof *model->submits);
    if (!model) return driver_out_of_host_memory();
    ork_status status = create_buffer(device, submits->commands->domain, entries * sizeof(struct rknpu_task),
                                      DATA_FLAGS | RKNPU_MEM_KERNEL_MAPPING, &model->task_array);
    if (model->task_array.cpu) status = describe_submits(device, submits, count, model);
    if (status != ORK_OK) {
        release(device, &model->task_array);
        free(model);
        return status;
    }
    for (size_t i = 0; i < count; i++) submits[i].prepared = &model->submits[i];
    return ORK_OK;
}

static void forget(ork_device *device, struct device_submit *submits, size_t count) {
    if (count == 0) return;
    struct rknpu_model *model = ((struct rknpu_prepared *)submits[0].prepared)->model;
    release(device, &model->task_array);
    free(model);
    for (size_t i = 0; i < count; i++) submits[i].prepared = NULL;
}

/* The cores that one request may use. The driver never starts a job for cores 0 and 2, or 1 and 2. */
static uint32_t usable_cores(const struct rknpu_device *rknpu, const struct device_submit *submit) {
    uint32_t mask = device_cores_for(&rknpu->driver.base, submit);
    bool drop_third = rknpu->third_core == THIRD_CORE_ABSENT || mask != THREE_CORES;
    return drop_third && mask != THIRD_CORE ? mask & TWO_CORES : mask;
}

static uint32_t mask_for_lanes(uint32_t cores, int count) {
    if (count == 3) return THREE_CORES;
    if (count == 2) return TWO_CORES;
    /* Where any core will do, the driver picks an idle one, so that threads and processes spread out. */
    return cores == THREE_CORES ? 0 : cores & -cores;
}

static void assign_cores(uint32_t cores, const struct rknpu_prepared *prepared,
                         const struct lane_piece *pieces, int count, struct rknpu_submit *request) {
    request->core_mask = mask_for_lanes(cores, count);
    /* An empty slot that the driver reads crashes it, so none is left empty. */
    for (int slot = 0; slot < RKNPU_SLOTS; slot++) {
        const struct lane_piece *piece = &pieces[(count == 3 ? slot + 1 : slot) % count];
        request->slots[slot] =
            (struct rknpu_slot){prepared->first_entry[piece->lane] + piece->first, piece->count};
    }
    for (int i = 0; i < count; i++) request->task_count += pieces[i].count;
}

/* Returns 0 or an errno. It never asks twice, since a task may add in place. */
static int send_job(const struct rknpu_device *rknpu, struct rknpu_submit *request) {
    sigset_t all;
    sigset_t before;
    if (rknpu->is_old) {
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
    }
    int error = ioctl(rknpu->driver.fd, RKNPU_SUBMIT, request) < 0 ? errno : 0;
    if (rknpu->is_old) pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static ork_status explain_failure(ork_device *device, int error, const struct rknpu_submit *request,
                                  const struct lane_piece *pieces, int count,
                                  struct device_failure *failure) {
    /* After a timeout the driver reports how many tasks the job's first core has done. A core that has done
     * them all reports 0, so then the hang may as well be on any other. */
    uint32_t done = error == ETIMEDOUT ? request->tasks_done % pieces->count : 0;
    bool may_have_finished = error == ETIMEDOUT && done == 0;
    *failure =
        (struct device_failure){.lane = pieces->lane,
                                .task = pieces->first + done,
                                .exact = request->task_count == 1,
                                .later_lanes = may_have_finished ? pieces[count - 1].lane - pieces->lane : 0};
    if (error == ETIMEDOUT)
        return ork_fail(
            ORK_ERROR_TIMEOUT,
            "rknpu: the NPU did not finish within %u ms, and the driver has reset it. If this "
            "repeats, set ORK_STEP=1 to find the task and ORK_RECORD=DIR to save it for a bug report",
            request->timeout_ms);
    if (error == EINVAL && request->core_mask == THIRD_CORE &&
        as_rknpu(device)->third_core == THIRD_CORE_ABSENT)
        return ork_fail(ORK_ERROR_DEVICE, "rknpu: this chip has no core 2; use a core mask of 1, 2 or 3");
    if (error == EINVAL)
        return ork_fail(ORK_ERROR_DEVICE,
                        "rknpu: the driver dropped the job, as it does when another process's "
                        "timeout or reset hits the NPU; see dmesg, and run again");
    errno = error;
    return driver_fail(device, "SUBMIT");
}

/* Runs the next piece of as many lanes as there are cores, and moves those lanes on. */
static ork_status run_round(ork_device *device, const struct device_submit *submit,
                            uint32_t next[NPU_MAX_CORES], struct device_failure *failure) {
    struct rknpu_device *rknpu = as_rknpu(device);
    const struct rknpu_prepared *prepared = submit->prepared;
    struct lane_piece pieces[NPU_MAX_CORES];
    int count = 0;
    uint32_t cores = usable_cores(rknpu, submit);
    uint32_t windows = 0;
    for (uint32_t l = 0; l < submit->lane_count && count < __builtin_popcount(cores); l++) {
        if (next[l] == submit->lanes[l].count) continue;
        if (npu_has_windows(device->isa)) {
            /* The pieces go to the cores in order, so their windows must rise. */
            uint32_t window = submit->lanes[l].tasks->window;
            if (windows >> window) continue;
            windows |= 1U << window;
        }
        pieces[count++] = (struct lane_piece){l, next[l], length_to_run(submit, l, next[l])};
    }
    if (count == 0) return ORK_OK;

    struct rknpu_submit request = {.flags = RKNPU_JOB_PC | (submit->pingpong ? RKNPU_JOB_PINGPONG : 0),
                                   .timeout_ms = prepared->timeout_ms,
                                   .task_object = prepared->model->task_array.object,
                                   .domain = submit->commands->domain,
                                   .fence_fd = -1};
    assign_cores(windows ? windows : cores, prepared, pieces, count, &request);
    bool tries_third = (request.core_mask & THIRD_CORE) && rknpu->third_core != THIRD_CORE_PRESENT;
    int64_t began = tries_third ? driver_now_ns() : 0;
    int error = send_job(rknpu, &request);
    if (tries_third && error == EINVAL && driver_now_ns() - began < REFUSED_AT_ONCE_NS) {
        rknpu->third_core = THIRD_CORE_ABSENT;
        if (count > 1) return ORK_OK; /* The next round takes the same pieces, on two cores. */
    }
    if (error) return explain_failure(device, error, &request, pieces, count, failure);
    if (tries_third) rknpu->third_core = THIRD_CORE_PRESENT;
    for (int i = 0; i < count; i++) next[pieces[i].lane] += pieces[i].count;
    return ORK_OK;
}

static ork_status run_rounds(ork_device *device, const struct device_submit *submit,
                             struct device_failure *failure) {
    uint32_t next[NPU_MAX_CORES] = {0};
    for (uint32_t l = 0; l < submit->lane_count; l++)
        while (next[l] < submit->lanes[l].count) TRY(run_round(device, submit, next, failure));
    return ORK_OK;
}

static ork_status send_and_wait(ork_device *device, const struct device_submit *submit,
                                struct device_failure *failure) {
    TRY(enter_domain(device, submit->commands->domain));
    rknpu_pause_after_switch();
    ork_status status = run_rounds(device, submit, failure);
    rknpu_leave_domain();
    return status;
}

static void close_device(ork_device *device) {
    close(as_rknpu(device)->driver.fd);
    free(device);
}

static const struct device_ops rknpu_ops = {
    .name = "rknpu",
    .open_domains = open_domains,
    .allocate = allocate,
    .release = release,
    .to_device = to_device,
    .from_device = from_device,
    .prepare = prepare,
    .forget = forget,
    .wait = send_and_wait,
    .close = close_device,
};

ork_status rknpu_create(const struct driver_device *common, struct driver_device **device) {
    struct rknpu_action version = {.operation = RKNPU_GET_DRIVER_VERSION};
    if (drmIoctl(common->fd, RKNPU_ACTION, &version) < 0)
        return driver_fail(&(ork_device){.ops = &rknpu_ops}, "ACTION");
    struct rknpu_device *rknpu = calloc(1, sizeof *rknpu);
    if (!rknpu) return driver_out_of_host_memory();
    rknpu->driver = *common;
    rknpu->driver.base.ops = &rknpu_ops;
    rknpu->driver.base.ranged_sync = true;
    rknpu->driver.base.lacks = NPU_NEEDS_TABLE;
    rknpu->version = version.value;
    rknpu->is_old = version.value < RKNPU_VERSION;
    *device = &rknpu->driver;
    return ORK_OK;
}
