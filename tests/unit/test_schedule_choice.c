/* Which of a blob's schedules a device keeps. */
#include "runtime/blob.h"
#include "runtime/model.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_checks.h"

enum { FAR = 1 << 20 };

static struct sample sample;
static struct blob blob;

/* Gives both schedules the same limits. The arena of results has room to spare. */
static void make_twins(void) {
    sample_make(&sample);
    sample.dims[0].bound = sample.schedules[1].limit[0] = sample.schedules[0].limit[0];
    sample.arenas[IN_FROM_NPU].size = FAR + BLOB_PAGE;
}

static void read_with_pooling_in(int schedule) {
    repair_checksums(&sample, sizeof sample);
    assert_ok(blob_read(&(struct blob_source){.bytes = (uint8_t *)&sample, .size = sizeof sample}, &blob));
    blob.tasks[schedule * SAMPLE_TASKS + 2].enable = NPU_ENABLE_PPU;
}

static void each_device_keeps_its_own_twin_and_the_memory_for_that(void **state) {
    (void)state;
    for (int has_ppu = 0; has_ppu < 2; has_ppu++) {
        make_twins();
        sample_set_field(&sample, 2, DPU_DST_BASE_ADDR, FAR);
        read_with_pooling_in(0);
        assert_ok(blob_choose_schedules(&blob, has_ppu ? 0 : NPU_NEEDS_PPU));
        assert_int_equal(blob.schedule_count, 1);
        assert_int_equal(blob.schedules->first_step, has_ppu ? 0 : SAMPLE_STEPS);
        assert_int_equal(blob_step_tasks(&blob.steps[has_ppu * SAMPLE_STEPS + AT_SUBMIT]), 0);
        assert_int_equal(blob.arenas[IN_FROM_NPU].size > FAR, has_ppu);
        assert_true(blob.arenas[IN_FROM_NPU].size >= BLOB_PAGE);
        blob_free(&blob);
    }
}

static void a_larger_bucket_stands_in_but_a_smaller_cannot(void **state) {
    (void)state;
    sample_make(&sample);
    read_with_pooling_in(0);
    assert_ok(blob_choose_schedules(&blob, NPU_NEEDS_PPU));
    assert_true(blob.schedule_count == 1 && blob.schedules->limit[0] == SAMPLE_M);
    blob_free(&blob);
    read_with_pooling_in(1);
    assert_fails(blob_choose_schedules(&blob, NPU_NEEDS_PPU), ORK_ERROR_DEVICE,
                 "compile it with --driver rocket");
    blob_free(&blob);
}

static void a_dropped_schedule_gets_no_commands(void **state) {
    (void)state;
    size_t bytes[2];
    for (int twins = 0; twins < 2; twins++) {
        struct idle_device device;
        ork_model *model;
        idle_device_init(&device, true);
        sample_make(&sample);
        if (twins) make_twins();
        assert_ok(sample_load(&device.base, &sample, &model));
        assert_ok(sample_run(model, 4, 0, 0));
        bytes[twins] = model->prepared.domains[0].commands.size;
        assert_ok(ork_model_free(model));
    }
    assert_int_equal(bytes[0], 2 * bytes[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_device_keeps_its_own_twin_and_the_memory_for_that),
        cmocka_unit_test(a_larger_bucket_stands_in_but_a_smaller_cannot),
        cmocka_unit_test(a_dropped_schedule_gets_no_commands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
