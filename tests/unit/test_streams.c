/* What several streams on one device need: tensors in place, runs that are waited for apart, cores of a
 * model's own, and shared threads. */
#include "runtime/host/pool.h"
#include "runtime/model.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_checks.h"

#include <semaphore.h>
#include <sys/wait.h>

enum { X_BYTES = SAMPLE_M * SAMPLE_K * 2, Y_BYTES = SAMPLE_M * SAMPLE_N * 2 };

static struct sample sample;
static struct idle_device idle;
static sem_t arrived, released;
static ork_status outcome;

static ork_model_options on_cores(uint64_t mask) {
    return (ork_model_options){.size = sizeof(ork_model_options), .core_mask = mask};
}

static ork_model *load_on(ork_device *device, uint64_t mask) {
    ork_model *model;
    ork_model_options options = on_cores(mask);
    repair_checksums(&sample, sizeof sample);
    assert_ok(ork_model_load_with(device, &sample, sizeof sample, &options, &model));
    return model;
}

static void tensors_in_place_take_the_place_of_copies(void **state) {
    (void)state;
    ork_device *device;
    assert_ok(ork_sim_open(&device));
    ork_model *model = load_on(device, 0);
    void *x;
    const void *y;
    assert_fails(ork_input_in_place(model, "y", &x, X_BYTES), ORK_ERROR_ARGUMENT, "has no input 'y'");
    assert_fails(ork_input_in_place(model, "x", &x, 2), ORK_ERROR_ARGUMENT, "takes 512 bytes, not 2");
    assert_null(x);
    assert_fails(ork_output_in_place(model, "y", &y, Y_BYTES), ORK_ERROR_ARGUMENT, "has not run yet");
    assert_ok(ork_input_in_place(model, "x", &x, X_BYTES));
    assert_ok(ork_set_input(model, "pos", &(int32_t){0}, sizeof(int32_t)));
    for (int seed = 0; seed < 3; seed++) {
        for (int i = 0; i < SAMPLE_M * SAMPLE_K; i++)
            ((uint16_t *)x)[i] = f16_from_float(sample_input(seed, i));
        assert_ok(ork_run(model));
        assert_true(sample_y_is_right(model, SAMPLE_M, seed));
        uint8_t copied[Y_BYTES];
        if (seed == 0) assert_ok(ork_output_in_place(model, "y", &y, Y_BYTES));
        assert_ok(ork_get_output(model, "y", copied, Y_BYTES));
        assert_memory_equal(y, copied, Y_BYTES);
    }
    assert_ok(ork_set_dim(model, "M", 4));
    assert_fails(ork_output_in_place(model, "y", &y, Y_BYTES / 2), ORK_ERROR_ARGUMENT, "run again");
    assert_fails(ork_run(model), ORK_ERROR_ARGUMENT, "set it again");
    assert_ok(ork_model_free(model));
    assert_ok(ork_device_close(device));
}

static void a_run_checks_the_values_of_an_input_in_place(void **state) {
    (void)state;
    idle_device_init(&idle, true);
    sample.tensors[SAMPLE_X].type = ORK_I4;
    ork_model *model = load_on(&idle.base, 0);
    void *x;
    assert_ok(ork_input_in_place(model, "x", &x, X_BYTES / 2));
    assert_ok(ork_set_input(model, "pos", &(int32_t){0}, sizeof(int32_t)));
    assert_ok(ork_run(model));
    ((int8_t *)x)[5] = 8;
    assert_fails(ork_run(model), ORK_ERROR_ARGUMENT, "element 5 of input 'x' is 8");
    assert_ok(ork_model_free(model));
}

static ork_status hold_submit(struct idle_device *device, const struct device_submit *submit,
                              struct device_failure *failure) {
    (void)device, (void)submit, (void)failure;
    sem_post(&arrived);
    sem_wait(&released);
    return outcome == ORK_OK ? ORK_OK : ork_fail(outcome, "the NPU gave up");
}

/* Returns while the model's submit is in the device. */
static ork_model *start_held(ork_status status) {
    idle_device_init(&idle, true);
    ork_model *model = load_on(&idle.base, 0);
    assert_fails(ork_wait(model, 0), ORK_ERROR_ARGUMENT, "call ork_start first");
    assert_ok(sample_run(model, SAMPLE_M, 0, 0));
    idle.on_run = hold_submit;
    outcome = status;
    assert_ok(ork_start(model));
    sem_wait(&arrived);
    return model;
}

