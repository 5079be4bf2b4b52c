/* Blobs that released compilers made must go on giving their results. Never make these files again. */
#include "base/half.h"
#include "base/pool.h"
#include "compiler/tensors/elements.h"
#include "runtime/blob.h"
#include "runtime/blob_format_1.h"
#include "tests/runtime/sample_checks.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define VERSION_1 ORK_SOURCE_DIR "/tests/compat/v1"
#define VERSION_1_OVERLAP ORK_SOURCE_DIR "/tests/compat/v1-overlap"
#define VERSION_2 ORK_SOURCE_DIR "/tests/compat/v2"
#define VERSION_2_PIPELINED ORK_SOURCE_DIR "/tests/compat/v2-pipelined"
#define RELEASED ORK_SHARED "/released/aedc8fc"

enum { NPY_HEADER_BYTES = 128, MAX_TENSOR_BYTES = 1024, PATH_BYTES = 1024 };

/* The file has the tensor's own type and shape. */
static void read_tensor(const char *folder, const char *role, const ork_tensor_info *info, void *bytes) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s/%s.npy", folder, role, info->name);
    int fd = open(path, O_RDONLY);
    assert_int_equal(pread(fd, bytes, MAX_TENSOR_BYTES, NPY_HEADER_BYTES), info->bytes);
    close(fd);
}

/* The stored results come from a simulator that rounded between a table's entries to nearest. The chip rounds
 * down, so what a table gives directly is the stored value or one step of that table less. */
static double table_step(const char *output) {
    return strcmp(output, "gated") == 0 ? 0x1p-10 : 0;
}

/* Host routines may round differently from version to version, and from CPU to CPU. */
static void assert_near(const ork_tensor_info *info, const void *got, const void *wanted) {
    size_t count = 1;
    for (int axis = 0; axis < info->rank; axis++) count *= info->shape[axis];
    double largest = 0;
    for (size_t i = 0; i < count; i++) largest = fmax(largest, fabs(element_at(info->type, wanted, i)));
    assert_true(largest > 0);
    for (size_t i = 0; i < count; i++) {
        double value = element_at(info->type, got, i), old = element_at(info->type, wanted, i);
        if (value == old - table_step(info->name)) continue;
        if (!(fabs(value - old) <= largest * (info->type == ORK_F32 ? 0x1p-16 : 0x1p-9)))
            fail_msg("%s[%zu] is %g, and was %g", info->name, i, value, old);
    }
}

static void assert_run_gives(ork_model *model, const char *folder, size_t output_count) {
    _Alignas(float) uint8_t stored[MAX_TENSOR_BYTES], got[MAX_TENSOR_BYTES];
    ork_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; ork_input_at(model, i, &info) == ORK_OK; i++) {
        read_tensor(folder, "input", &info, stored);
        assert_ok(ork_set_input(model, info.name, stored, info.bytes));
    }
    assert_ok(ork_run(model));
    size_t outputs = 0;
    for (; ork_output_at(model, outputs, &info) == ORK_OK; outputs++) {
        read_tensor(folder, "output", &info, stored);
        assert_ok(ork_get_output(model, info.name, got, info.bytes));
        assert_near(&info, got, stored);
    }
    assert_int_equal(outputs, output_count);
}

static void assert_gives_its_results(const char *folder, size_t output_count) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/model.bin", folder);
    ork_device *device;
    ork_model *model;
    assert_ok(ork_sim_open(&device));
    assert_ok(ork_model_load_file(device, path, &model));
    assert_run_gives(model, folder, output_count);
    assert_ok(ork_model_free(model));
    assert_ok(ork_device_close(device));
}

static void version_1_gives_its_results(void **state) {
    (void)state;
    assert_gives_its_results(VERSION_1, 10);
    assert_gives_its_results(VERSION_1_OVERLAP, 2);
}

/* Returns the file, still open. */
static int read_blob(const char *path, struct blob *blob) {
    struct blob_source source = {.fd = open(path, O_RDONLY)};
    source.size = lseek(source.fd, 0, SEEK_END);
    assert_ok(blob_read(&source, blob));
    return source.fd;
}

static void version_1_holds_each_of_its_routines_and_instructions(void **state) {
    (void)state;
    struct blob blob;
    int fd = read_blob(VERSION_1 "/model.bin", &blob);
    uint64_t routines = 0, instructions = 0;
    for (size_t step = 0; step < blob.step_count; step++) {
        if (blob.steps[step].queue != STEP_ON_HOST) continue;
        const struct host_call *call = (const void *)(blob.host + blob.steps[step].host_call);
        const struct host_rows *rows =
            (const void *)((const struct host_view *)(call + 1) + call->view_count);
        routines |= UINT64_C(1) << call->routine;
        for (uint32_t i = 0; call->routine == ROUTINE_ROWS && i < rows->instruction_count; i++)
            instructions |= UINT64_C(1) << ((const struct row_instruction *)(rows + 1))[i].op;
    }
    assert_int_equal(blob.header.version, 1);
    assert_int_equal(routines, (UINT64_C(2) << ROUTINE_CHECK) - 2);
    assert_int_equal(instructions, (UINT64_C(2) << ROW_ROPE) - 2);
    blob_free(&blob);
    close(fd);
}

