/* libork-sim: the simulator behind the device interface. Any finding fails the run. */
#include "npu/sim/machine.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <ork/sim.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { PAGE = 4096, JUNK = 0xa5, MOST_JUNK_BYTES = 16 << 20 };

struct sim_mapping {
    uint32_t address;
    size_t size;
    uint8_t *bytes;
    bool in_place;
};

/* One address domain. As on a board, addresses repeat between them. */
struct sim_space {
    struct sim_mapping *mappings; /* By rising address. */
    size_t mapping_count;
};

struct simulated_npu {
    const struct npu_simulator *simulator; /* NULL until a model needs it. */
    struct sim_machine *machine;
};

/* Nothing lasts in a core from one submit to the next, so models on different cores need not share a chip. */
struct sim_chip {
    pthread_mutex_t lock;                       /* Held through a run. */
    struct simulated_npu kinds[NPU_CHIP_COUNT]; /* In the order of their first use. */
};

struct sim_device {
    struct ork_device base;
    struct sim_chip chips[NPU_MAX_CORES]; /* By the lowest core that a submit may use. */
    pthread_mutex_t lock;                 /* Guards the spaces, which a run does not look at. */
    struct sim_space spaces[DEVICE_MAX_SPACES];
};

/* How many mappings start at or below `address`. */
static size_t rank(const struct sim_space *space, uint32_t address) {
    size_t low = 0;
    size_t high = space->mapping_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space->mappings[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first gap that holds `size` bytes and a guard page after them. */
static bool find_room(const struct sim_space *space, size_t size, size_t *index, uint32_t *address) {
    uint64_t free_from = PAGE;
    for (*index = 0; *index <= space->mapping_count; ++*index) {
        const struct sim_mapping *next = *index < space->mapping_count ? &space->mappings[*index] : NULL;
        uint64_t free_to = next ? next->address : UINT64_C(1) << 32;
        if (free_to > free_from && free_to - free_from - PAGE >= size) {
            *address = (uint32_t)free_from;
            return true;
        }
        if (next) free_from = next->address + roundup(next->size, PAGE) + PAGE;
    }
    return false;
}

/* NULL without memory. */
static void *new_pages(size_t size) {
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) return NULL;
    madvise(bytes, size, MADV_HUGEPAGE);
    return bytes;
}

static void drop_pages(const struct sim_mapping *mapping) {
    if (!mapping->in_place) munmap(mapping->bytes, mapping->size);
}

static ork_status add_mapping(struct sim_space *space, void *pages, size_t size,
                              struct device_buffer *buffer) {
    size_t index;
    uint32_t address;
    if (!find_room(space, size, &index, &address))
        return ork_fail(ORK_ERROR_NO_MEMORY,
                        "the 4 GiB of this address domain have no room for %zu more bytes; free other "
                        "models, or open a device for each",
                        size);
    struct sim_mapping *mappings = reallocarray(space->mappings, space->mapping_count + 1, sizeof *mappings);
    if (mappings) space->mappings = mappings;
    size_t mapped = roundup(size, NPU_ATOM_BYTES);
    void *bytes = pages || !mappings ? pages : new_pages(mapped);
    if (!mappings || !bytes)
        return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for a buffer of %zu bytes", size);
    /* A driver promises nothing about new memory. Large buffers hold weights, and are filled at once. */
    memset(bytes, JUNK, MIN(mapped, MOST_JUNK_BYTES));
    memmove(&mappings[index + 1], &mappings[index], (space->mapping_count - index) * sizeof *mappings);
    space->mapping_count++;
    mappings[index] = (struct sim_mapping){address, mapped, bytes, pages != NULL};
    *buffer =
        (struct device_buffer){.cpu = bytes, .size = size, .address = address, .in_place = pages != NULL};
    return ORK_OK;
}

static ork_status allocate_in_place(ork_device *base, uint32_t domain, void *pages, size_t size,
                                    struct device_buffer *buffer) {
    struct sim_device *device = (struct sim_device *)base;
    pthread_mutex_lock(&device->lock);
    ork_status status = add_mapping(&device->spaces[domain], pages, MAX(size, 1), buffer);
    pthread_mutex_unlock(&device->lock);
    buffer->domain = domain;
    return status;
}

static ork_status allocate(ork_device *base, uint32_t domain, size_t size, struct device_buffer *buffer) {
    return allocate_in_place(base, domain, NULL, size, buffer);
}

static void release(ork_device *base, struct device_buffer *buffer) {
    struct sim_device *device = (struct sim_device *)base;
    if (!buffer->cpu) return;
    pthread_mutex_lock(&device->lock);
    struct sim_space *space = &device->spaces[buffer->domain];
    size_t after = rank(space, buffer->address);
    struct sim_mapping *mapping = &space->mappings[after - 1];
    drop_pages(mapping);
    memmove(mapping, mapping + 1, (space->mapping_count - after) * sizeof *mapping);
    space->mapping_count--;
    pthread_mutex_unlock(&device->lock);
    *buffer = (struct device_buffer){0};
}

static ork_status synchronise(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size) {
    (void)device;
    if (offset <= buffer->size && size <= buffer->size - offset) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "%zu bytes from %zu on lie outside a buffer of %zu", size, offset,
                    buffer->size);
}

