/* Each chip has its own defaults for the compiler's options. */
#include "compiler/interface/handle.h"
#include "tests/unit/unit.h"

static void options_override_each_chips_defaults(void **state) {
    (void)state;
    static const struct {
        ork_compiler_options given;
        int cores;
        enum npu_driver driver;
    } cases[] = {
        {{.target = NULL}, 3, NPU_DRIVER_RKNPU},
        {{.driver = "rocket"}, 3, NPU_DRIVER_ROCKET},
        {{.target = "rk3576"}, 1, NPU_DRIVER_ROCKET},
        {{.target = ORK_SOURCE_DIR "/npu/rk3576/rk3576.yaml"}, 1, NPU_DRIVER_ROCKET},
        {{.target = "rk3576", .cores = 2, .driver = "rknpu"}, 2, NPU_DRIVER_RKNPU},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ork_compiler_options given = cases[i].given;
        given.size = sizeof given;
        ork_compiler *compiler;
        assert_int_equal(ork_compiler_create(&given, &compiler), ORK_OK);
        assert_int_equal(compiler->options.cores, cases[i].cores);
        assert_int_equal(compiler->options.target.driver, cases[i].driver);
        assert_int_equal(ork_compiler_free(compiler), ORK_OK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(options_override_each_chips_defaults)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
