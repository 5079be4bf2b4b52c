#include "npu/rk3588/sentinel.h"
#include "runtime/device.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

static void assert_refused(const ork_device_options *options, ork_status status, const char *text) {
    ork_device *device = (ork_device *)&device;
    assert_int_equal(ork_device_open(options, &device), status);
    assert_null(device);
    assert_non_null(strstr(ork_error_message(), text));
}

static void wrong_options_are_named(void **state) {
    (void)state;
    const size_t size = sizeof(ork_device_options);
    assert_refused(&(ork_device_options){.size = 0}, ORK_ERROR_ARGUMENT, "sizeof(ork_device_options)");
    assert_refused(&(ork_device_options){.size = size, .driver = 3}, ORK_ERROR_ARGUMENT, "driver 3");
    assert_refused(&(ork_device_options){.size = size, .core_mask = 8}, ORK_ERROR_ARGUMENT, "core mask 0x8");
    assert_refused(&(ork_device_options){.size = size, .path = "/dev/null"}, ORK_ERROR_NO_DEVICE,
                   "is no NPU");
    assert_refused(&(ork_device_options){.size = size, .path = "/dev/rknpu"}, ORK_ERROR_NO_DEVICE,
                   "misc flavour");
    assert_int_equal(ork_device_open(NULL, NULL), ORK_ERROR_ARGUMENT);
    assert_int_equal(ork_device_close(NULL), ORK_OK);
}

static void options_of_a_later_version_work_while_its_members_are_zero(void **state) {
    (void)state;
    struct {
        ork_device_options known;
        uint64_t later;
    } given = {.known = {.size = sizeof given, .timeout_ms = 7}};
    ork_device_options whole;
    assert_int_equal(ork_read_options(&given.known, &whole), ORK_OK);
    assert_int_equal(whole.size, sizeof whole);
    assert_int_equal(whole.timeout_ms, 7);
    given.later = 1;
    assert_int_equal(ork_read_options(&given.known, &whole), ORK_ERROR_ARGUMENT);
}

static void the_sentinel_is_a_recorded_task(void **state) {
    (void)state;
    need_shared();
    uint64_t recorded[RK3588_SENTINEL_WORDS], words[RK3588_SENTINEL_WORDS];
    FILE *file = fopen(ORK_SHARED "/traces/rocket-fp16-4x64x32/regcmd.bin", "rb");
    assert_non_null(file);
    assert_int_equal(fread(recorded, sizeof recorded, 1, file), 1);
    fclose(file);
    struct rk3588_task task;
    rk3588_decode(recorded, RK3588_SENTINEL_WORDS, NULL, &task);
    uint32_t operands = task.regs.value[REG_CNA_FEATURE_DATA_ADDR];
    for (size_t i = 0; i < RK3588_SENTINEL_WORDS; i++)
        if (rk3588_word_register(recorded[i]) == REG_CNA_DCOMP_ADDR0)
            recorded[i] = rk3588_word(REG_CNA_DCOMP_ADDR0, operands);
    rk3588_sentinel_write_task(words, operands, task.regs.value[REG_DPU_DST_BASE_ADDR], &task);
    assert_memory_equal(words, recorded, sizeof words);
}

static void the_sentinel_keeps_the_table_settings_and_loads_no_table(void **state) {
    (void)state;
    struct rk3588_task before, sentinel;
    memset(&before.regs, 0x11, sizeof before.regs);
    uint64_t words[RK3588_SENTINEL_WORDS];
    rk3588_sentinel_write_task(words, 0, 0, &before);
    rk3588_decode(words, RK3588_SENTINEL_WORDS, NULL, &sentinel);
    for (int reg = REG_DPU_LUT_CFG; reg <= REG_DPU_LUT_LO_SLOPE_SHIFT; reg++)
        assert_int_equal(sentinel.regs.value[reg], 0x11111111);
    assert_int_equal(sentinel.regs.value[REG_DPU_LUT_ACCESS_CFG], 0);
    assert_int_equal(sentinel.table_writes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_options_are_named),
        cmocka_unit_test(options_of_a_later_version_work_while_its_members_are_zero),
        cmocka_unit_test(the_sentinel_is_a_recorded_task),
        cmocka_unit_test(the_sentinel_keeps_the_table_settings_and_loads_no_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