static struct sim_chip *chip_for(struct sim_device *device, const struct device_submit *submit) {
    return &device->chips[__builtin_ctz(device_cores_for(&device->base, submit))];
}

/* With the chip's lock held. The entry for that kind of NPU, or else a free one. */
static struct simulated_npu *npu_for(struct sim_chip *chip, const struct npu_isa *isa) {
    struct simulated_npu *npu = chip->kinds;
    while (npu->simulator && strcmp(npu->simulator->chip, isa->name) != 0) npu++;
    return npu;
}

/* With the chip's lock held. False without memory. */
static bool make_ready(struct sim_chip *chip, const struct npu_simulator *simulator,
                       const struct npu_isa *isa, size_t longest_beside_another) {
    struct simulated_npu *npu = npu_for(chip, isa);
    if (!npu->machine) npu->machine = simulator->create();
    if (!npu->machine) return false;
    npu->simulator = simulator;
    return !longest_beside_another || npu_sim_reserve(npu->machine, longest_beside_another);
}

/* If a submit has unchained tasks, each task gets a start, lane after lane. False without memory. */
static bool list_starts(struct device_submit *submit) {
    const struct device_lane *lanes_end = submit->lanes + submit->lane_count;
    size_t count = 0;
    bool has_unchained = false;
    for (const struct device_lane *lane = submit->lanes; lane < lanes_end; lane++) {
        count += lane->count;
        for (uint32_t t = 0; t < lane->count; t++) has_unchained |= lane->tasks[t].unchained;
    }
    if (!has_unchained) return true;
    struct sim_start *next = submit->prepared = calloc(count, sizeof *next);
    if (!next) return false;
    for (const struct device_lane *lane = submit->lanes; lane < lanes_end; lane++)
        for (const struct device_task *task = lane->tasks; task < lane->tasks + lane->count; task++)
            *next++ = (struct sim_start){submit->commands->address + task->offset, task->word_count, 1};
    return true;
}

/* What preparing reserved in a machine serves later models too. */
static void forget(ork_device *device, struct device_submit *submits, size_t count) {
    (void)device;
    for (size_t i = 0; i < count; i++) {
        free(submits[i].prepared);
        submits[i].prepared = NULL;
    }
}