static void a_started_model_refuses_calls_until_it_is_waited_for(void **state) {
    (void)state;
    ork_model *model = start_held(ORK_OK);
    assert_fails(ork_wait(model, 0), ORK_ERROR_BUSY, "within 0 ms");
    assert_fails(ork_wait(model, 2), ORK_ERROR_BUSY, "within 2 ms");

    static uint8_t bytes[Y_BYTES];
    ork_run_stats stats = {.size = sizeof stats};
    ork_model *clone;
    void *input;
    const void *output;
    const ork_status refused[] = {ork_start(model),
                                  ork_run(model),
                                  ork_set_dim(model, "M", 1),
                                  ork_set_input(model, "x", bytes, X_BYTES),
                                  ork_get_output(model, "y", bytes, Y_BYTES),
                                  ork_input_in_place(model, "x", &input, X_BYTES),
                                  ork_output_in_place(model, "y", &output, Y_BYTES),
                                  ork_get_stats(model, &stats),
                                  ork_model_clone(model, &clone),
                                  ork_reset_state(model),
                                  ork_get_state(model, bytes, sizeof bytes),
                                  ork_set_state(model, bytes, sizeof bytes),
                                  ork_read_state(model, 0, 0, bytes, 1),
                                  ork_write_state(model, 0, 0, bytes, 1)};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_fails(refused[i], ORK_ERROR_BUSY, "call ork_wait first");
    ork_tensor_info info = {.size = sizeof info};
    assert_ok(ork_output_at(model, 0, &info));

    sem_post(&released);
    assert_ok(ork_wait(model, INT32_MAX));
    assert_true(ork_get_stats(model, &stats) == ORK_OK && stats.submits == 1);
    assert_fails(ork_wait(model, ORK_WAIT_FOREVER), ORK_ERROR_ARGUMENT, "no run to wait for");
    assert_ok(ork_model_free(model));
}

static void the_error_of_a_run_reaches_its_waiter(void **state) {
    (void)state;
    ork_model *model = start_held(ORK_ERROR_TIMEOUT);
    sem_post(&released);
    assert_fails(ork_wait(model, ORK_WAIT_FOREVER), ORK_ERROR_TIMEOUT, "the NPU gave up");
    const void *y;
    assert_fails(ork_output_in_place(model, "y", &y, Y_BYTES), ORK_ERROR_ARGUMENT, "the last run failed");

    idle.on_run = NULL;
    assert_ok(ork_start(model));
    ork_status status;
    while ((status = ork_wait(model, 0)) == ORK_ERROR_BUSY) usleep(100);
    assert_ok(status);
    assert_ok(ork_model_free(model));
}

static void *release_later(void *unused) {
    usleep(10000);
    sem_post(&released);
    return unused;
}

static void freeing_a_started_model_waits_for_its_run(void **state) {
    (void)state;
    ork_model *model = start_held(ORK_OK);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, release_later, NULL), 0);
    assert_ok(ork_model_free(model));
    assert_true(sem_trywait(&released) != 0 && idle.buffers == 0);
    pthread_join(thread, NULL);
}

static void a_forked_child_cannot_wait_for_its_parents_run(void **state) {
    (void)state;
    ork_model *model = start_held(ORK_OK);
    pid_t child = fork();
    if (child == 0) _exit(ork_wait(model, ORK_WAIT_FOREVER));
    int status;
    assert_true(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == ORK_ERROR_ARGUMENT);
    sem_post(&released);
    assert_ok(ork_model_free(model));
}

static void a_mask_must_lie_in_the_devices(void **state) {
    (void)state;
    idle_device_init(&idle, true);
    idle.base.options.core_mask = 3;
    ork_model *model = load_on(&idle.base, 2);
    ork_model *other;
    const ork_model_options wrong[] = {on_cores(4), on_cores(UINT64_C(1) << 32), {.core_mask = 1}};
    for (int i = 0; i < 3; i++) {
        const char *words = i < 2 ? "outside the device's, 0x3" : "size member is 0";
        assert_fails(ork_model_clone_with(model, &wrong[i], &other), ORK_ERROR_ARGUMENT, words);
        assert_fails(ork_model_load_with(&idle.base, &sample, sizeof sample, &wrong[i], &other),
                     ORK_ERROR_ARGUMENT, words);
    }
    assert_ok(ork_model_clone(model, &other));
    assert_int_equal(other->prepared.submits->core_mask, 2);
    assert_ok(ork_model_free(other));
    assert_ok(ork_model_free(model));
    ork_device *device;
    ork_device_options options = {.size = sizeof options, .flags = 2};
    assert_fails(ork_sim_open_with(&options, &device), ORK_ERROR_ARGUMENT, "a flag that libork");
}

