#include "npu/target_settings.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

static char error[512];

static struct target built_in(void) {
    struct target target;
    if (!target_load("rk3588", &target, error, sizeof error)) fail_msg("%s", error);
    return target;
}

static struct target parsed(const char *text) {
    struct target target;
    if (!target_parse("t.yaml", text, strlen(text), &target, error, sizeof error)) fail_msg("%s", error);
    return target;
}

static void expect_refusal_of(const char *text, size_t size, const char *message) {
    struct target target;
    if (target_parse("t.yaml", text, size, &target, error, sizeof error)) fail_msg("accepted: %.200s", text);
    if (!strstr(error, message)) fail_msg("wanted \"%s\", got \"%s\"", message, error);
}

static void expect_refusal(const char *text, const char *message) {
    expect_refusal_of(text, strlen(text), message);
}

static void built_in_target_is_the_rk3588(void **state) {
    (void)state;
    struct target target = built_in();
    assert_string_equal(target.name, "rk3588");
    assert_int_equal(target.cores * target.banks * target.bank_bytes, 3 * 384 * 1024);
    assert_int_equal(target.types[ORK_I8].max_filters, 8160);
    assert_int_equal(target.types[ORK_I4].modes[NPU_MODE_BATCH].weight_banks, 2);
    assert_false(target.types[ORK_F32].modes[NPU_MODE_STREAM].allowed);
    assert_true(target.max_arena_bytes < 1ULL << 31 && target.address_space_bytes < 1ULL << 32);
}

static void file_changes_only_what_it_names(void **state) {
    (void)state;
    struct target expected = built_in();
    expected.cores = expected.default_cores = 2;
    expected.types[ORK_I4].modes[NPU_MODE_BATCH].allowed = false;
    expected.costs.clock_mhz = 612.5;
    expected.max_arena_bytes = 1000000;
    struct target target = parsed("format: 1\ncores: 2\ntypes:\n  int4: {batch: {allowed: No}}\nlimits:\n"
                                  "costs.clock_mhz: 612.5\nmemory:\n  max_arena_bytes: 1_000_000\n");
    assert_memory_equal(&target, &expected, sizeof target);
}

static void text_may_be_saved_in_any_usual_way(void **state) {
    (void)state;
    static const char *const texts[] = {
        "format: 1\r\ncosts:\r\n  clock_mhz: 600\r\n",
        "format: 1\rcosts:\r  clock_mhz: 600\r",
        "\ufeffformat: 1\ncosts:\n  clock_mhz: 600",
        "format:\t1\ncosts:\n\tclock_mhz:\t600\t# slow\n\t\n",
        "# \u201c\u677f\u201d caf\xe9\n---\nformat: '1'\ncosts: {clock_mhz: \"6e2\"}\n...\n",
    };
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++)
        assert_true(parsed(texts[i]).costs.clock_mhz == 600);
}

static void comments_may_hold_any_bytes(void **state) {
    (void)state;
    static const char text[] = "format: 1 # \0 \x7f \x93\ncores: 2 # one\u2028two\n";
    struct target target;
    assert_true(target_parse("t.yaml", text, sizeof text - 1, &target, error, sizeof error));
    assert_int_equal(target.cores, 2);
    expect_refusal("# caf\xe9\nformat: 1\ncores: 4 # \u201cmany\u201d\n", ":3: cores cannot be 4");
    expect_refusal("# caf\xe9\nformat: 1\ncores: \x93"
                   "2\x94\n",
                   ":3: a curly quote");
    expect_refusal("format: 1\n\xe9 cores\n: 2\n", ":2: a character that is not ASCII");
}

