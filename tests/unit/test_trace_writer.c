/* The files that the trace writer leaves. The end-to-end tests replay them. */
#include "npu/rk3588/isa.h"
#include "runtime/load.h"
#include "runtime/trace_writer.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_checks.h"
#include "tests/runtime/scratch_folder.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

enum { FILE_BYTES = 4096, LARGE_BYTES = 20000, TRACES_A_THREAD = 20 };

static struct sample sample;

/* The start of a file in the test's folder, with a NUL after it; NULL if it is absent. */
static const char *contents(const char *folder, const char *name, size_t *size) {
    static char bytes[FILE_BYTES + 1], path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    size_t count = fread(bytes, 1, FILE_BYTES, file);
    fclose(file);
    bytes[count] = '\0';
    if (size) *size = count;
    return bytes;
}

static void assert_says(const char *folder, const char *name, const char *text) {
    const char *all = contents(folder, name, NULL);
    if (!all || !strstr(all, text)) fail_msg("%s lacks '%s':\n%s", name, text, all ? all : "(absent)");
}

static struct trace_writer *open_writer(const char *folder) {
    struct trace_writer *writer;
    assert_int_equal(trace_writer_open(folder, &writer), 0);
    return writer;
}

static void large_buffers_are_written_once_while_they_are_unchanged(void **state) {
    static uint8_t constant[LARGE_BYTES], changing[LARGE_BYTES], zeros[LARGE_BYTES];
    memset(changing, 1, sizeof changing);
    const struct trace_writer_buffer buffers[] = {{"w", 0, LARGE_BYTES, constant, true},
                                                  {"x", 0x10000, LARGE_BYTES, changing, false},
                                                  {"z", 0x20000, LARGE_BYTES, zeros, false}};
    struct trace_writer_submit submit = {.buffers = buffers, .buffer_count = 3};
    struct trace_writer *writer = open_writer(*state);
    for (uint32_t i = 0; i < 3; i++) {
        changing[7] = i == 2;
        assert_int_equal(trace_writer_begin(writer, &submit), 0);
        assert_int_equal(submit.number, i);
    }
    trace_writer_close(writer);
    assert_says(*state, "0001/trace.yaml",
                "{name: \"x\", iova: 0x00010000, size: 20000, file: ../0000/buffer1.bin}");
    assert_says(*state, "0002/trace.yaml", "file: ../0000/buffer0.bin}");
    assert_says(*state, "0002/trace.yaml", "file: buffer1.bin}");
    assert_says(*state, "0002/trace.yaml", "size: 20000, fill: 0}");
    assert_null(contents(*state, "0002/buffer0.bin", NULL));
}

static void names_stay_text_and_distinct(void **state) {
    const char *name = "a\": \\\n\xc3\xa9\xf0\x9f\x98\x80\xff\xed\xa0";
    const struct trace_writer_buffer buffers[] = {{.name = name}, {.name = name}};
    struct trace_writer_submit submit = {.what = name, .buffers = buffers, .buffer_count = 2};
    struct trace_writer *writer = open_writer(*state);
    assert_int_equal(trace_writer_begin(writer, &submit), 0);
    trace_writer_close(writer);
    assert_says(*state, "0000/trace.yaml",
                "what: \"a\\u0022: \\u005c\\u000a\\u00e9\\U0001f600\\u00ff\\u00ed\\u00a0\"\n");
    assert_says(*state, "0000/trace.yaml", "\\u00a0.1\", iova");
}

static void *write_traces(void *folder) {
    struct trace_writer *writer;
    int error = trace_writer_open(folder, &writer);
    for (int i = 0; i < TRACES_A_THREAD && !error; i++)
        error = trace_writer_begin(writer, &(struct trace_writer_submit){0});
    trace_writer_close(writer);
    return error ? folder : NULL;
}

static void writers_that_share_a_folder_never_share_a_number(void **state) {
    char folder[128];
    snprintf(folder, sizeof folder, "%s/made/with/parents", (char *)*state);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, write_traces, folder);
    for (int i = 0; i < 3; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_says(folder, "0059/trace.yaml", "format: 1\n");
    assert_null(contents(folder, "0060/trace.yaml", NULL));
}

static void a_trace_that_cannot_be_written_leaves_nothing(void **state) {
    static const uint8_t large[LARGE_BYTES];
    const struct trace_writer_buffer buffer = {"w", 0, sizeof large, large, true};
    struct trace_writer_submit submit = {.buffers = &buffer, .buffer_count = 1};
    struct trace_writer *writer = open_writer(*state);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_BYTES, usual.rlim_max});
    int error = trace_writer_begin(writer, &submit);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(error, EFBIG);
    assert_null(contents(*state, "0000/buffer0.bin", NULL));
    assert_int_equal(trace_writer_begin(writer, &submit), 0);
    assert_says(*state, "0001/trace.yaml", "file: buffer0.bin}");
    trace_writer_close(writer);
    assert_int_equal(trace_writer_open("/dev/null", &writer), ENOTDIR);
}

