/* Unwinding when memory runs out, and the delivery of diagnostics. */
#include "base/diag.h"
#include "tests/unit/unit.h"

#include <string.h>

static char cleaned[8];

static void note_cleanup(void *letter) {
    strncat(cleaned, letter, 1);
}

static int forget_cleanups(void **state) {
    (void)state;
    cleaned[0] = '\0';
    return 0;
}

static void freeing_runs_the_latest_cleanup_first(void **state) {
    (void)state;
    struct pool pool = {0};
    pool_defer(&pool, note_cleanup, pool_printf(&pool, "a"));
    pool_defer(&pool, note_cleanup, pool_printf(&pool, "b"));
    pool_free(&pool);
    pool_free(&pool);
    assert_string_equal(cleaned, "ba");
}

static void an_adopted_pool_lasts_as_long_as_its_owner(void **state) {
    (void)state;
    struct pool owner = {0};
    struct pool adopted = {0};
    pool_defer(&owner, note_cleanup, pool_printf(&owner, "a"));
    pool_defer(&adopted, note_cleanup, pool_printf(&adopted, "b"));
    pool_adopt(&owner, &adopted);
    pool_free(&adopted);
    assert_string_equal(cleaned, "");
    pool_free(&owner);
    assert_string_equal(cleaned, "ba");
}

static void exhaust_memory(void *older) {
    struct pool first = {0};
    struct pool freed = {0};
    struct pool second = {0};
    pool_defer(&first, note_cleanup, "1");
    pool_defer(&freed, note_cleanup, "f");
    pool_defer(&first, note_cleanup, pool_printf(&second, "2"));
    pool_defer(older, note_cleanup, "o");
    pool_free(&freed);
    pool_array(&second, SIZE_MAX, 2);
    fail();
}

static void unwinding_frees_only_the_pools_made_inside(void **state) {
    (void)state;
    struct pool older = {0};
    const char *kept = pool_printf(&older, "kept");
    assert_false(pool_try(exhaust_memory, &older));
    assert_string_equal(cleaned, "f21");
    assert_string_equal(kept, "kept");
    pool_free(&older);
    assert_string_equal(cleaned, "f21o");
}

static void make_result(void *result) {
    pool_defer(result, note_cleanup, "r");
}

static void fail_after_an_inner_success(void *result) {
    assert_true(pool_try(make_result, result));
    pool_out_of_memory();
}

static void a_result_outlives_an_outer_failure(void **state) {
    (void)state;
    struct pool result = {0};
    assert_false(pool_try(fail_after_an_inner_success, &result));
    assert_string_equal(cleaned, "");
    pool_free(&result);
    assert_string_equal(cleaned, "r");
}

static void check_diagnostic(void *calls, const struct diagnostic *diagnostic) {
    ++*(int *)calls;
    assert_int_equal(diagnostic->severity, SEVERITY_ERROR);
    assert_string_equal(diagnostic->file, "a.ork");
    assert_int_equal(diagnostic->line, 1);
    assert_int_equal(diagnostic->column, 5);
    assert_string_equal(diagnostic->message, "no 'xy'");
    assert_string_equal(diagnostic->text, "a.ork:1:5: error: no 'xy'\n  y = xy\n      ^~\n");
}

static void a_diagnostic_reaches_the_callback_whole(void **state) {
    (void)state;
    int calls = 0;
    struct diag diag = {.deliver = check_diagnostic, .user = &calls};
    struct source source = {"a.ork", "y = xy\n", 7};
    diag_error(&diag, (struct span){&source, .line = 1, .column = 5, .offset = 4, .length = 2}, "no '%s'",
               "xy");
    assert_int_equal(calls, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(freeing_runs_the_latest_cleanup_first, forget_cleanups),
        cmocka_unit_test_setup(an_adopted_pool_lasts_as_long_as_its_owner, forget_cleanups),
        cmocka_unit_test_setup(unwinding_frees_only_the_pools_made_inside, forget_cleanups),
        cmocka_unit_test_setup(a_result_outlives_an_outer_failure, forget_cleanups),
        cmocka_unit_test(a_diagnostic_reaches_the_callback_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