/* All of one model's submits have the same chip and cores. */
static ork_status prepare(ork_device *base, struct device_submit *submits, size_t count) {
    if (count == 0) return ORK_OK;
    const struct npu_isa *isa = device_submit_isa(submits);
    const struct npu_simulator *simulator = npu_find_simulator(isa->name);
    if (!simulator)
        return ork_fail(ORK_ERROR_BLOB, "this libork-sim cannot simulate the %s; update it", isa->name);
    if (!(device_cores_for(base, submits) & npu_all_cores(isa)))
        return ork_fail(ORK_ERROR_ARGUMENT, "the core mask names none of the %s's cores", isa->name);

    size_t longest_beside_another = 0;
    bool has_memory = true;
    for (struct device_submit *submit = submits; submit < submits + count; submit++) {
        submit->prepared = NULL;
        has_memory &= list_starts(submit);
        for (const struct device_lane *lane = submit->lanes; lane < submit->lanes + submit->lane_count;
             lane++) {
            device_write_trailers(submit->commands, lane->tasks, lane->count, true);
            if (submit->lane_count > 1) longest_beside_another = MAX(longest_beside_another, lane->count);
        }
    }
    struct sim_chip *chip = chip_for((struct sim_device *)base, submits);
    pthread_mutex_lock(&chip->lock);
    has_memory &= make_ready(chip, simulator, isa, longest_beside_another);
    pthread_mutex_unlock(&chip->lock);
    if (has_memory) return ORK_OK;
    forget(base, submits, count);
    return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the simulator's threads and logs");
}

/* NULL unless one of the buffers holds all of those bytes. */
static uint8_t *find_bytes(struct device_buffer *const *buffers, uint32_t count, uint32_t address,
                           uint64_t size) {
    for (uint32_t i = 0; i < count; i++) {
        const struct device_buffer *buffer = buffers[i];
        if (address >= buffer->address &&
            address - buffer->address + size <= roundup(buffer->size, NPU_ATOM_BYTES))
            return buffer->cpu + (address - buffer->address);
    }
    return NULL;
}

/* Only what the submit lists is mapped, as the mainline driver demands. */
static uint8_t *map(void *user, uint32_t address, uint64_t size, bool write) {
    const struct device_submit *submit = user;
    uint8_t *bytes = find_bytes(submit->written, submit->written_count, address, size);
    if (!bytes && !write) bytes = find_bytes(submit->read, submit->read_count, address, size);
    if (!bytes && !write) bytes = find_bytes(&submit->commands, 1, address, size);
    return bytes;
}

/* The report counts tasks from its job's first, which is task `first` of the lane. */
static ork_status explain(enum npu_sim_verdict verdict, const struct npu_sim_report *report, uint32_t lane,
                          uint32_t first, struct device_failure *failure) {
    if (failure)
        *failure = (struct device_failure){.lane = lane, .task = first + report->task, .exact = true};
    if (verdict == NPU_SIM_RISKY)
        return ork_fail(ORK_ERROR_DEVICE, "a board might get this wrong: lane %u, task %u: %s", lane,
                        first + report->task, report->text);
    ork_status status = verdict == NPU_SIM_HUNG ? ORK_ERROR_TIMEOUT : ORK_ERROR_DEVICE;
    if (first == 0) return ork_fail(status, "the simulator stopped at lane %u, %s", lane, report->text);
    return ork_fail(status, "the simulator stopped at lane %u, in the job from its task %u on, at %s", lane,
                    first, report->text);
}

/* A lane's job from task `first` on: a chain, or all the unchained tasks that follow each other. */
static struct npu_sim_chain job_of(const struct device_submit *submit, uint32_t lane, uint32_t first,
                                   int core) {
    const struct device_task *task = &submit->lanes[lane].tasks[first];
    struct npu_sim_chain job = {.core = core,
                                .address = submit->commands->address + task->offset,
                                .word_count = task->word_count,
                                .task_count = device_run_of_like_tasks(&submit->lanes[lane], first)};
    if (!task->unchained) return job;
    job.starts = (const struct sim_start *)submit->prepared + first;
    for (uint32_t earlier = 0; earlier < lane; earlier++)
        job.starts += submit->lanes[earlier].count + submit->skipped[earlier];
    job.start_count = job.task_count;
    return job;
}