/* Returns how many host steps overlap a submit. */
static uint32_t assert_migrated(const struct blob *blob, const struct blob_schedule *schedule,
                                const struct format_1_step *stored) {
    uint32_t overlapped = 0;
    uint32_t last_host_step = BLOB_NONE;
    for (uint32_t i = schedule->first_step; i < blob_schedule_end(schedule); i++) {
        /* The members up to the waits lie in the same bytes in both formats. */
        assert_memory_equal(&blob->steps[i], &stored[i], offsetof(struct format_1_step, overlapped));
        if (stored[i].queue == STEP_ON_HOST) {
            last_host_step = i;
            continue;
        }
        assert_int_equal(blob->steps[i].waits_for, last_host_step);
        assert_int_equal(blob->footprints[i].overlapped, stored[i].overlapped);
        overlapped += stored[i].overlapped;
    }
    return overlapped;
}

static uint32_t assert_file_migrates(const char *path) {
    struct blob blob;
    int fd = read_blob(path, &blob);
    assert_int_equal(blob.header.version, 1);
    const struct blob_section *section = blob.sections;
    while (section->kind != SECTION_STEPS) section++;
    struct format_1_step *stored = test_malloc(section->size);
    assert_int_equal(pread(fd, stored, section->size, (off_t)section->offset), section->size);
    uint32_t overlapped = 0;
    for (size_t i = 0; i < blob.schedule_count; i++)
        overlapped += assert_migrated(&blob, &blob.schedules[i], stored);
    test_free(stored);
    blob_free(&blob);
    close(fd);
    return overlapped;
}

static void version_1_keeps_its_steps_and_their_overlap(void **state) {
    (void)state;
    assert_int_equal(assert_file_migrates(VERSION_1 "/model.bin"), 0);
    assert_int_equal(assert_file_migrates(VERSION_1_OVERLAP "/model.bin"), 4);
}

static void the_released_models_keep_their_steps_and_their_overlap(void **state) {
    (void)state;
    need_shared();
    assert_file_migrates(RELEASED "/batch/model.bin");
    assert_file_migrates(RELEASED "/ffn/model.bin");
    assert_file_migrates(RELEASED "/llama-i4g32/model.bin");
    assert_file_migrates(RELEASED "/llama-i8/model.bin");
}

static void version_2_gives_its_results(void **state) {
    (void)state;
    assert_gives_its_results(VERSION_2, 3);
}

static void version_2_holds_a_step_that_overlaps(void **state) {
    (void)state;
    struct blob blob;
    int fd = read_blob(VERSION_2 "/model.bin", &blob);
    assert_int_equal(blob.header.version, 2);
    uint32_t overlapped = 0;
    for (size_t step = 0; step < blob.step_count; step++) overlapped += blob.footprints[step].overlapped;
    assert_true(overlapped > 0);
    blob_free(&blob);
    close(fd);
}

/* The results depend on where each of these bytes goes, so a saved state keeps its meaning too. */
static void set_patterned_state(ork_model *model) {
    enum { HALVES = 2 * 520 * 32 + 8 * 4 };
    static uint16_t halves[HALVES];
    for (int64_t i = 0; i < HALVES; i++) halves[i] = f16_from_float((float)(i * i % 251 - 125) / 128);
    assert_ok(ork_set_state(model, halves, sizeof halves));
}

/* The host takes the early run's attention. In the late one, only the second piece reaches the second block.
 */
static void a_pipelined_blob_gives_its_results(void **state) {
    (void)state;
    ork_device *device;
    ork_model *model;
    assert_ok(ork_sim_open(&device));
    assert_ok(ork_model_load_file(device, VERSION_2_PIPELINED "/model.bin", &model));
    set_patterned_state(model);
    assert_ok(ork_set_dim(model, "T", 3));
    assert_run_gives(model, VERSION_2_PIPELINED "/early", 2);
    assert_run_gives(model, VERSION_2_PIPELINED "/late", 2);
    assert_ok(ork_model_free(model));
    assert_ok(ork_device_close(device));
}

static void the_pipelined_blob_holds_a_rest_packed_caches_and_growing_submits(void **state) {
    (void)state;
    struct blob blob;
    int fd = read_blob(VERSION_2_PIPELINED "/model.bin", &blob);
    assert_true(blob_dim_is_rest(blob.dims[blob.dim_count - 1]));
    assert_int_equal(blob.states[0].cache.role, CACHE_OF_KEYS);
    assert_int_equal(blob.states[2].cache.role, CACHE_OF_VALUES);
    assert_true(blob.prefix_count > 0);
    blob_free(&blob);
    close(fd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_gives_its_results),
        cmocka_unit_test(version_1_holds_each_of_its_routines_and_instructions),
        cmocka_unit_test(version_1_keeps_its_steps_and_their_overlap),
        cmocka_unit_test(the_released_models_keep_their_steps_and_their_overlap),
        cmocka_unit_test(version_2_gives_its_results),
        cmocka_unit_test(version_2_holds_a_step_that_overlaps),
        cmocka_unit_test(a_pipelined_blob_gives_its_results),
        cmocka_unit_test(the_pipelined_blob_holds_a_rest_packed_caches_and_growing_submits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
