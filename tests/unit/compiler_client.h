/* What the tests of <ork/compiler.h> share. They use only what the shared libraries export. */
#ifndef ORK_TESTS_UNIT_COMPILER_CLIENT_H
#define ORK_TESTS_UNIT_COMPILER_CLIENT_H

#include "tests/unit/unit.h"

#include <ork/compiler.h>
#include <ork/sim.h>
#include <string.h>

#define assert_done(compiler, call) check_call(compiler, call, ORK_OK, "", __FILE__, __LINE__)
#define assert_refused(compiler, call, status, text) \
    check_call(compiler, call, status, text, __FILE__, __LINE__)

static inline void check_call(const ork_compiler *compiler, ork_status got, ork_status wanted,
                              const char *text, const char *file, int line) {
    const char *message = ork_compiler_message(compiler);
    if (got == wanted && strstr(message, text)) return;
    print_error("wanted status %d with '%s', got %d: %s\n", wanted, text, got, message);
    _fail(file, line);
}

static inline ork_compiler *new_compiler(const ork_compiler_options *options) {
    ork_compiler *compiler;
    assert_int_equal(ork_compiler_create(options, &compiler), ORK_OK);
    return compiler;
}

static inline ork_status read_source(ork_compiler *compiler, const char *text) {
    return ork_compiler_read_text(compiler, "test.ork", text, strlen(text));
}

/* Frees the compiler, which the model must not need. */
static inline ork_model *compile_and_load(ork_compiler *compiler, ork_device *device) {
    const void *blob;
    size_t bytes;
    ork_model *model;
    assert_done(compiler, ork_compiler_compile(compiler, &blob, &bytes));
    assert_int_equal(ork_model_load(device, blob, bytes, &model), ORK_OK);
    assert_int_equal(ork_compiler_free(compiler), ORK_OK);
    return model;
}

#endif
