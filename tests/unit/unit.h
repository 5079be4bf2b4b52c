/* cmocka, with the headers that it needs first. */
#ifndef ORK_TESTS_UNIT_UNIT_H
#define ORK_TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

/* Skips the calling test where the shared material is absent; in CI that is a failure. */
static inline void need_shared(void) {
    if (access(ORK_SHARED "/traces", R_OK) == 0) return;
    if (getenv("CI")) fail_msg("%s is missing", ORK_SHARED);
    skip();
}

#endif
