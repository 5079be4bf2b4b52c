/* What the loader proves of the RK3576's tasks, and their runs on the simulator. */
#include "npu/rk3576/isa.h"
#include "npu/rk3576/sentinel.h"
#include "runtime/device.h"
#include "runtime/load.h"
#include "tests/runtime/damaged_blob.h"
#include "tests/runtime/rk3576_sample.h"
#include "tests/runtime/scratch_folder.h"
#include "tests/runtime/status_checks.h"

#include <ork/sim.h>

static struct rk3576_plan plan;
static struct rk3576_sample sample;

static struct blob_source source_of_sample(void) {
    repair_checksums(&sample, sample.header.file_size);
    return (struct blob_source){.bytes = (const uint8_t *)&sample, .size = sample.header.file_size};
}

static ork_status try_reading(void) {
    struct blob blob;
    struct blob_source source = source_of_sample();
    ork_status status = blob_read(&source, &blob);
    blob_free(&blob);
    return status;
}

static void make_sample(void) {
    plan = rk3576_sample_plan();
    rk3576_sample_make(&plan, &sample);
}

/* The first edits `plan`, and the second `sample`. */
#define PLAN_REFUSED(change, text)                                            \
    (plan = rk3576_sample_plan(), change, rk3576_sample_make(&plan, &sample), \
     assert_fails(try_reading(), ORK_ERROR_BLOB, text))
#define DAMAGE_REFUSED(damage, text) \
    (make_sample(), damage, assert_fails(try_reading(), ORK_ERROR_BLOB, text))
#define FORM(task) plan.tasks[task].form

static bool is_bounded(struct rk3576_form form, struct npu_task_bounds *bounds,
                       char reason[NPU_REASON_BYTES]) {
    struct rk3576_regs regs;
    uint64_t words[RK3576_MOST_WORDS];
    rk3576_complete(&form);
    assert_int_equal(rk3576_encode(&form, &regs), RK3576_FIELD_COUNT);
    struct npu_words task = {words, rk3576_write_words(&form, &regs, words)};
    return rk3576_isa.bound_task(task, rk3576_enable_mask(form.kind), true, bounds, reason);
}

static struct rk3576_form product(enum rk3576_kind kind, int64_t pixels, int64_t channels, int64_t filters) {
    return (struct rk3576_form){.kind = kind,
                                .input = {pixels, 1, channels},
                                .output = {pixels, 1, filters},
                                .y = {1, 1, 0, 0},
                                .x = {1, 1, 0, 0},
                                .input_surface = pixels,
                                .output_surface = pixels};
}

static struct rk3576_form image(int64_t width, int64_t channels, int64_t filters) {
    struct rk3576_form form = product(RK3576_IMAGE, width, channels, filters);
    form.x = (struct rk3576_axis){3, 1, 1, 1};
    return form;
}

