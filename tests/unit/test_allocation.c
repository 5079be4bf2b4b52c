/* Fails each allocation and each device call of a load, a clone and a run in turn. The linker sends the
 * library's calls to the wrappers here. */
#include "runtime/load.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_checks.h"
#include "tests/runtime/scratch_folder.h"

#include <errno.h>
#include <pthread.h>

enum { MAX_BLOCKS = 512 };

static struct sample sample;
static bool lanes_apart;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks[MAX_BLOCKS];
static _Atomic int requests, failing_request, live_threads;

static bool refuses(void) {
    if (++requests != failing_request) return false;
    errno = ENOMEM;
    return true;
}

static void *replace_block(const void *old, void *block) {
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < MAX_BLOCKS && blocks[i] != old) i++;
    if (i < MAX_BLOCKS) blocks[i] = block;
    pthread_mutex_unlock(&lock);
    if (i == MAX_BLOCKS && !old) abort();
    return block;
}

static int live_blocks(void) {
    int count = 0;
    for (size_t i = 0; i < MAX_BLOCKS; i++) count += blocks[i] != NULL;
    return count;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker chooses these names.
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return refuses() ? NULL : replace_block(NULL, __real_malloc(size));
}

WRAP(void *, calloc, size_t count, size_t size) {
    return refuses() ? NULL : replace_block(NULL, __real_calloc(count, size));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size) {
    return refuses() ? NULL : replace_block(NULL, __real_aligned_alloc(alignment, size));
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size) {
    return refuses() ? NULL : replace_block(old, __real_reallocarray(old, count, size));
}

WRAP(void, free, void *block) {
    if (block) replace_block(block, NULL);
    __real_free(block);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
     void *argument) {
    if (refuses()) return EAGAIN;
    live_threads++;
    return __real_pthread_create(thread, attributes, body, argument);
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
    live_threads--;
    return __real_pthread_join(thread, result);
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

static ork_status start_on_one_core(ork_model *model) {
    ork_model *clone;
    ork_model_options options = {.size = sizeof options, .core_mask = 2};
    ork_status status = ork_model_clone_with(model, &options, &clone);
    if (status == ORK_OK) status = ork_start(clone);
    if (status == ORK_OK) status = ork_wait(clone, ORK_WAIT_FOREVER);
    ork_model_free(clone);
    return status;
}

static ork_status load_clone_and_run(ork_device *device, struct load_options options) {
    ork_model *model, *clone = NULL;
    struct blob_source source = {.bytes = (uint8_t *)&sample, .size = sizeof sample};
    ork_status status = model_load(device, &source, options, &model);
    if (status == ORK_OK) status = ork_model_clone(model, &clone);
    if (status == ORK_OK) status = sample_run(clone, SAMPLE_M, 0, 0);
    if (status == ORK_OK) status = start_on_one_core(clone);
    ork_model_free(model);
    ork_model_free(clone);
    return status;
}

/* Returns how many calls it failed before one pass met no fault. */
static int fail_in_turn(bool device_calls, struct load_options options) {
    for (int turn = 1;; turn++) {
        struct idle_device device;
        idle_device_init(&device, true);
        device.base.options.host_threads = 3;
        device.base.lanes_apart = lanes_apart;
        device.failing_call = device_calls ? turn : 0;
        requests = 0;
        failing_request = device_calls ? 0 : turn;
        ork_status status = load_clone_and_run(&device.base, options);
        failing_request = 0;
        assert_true(live_blocks() == 0 && live_threads == 0);
        assert_true(device.buffers == 0 && device.prepared == 0 && device.base.models == 0);
        if ((device_calls ? device.calls : requests) < turn) {
            assert_ok(status);
            return turn - 1;
        }
        assert_fails(status, device_calls ? ORK_ERROR_DEVICE : ORK_ERROR_NO_MEMORY,
                     device_calls ? "failed on request" : "");
    }
}

static void each_failed_allocation_is_reported_and_leaks_nothing(void **state) {
    int plain = fail_in_turn(false, (struct load_options){0});
    assert_true(plain > 40);
    assert_true(fail_in_turn(false, (struct load_options){.record = *state}) > plain);
}

static void each_failed_device_call_is_reported_and_leaks_nothing(void **state) {
    int plain = fail_in_turn(true, (struct load_options){0});
    assert_true(plain > 15);
    assert_true(fail_in_turn(true, (struct load_options){.record = *state}) > plain);
}

static void a_run_allocates_nothing(void **state) {
    (void)state;
    ork_device *device;
    ork_model *model;
    const ork_device_options options = {.size = sizeof options, .host_threads = 3};
    assert_ok(ork_sim_open_with(&options, &device));
    device->lanes_apart = lanes_apart;
    assert_ok(sample_load(device, &sample, &model));
    requests = 0;
    for (int rows = 1; rows <= SAMPLE_M; rows++) {
        assert_ok(sample_run(model, rows, 0, rows));
        assert_true(sample_y_is_right(model, rows, rows));
        assert_fails(sample_run(model, rows, -1, rows), ORK_ERROR_RANGE, "");
    }
    assert_int_equal(requests, 0);
    assert_ok(ork_model_free(model));
    assert_ok(ork_device_close(device));
}

static void mirrors_leak_nothing_and_allocate_nothing_in_a_run(void **state) {
    for (int device_calls = 0; device_calls < 2; device_calls++) {
        lanes_apart = false;
        int plain = fail_in_turn(device_calls, (struct load_options){0});
        lanes_apart = true;
        assert_true(fail_in_turn(device_calls, (struct load_options){0}) > plain);
    }
    a_run_allocates_nothing(state);
    lanes_apart = false;
}

static void a_model_larger_than_the_machine_is_refused_at_once(void **state) {
    (void)state;
    const uint64_t huge = UINT64_C(255) << 30;
    if ((uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) > huge / 4) skip();
    struct idle_device device;
    idle_device_init(&device, true);
    ork_model *model;
    sample.arenas[IN_STATE].size = huge;
    assert_fails(sample_load(&device.base, &sample, &model), ORK_ERROR_NO_MEMORY, "this machine has");
    assert_int_equal(device.calls, 0);
}

int main(void) {
    sample_make(&sample);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_failed_allocation_is_reported_and_leaks_nothing),
        cmocka_unit_test(each_failed_device_call_is_reported_and_leaks_nothing),
        cmocka_unit_test(a_run_allocates_nothing),
        cmocka_unit_test(mirrors_leak_nothing_and_allocate_nothing_in_a_run),
        cmocka_unit_test(a_model_larger_than_the_machine_is_refused_at_once),
    };
    return cmocka_run_group_tests(tests, scratch_folder_make, scratch_folder_remove);
}
