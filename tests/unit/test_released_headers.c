/* An application that was built against the headers of release 0.1.0, and makes each of their calls on
 * today's shared libraries. Never change those headers. Their include guards keep today's out. */
#include "tests/compat/v1/include/ork/runtime.h"
#include "tests/compat/v1/include/ork/sim.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#define VERSION_1 ORK_SOURCE_DIR "/tests/compat/v1"
#define assert_ok(call) assert_int_equal(call, ORK_OK)

enum { NPY_HEADER_BYTES = 128, ROWS = 2, COLUMNS = 32, STATE_BYTES = 4096, BLOB_BYTES = 1 << 18 };

/* A struct of the release, with bytes after it that a library with a longer struct must leave alone. */
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
#define FENCED(type, name) \
    struct {               \
        type value;        \
        uint64_t fence;    \
    } name = {{.size = sizeof(type)}, UINT64_MAX}
// NOLINTEND(bugprone-macro-parentheses)
#define assert_fence_holds(name) \
    assert_true((name).fence == UINT64_MAX && (name).value.size == sizeof(name).value)

static ork_device *device;
static ork_model *model;

static size_t read_file(const char *path, off_t offset, void *bytes, size_t size) {
    int fd = open(path, O_RDONLY);
    ssize_t got = pread(fd, bytes, size, offset);
    close(fd);
    assert_true(got > 0);
    return (size_t)got;
}

static int load_model(void **state) {
    (void)state;
    FENCED(ork_device_options, options);
    options.value.core_mask = 1;
    options.value.host_threads = 1;
    assert_ok(ork_sim_open_with(&options.value, &device));
    assert_ok(ork_model_load_file(device, VERSION_1 "/model.bin", &model));
    return 0;
}

static int free_model(void **state) {
    (void)state;
    return ork_model_free(model) || ork_device_close(device);
}

static void the_libraries_keep_their_names(void **state) {
    (void)state;
    assert_non_null(dlopen("libork.so.0", RTLD_NOW | RTLD_NOLOAD));
    assert_non_null(dlopen("libork-sim.so.0", RTLD_NOW | RTLD_NOLOAD));
    assert_true(strlen(ork_version()) > 0);
}

static void a_model_describes_itself(void **state) {
    (void)state;
    size_t count;
    assert_true(ork_dim_count(model, &count) == ORK_OK && count == 1);
    assert_true(ork_input_count(model, &count) == ORK_OK && count == 3);
    assert_true(ork_output_count(model, &count) == ORK_OK && count == 10);
    const char *text;
    assert_true(ork_get_meta(model, "format", &text) == ORK_OK && strcmp(text, "1") == 0);
    assert_true(ork_device_name(device, &text) == ORK_OK && strcmp(text, "sim") == 0);

    FENCED(ork_dim_info, dim);
    assert_ok(ork_set_dim(model, "T", 1));
    assert_ok(ork_dim_at(model, 0, &dim.value));
    assert_string_equal(dim.value.name, "T");
    assert_true(dim.value.bound == ROWS && dim.value.value == 1);
    assert_fence_holds(dim);

    FENCED(ork_tensor_info, tensor);
    const ork_tensor_info *info = &tensor.value;
    assert_ok(ork_input_at(model, 2, &tensor.value));
    assert_string_equal(info->name, "x");
    assert_true(info->type == ORK_F16 && info->rank == 2 && info->bytes == COLUMNS * sizeof(uint16_t));
    assert_true(info->shape[0] == 1 && info->dim[0] == 0 && info->factor[0] == 1);
    assert_true(info->shape[1] == COLUMNS && info->dim[1] == -1 && info->factor[1] == COLUMNS);
    assert_true(ork_input_at(model, 0, &tensor.value) == ORK_OK && info->type == ORK_I32);
    assert_true(ork_output_at(model, 9, &tensor.value) == ORK_OK && info->type == ORK_F32);
    assert_fence_holds(tensor);
}