static void sizes_are_accepted_up_to_their_limits(void **state) {
    (void)state;
    struct rk3576_form wide_depthwise = product(RK3576_DEPTHWISE, 4, 4096, 4096);
    wide_depthwise.x = (struct rk3576_axis){24, 1, 23, 0};
    struct rk3576_form wider_depthwise = wide_depthwise;
    wider_depthwise.x = (struct rk3576_axis){25, 1, 24, 0};
    const struct {
        struct rk3576_form good, bad;
        const char *reason;
    } cases[] = {
        {product(RK3576_CONV, 4, 32, 32), product(RK3576_CONV, 4, 48, 32), "whole groups"},
        {product(RK3576_INT32, 4, 32, 64), product(RK3576_INT32, 4, 32, 48), "whole groups"},
        {product(RK3576_W4, 2, 32, 32), product(RK3576_W4, 2, 32, 16), "whole groups"},
        {product(RK3576_COPY, 4, 16, 16), product(RK3576_COPY, 4, 8, 8), "whole groups"},
        {product(RK3576_DEPTHWISE, 4, 48, 48), product(RK3576_DEPTHWISE, 5, 48, 48), "contradicts"},
        {product(RK3576_CONV, 256, 1024, 32), product(RK3576_CONV, 257, 1024, 32), "does not fit"},
        {product(RK3576_CONV, 1, 6144, 64), product(RK3576_CONV, 1, 6112, 64), "does not fit"},
        {wide_depthwise, wider_depthwise, "does not fit"},
        {product(RK3576_FLOATCONV, 4, 16, 32), product(RK3576_FLOATCONV, 4, 32, 32), "unknown reach"},
        {product(RK3576_W4, 1, 32, 32), product(RK3576_W4, 3, 32, 32), "unknown reach"},
        {product(RK3576_W4, 80, 32, 32), product(RK3576_W4, 82, 32, 32), "unknown reach"},
        {image(16, 3, 32), image(24, 3, 32), "unknown reach"},
        {image(16, 2, 64), image(16, 1, 64), "unknown reach"},
        {image(16, 4, 64), image(16, 4, 96), "unknown reach"},
        {product(RK3576_LOAD, 1, 16, 16), product(RK3576_AVG_POOL, 4, 16, 16), "unknown reach"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct npu_task_bounds bounds;
        char reason[NPU_REASON_BYTES] = "";
        if (!is_bounded(cases[i].good, &bounds, reason)) fail_msg("case %zu %s", i, reason);
        if (is_bounded(cases[i].bad, &bounds, reason) || !strstr(reason, cases[i].reason))
            fail_msg("case %zu: '%s'", i, reason);
    }
}

static void the_room_after_float_records_is_mapped_but_not_counted(void **state) {
    (void)state;
    struct npu_task_bounds bounds;
    char reason[NPU_REASON_BYTES];
    assert_true(is_bounded(product(RK3576_W4, 2, 64, 32), &bounds, reason));
    assert_int_equal(bounds.streams[RK3576_STREAM_RECORDS].end, 256 + (256 << 10));
    assert_int_equal(bounds.bytes_read, 2 * 64 * 2 + 64 * 32 / 2 + 256 + 64);
    assert_int_equal(bounds.bytes_written, 2 * 32 * 4);
    assert_int_equal(bounds.macs, 2 * 64 * 32);
    PLAN_REFUSED(FORM(TASK_FLOAT).addresses[RK3576_STREAM_RECORDS] += 16, "task 5 reaches outside its arena");
}

static void only_whole_forms_with_relocated_addresses_load(void **state) {
    (void)state;
    make_sample();
    assert_ok(try_reading());
    DAMAGE_REFUSED(sample.words[6] ^= 1 << 16,
                   "task 0 is no whole form with the enable mask 0x1d: only its first 6");
    DAMAGE_REFUSED(sample.tasks[0].word_count--, "only its first 138 words");
    DAMAGE_REFUSED(sample.tasks[0].enable = 0xd, "no whole form with the enable mask 0xd");
    DAMAGE_REFUSED(sample.tasks[0].relocation_count--, "register 0x5024 with no relocation");
    DAMAGE_REFUSED(sample.relocations[3].word -= 2, "relocates register 0x5018, which holds no address");
    PLAN_REFUSED(FORM(TASK_HALVE).addresses[RK3576_STREAM_INPUT] = 8, "misaligned");
    PLAN_REFUSED(FORM(TASK_HALVE).output_surface = 256, "reaches outside its arena");
    PLAN_REFUSED(FORM(TASK_HALVE).output_surface = 15, "contradicts its own sizes");
    PLAN_REFUSED(FORM(TASK_HALVE).input.height--, "contradicts its own sizes");
    PLAN_REFUSED(FORM(TASK_HALVE).x.pad_after++, "contradicts its own sizes");
    PLAN_REFUSED(FORM(TASK_POOL).y.stride++, "contradicts its own sizes");
    PLAN_REFUSED(FORM(TASK_HALVE).addresses[RK3576_STREAM_OUTPUT] = 0, "that lane 0 writes");
}

static void tasks_must_suit_their_lanes_and_jobs(void **state) {
    (void)state;
    PLAN_REFUSED(FORM(TASK_HALVE).cbuf_window = 0,
                 "task 6 is in lane 1, but uses another lane's CBUF window");
    PLAN_REFUSED(FORM(TASK_SUMS).cbuf_window = 1, "task 4 is in lane 0, but");
    PLAN_REFUSED(plan.tasks[TASK_HALVE].lane = 2, "for which the chip has no core");
    PLAN_REFUSED(plan.tasks[TASK_NEGATE].flags = TASK_MAY_START_JOB,
                 "task 3 looks up a table that its job has not");
    PLAN_REFUSED(FORM(TASK_LOAD) = FORM(TASK_POOL), "task 3 looks up a table that its job has not");
    PLAN_REFUSED(FORM(TASK_NEGATE) = FORM(TASK_POOL), "task 3 pools in a job that has loaded a table");
}

static void the_sentinel_has_the_words_of_a_trace(void **state) {
    (void)state;
    need_shared();
    uint64_t recorded[RK3576_SENTINEL_WORDS], words[RK3576_SENTINEL_WORDS];
    FILE *file = fopen(ORK_SHARED "/traces-rk3576/rocket-i8-m1-k256-n32/regcmd.bin", "rb");
    assert_non_null(file);
    assert_int_equal(fread(recorded, sizeof recorded, 1, file), 1);
    fclose(file);
    rk3576_sentinel_write_task(words, 0, 0, (struct npu_words){0}, 0);
    for (int i = 0; i < RK3576_SENTINEL_WORDS; i++) {
        enum rk3576_register reg = rk3576_word_register(words[i]);
        bool is_free = reg >= REG_DPU_OUT_CVT_OFFSET && reg <= REG_DPU_OUT_CVT_SHIFT;
        for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_COUNT && reg != RK3576_REGISTER_COUNT;
             stream++)
            is_free |= reg == rk3576_address_register(RK3576_CONV, stream);
        if (!is_free) assert_int_equal(words[i], recorded[i]);
    }
}

