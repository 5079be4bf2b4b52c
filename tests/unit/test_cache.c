/* Packed caches through the public interface, beside the dense ones of the same source at -O0. */
#include "base/half.h"
#include "tests/unit/compiler_client.h"

#include <math.h>

enum {
    ROWS = 600,
    COLUMNS = 128,
    QUERY_COLUMNS = 512,
    MOST_QUERIES = 64,
    ROW_BYTES = 2 * COLUMNS,
    BLOCK = 256
};
enum { VALUES = 0, KEYS = 2 }; /* As the source declares them, which is not the order of their use. */

static const char source[] = "dim T <= 64\n"
                             "input q : f16[T, 512]\n"
                             "input k : f16[T, 128]\n"
                             "input v : f16[T, 128]\n"
                             "input pos : i32[1]\n"
                             "state values : f16[600, 128]\n"
                             "state last : i32[1]\n"
                             "state keys : f16[600, 128]\n"
                             "state also_last : i32[3]\n"
                             "k = store(keys, k, pos)\n"
                             "store(last, pos, 0)\n"
                             "v = store(values, v, pos)\n"
                             "store(also_last, pos, 1)\n"
                             "output y = attention(q, k, v, head = 64, causal = pos)\n";

struct models {
    ork_device *device;
    ork_model *packed, *dense;
    size_t state_bytes;
};

static ork_model *compile_with(ork_device *device, uint64_t flags) {
    ork_compiler *compiler =
        new_compiler(&(ork_compiler_options){.size = sizeof(ork_compiler_options),
                                             .target = ORK_SOURCE_DIR "/tests/fixtures/slow-host.yaml",
                                             .flags = flags});
    assert_done(compiler, read_source(compiler, source));
    return compile_and_load(compiler, device);
}

static int set_up(void **state) {
    static struct models models;
    assert_int_equal(ork_sim_open(&models.device), ORK_OK);
    models.packed = compile_with(models.device, ORK_COMPILE_PIPELINE_OFF);
    models.dense = compile_with(models.device, ORK_COMPILE_PLAIN);
    assert_int_equal(ork_state_size(models.dense, &models.state_bytes), ORK_OK);
    *state = &models;
    return 0;
}

static int tear_down(void **state) {
    struct models *models = *state;
    ork_model_free(models->packed);
    ork_model_free(models->dense);
    return ork_device_close(models->device);
}

static void fill(uint16_t *halves, size_t count, uint32_t seed) {
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        halves[i] = f16_from_float((float)(seed >> 16) / 16384 - 2);
    }
}

static void set_random(ork_model *model, const char *name, size_t count, uint32_t seed) {
    static uint16_t halves[MOST_QUERIES * QUERY_COLUMNS];
    fill(halves, count, seed);
    assert_int_equal(ork_set_input(model, name, halves, count * sizeof *halves), ORK_OK);
}

static ork_run_stats run(ork_model *model, int32_t position, size_t rows, uint16_t *result) {
    assert_int_equal(ork_set_dim(model, "T", (int64_t)rows), ORK_OK);
    set_random(model, "q", rows * QUERY_COLUMNS, position + 1);
    set_random(model, "k", rows * COLUMNS, position + 1000);
    set_random(model, "v", rows * COLUMNS, position + 2000);
    assert_int_equal(ork_set_input(model, "pos", &position, sizeof position), ORK_OK);
    assert_int_equal(ork_run(model), ORK_OK);
    assert_int_equal(ork_get_output(model, "y", result, rows * QUERY_COLUMNS * sizeof *result), ORK_OK);
    ork_run_stats stats = {.size = sizeof stats};
    assert_int_equal(ork_get_stats(model, &stats), ORK_OK);
    return stats;
}

/* Returns the packed model's counters. */
static ork_run_stats run_both(const struct models *models, int32_t position, size_t rows) {
    static uint16_t got[MOST_QUERIES * QUERY_COLUMNS], wanted[MOST_QUERIES * QUERY_COLUMNS];
    run(models->dense, position, rows, wanted);
    ork_run_stats stats = run(models->packed, position, rows, got);
    for (size_t i = 0; i < rows * QUERY_COLUMNS; i++)
        assert_true(fabsf(f16_to_float(got[i]) - f16_to_float(wanted[i])) < 0.004f);
    return stats;
}

static void assert_same_states(const struct models *models) {
    uint8_t *got = test_malloc(models->state_bytes);
    uint8_t *wanted = test_malloc(models->state_bytes);
    assert_int_equal(ork_get_state(models->packed, got, models->state_bytes), ORK_OK);
    assert_int_equal(ork_get_state(models->dense, wanted, models->state_bytes), ORK_OK);
    assert_memory_equal(got, wanted, models->state_bytes);
    test_free(got);
    test_free(wanted);
}

static void set_random_states(const struct models *models, uint32_t seed) {
    uint16_t *halves = test_malloc(models->state_bytes);
    fill(halves, models->state_bytes / sizeof *halves, seed);
    assert_int_equal(ork_set_state(models->packed, halves, models->state_bytes), ORK_OK);
    assert_int_equal(ork_set_state(models->dense, halves, models->state_bytes), ORK_OK);
    test_free(halves);
}