static void set_inputs(void) {
    uint8_t bytes[sizeof(uint16_t[ROWS][COLUMNS])];
    static const char *const inputs[][2] = {{"ids", VERSION_1 "/input/ids.npy"},
                                            {"pos", VERSION_1 "/input/pos.npy"},
                                            {"x", VERSION_1 "/input/x.npy"}};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++) {
        size_t size = read_file(inputs[i][1], NPY_HEADER_BYTES, bytes, sizeof bytes);
        assert_ok(ork_set_input(model, inputs[i][0], bytes, size));
    }
}

static void a_run_gives_its_results_and_counters(void **state) {
    (void)state;
    set_inputs();
    assert_ok(ork_run(model));
    float got[ROWS];
    float wanted[ROWS];
    assert_ok(ork_get_output(model, "means", got, sizeof got));
    assert_int_equal(read_file(VERSION_1 "/output/means.npy", NPY_HEADER_BYTES, wanted, sizeof wanted),
                     sizeof wanted);
    for (int row = 0; row < ROWS; row++) assert_true(fabsf(got[row] - wanted[row]) < 1e-6F);

    FENCED(ork_run_stats, stats);
    const ork_run_stats *counted = &stats.value;
    assert_ok(ork_get_stats(model, &stats.value));
    assert_true(counted->submits > 0 && counted->tasks >= counted->submits && counted->host_steps > 0);
    assert_true(counted->macs > counted->tasks && counted->total_ns >= counted->host_ns &&
                counted->host_ns > 0);
    assert_fence_holds(stats);
}

static void a_state_moves_between_models(void **state) {
    (void)state;
    uint8_t saved[STATE_BYTES];
    uint8_t read_back[STATE_BYTES];
    size_t size;
    ork_model *clone;
    set_inputs();
    assert_ok(ork_run(model));
    assert_true(ork_state_size(model, &size) == ORK_OK && size <= sizeof saved);
    assert_ok(ork_get_state(model, saved, size));
    assert_ok(ork_model_clone(model, &clone));
    assert_ok(ork_reset_state(clone));
    assert_ok(ork_get_state(clone, read_back, size));
    assert_memory_not_equal(read_back, saved, size);
    assert_ok(ork_set_state(clone, saved, size));
    assert_ok(ork_get_state(clone, read_back, size));
    assert_memory_equal(read_back, saved, size);
    assert_ok(ork_model_free(clone));
}

static void failures_keep_their_numbers(void **state) {
    (void)state;
    static uint8_t blob[BLOB_BYTES];
    size_t size = read_file(VERSION_1 "/model.bin", 0, blob, sizeof blob);
    ork_device *second;
    ork_model *loaded;
    assert_ok(ork_sim_open(&second));
    assert_int_equal(ork_model_load(second, blob, size - 1, &loaded), ORK_ERROR_BLOB);
    assert_int_equal(ork_model_load_file(second, VERSION_1 "/absent.bin", &loaded), ORK_ERROR_IO);
    assert_ok(ork_model_load(second, blob, size, &loaded));
    assert_int_equal(ork_set_dim(loaded, "U", 1), ORK_ERROR_ARGUMENT);
    assert_non_null(strstr(ork_error_message(), "'U'"));
    assert_true(ork_model_free(loaded) == ORK_OK && ork_device_close(second) == ORK_OK);

    const int32_t past_the_state = 8;
    set_inputs();
    assert_ok(ork_set_input(model, "pos", &past_the_state, sizeof past_the_state));
    assert_int_equal(ork_run(model), ORK_ERROR_RANGE);

    FENCED(ork_device_options, options);
    options.value.path = VERSION_1 "/absent";
    assert_int_equal(ork_device_open(&options.value, &second), ORK_ERROR_NO_DEVICE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_libraries_keep_their_names),
        cmocka_unit_test_setup_teardown(a_model_describes_itself, load_model, free_model),
        cmocka_unit_test_setup_teardown(a_run_gives_its_results_and_counters, load_model, free_model),
        cmocka_unit_test_setup_teardown(a_state_moves_between_models, load_model, free_model),
        cmocka_unit_test_setup_teardown(failures_keep_their_numbers, load_model, free_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