static void the_sentinel_leaves_its_mark_in_either_window(void **state) {
    (void)state;
    enum { TASK_AT = RK3576_SENTINEL_OPERAND_BYTES };
    ork_device *device;
    struct device_buffer commands, result, *written = &result;
    assert_ok(ork_sim_open(&device));
    assert_ok(device->ops->allocate(device, 0, TASK_AT + BLOB_PAGE, &commands));
    assert_ok(device->ops->allocate(device, 0, RK3576_SENTINEL_RESULT_BYTES, &result));
    memset(commands.cpu, 0, commands.size);
    rk3576_sentinel_write_operands(commands.cpu);
    struct device_task task = {
        .offset = TASK_AT, .word_count = RK3576_SENTINEL_WORDS, .enable = NPU_ENABLE_CONVOLUTION};
    struct device_submit submit = {&commands,           {{&task, 1}},       1,
                                   .written = &written, .written_count = 1, .isa = &rk3576_isa};
    for (uint32_t window = 0; window < RK3576_CBUF_WINDOWS; window++) {
        rk3576_sentinel_write_task((uint64_t *)(commands.cpu + TASK_AT), commands.address, result.address,
                                   (struct npu_words){0}, window);
        memset(result.cpu, 0, result.size);
        assert_false(rk3576_sentinel_has_run(result.cpu));
        assert_ok(device->ops->prepare(device, &submit, 1));
        assert_ok(device_run(device, &submit, NULL));
        assert_true(rk3576_sentinel_has_run(result.cpu));
    }
    assert_ok(ork_device_close(device));
}

static ork_model *load_sample(ork_device *device, struct load_options options) {
    ork_model *model;
    make_sample();
    struct blob_source source = source_of_sample();
    assert_ok(model_load(device, &source, options, &model));
    return model;
}

static void assert_runs(ork_model *model, int seed, bool is_plain) {
    assert_ok(rk3576_sample_set_input(model, seed));
    assert_ok(ork_run(model));
    assert_true(rk3576_sample_is_right(model, seed, is_plain));
}

static void results_are_the_same_on_any_cores_and_with_mirrors(void **state) {
    (void)state;
    for (uint32_t variant = 0; variant < 8; variant++) {
        ork_device *device;
        ork_model *clone, *borrower;
        assert_ok(ork_sim_open(&device));
        device->lanes_apart = variant & 4;
        device->lacks = variant & 3;
        for (uint64_t mask = 0; mask <= 3; mask++) {
            ork_model *model =
                load_sample(device, (struct load_options){.core_mask = mask, .first_domain = mask});
            ork_model_options other = {.size = sizeof other, .core_mask = mask % 3 + 1};
            assert_ok(ork_model_clone_with(model, &other, &clone));
            borrower = load_sample(device, (struct load_options){.shares_with = model});
            ork_model *models[] = {model, clone, borrower};
            for (int i = 0; i < 3; i++) assert_runs(models[i], i, device->lacks);
            for (int i = 0; i < 3; i++) assert_ok(ork_model_free(models[i]));
        }
        assert_ok(ork_device_close(device));
    }
}

