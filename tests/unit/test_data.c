#include "ir/graph/data.h"
#include "tests/unit/unit.h"

#include <math.h>

enum { COUNT = 100000 };
static const int64_t shape[] = {COUNT};

/* Worked out from SplitMix64's definition with unbounded integers. A change here changes every blob. */
static void random_values_are_fixed_for_ever(void **state) {
    (void)state;
    static const int32_t expected_integers[] = {654761263, 864199429, -484798124};
    static const float expected_levels[] = {2557661, 3375779, -1893743};
    struct pool pool = {0};
    int32_t integers[3];
    float floats[3];
    struct tensor_data *data = data_random_integers(&pool, "w", 1, shape, 0, INT32_MIN, INT32_MAX);
    data->read_integers(data, 0, 3, integers);
    assert_memory_equal(integers, expected_integers, sizeof integers);
    data = data_random_floats(&pool, "w", 1, shape, 0, 3); /* Uniform over -3..3. */
    data->read(data, 0, 3, floats);
    for (int i = 0; i < 3; i++) assert_true(floats[i] == expected_levels[i] * 0x3p-23f);
    pool_free(&pool);
}

static void random_floats_have_their_variance_and_seeds_are_unrelated(void **state) {
    (void)state;
    static float a[COUNT], b[COUNT];
    struct pool pool = {0};
    struct tensor_data *one = data_random_floats(&pool, "a", 1, shape, 1, 0.25);
    struct tensor_data *two = data_random_floats(&pool, "b", 1, shape, 2, 0.25);
    one->read(one, 0, COUNT, a);
    two->read(two, 0, COUNT, b);
    double sum = 0, squares = 0, across = 0, shifted = 0;
    for (int i = 0; i + 1 < COUNT; i++)
        sum += a[i], squares += a[i] * a[i], across += a[i] * b[i], shifted += a[i + 1] * b[i];
    assert_true(fabs(sum / COUNT) < 0.006);
    assert_true(fabs(squares / COUNT - 0.25) < 0.003);
    assert_true(fabs(across / COUNT) < 0.003 && fabs(shifted / COUNT) < 0.003);
    one->read(one, 777, 100, b);
    assert_memory_equal(a + 777, b, 100 * sizeof *b);
    pool_free(&pool);
}

static void random_integers_fill_their_range_evenly(void **state) {
    (void)state;
    static int32_t integers[COUNT];
    static float floats[COUNT];
    struct pool pool = {0};
    struct tensor_data *data = data_random_integers(&pool, "w", 1, shape, 5, -8, 7);
    data->read_integers(data, 0, COUNT, integers);
    data->read(data, 0, COUNT, floats);
    int seen[16] = {0};
    for (int i = 0; i < COUNT; i++) {
        assert_in_range(integers[i] + 8, 0, 15);
        assert_true(floats[i] == integers[i]);
        seen[integers[i] + 8]++;
    }
    for (int i = 0; i < 16; i++) assert_in_range(seen[i], COUNT / 17, COUNT / 15);
    pool_free(&pool);
}

static void held_values_are_read_from_any_place(void **state) {
    (void)state;
    struct pool pool = {0};
    const int64_t two_by_two[] = {2, 2};
    float floats[2];
    int32_t integer;
    struct tensor_data *data = data_from_floats(&pool, "f", 2, two_by_two, (const float[]){1, 2, 3, 4});
    assert_int_equal(data_count(data), 4);
    data->read(data, 1, 2, floats);
    assert_true(floats[0] == 2 && floats[1] == 3 && !data->is_integer);
    data = data_from_integers(&pool, "i", 2, two_by_two, (const int32_t[]){1, 2, -3, INT32_MAX});
    data->read(data, 2, 1, floats);
    data->read_integers(data, 3, 1, &integer);
    assert_true(floats[0] == -3 && integer == INT32_MAX);
    pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_values_are_fixed_for_ever),
        cmocka_unit_test(random_floats_have_their_variance_and_seeds_are_unrelated),
        cmocka_unit_test(random_integers_fill_their_range_evenly),
        cmocka_unit_test(held_values_are_read_from_any_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
