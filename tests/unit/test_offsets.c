#include "passes/offsets.h"
#include "tests/unit/unit.h"

static void buffers_share_bytes_only_when_their_lives_do_not_meet(void **state) {
    (void)state;
    struct interval chain[] = {{0, 1, 128, 0, 0}, {1, 2, 64, 0, 1}, {2, 3, 128, 0, 2}};
    assert_int_equal(peak_live_bytes(chain, COUNT_OF(chain)), 192);
    assert_true(offsets_overlap(chain, COUNT_OF(chain)));
    assert_int_equal(assign_offsets(chain, COUNT_OF(chain)), 192);
    assert_false(offsets_overlap(chain, COUNT_OF(chain)));
}

static void the_check_sees_one_shared_byte_at_one_shared_moment(void **state) {
    (void)state;
    assert_true(
        offsets_overlap((struct interval[]){{0, 5, 64, 0, 0}, {1, 1, 8, 200, 1}, {5, 9, 64, 63, 2}}, 3));
    assert_false(
        offsets_overlap((struct interval[]){{0, 5, 64, 0, 0}, {1, 1, 8, 200, 1}, {5, 9, 64, 64, 2}}, 3));
    assert_false(
        offsets_overlap((struct interval[]){{0, 5, 64, 0, 0}, {1, 1, 8, 200, 1}, {6, 9, 64, 0, 2}}, 3));
}

static int64_t next_below(uint64_t *seed, int64_t limit) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(*seed >> 33) % limit;
}

/* Mostly short lives and a few long ones, as in a network with residuals. */
static void random_lives_come_within_a_tenth_of_the_peak(void **state) {
    (void)state;
    enum { COUNT = 120 };
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        struct interval intervals[COUNT];
        for (int i = 0; i < COUNT; i++) {
            int64_t life = 1 + next_below(&seed, next_below(&seed, 8) ? 3 : 20);
            intervals[i] = (struct interval){i, i + life, 64 * (1 + next_below(&seed, 100)), 0, i};
        }
        int64_t peak = peak_live_bytes(intervals, COUNT), size = assign_offsets(intervals, COUNT);
        assert_in_range(size, peak, peak + peak / 10);
        assert_false(offsets_overlap(intervals, COUNT));
        for (int i = 0; i < COUNT; i++) assert_in_range(intervals[i].offset + intervals[i].bytes, 1, size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_share_bytes_only_when_their_lives_do_not_meet),
        cmocka_unit_test(the_check_sees_one_shared_byte_at_one_shared_moment),
        cmocka_unit_test(random_lives_come_within_a_tenth_of_the_peak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
