#include "base/numbers.h"
#include "base/spelling.h"
#include "tests/unit/unit.h"

#include <string.h>

static int distance(const char *a, const char *b) {
    return edit_distance(a, (int)strlen(a), b, (int)strlen(b));
}

static void each_kind_of_edit_counts_once(void **state) {
    (void)state;
    assert_int_equal(distance("cores", "CORES"), 0);
    assert_int_equal(distance("cores", "core"), 1);
    assert_int_equal(distance("core", "score"), 1);
    assert_int_equal(distance("cores", "cares"), 1);
    assert_int_equal(distance("cores", "coers"), 1);
    assert_int_equal(distance("", "cores"), 5);
    assert_int_equal(distance("kitten", "sitting"), 3);
}

static void only_a_near_name_is_suggested(void **state) {
    (void)state;
    static const char *const names[] = {"softplus", "softmax", "silu"};
    assert_string_equal(nearest_name("softmas", names, COUNT_OF(names)), "softmax");
    assert_null(nearest_name("tanh", names, COUNT_OF(names)));
    char long_name[LONGEST_COMPARED_NAME + 2] = {0};
    memset(long_name, 'a', LONGEST_COMPARED_NAME + 1);
    assert_null(nearest_name(long_name, (const char *const[]){long_name}, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_edit_counts_once),
        cmocka_unit_test(only_a_near_name_is_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