/* The first of the sample's tasks writes two atoms of each of four rows that are eight atoms long. */
static struct rk3588_task strided_task(void) {
    struct rk3588_task task;
    sample_make(&sample);
    rk3588_decode(sample.words, SAMPLE_TASK_WORDS, NULL, &task);
    task.enable = NPU_ENABLE_CONVOLUTION;
    return task;
}

static void record(const char *folder, const uint16_t *values, const struct rk3588_task *tasks,
                   size_t count) {
    const struct trace_writer_buffer buffer = {"out", 0, 4 * SAMPLE_N * sizeof *values,
                                               (const uint8_t *)values, false};
    struct trace_writer_submit submit = {.buffers = &buffer, .buffer_count = 1};
    struct trace_writer *writer = open_writer(folder);
    assert_int_equal(trace_writer_begin(writer, &submit), 0);
    struct npu_output outputs[2];
    for (size_t i = 0; i < count; i++) outputs[i] = rk3588_task_output(&tasks[i]);
    assert_int_equal(trace_writer_finish(writer, &submit, outputs, count), 0);
    trace_writer_close(writer);
}

static void masks_leave_out_gaps_and_values_that_are_not_finite(void **state) {
    uint16_t values[4 * SAMPLE_N] = {[0] = 0x7c00, [1] = 0xfe00};
    values[SAMPLE_N + 15] = f16_from_float(-512);
    values[SAMPLE_N + 16] = f16_from_float(60000);
    struct rk3588_task task = strided_task();
    record(*state, values, &task, 1);
    assert_says(
        *state, "0000/trace.yaml",
        "expect:\n  - {buffer: \"out\", offset: 0, file: expect0.bin, type: f16, atol: 2.000000000e+00, "
        "rtol: 0.0, mask: mask0.bin}\n");
    size_t size = 0;
    const char *mask = contents(*state, "0000/mask0.bin", &size);
    assert_int_equal(size, 3 * SAMPLE_N + 16);
    for (size_t i = 0; i < size; i++) assert_int_equal(mask[i], i >= 2 && i % SAMPLE_N < 16);
    assert_memory_equal(contents(*state, "0000/expect0.bin", NULL), values, 2 * size);
}

static void the_last_task_to_write_a_place_gives_its_type(void **state) {
    const uint16_t values[4 * SAMPLE_N] = {[0] = 0x7bff, [8] = 0x3c00};
    struct rk3588_task tasks[] = {strided_task(), strided_task()};
    rk3588_set(&tasks[1].regs, DPU_OUT_PRECISION, RK3588_INT8); /* One atom of each row. */
    record(*state, values, tasks, 2);
    assert_says(*state, "0000/trace.yaml", "offset: 0, file: expect0.bin, type: i8, atol: 0.000000000e+00,");
    assert_says(*state, "0000/trace.yaml",
                "offset: 16, file: expect1.bin, type: f16, atol: 3.906250000e-03,");
    const char *mask = contents(*state, "0000/mask1.bin", NULL);
    assert_true(mask[0] && !mask[SAMPLE_N - 8] && mask[SAMPLE_N]);
}

static ork_status hang(struct idle_device *idle, const struct device_submit *submit,
                       struct device_failure *failure) {
    (void)submit, (void)failure;
    assert_says(idle->user, "0000/trace.yaml", "what: \"step 2 (sample.ork:17)\"");
    assert_says(idle->user, "0000/trace.yaml", "  - core: 1\n    chained: true\n    pingpong: true\n");
    return ORK_ERROR_TIMEOUT;
}

static void a_models_trace_is_there_before_its_submit_starts(void **state) {
    struct idle_device device;
    idle_device_init(&device, true);
    device.on_run = hang;
    device.user = *state;
    sample_make(&sample);
    ork_model *model;
    struct blob_source source = {.bytes = (uint8_t *)&sample, .size = sizeof sample};
    assert_fails(model_load(&device.base, &source, (struct load_options){.record = "/dev/null/x"}, &model),
                 ORK_ERROR_IO, "cannot record in '/dev/null/x'");
    assert_ok(model_load(&device.base, &source, (struct load_options){.record = *state}, &model));
    assert_int_equal(sample_run(model, 1, 0, 0), ORK_ERROR_TIMEOUT);
    assert_null(strstr(contents(*state, "0000/trace.yaml", NULL), "expect"));
    device.on_run = NULL;
    assert_ok(ork_run(model));
    assert_says(
        *state, "0001/trace.yaml",
        "{buffer: \"from_npu\", offset: 0, file: expect0.bin, type: f16, atol: 0.000000000e+00, rtol: 0.0}");
    assert_ok(ork_model_free(model));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(large_buffers_are_written_once_while_they_are_unchanged),
        SCRATCH_TEST(names_stay_text_and_distinct),
        SCRATCH_TEST(writers_that_share_a_folder_never_share_a_number),
        SCRATCH_TEST(a_trace_that_cannot_be_written_leaves_nothing),
        SCRATCH_TEST(masks_leave_out_gaps_and_values_that_are_not_finite),
        SCRATCH_TEST(the_last_task_to_write_a_place_gives_its_type),
        SCRATCH_TEST(a_models_trace_is_there_before_its_submit_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