static void one_simulator_runs_blobs_for_both_chips(void **state) {
    (void)state;
    ork_device *device;
    ork_model *other, *clone;
    const char *chip;
    assert_ok(ork_sim_open(&device));
    assert_true(ork_device_chip(device, &chip) == ORK_OK && strcmp(chip, "rk3588") == 0);
    ork_model *model = load_sample(device, (struct load_options){0});
    assert_true(ork_model_chip(model, &chip) == ORK_OK && strcmp(chip, "rk3576") == 0);
    assert_ok(ork_model_load_file(device, ORK_SOURCE_DIR "/tests/compat/v1/model.bin", &other));
    assert_true(ork_model_chip(other, &chip) == ORK_OK && strcmp(chip, "rk3588") == 0);
    ork_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; ork_input_at(other, i, &info) == ORK_OK; i++)
        assert_ok(ork_input_in_place(other, info.name, &(void *){0}, info.bytes));
    for (int seed = 0; seed < 2; seed++) {
        assert_ok(ork_run(other));
        assert_runs(model, seed, false);
    }
    assert_fails(
        ork_model_clone_with(model, &(ork_model_options){sizeof(ork_model_options), .core_mask = 4}, &clone),
        ORK_ERROR_ARGUMENT, "core mask 0x4 names none of the rk3576's 2 cores");
    assert_true(ork_model_free(other) == ORK_OK && ork_model_free(model) == ORK_OK);
    assert_ok(ork_device_close(device));
}

/* Gives each job as its core, "c" if it is chained, and a dot for each task. */
static void assert_recorded(const char *folder, int number, const char *want) {
    char path[64], line[256], jobs[64] = "";
    snprintf(path, sizeof path, "%s/%04d/trace.yaml", folder, number);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    size_t length = 0;
    int known_lines = 0;
    while (fgets(line, sizeof line, file)) {
        known_lines += strcmp(line, "chip: rk3576\n") == 0 || strcmp(line, "expect:\n") == 0;
        if (strstr(line, "- core: ")) jobs[length++] = strchr(line, ':')[2];
        if (strstr(line, "chained: true")) jobs[length++] = 'c';
        if (strstr(line, "{regcmd: ")) jobs[length++] = '.';
    }
    fclose(file);
    assert_string_equal(jobs, want);
    assert_int_equal(known_lines, 2);
}

static void recordings_show_the_jobs_that_ran(void **state) {
    ork_device *device;
    assert_ok(ork_sim_open(&device));
    const struct load_options variants[] = {
        {.record = *state}, {.record = *state, .core_mask = 2}, {.record = *state, .step = true}};
    for (int i = 0; i < 3; i++) {
        ork_model *model = load_sample(device, variants[i]);
        assert_runs(model, i, false);
        assert_ok(ork_model_free(model));
    }
    assert_ok(ork_device_close(device));
    assert_recorded(*state, 0, "0c..0...1.1c.");
    assert_recorded(*state, 1, "1c..1...1.1c.");
    assert_recorded(*state, 2 + TASK_NEGATE, "0..");
    assert_recorded(*state, 2 + TASK_FLOAT, "1.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_accepted_up_to_their_limits),
        cmocka_unit_test(the_room_after_float_records_is_mapped_but_not_counted),
        cmocka_unit_test(only_whole_forms_with_relocated_addresses_load),
        cmocka_unit_test(tasks_must_suit_their_lanes_and_jobs),
        cmocka_unit_test(the_sentinel_has_the_words_of_a_trace),
        cmocka_unit_test(the_sentinel_leaves_its_mark_in_either_window),
        cmocka_unit_test(results_are_the_same_on_any_cores_and_with_mirrors),
        cmocka_unit_test(one_simulator_runs_blobs_for_both_chips),
        SCRATCH_TEST(recordings_show_the_jobs_that_ran),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
