/* Fails each allocation of reading a target in turn, libyaml's too. */
#include "npu/target.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The allocator underneath is AddressSanitizer's if that is linked, and otherwise glibc's. */
void *sanitizer_realloc(void *ptr, size_t size) __asm__("__interceptor_realloc") __attribute__((weak));
void sanitizer_free(void *ptr) __asm__("__interceptor_free") __attribute__((weak));
void *glibc_realloc(void *ptr, size_t size) __asm__("__libc_realloc");
void glibc_free(void *ptr) __asm__("__libc_free");

/* These may run before the sanitizer has started. */
#define INTERPOSED __attribute__((visibility("default"), no_sanitize("address", "undefined"), noinline))

static volatile long until_failure = -1; /* Negative when nothing is to fail. */
static volatile long live_blocks;

INTERPOSED void *realloc(void *ptr, size_t size) {
    if (until_failure >= 0 && until_failure-- == 0) {
        errno = ENOMEM;
        return NULL;
    }
    if (!ptr) live_blocks++;
    return sanitizer_realloc ? sanitizer_realloc(ptr, size) : glibc_realloc(ptr, size);
}

INTERPOSED void *malloc(size_t size) {
    void *volatile nothing = NULL; /* Or the compiler would turn the call back into malloc(). */
    return realloc(nothing, size);
}

INTERPOSED char *strdup(const char *s) {
    size_t size = strlen(s) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, s, size) : NULL;
}

INTERPOSED void free(void *ptr) {
    if (ptr) live_blocks--;
    if (sanitizer_free)
        sanitizer_free(ptr);
    else
        glibc_free(ptr);
}

/* Skips the first `skipped` allocations, and returns how many there are. `refusal` is the errno value that
 * the target ends with when memory lasts, or 0. */
static long fail_each_allocation(const char *name, const char *text, long skipped, int refusal) {
    for (long index = skipped;; index++) {
        struct target target;
        char error[512];
        long before = live_blocks;
        until_failure = index;
        bool good = text ? target_parse(name, text, strlen(text), &target, error, sizeof error)
                         : target_load(name, &target, error, sizeof error);
        int problem = good ? 0 : errno;
        bool reached = until_failure < 0;
        until_failure = -1;
        if (live_blocks != before) fail_msg("%s: failing allocation %ld leaks", name, index);
        if (!reached) {
            assert_int_equal(problem, refusal);
            return index;
        }
        /* stdio reads on without its buffer. */
        if (good && !text && strchr(name, '/')) continue;
        assert_int_equal(problem, ENOMEM);
        assert_non_null(strstr(error, "out of memory"));
    }
}

static void every_failed_allocation_is_an_error_and_no_leak(void **state) {
    (void)state;
    long built_in = fail_each_allocation("rk3588", NULL, 0, 0);
    assert_true(built_in > 100); /* So libyaml's allocations do come here. */
    assert_true(fail_each_allocation("tabs", "format: 1\ncosts:\n\tclock_mhz: 600\n", built_in, 0) >
                built_in);
    fail_each_allocation("marks", "%YAML 1.1\n---\nformat: &a !!int \"1\"\nname: >-\n  rk3588\n", built_in,
                         0);
    fail_each_allocation("wrong", "format: 1\ncores: 4\n", built_in, EINVAL);
    fail_each_allocation("named", "format: 1\ncores: 1\nname: rk3576\n", 0, 0);
    fail_each_allocation("absent.yaml", NULL, 0, ENOENT);
    fail_each_allocation(ORK_SOURCE_DIR "/tests/fuzz/corpus/target/overrides", NULL, 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_failed_allocation_is_an_error_and_no_leak)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