static void mistakes_are_named_with_their_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "t.yaml:1: expected settings"},
        {"cores: 2\n", "t.yaml:1: format is missing"},
        {"format: 2\nfuture: 1\n", "t.yaml:1: format 2 needs a newer orkc"},
        {"format: 1\ncoers: 2\n", "t.yaml:2: unknown setting 'coers'; the nearest is 'cores'"},
        {"format: 1\ntypes:\n  int8:\n    max_kernel: 32\n",
         ":4: unknown setting 'types.int8.max_kernel'; the nearest is 'types.int8.max_kernels'"},
        {"format: 1\nclock_mhz: 600\n", "the nearest is 'costs.clock_mhz'"},
        {"format: 1\ntypes:\n  f16: {}\n", "the nearest is 'types.fp16'"},
        {"format: 1\ncores: 2\n\ncores: 1\n", ":4: cores is set twice; the first time is on line 2"},
        {"format: 1\ncbuf: {}\ncbuf: {}\n", ":3: cbuf is given twice"},
        {"format: 1\ncores:\n", ":2: cores has no value"},
        {"format: 1\ncores: 4\n", ":2: cores cannot be 4: it must be from 1 to 3"},
        {"format: 1\ncores: 1.5\n", ":2: cores must be a whole number"},
        {"format: 1\ncores: three\n", ":2: cores must be a number, not 'three'"},
        {"format: 1\ncores: {a: 1}\n", ":2: cores takes one value"},
        {"format: 1\ncbuf: 12\n", ":2: cbuf is a section"},
        {"format: 1\ncbuf:\n  banks: 16\n", ":3: cbuf.banks cannot be 16: the RK3588's encoder needs 12"},
        {"format: 1\ntypes.int8.kernel_group: 16\n", "encoder needs 32"},
        {"format: 1\ntypes.int8.max_kernels: 100\n", "must be a multiple of 32"},
        {"format: 1\ntypes.int8.stream.allowed: maybe\n", "must be true or false"},
        {"format: 1\ntypes.int8:\n  stream.allowed: false\n  batch.allowed: false\n",
         ":4: this leaves a type no mode"},
        {"format: 1\n\nlimits: {max_rows: 16, min_operand_rows: 20}\n",
         ":3: limits.min_operand_rows (20) is above"},
        {"format: 1\ncosts.read_gbps: 0\n", "cannot be 0"},
        {"format: 1\ncosts.read_gbps: nan\n", "cannot be nan"},
        {"format: 1\ncosts.read_gbps: 10,5\n", "must be a number, not '10,5'"},
        {"format: 1\nname: rk3566\n",
         ":2: name is the chip to encode for, and must be rk3588 or rk3576, not 'rk3566'"},
        {"format: 1\nname: \"a\\nb\"\n", "must be rk3588 or rk3576, not 'a?b'"},
        {"format: 1\r\nname: \u201crk3588\u201d\r\n", ":2: a curly quote"},
        {"format: 1\ncores:\u00a0"
         "2\n",
         ":2: a no-break space"},
        {"format: 1\ncores: 2\n}\n", ":3: not valid YAML"},
        {"format: 1\ncbuf:\n\tbanks: 12\n  entry_bytes: 64\n", "are tabs and spaces mixed"},
        {"format: 1\n---\ncores: 2\n", ":2: a target file holds one YAML document"},
        {"format: &one 1\ncores: *one\n", ":2: aliases are not supported"},
        {"format: 1\ncores: &a [1, 1]\nb: &b [*a, *a]\n", ":2: no setting takes a list"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) expect_refusal(cases[i][0], cases[i][1]);
    expect_refusal_of("\xff\xfe"
                      "f\0o\0",
                      6, "UTF-16");
    expect_refusal_of("f\0o\0", 4, "UTF-16");
    expect_refusal_of("\0f\0o", 4, "UTF-16");
    expect_refusal_of("format: 1\n\0", 11, ":2: a control character");
}

static void nesting_and_size_are_bounded(void **state) {
    (void)state;
    static char text[(64 << 10) + 2];
    size_t start = (size_t)snprintf(text, sizeof text, "format: 1\ntypes: ");
    memset(text + start, '{', sizeof text - start - 2);
    expect_refusal(text, "t.yaml:2: expected the name of a setting");
    text[sizeof text - 2] = '{';
    expect_refusal(text, "at most 64 KiB");
}

static void expect_range(const struct target_schema *schema, const struct setting *setting) {
    double values[] = {setting->min - 1, setting->max + 1};
    for (int side = 0; side < 2; side++) {
        char text[128];
        snprintf(text, sizeof text, "format: 1\nname: %s\n%s: %.0f\n", schema->name, setting->path,
                 values[side]);
        expect_refusal(text, "cannot be");
    }
}