/* The sample has two lanes. Each clone outlives its model, whose weights were in mirrors or in an arena. */
static void clones_are_right_on_any_cores(void **state) {
    (void)state;
    for (int lanes_apart = 0; lanes_apart < 2; lanes_apart++) {
        ork_device *device;
        assert_ok(ork_sim_open(&device));
        device->lanes_apart = lanes_apart;
        ork_model *model = load_on(device, 0);
        for (int mask = 1; mask <= DEVICE_ALL_CORES; mask++) {
            ork_model *clone;
            ork_model_options options = on_cores(mask);
            assert_ok(ork_model_clone_with(model, &options, &clone));
            assert_int_equal(clone->shared == model->shared, !lanes_apart);
            assert_int_equal(clone->mirrors != NULL, lanes_apart && __builtin_popcount(mask) > 1);
            assert_true(!lanes_apart || mask >> clone->prepared.submits->commands->domain & 1);
            assert_ok(ork_model_free(model));
            model = clone;
            assert_ok(sample_run(model, SAMPLE_M, 0, mask));
            assert_true(sample_y_is_right(model, SAMPLE_M, mask));
        }
        assert_ok(ork_model_free(model));
        assert_ok(ork_device_close(device));
    }
}

static void hold_item(const void *context, size_t item, slot *scratch) {
    (void)context, (void)item, (void)scratch;
    sem_post(&arrived);
    sem_wait(&released);
}

static void *hold_both_threads(void *pool) {
    host_pool_run(pool, hold_item, NULL, 2, SIZE_MAX);
    return NULL;
}

static void note_thread(const void *context, size_t item, slot *scratch) {
    (void)scratch;
    ((pthread_t *)context)[item] = pthread_self();
}

static void models_share_threads_and_never_wait_for_them(void **state) {
    (void)state;
    idle_device_init(&idle, true);
    idle.base.options.host_threads = 2;
    ork_model *first = load_on(&idle.base, 0);
    ork_model *second = load_on(&idle.base, 0);
    pthread_t holder;
    assert_int_equal(pthread_create(&holder, NULL, hold_both_threads, first->pool), 0);
    for (int i = 0; i < 2; i++) sem_wait(&arrived);

    pthread_t workers[1000];
    host_pool_run(second->pool, note_thread, workers, 1000, SIZE_MAX);
    for (int i = 0; i < 1000; i++) assert_true(pthread_equal(workers[i], pthread_self()));
    for (int i = 0; i < 2; i++) sem_post(&released);
    pthread_join(holder, NULL);

    /* The one worker serves the second model too, even once the first is gone. */
    assert_ok(ork_model_free(first));
    assert_int_equal(pthread_create(&holder, NULL, hold_both_threads, second->pool), 0);
    for (int i = 0; i < 2; i++) sem_wait(&arrived);
    for (int i = 0; i < 2; i++) sem_post(&released);
    pthread_join(holder, NULL);
    assert_ok(ork_model_free(second));
    assert_null(idle.base.sharing.threads);
}

static int make_sample(void **state) {
    (void)state;
    sample_make(&sample);
    return 0;
}

int main(void) {
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(tensors_in_place_take_the_place_of_copies, make_sample),
        cmocka_unit_test_setup(a_run_checks_the_values_of_an_input_in_place, make_sample),
        cmocka_unit_test_setup(a_started_model_refuses_calls_until_it_is_waited_for, make_sample),
        cmocka_unit_test_setup(the_error_of_a_run_reaches_its_waiter, make_sample),
        cmocka_unit_test_setup(freeing_a_started_model_waits_for_its_run, make_sample),
        cmocka_unit_test_setup(a_forked_child_cannot_wait_for_its_parents_run, make_sample),
        cmocka_unit_test_setup(a_mask_must_lie_in_the_devices, make_sample),
        cmocka_unit_test_setup(clones_are_right_on_any_cores, make_sample),
        cmocka_unit_test_setup(models_share_threads_and_never_wait_for_them, make_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
