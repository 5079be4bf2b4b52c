/* libork-sim: the simulator behind the device interface. Any finding fails the run. */
#include "npu/rk3588/sim/machine.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <ork/sim.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { PAGE = 4096, ALL_CORES = (1 << NPU_MAX_CORES) - 1, JUNK = 0xa5, MOST_JUNK_BYTES = 16 << 20 };

struct mapping {
    uint32_t address;
    size_t size;
    uint8_t *bytes;
};

struct sim_device {
    struct ork_device base;
    struct rk3588_sim_machine *machine;
    pthread_mutex_t lock;     /* Held through a run: the chip is one, and its memory must stay put. */
    struct mapping *mappings; /* By rising address. */
    size_t mapping_count;
};

struct run {
    const struct sim_device *device;
    const struct device_submit *submit;
    bool found[NPU_MAX_CORES];
    struct rk3588_finding first[NPU_MAX_CORES];
};

/* How many mappings start at or below `address`. */
static size_t rank(const struct sim_device *device, uint32_t address) {
    size_t low = 0, high = device->mapping_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (device->mappings[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first gap that holds `size` bytes and a guard page after them. */
static bool find_room(const struct sim_device *device, size_t size, size_t *index, uint32_t *address) {
    uint64_t free_from = PAGE;
    for (*index = 0; *index <= device->mapping_count; ++*index) {
        const struct mapping *next = *index < device->mapping_count ? &device->mappings[*index] : NULL;
        uint64_t free_to = next ? next->address : UINT64_C(1) << 32;
        if (free_to > free_from && free_to - free_from - PAGE >= size) {
            *address = (uint32_t)free_from;
            return true;
        }
        if (next) free_from = next->address + roundup(next->size, PAGE) + PAGE;
    }
    return false;
}

static ork_status add_mapping(struct sim_device *device, size_t size, struct device_buffer *buffer) {
    size_t index;
    uint32_t address;
    if (!find_room(device, size, &index, &address))
        return ork_fail(ORK_ERROR_NO_MEMORY, "the NPU's 4 GiB of addresses have no room for %zu more bytes",
                        size);
    struct mapping *mappings = reallocarray(device->mappings, device->mapping_count + 1, sizeof *mappings);
    if (mappings) device->mappings = mappings;
    size_t mapped = roundup(size, NPU_ATOM_BYTES);
    void *bytes = mappings ? mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                           : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for a buffer of %zu bytes", size);
    madvise(bytes, mapped, MADV_HUGEPAGE);
    /* A driver promises nothing about new memory. Large buffers hold weights, and are filled at once anyway.
     */
    memset(bytes, JUNK, MIN(mapped, MOST_JUNK_BYTES));
    memmove(&mappings[index + 1], &mappings[index], (device->mapping_count++ - index) * sizeof *mappings);
    mappings[index] = (struct mapping){address, mapped, bytes};
    *buffer = (struct device_buffer){.cpu = bytes, .size = size, .address = address};
    return ORK_OK;
}

static ork_status allocate(ork_device *base, size_t size, struct device_buffer *buffer) {
    struct sim_device *device = (struct sim_device *)base;
    pthread_mutex_lock(&device->lock);
    ork_status status = add_mapping(device, MAX(size, 1), buffer);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static void release(ork_device *base, struct device_buffer *buffer) {
    struct sim_device *device = (struct sim_device *)base;
    if (!buffer->cpu) return;
    pthread_mutex_lock(&device->lock);
    size_t after = rank(device, buffer->address);
    struct mapping *mapping = &device->mappings[after - 1];
    munmap(mapping->bytes, mapping->size);
    memmove(mapping, mapping + 1, (device->mapping_count-- - after) * sizeof *mapping);
    pthread_mutex_unlock(&device->lock);
    *buffer = (struct device_buffer){0};
}

static ork_status synchronise(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    (void)device;
    if (offset <= buffer->size && size <= buffer->size - offset) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "%zu bytes from %zu on lie outside a buffer of %zu", size, offset,
                    buffer->size);
}

static ork_status prepare(ork_device *base, struct device_submit *submits, size_t count) {
    struct sim_device *device = (struct sim_device *)base;
    size_t longest_beside_another = 0;
    for (struct device_submit *submit = submits; submit < submits + count; submit++)
        for (const struct device_lane *lane = submit->lanes; lane < submit->lanes + submit->lane_count;
             lane++) {
            device_write_trailers(submit->commands, lane->tasks, lane->count, true);
            if (submit->lane_count > 1) longest_beside_another = MAX(longest_beside_another, lane->count);
        }
    pthread_mutex_lock(&device->lock);
    bool reserved = !longest_beside_another || rk3588_sim_reserve(device->machine, longest_beside_another);
    pthread_mutex_unlock(&device->lock);
    return reserved ? ORK_OK
                    : ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the simulator's threads and logs");
}

/* What preparing reserved serves later models too. */
static void forget(ork_device *device, struct device_submit *submits, size_t count) {
    (void)device, (void)submits, (void)count;
}

static bool is_listed(struct device_buffer *const *buffers, uint32_t count, uint32_t address) {
    for (uint32_t i = 0; i < count; i++)
        if (buffers[i]->address == address) return true;
    return false;
}

/* Only what the submit lists is mapped, as the mainline driver demands. */
static uint8_t *map(void *user, uint32_t address, uint64_t size, bool write) {
    const struct run *run = user;
    const struct device_submit *submit = run->submit;
    size_t after = rank(run->device, address);
    if (!after) return NULL;
    const struct mapping *mapping = &run->device->mappings[after - 1];
    bool readable = mapping->address == submit->commands->address ||
                    is_listed(submit->read, submit->read_count, mapping->address);
    bool allowed =
        (readable && !write) || is_listed(submit->written, submit->written_count, mapping->address);
    uint32_t offset = address - mapping->address;
    return allowed && offset + size <= mapping->size ? mapping->bytes + offset : NULL;
}

static void keep_first_finding(void *user, int core, const struct rk3588_finding *finding) {
    struct run *run = user;
    if (!run->found[core]) run->first[core] = *finding;
    run->found[core] = true;
}

static ork_status judge(const struct run *run, int core, const struct sim_result *result, uint32_t lane,
                        struct device_failure *failure) {
    if (result->outcome == SIM_DONE && !run->found[core]) return ORK_OK;
    size_t task = result->outcome == SIM_DONE ? run->first[core].task : result->tasks_done;
    if (failure) *failure = (struct device_failure){.lane = lane, .task = (uint32_t)task, .exact = true};
    if (result->outcome != SIM_DONE)
        return ork_fail(result->outcome == SIM_HANG ? ORK_ERROR_TIMEOUT : ORK_ERROR_DEVICE,
                        "the simulator stopped at lane %u, %s", lane, result->message);
    char text[sizeof result->message];
    rk3588_finding_text(&run->first[core], text, sizeof text);
    return ork_fail(ORK_ERROR_DEVICE, "a board might get this wrong: lane %u, task %zu: %s", lane, task,
                    text);
}

/* Runs lanes from `*next` on, one on each allowed core. */
static ork_status run_round(struct sim_device *device, const struct device_submit *submit, uint32_t *next,
                            struct device_failure *failure) {
    struct sim_start starts[NPU_MAX_CORES];
    struct sim_job jobs[NPU_MAX_CORES];
    struct sim_result results[NPU_MAX_CORES];
    uint32_t first = *next, count = 0;
    for (int core = 0; core < NPU_MAX_CORES && *next < submit->lane_count; core++) {
        if (!(device->base.options.core_mask & 1U << core)) continue;
        const struct device_lane *lane = &submit->lanes[(*next)++];
        if (lane->count)
            starts[count] = (struct sim_start){submit->commands->address + lane->tasks->offset,
                                               lane->tasks->word_count, lane->count};
        jobs[count] = (struct sim_job){core, submit->pingpong, &starts[count], lane->count != 0};
        count++;
    }
    struct run run = {.device = device, .submit = submit};
    rk3588_sim_run(device->machine, &(struct sim_memory){map, NULL, &run}, jobs, count,
                   &(struct rk3588_sim_observer){keep_first_finding, NULL, &run}, results);
    for (uint32_t i = 0; i < count; i++) TRY(judge(&run, jobs[i].core, &results[i], first + i, failure));
    return ORK_OK;
}

static ork_status run_submit(ork_device *base, const struct device_submit *submit,
                             struct device_failure *failure) {
    struct sim_device *device = (struct sim_device *)base;
    ork_status status = ORK_OK;
    pthread_mutex_lock(&device->lock);
    for (uint32_t next = 0; next < submit->lane_count && status == ORK_OK;)
        status = run_round(device, submit, &next, failure);
    pthread_mutex_unlock(&device->lock);
    return status;
}

static void close_device(ork_device *base) {
    struct sim_device *device = (struct sim_device *)base;
    for (size_t i = 0; i < device->mapping_count; i++)
        munmap(device->mappings[i].bytes, device->mappings[i].size);
    free(device->mappings);
    rk3588_sim_destroy(device->machine);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

ork_status ork_sim_open_with(const ork_device_options *options, ork_device **device) {
    static const struct device_ops ops = {.name = "sim",
                                          .allocate = allocate,
                                          .release = release,
                                          .to_device = synchronise,
                                          .from_device = synchronise,
                                          .prepare = prepare,
                                          .forget = forget,
                                          .run = run_submit,
                                          .close = close_device};
    if (!device) return ork_fail(ORK_ERROR_ARGUMENT, "the place for the device is NULL");
    *device = NULL;
    ork_device_options whole;
    TRY(ork_read_options(options, &whole));
    if (whole.core_mask & ~ALL_CORES)
        return ork_fail(ORK_ERROR_ARGUMENT, "the core mask 0x%x names a core that the RK3588 lacks",
                        whole.core_mask);
    if (!whole.core_mask) whole.core_mask = ALL_CORES;
    struct sim_device *sim = calloc(1, sizeof *sim);
    if (sim) sim->machine = rk3588_sim_create();
    if (!sim || !sim->machine) {
        free(sim);
        return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the simulator");
    }
    sim->base.ops = &ops;
    sim->base.options = whole;
    sim->base.chip = "rk3588";
    sim->base.ranged_sync = true;
    pthread_mutex_init(&sim->lock, NULL);
    *device = &sim->base;
    return ORK_OK;
}

ork_status ork_sim_open(ork_device **device) {
    return ork_sim_open_with(NULL, device);
}