/* Runs the next job of as many lanes as there are cores, and moves those lanes on. */
static ork_status run_round(const struct simulated_npu *npu, const struct device_submit *submit,
                            uint32_t cores, uint32_t next[NPU_MAX_CORES], struct device_failure *failure) {
    struct npu_sim_submit round = {.pingpong = submit->pingpong, .map = map, .user = (void *)submit};
    uint32_t lanes[NPU_MAX_CORES] = {0};
    for (uint32_t lane = 0; lane < submit->lane_count && cores; lane++) {
        if (next[lane] == submit->lanes[lane].count) continue;
        lanes[round.chain_count] = lane;
        round.chains[round.chain_count++] = job_of(submit, lane, next[lane], __builtin_ctz(cores));
        cores &= cores - 1;
    }
    struct npu_sim_report report;
    enum npu_sim_verdict verdict = npu_sim_run_submit(npu->machine, &round, &report);
    if (verdict != NPU_SIM_GOOD)
        return explain(verdict, &report, lanes[report.chain], next[lanes[report.chain]], failure);
    for (uint32_t i = 0; i < round.chain_count; i++) next[lanes[i]] += round.chains[i].task_count;
    return ORK_OK;
}

/* The simulator works on the thread that waits, so it has no `submit`. */
static ork_status run_submit(ork_device *base, const struct device_submit *submit,
                             struct device_failure *failure) {
    const struct npu_isa *isa = device_submit_isa(submit);
    uint32_t cores = device_cores_for(base, submit) & npu_all_cores(isa);
    struct sim_chip *chip = chip_for((struct sim_device *)base, submit);
    uint32_t next[NPU_MAX_CORES] = {0};
    ork_status status = ORK_OK;
    pthread_mutex_lock(&chip->lock);
    for (uint32_t lane = 0; lane < submit->lane_count; lane++)
        while (next[lane] < submit->lanes[lane].count && status == ORK_OK)
            status = run_round(npu_for(chip, isa), submit, cores, next, failure);
    pthread_mutex_unlock(&chip->lock);
    return status;
}

static void close_device(ork_device *base) {
    struct sim_device *device = (struct sim_device *)base;
    for (struct sim_space *space = device->spaces; space < device->spaces + DEVICE_MAX_SPACES; space++) {
        for (size_t i = 0; i < space->mapping_count; i++) drop_pages(&space->mappings[i]);
        free(space->mappings);
    }
    for (struct sim_chip *chip = device->chips; chip < device->chips + NPU_MAX_CORES; chip++) {
        for (const struct simulated_npu *npu = chip->kinds; npu < chip->kinds + NPU_CHIP_COUNT; npu++)
            npu_sim_destroy(npu->machine);
        pthread_mutex_destroy(&chip->lock);
    }
    pthread_mutex_destroy(&device->lock);
    free(device);
}

ork_status ork_sim_open_with(const ork_device_options *options, ork_device **device) {
    static const struct device_ops ops = {.name = "sim",
                                          .allocate = allocate,
                                          .allocate_in_place = allocate_in_place,
                                          .release = release,
                                          .to_device = synchronise,
                                          .from_device = synchronise,
                                          .prepare = prepare,
                                          .forget = forget,
                                          .wait = run_submit,
                                          .close = close_device};
    if (!device) return ork_fail(ORK_ERROR_ARGUMENT, "the place for the device is NULL");
    *device = NULL;
    ork_device_options whole;
    TRY(ork_read_options(options, &whole));
    if (!whole.core_mask) whole.core_mask = DEVICE_ALL_CORES;
    const struct npu_isa *isa = npu_default_isa();
    struct sim_device *sim = calloc(1, sizeof *sim);
    if (!sim) return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the simulator");
    sim->base.ops = &ops;
    sim->base.options = whole;
    sim->base.chip = isa->name;
    sim->base.isa = isa;
    sim->base.takes_any_chip = true;
    sim->base.ranged_sync = true;
    pthread_mutex_init(&sim->lock, NULL);
    pthread_mutex_init(&sim->base.sharing.lock, NULL);
    for (int core = 0; core < NPU_MAX_CORES; core++) pthread_mutex_init(&sim->chips[core].lock, NULL);
    *device = &sim->base;
    return ORK_OK;
}

ork_status ork_sim_open(ork_device **device) {
    return ork_sim_open_with(NULL, device);
}