static void write_both(const struct models *models, size_t index, size_t offset, const void *data,
                       size_t bytes) {
    assert_int_equal(ork_write_state(models->packed, index, offset, data, bytes), ORK_OK);
    assert_int_equal(ork_write_state(models->dense, index, offset, data, bytes), ORK_OK);
}

static void the_whole_state_has_the_same_bytes(void **state) {
    const struct models *models = *state;
    set_random_states(models, 1);
    assert_same_states(models);
    assert_int_equal(run_both(models, ROWS - MOST_QUERIES, MOST_QUERIES).submits, 2);
    run_both(models, 250, 11);
    run_both(models, 3, 1);
    assert_same_states(models);

    assert_int_equal(ork_reset_state(models->packed), ORK_OK);
    assert_int_equal(ork_reset_state(models->dense), ORK_OK);
    run_both(models, 500, MOST_QUERIES);
    assert_same_states(models);
}

static void any_bytes_of_a_cache_can_be_read_and_written(void **state) {
    const struct models *models = *state;
    static const size_t parts[][2] = {
        {0, 0}, {1, 1}, {127, 131}, {BLOCK * ROW_BYTES - 333, 999}, {ROWS * ROW_BYTES - 129, 129}};
    uint16_t halves[1024];
    uint8_t got[sizeof halves], wanted[sizeof halves];
    set_random_states(models, 2);
    run_both(models, 400, MOST_QUERIES);
    for (size_t i = 0; i < 2 * sizeof parts / sizeof *parts; i++) {
        size_t index = i % 2 ? KEYS : VALUES;
        size_t offset = parts[i / 2][0];
        size_t bytes = parts[i / 2][1];
        assert_int_equal(ork_read_state(models->packed, index, offset, got, bytes), ORK_OK);
        assert_int_equal(ork_read_state(models->dense, index, offset, wanted, bytes), ORK_OK);
        assert_memory_equal(got, wanted, bytes);
        fill(halves, sizeof halves / sizeof *halves, i);
        write_both(models, index, offset, (const uint8_t *)halves + offset % 2, bytes);
    }
    assert_same_states(models);
    run_both(models, 400, MOST_QUERIES);
    assert_int_equal(ork_read_state(models->packed, KEYS, ROWS * ROW_BYTES, got, 1), ORK_ERROR_RANGE);
}

static void stale_rows_reach_no_result_and_stay_as_they_are(void **state) {
    const struct models *models = *state;
    enum { FIRST_STALE = 330 };
    static uint16_t stale[(ROWS - FIRST_STALE) * COLUMNS];
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++)
        stale[i] = f16_from_float(i % 3 ? NAN : INFINITY);
    set_random_states(models, 3);
    write_both(models, KEYS, FIRST_STALE * ROW_BYTES, stale, sizeof stale);
    write_both(models, VALUES, FIRST_STALE * ROW_BYTES, stale, sizeof stale);
    assert_int_equal(run_both(models, FIRST_STALE - 40, 40).submits, 2);
    run_both(models, FIRST_STALE, 1);
    run_both(models, FIRST_STALE + 1, 4);
    assert_same_states(models);
}

static void a_clone_has_caches_of_its_own(void **state) {
    const struct models *models = *state;
    struct models clones = *models;
    set_random_states(models, 4);
    assert_int_equal(ork_model_clone(models->packed, &clones.packed), ORK_OK);
    assert_int_equal(ork_model_clone(models->dense, &clones.dense), ORK_OK);
    run_both(models, 100, MOST_QUERIES);
    run_both(&clones, 500, MOST_QUERIES);
    assert_same_states(&clones);
    ork_model_free(clones.packed);
    ork_model_free(clones.dense);
}

static void work_and_syncs_follow_the_position(void **state) {
    const struct models *models = *state;
    const uint64_t block_macs = 2 * MOST_QUERIES * QUERY_COLUMNS * BLOCK;
    set_random_states(models, 5);
    uint64_t after_setting = run_both(models, 2 * BLOCK, MOST_QUERIES).synced_bytes;
    ork_run_stats three_blocks = run_both(models, 2 * BLOCK, MOST_QUERIES);
    ork_run_stats two_blocks = run_both(models, 2 * BLOCK - MOST_QUERIES, MOST_QUERIES);
    assert_int_equal(three_blocks.macs, 3 * block_macs);
    assert_int_equal(two_blocks.macs, 2 * block_macs);
    /* Only the run after the caller's write cleans the blocks that it does not store to. */
    assert_true(after_setting - three_blocks.synced_bytes >= 2 * 2 * BLOCK * ROW_BYTES);
    assert_true(4 * two_blocks.synced_bytes < 3 * three_blocks.synced_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_state_has_the_same_bytes),
        cmocka_unit_test(any_bytes_of_a_cache_can_be_read_and_written),
        cmocka_unit_test(stale_rows_reach_no_result_and_stay_as_they_are),
        cmocka_unit_test(a_clone_has_caches_of_its_own),
        cmocka_unit_test(work_and_syncs_follow_the_position),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
