/* Assertions on the status and the message of a call of libork's. */
#ifndef ORK_TESTS_RUNTIME_STATUS_CHECKS_H
#define ORK_TESTS_RUNTIME_STATUS_CHECKS_H

#include "tests/unit/unit.h"

#include <ork/runtime.h>
#include <string.h>

#define assert_ok(call) check_status(call, ORK_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, text) check_status(call, status, text, __FILE__, __LINE__)

static inline void check_status(ork_status got, ork_status want, const char *text, const char *file,
                                int line) {
    if (got == want && strstr(ork_error_message(), text)) return;
    print_error("wanted status %d with '%s', got %d: %s\n", want, text, got, got ? ork_error_message() : "");
    _fail(file, line);
}

#endif