static void every_setting_refuses_values_outside_its_range(void **state) {
    (void)state;
    for (size_t chip = 0; target_schema_at(chip); chip++) {
        const struct target_schema *schema = target_schema_at(chip);
        for (size_t i = 0; i < schema->setting_count; i++)
            if (schema->settings[i].kind >= SETTING_INT) expect_range(schema, &schema->settings[i]);
    }
}

static void name_chooses_the_chip_wherever_it_stands(void **state) {
    (void)state;
    struct target expected;
    assert_true(target_load("RK3576", &expected, error, sizeof error));
    expected.costs.clock_mhz = 594;
    static const char *const texts[] = {
        "format: 1\nname: rk3576\ncosts.clock_mhz: 594\n",
        "costs:\n  clock_mhz: 594\n  rocket: {follows_chains: true}\nformat: 1\nlimits:\nname: RK3576\n",
        "{costs: {clock_mhz: 594}, 'name': \"rk3576\", format: 1}",
        "format: 1 # \x93\ncosts:\n\tclock_mhz: 594\nname:\trk3576\n",
    };
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
        struct target target = parsed(texts[i]);
        assert_memory_equal(&target, &expected, sizeof target);
    }
    assert_string_equal(parsed("format: 1\n# name: rk3576\n").name, "rk3588");
    expect_refusal("format: 1\ncosts:\n  name: rk3576\n", ":3: unknown setting 'costs.name'");
    expect_refusal("format: 1\nname: rk3576\nname: rk3588\n", ":3: name is set twice");
}

static void each_chip_has_its_own_settings_and_bounds(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"types.int8.batch.allowed: true", "the RK3576 has no setting 'types.int8.batch.allowed'"},
        {"types.fp16.panel8_channels: 0", "that is for a file with 'name: rk3588'"},
        {"costs.read_gbps: 10", "the RK3576 has no setting"},
        {"cores: 3", "from 1 to 2"},
        {"types.int4.kernel_group: 64", "the RK3576's encoder needs 16"},
        {"types.int8.max_channels: 4128", "from 32 to 4096"},
        {"types.fp16.max_kernels: 32", "from 64 to 8192"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[128];
        snprintf(text, sizeof text, "format: 1\n%s\nname: rk3576\n", cases[i][0]);
        expect_refusal(text, cases[i][1]);
    }
    expect_refusal("format: 1\ncosts.read_bytes_per_cycle: 8\n", "that is for a file with 'name: rk3576'");
}

static void names_and_paths_are_told_apart(void **state) {
    (void)state;
    struct target target, expected = built_in();
    assert_true(target_load(ORK_SOURCE_DIR "/npu/rk3588/rk3588.yaml", &target, error, sizeof error));
    assert_memory_equal(&target, &expected, sizeof target);
    assert_false(target_load("rk3568", &target, error, sizeof error));
    assert_string_equal(error, "the chip rk3568 is not supported; the target must be rk3588 or rk3576");
    assert_false(target_load("rk3568.yaml", &target, error, sizeof error));
    assert_non_null(strstr(error, "rk3568.yaml: No such file"));
    assert_false(target_load("absent.yaml", &target, error, sizeof error));
    assert_non_null(strstr(error, "absent.yaml: No such file"));
    assert_false(target_load(ORK_SOURCE_DIR, &target, error, sizeof error));
    assert_non_null(strstr(error, "Is a directory"));
    assert_false(target_load("/dev/zero", &target, error, sizeof error));
    assert_non_null(strstr(error, "at most 64 KiB"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_target_is_the_rk3588),
        cmocka_unit_test(file_changes_only_what_it_names),
        cmocka_unit_test(text_may_be_saved_in_any_usual_way),
        cmocka_unit_test(comments_may_hold_any_bytes),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(nesting_and_size_are_bounded),
        cmocka_unit_test(every_setting_refuses_values_outside_its_range),
        cmocka_unit_test(name_chooses_the_chip_wherever_it_stands),
        cmocka_unit_test(each_chip_has_its_own_settings_and_bounds),
        cmocka_unit_test(names_and_paths_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
