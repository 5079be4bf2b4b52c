#include "tests/runtime/mock_kernel.h"

#include "npu/abi/rknpu.h"
#include "npu/abi/rocket.h"
#include "npu/rk3576/form.h"
#include "runtime/drivers/driver.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

/* How long a wait may run on after its deadline, in a Linux with 100 ticks a second. */
enum { WAIT_OVERRUNS_US = 20000 };
enum { MOST_FDS = 256, SPACE_BYTES = 8 << 20, SENTINEL_RESULT = 64 };

#define EXPECT(condition) \
    if (!(condition)) fprintf(stderr, "mock kernel: not so that %s\n", #condition), abort()

/* Descriptor i has the i-th part of the node's file. A handle is a buffer's first page, plus 1. */
static struct mock_open {
    uint32_t next_address;
    uint32_t pending_windows;
    bool is_late;
} opens[MOST_FDS];

struct mock_kernel mock;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t core_is_free = PTHREAD_COND_INITIALIZER;
static uint32_t busy_cores; /* Of rknpu, which queues the jobs for each. */
static char node[32];
static uint8_t *memory;

int mock_kernel_start(void **state) {
    (void)state;
    mock = (struct mock_kernel){.driver = "rocket", .major = 1, .minor = 6, .processor = "rk3576"};
    snprintf(node, sizeof node, "/tmp/ork-node-XXXXXX");
    int fd = mkstemp(node);
    if (fd < 0 || ftruncate(fd, (off_t)MOST_FDS * SPACE_BYTES) != 0) return -1;
    memory = mmap(NULL, (size_t)MOST_FDS * SPACE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return close(fd) || memory == MAP_FAILED;
}

int mock_kernel_stop(void **state) {
    (void)state;
    return munmap(memory, (size_t)MOST_FDS * SPACE_BYTES) || unlink(node);
}

const char *mock_kernel_node(void) {
    return node;
}

static void *at(int fd, uint64_t address) {
    return memory + (size_t)fd * SPACE_BYTES + address;
}

static const void *pointer(uint64_t value) {
    return (const void *)(uintptr_t)value; // NOLINT(performance-no-int-to-ptr): as requests carry them.
}

static void note(const char *text) {
    size_t used = strlen(mock.log);
    snprintf(mock.log + used, sizeof mock.log - used, "%s", text);
}

static uint32_t allocate(int fd, uint64_t size, uint32_t *handle) {
    uint32_t address = opens[fd].next_address;
    opens[fd].next_address += (size + DRIVER_PAGE - 1) / DRIVER_PAGE * DRIVER_PAGE;
    EXPECT(opens[fd].next_address <= SPACE_BYTES);
    memset(at(fd, address), 0xa5, size);
    *handle = address / DRIVER_PAGE + 1;
    return address;
}

static void use_windows(uint32_t windows, int change) {
    for (int window = 0; window < 2; window++) {
        if (windows >> window & 1) mock.window_users[window] += change;
        if (mock.window_users[window] > mock.most_in_one_window)
            mock.most_in_one_window = mock.window_users[window];
    }
    int users = mock.window_users[0] + mock.window_users[1];
    if (users > mock.most_at_once) mock.most_at_once = users;
}

static void work(void) {
    pthread_mutex_unlock(&lock);
    if (mock.job_us) usleep(mock.job_us);
    pthread_mutex_lock(&lock);
}

/* Checks that the task is a whole form with the right ending, and notes it. `next` is NULL unless it must
 * link. */
static struct rk3576_form take_task(int fd, struct rocket_task task, const struct rocket_task *next,
                                    bool in_chain, uint32_t *windows) {
    static const char *const names[RK3576_KIND_COUNT] = {
        [RK3576_CONV] = "conv",   [RK3576_DEPTHWISE] = "lookup", [RK3576_INT32] = "int32",
        [RK3576_FLOAT] = "float", [RK3576_LOAD] = "load",        [RK3576_MAX_POOL] = "pool"};
    const uint64_t *words = at(fd, task.address);
    struct npu_words body = {words, task.word_count - NPU_TRAILER_WORDS};
    struct rk3576_form form;
    uint32_t wrong_word;
    EXPECT(rk3576_recognise(body, npu_word_value(words[task.word_count - 1]), &form, &wrong_word));
    uint64_t ending[NPU_TRAILER_WORDS];
    rk3576_write_ending(form.kind, ending, next ? next->address : 0, next ? next->word_count : 0);
    EXPECT(memcmp(words + body.count, ending, sizeof ending) == 0);
    EXPECT(!in_chain || rk3576_may_chain(&form));
    EXPECT(!next || next->address == task.address + (task.word_count + 1) / 2 * NPU_ATOM_BYTES);

    note(names[form.kind]);
    if (rk3576_convolves(form.kind)) {
        note(form.cbuf_window ? "1" : "0");
        *windows |= 1U << form.cbuf_window;
    }
    return form;
}

static bool lists_address_0(const struct rocket_job *job) {
    for (uint32_t i = 0; i < job->input_count; i++)
        if (((const uint32_t *)pointer(job->input_handles))[i] == 1) return true;
    return false;
}

static void write_results(int fd, const struct rk3576_form *form) {
    if (form->kind == RK3576_FLOAT && mock.floats_stall) {
        opens[fd].is_late = true;
        return;
    }
    struct npu_region region = rk3576_stream_region(form, RK3576_STREAM_OUTPUT);
    for (int64_t surface = 0; surface < region.surfaces.count; surface++)
        memset(at(fd, (region.origin + surface * region.surfaces.stride) * NPU_ATOM_BYTES), SENTINEL_RESULT,
               region.width * NPU_ATOM_BYTES);
}

static void take_job(int fd, const struct rocket_job *job, uint32_t *windows) {
    const struct rocket_task *tasks = pointer(job->tasks);
    bool chained = job->flags == ROCKET_JOB_BATCHED;
    EXPECT(job->flags == 0 || (chained && mock.major));
    note(chained ? "chain(" : "job(");
    mock.jobs++;
    opens[fd].is_late |= mock.jobs == mock.late_job;
    for (uint32_t i = 0; i < job->task_count; i++) {
        bool is_last = i + 1 == job->task_count;
        struct rk3576_form form =
            take_task(fd, tasks[i], chained && !is_last ? &tasks[i + 1] : NULL, chained, windows);
        EXPECT(chained || !rk3576_pools(form.kind));
        EXPECT(!form.lookup.on || (lists_address_0(job) && *(uint64_t *)at(fd, 0) == 0));
        note(is_last ? ") " : " ");
        if (mock.jobs != mock.dropped_job) write_results(fd, &form);
    }
}

static int wait_for_jobs(int fd, const struct rocket_prep_bo *wait) {
    if (!opens[fd].pending_windows) return 0;
    bool is_short =
        wait->deadline_ns - driver_now_ns() <= (ROCKET_POLL_LIMIT_US - WAIT_OVERRUNS_US) * INT64_C(1000);
    if (mock.is_stuck || (opens[fd].is_late && is_short)) return ETIMEDOUT;
    work();
    use_windows(opens[fd].pending_windows, -1);
    opens[fd].pending_windows = 0;
    opens[fd].is_late = false;
    return 0;
}

static int answer_rocket(int fd, unsigned long request, void *argument) {
    if (request == ROCKET_PREP_BO) return wait_for_jobs(fd, argument);
    if (request == ROCKET_CREATE_BO) {
        struct rocket_create_bo *create = argument;
        create->address = allocate(fd, create->size, &create->handle);
        create->offset = (uint64_t)fd * SPACE_BYTES + create->address;
    } else if (request == ROCKET_SUBMIT) {
        const struct rocket_submit *submit = argument;
        EXPECT(submit->job_stride == 48 && !opens[fd].pending_windows);
        for (uint32_t i = 0; i < submit->job_count; i++)
            take_job(fd, (const struct rocket_job *)pointer(submit->jobs) + i, &opens[fd].pending_windows);
        note("; ");
        /* One open runs its jobs in turn, so this errs on the strict side. */
        use_windows(opens[fd].pending_windows, 1);
    } else if (request == ROCKET_GET_PARAM) {
        EXPECT(mock.major == 0);
        mock.get_params++;
        ((struct rocket_get_param *)argument)->value = mock.chip_number;
        return mock.chip_number ? 0 : EINVAL;
    }
    return 0;
}

static void take_request(int fd, const struct rknpu_submit *submit) {
    EXPECT(submit->core_mask >= 1 && submit->core_mask <= 3);
    while (busy_cores & submit->core_mask) pthread_cond_wait(&core_is_free, &lock);
    busy_cores |= submit->core_mask;
    note((const char *[]){"1:", "2:", "3:"}[submit->core_mask - 1]);
    uint32_t windows[2] = {0};
    for (int core = 0; core < 2; core++) {
        if (!(submit->core_mask >> core & 1)) continue;
        struct rknpu_slot slot = submit->slots[core];
        const struct rknpu_task *entries =
            (const struct rknpu_task *)at(fd, submit->task_object) + slot.start;
        note("(");
        for (uint32_t i = 0; i < slot.count; i++) {
            const struct rknpu_task *entry = &entries[i];
            bool is_last = i + 1 == slot.count;
            struct rocket_task task = {entry->address, entry->body_words + NPU_TRAILER_WORDS};
            struct rocket_task next = {entry[1].address, entry[1].body_words + NPU_TRAILER_WORDS};
            struct rk3576_form form =
                take_task(fd, task, is_last ? NULL : &next, slot.count > 1, &windows[core]);
            EXPECT(entry->interrupt_mask ==
                   (rk3576_pools(form.kind) ? RKNPU_INTERRUPT_PPU : RKNPU_INTERRUPT_DPU));
            note(is_last ? ")" : " ");
        }
        use_windows(windows[core], 1);
    }
    note(" ");
    work();
    for (int core = 0; core < 2; core++) use_windows(windows[core], -1);
    busy_cores &= ~submit->core_mask;
    pthread_cond_broadcast(&core_is_free);
}

static void answer_rknpu(int fd, unsigned long request, void *argument) {
    if (request == RKNPU_ACTION) ((struct rknpu_action *)argument)->value = RKNPU_VERSION;
    if (request == RKNPU_SUBMIT) take_request(fd, argument);
    if (request == RKNPU_MEM_CREATE) {
        struct rknpu_mem_create *create = argument;
        EXPECT(!(create->flags & 0x200));
        create->object = create->address = allocate(fd, create->size, &create->handle);
    } else if (request == RKNPU_MEM_MAP) {
        struct rknpu_mem_map *map = argument;
        map->offset = (uint64_t)fd * SPACE_BYTES + (map->handle - 1) * DRIVER_PAGE;
    }
}

static void answer_version(int fd, struct drm_version *version) {
    opens[fd] = (struct mock_open){.next_address = mock.skips_address_0 ? DRIVER_PAGE : 0};
    version->version_major = mock.major;
    version->version_minor = mock.minor;
    memcpy(version->name, mock.driver, strlen(mock.driver));
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_drmIoctl(int fd, unsigned long request, void *argument);
size_t __wrap_driver_read_text(const char *path, char text[DRIVER_TEXT_BYTES]);
int __wrap_glob64(const char *pattern, int flags, void *on_error, glob_t *found);
void __wrap_globfree64(glob_t *found);

int __wrap_ioctl(int fd, unsigned long request, void *argument) {
    EXPECT(fd < MOST_FDS);
    int error = 0;
    pthread_mutex_lock(&lock);
    if (request == DRM_IOCTL_VERSION)
        answer_version(fd, argument);
    else if (strcmp(mock.driver, "rknpu") == 0)
        answer_rknpu(fd, request, argument);
    else
        error = answer_rocket(fd, request, argument);
    pthread_mutex_unlock(&lock);
    errno = error;
    return error ? -1 : 0;
}

int __wrap_drmIoctl(int fd, unsigned long request, void *argument) {
    return __wrap_ioctl(fd, request, argument);
}

size_t __wrap_driver_read_text(const char *path, char text[DRIVER_TEXT_BYTES]) {
    if (strcmp(path, "/proc/device-tree/compatible") == 0 && mock.processor)
        return 1 + snprintf(text, DRIVER_TEXT_BYTES, "some,board%crockchip,%s", '\0', mock.processor);
    const char *value = NULL;
    if (strstr(path, "/dpu_grace_us")) value = mock.grace_us;
    if (strstr(path, "/rocket_batch_submit")) value = mock.batch_submit;
    if (strstr(path, ".npu/modalias")) value = mock.npu_alias;
    return snprintf(text, DRIVER_TEXT_BYTES, "%s", value ? value : "");
}

int __wrap_glob64(const char *pattern, int flags, void *on_error, glob_t *found) {
    (void)flags, (void)on_error;
    EXPECT(fnmatch(pattern, "/sys/bus/platform/devices/27700000.npu/modalias", 0) == 0);
    static char *paths[] = {"/sys/bus/platform/devices/27700000.npu/modalias", NULL};
    *found = (glob_t){.gl_pathc = 1, .gl_pathv = paths};
    return mock.npu_alias ? 0 : GLOB_NOMATCH;
}

void __wrap_globfree64(glob_t *found) {
    (void)found;
}
// NOLINTEND(bugprone-reserved-identifier)
